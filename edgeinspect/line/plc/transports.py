"""The table of the protocols that carry the handshake to a PLC, and the interface that each one implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from edgeinspect.config.line import PlcConfig
from edgeinspect.core.errors import import_extra
from edgeinspect.core.status import Listener
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.simulator import Connection

# The key is both the section under `line` and the name of the extra. A module is imported only when it is used.
TRANSPORTS = {
    "modbus": "edgeinspect.line.plc.modbus_server:ModbusServer",
    "opcua": "edgeinspect.line.plc.opcua_server:OpcUaServer",
    "logix": "edgeinspect.line.plc.logix:LogixTransport",
    "s7": "edgeinspect.line.plc.s7:S7Transport",
}


class Transport(Listener, ABC):
    """Carries the handshake over one protocol. It is built from its config section and the PlcLink."""

    drives_line = True

    @abstractmethod
    def check(self, *, in_use: bool) -> Iterator[str]:
        """Yields what works, for `doctor`, or raises an EdgeInspectError. `in_use` means that a station is running."""

    @abstractmethod
    def plc_side(self) -> Connection:
        """Returns the connection through which `plc-sim` plays the PLC."""


def build_transport(section: str, config: PlcConfig, link: PlcLink) -> Transport:
    """Builds the transport for `line.SECTION`. It opens nothing until it is started."""
    module, name = TRANSPORTS[section].split(":")
    return getattr(import_extra(module, section), name)(config, link)

"""Shows the handshake as Modbus TCP registers."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from edgeinspect.config.line import ModbusConfig
from edgeinspect.line.plc.connections import Connections
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS, Order
from edgeinspect.line.plc.server_thread import ServerThread

log = logging.getLogger(__name__)

BIT_FUNCTIONS = (1, 2, 5, 15)
SINGLE_WRITES = (5, 6)
MASK_WRITE = 22
READ_WRITE_REGISTERS = 23
REGISTER_COUNT = SIGNALS.address + SIGNALS.count
BUFFER_BYTES = 8192


class ModbusServer(ServerThread):
    def __init__(self, config: ModbusConfig, link: PlcLink) -> None:
        super().__init__("modbus", config, Connections("Modbus", link))
        self._config = config
        self._link = link
        self._order = Order(config.word_order == "low_first", config.text_order == "low_first")

    def plc_side(self) -> ModbusClient:
        return ModbusClient(self._config)

    @asynccontextmanager
    async def _serving(self, station_name: str) -> AsyncIterator[None]:
        # pymodbus logs each malformed request, which would let one broken client fill the journal.
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
        blocks = [
            SimData(CONTROLS.address, count=CONTROLS.count, datatype=DataType.REGISTERS),
            SimData(CONTROLS.count, count=REGISTER_COUNT - CONTROLS.count, datatype=DataType.REGISTERS, readonly=True),
        ]
        # Device 0 answers to every unit number.
        device = SimDevice(0, blocks, action=self._on_request, use_bit_addressing=True)
        server = _AllowListServer(device, self._config, self._connections)
        await server.serve_forever(background=True)
        try:
            yield
        finally:
            await server.shutdown()

    async def _on_request(
        self, function: int, _start: int, address: int, _count: int, registers: list[int], values: list[Any] | None
    ) -> ExcCodes | None:
        """pymodbus calls this once it has checked the addresses, just before it reads or writes `registers`."""
        controls, signals = self._link.read()
        control_words = CONTROLS.encode(controls._asdict(), self._order)
        if values:
            return self._write(control_words, function, address, values)
        if function in SINGLE_WRITES:
            return None  # pymodbus reads back for its reply, which must echo the request even if a watcher sent it.
        signal_words = SIGNALS.encode(signals.by_name(), self._order)
        registers[: CONTROLS.count] = control_words
        registers[SIGNALS.address : SIGNALS.address + SIGNALS.count] = signal_words
        return None

    def _write(self, words: list[int], function: int, address: int, values: list[Any]) -> ExcCodes | None:
        if function in BIT_FUNCTIONS:
            # PLCs write coils by the byte or the word, so the spare ones may be written clear.
            if address + len(values) > 16 or any(values[max(len(CONTROLS.bits) - address, 0) :]):
                return ExcCodes.ILLEGAL_ADDRESS
            changes = dict(zip(CONTROLS.bits[address:], map(bool, values), strict=False))
        else:
            before = CONTROLS.decode(words, self._order)
            words[address : address + len(values)] = values
            if words[0] >> len(CONTROLS.bits):
                return ExcCodes.ILLEGAL_VALUE
            after = CONTROLS.decode(words, self._order)
            changes = {name: after[name] for name in CONTROLS.signals_in(address, len(values))}
            if function == MASK_WRITE:
                # The bits that a mask leaves alone say nothing of the PLC's own levels.
                changes = {
                    name: value for name, value in changes.items() if value != before[name] or name == "fault_reset"
                }
        return None if self._connections.write(changes) else ExcCodes.DEVICE_BUSY


class _AllowListServer(ModbusTcpServer):
    """Disconnects the peers that the config does not allow."""

    def __init__(self, device: SimDevice, config: ModbusConfig, connections: Connections) -> None:
        super().__init__(device, address=(str(config.address), config.port), trace_pdu=_all_or_nothing)
        self._allowed_peers = config.allowed_peers
        self._connections = connections

    def is_full(self) -> bool:
        """pymodbus would turn away the newcomer, which may be the PLC. The idlest connection is closed instead."""
        return False

    def callback_new_connection(self) -> Any:
        handler: Any = super().callback_new_connection()
        library_made = handler.connection_made

        def connection_made(transport: Any) -> None:
            handler.connection_made = library_made
            peer = transport.get_extra_info("peername")
            if not (peer and self._allows(peer[0])):
                library_made(transport)
                _warn_once(peer and peer[0])
                transport.abort()
                return
            self._connections.track(handler)
            handler.connection_made(transport)
            # Replies to a client that never reads would pile up without end.
            handler.pause_writing = transport.abort
            for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, buffer, BUFFER_BYTES)

        handler.connection_made = connection_made
        return handler

    def _allows(self, peer: str) -> bool:
        return not self._allowed_peers or any(ip_address(peer) in network for network in self._allowed_peers)


def _all_or_nothing(sending: bool, request: Any) -> Any:
    """pymodbus writes first, and only then finds that the read of the same request is out of range."""
    if not sending and request.function_code == READ_WRITE_REGISTERS:
        # Before 3.17 these two had other names.
        address = getattr(request, "read_address", request.address)
        count = getattr(request, "read_count", request.count)
        if address + count > REGISTER_COUNT:
            request.write_address = SIGNALS.address
    return request


@lru_cache(maxsize=256)
def _warn_once(peer: str | None) -> None:
    log.warning("Modbus refused %s, which is not among line.modbus.allowed_peers.", peer)

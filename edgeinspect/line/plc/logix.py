"""Polls two tags of an Allen-Bradley ControlLogix or CompactLogix PLC over EtherNet/IP, through pylogix."""

from typing import Any

from pylogix import PLC

from edgeinspect.config.line import LogixConfig
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import CONTROL_ARRAY, REQUEST_TIMEOUT_S, SIGNAL_ARRAY, PlcArray, PlcMemory
from edgeinspect.line.plc.polled_transport import PolledTransport

REMEDY = "Check the address and slot, and that both tags are arrays of INT with read and write access."
_CIP_INT = 0xC3


class LogixTransport(PolledTransport):
    def __init__(self, config: LogixConfig, link: PlcLink) -> None:
        super().__init__("logix", config, link, LogixMemory(config), REMEDY)


class LogixMemory(PlcMemory):
    def __init__(self, config: LogixConfig) -> None:
        super().__init__()
        self._config = config
        self._tags = {each: f"{config.tag}_{each.name}" for each in (CONTROL_ARRAY, SIGNAL_ARRAY)}
        self._checked: set[PlcArray] = set()

    def _connect(self) -> PLC:
        config = self._config
        self._checked.clear()
        return PLC(str(config.address), config.slot, REQUEST_TIMEOUT_S, port=config.port)

    def _disconnect(self, client: PLC) -> None:
        client.Close()

    def _read(self, client: PLC, plc_array: PlcArray) -> list[int]:
        tag = self._tags[plc_array]
        words = _value_of(client.Read(tag, plc_array.size))
        # pylogix asks for a tag's type once a connection.
        holds_ints = plc_array in self._checked or client.KnownTags[tag][0] == _CIP_INT
        if not (holds_ints and isinstance(words, list) and len(words) == plc_array.size):
            raise ConnectionError(f"{tag} is not an INT[{plc_array.size}]")
        self._checked.add(plc_array)
        return words

    def _write(self, client: PLC, plc_array: PlcArray, words: list[int]) -> None:
        _value_of(client.Write(self._tags[plc_array], words))


def _value_of(response: Any) -> Any:
    """pylogix reports a failure in its response, and raises nothing."""
    if response.Status != "Success":
        raise ConnectionError(f"{response.TagName}: {response.Status}")
    return response.Value

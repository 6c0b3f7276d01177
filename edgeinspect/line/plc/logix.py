"""Polls two tags of an Allen-Bradley ControlLogix or CompactLogix PLC over EtherNet/IP, through pylogix."""

from typing import Any

from pylogix import PLC

from edgeinspect.config.line import LogixConfig
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import REQUEST_TIMEOUT_S, PlcArray, PlcMemory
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

    def _connect(self) -> PLC:
        config = self._config
        return PLC(str(config.address), config.slot, REQUEST_TIMEOUT_S, port=config.port)

    def _disconnect(self, client: PLC) -> None:
        client.Close()

    def _read(self, client: PLC, plc_array: PlcArray) -> list[int]:
        tag = self._tag(plc_array)
        words = _value_of(client.Read(tag, plc_array.size))
        if client.KnownTags[tag][0] != _CIP_INT or not isinstance(words, list) or len(words) != plc_array.size:
            raise ConnectionError(f"{tag} is not an INT[{plc_array.size}]")
        return words

    def _write(self, client: PLC, plc_array: PlcArray, words: list[int]) -> None:
        _value_of(client.Write(self._tag(plc_array), words))

    def _tag(self, plc_array: PlcArray) -> str:
        return f"{self._config.tag}_{plc_array.name}"


def _value_of(response: Any) -> Any:
    """pylogix reports a failure in its response, and raises nothing."""
    if response.Status != "Success":
        raise ConnectionError(f"{response.TagName}: {response.Status}")
    return response.Value

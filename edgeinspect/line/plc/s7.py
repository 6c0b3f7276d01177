"""Polls a data block of a Siemens S7 PLC, through python-snap7."""

import logging
import struct

from snap7.client import Client

from edgeinspect.config.line import S7Config
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import PlcArray, PlcMemory
from edgeinspect.line.plc.polled_transport import PolledTransport

REMEDY = "Check the address, rack, slot and db, that PUT/GET access is permitted, and that the block is not optimised."


class S7Transport(PolledTransport):
    def __init__(self, config: S7Config, link: PlcLink) -> None:
        super().__init__("s7", config, link, S7Memory(config), REMEDY)


class S7Memory(PlcMemory):
    def __init__(self, config: S7Config) -> None:
        super().__init__()
        # snap7 logs each connection and each failure. The station reports an outage once.
        logging.getLogger("snap7").setLevel(logging.CRITICAL)
        self._config = config

    def _connect(self) -> Client:
        config = self._config
        return Client().connect(str(config.address), config.rack, config.slot, config.port)

    def _disconnect(self, client: Client) -> None:
        client.disconnect()

    def _read(self, client: Client, plc_array: PlcArray) -> list[int]:
        data = client.db_read(self._config.db, plc_array.byte_offset, 2 * plc_array.size)
        return list(struct.unpack(f">{plc_array.size}h", data))

    def _write(self, client: Client, plc_array: PlcArray, words: list[int]) -> None:
        client.db_write(self._config.db, plc_array.byte_offset, bytearray(struct.pack(f">{len(words)}h", *words)))

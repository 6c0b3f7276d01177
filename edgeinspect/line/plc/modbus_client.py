"""The PLC's side of a Modbus TCP connection."""

import logging
from collections.abc import Callable
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from edgeinspect.config.line import ModbusConfig
from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS, Order
from edgeinspect.line.plc.signals import Controls, Signals
from edgeinspect.line.plc.simulator import REPLY_TIMEOUT_S


class ModbusClient:
    def __init__(self, config: ModbusConfig, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
        config = config.for_local_client()
        self.name = f"modbus://{config.endpoint}"
        self._order = Order(config.word_order == "low_first", config.text_order == "low_first")
        self._client = ModbusTcpClient(str(config.address), port=config.port, timeout=timeout_s, retries=0)

    def read(self) -> Signals:
        reply = self._ask(lambda: self._client.read_holding_registers(SIGNALS.address, count=SIGNALS.count))
        return Signals.of(SIGNALS.decode(reply.registers, self._order))

    def write(self, controls: Controls) -> None:
        registers = CONTROLS.encode(controls._asdict(), self._order)
        self._ask(lambda: self._client.write_registers(CONTROLS.address, registers))

    def close(self) -> None:
        self._client.close()

    def _ask(self, request: Callable[[], Any]) -> Any:
        try:
            reply = request()
            if reply.isError():
                raise ModbusException(f"the server answered with exception {reply.exception_code}")
        except (ModbusException, OSError) as error:
            # On the old connection, a late reply could be taken for the answer to the next request.
            self.close()
            raise ConnectionError(str(error)) from error
        return reply

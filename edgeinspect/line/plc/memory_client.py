"""The PLC's side of a polled link, for `plc-sim`. It stands in for the function block, on the PLC's own memory."""

import time

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.line.plc.memory import CONTROL_ARRAY, COUNTER_LIMIT, SIGNAL_ARRAY, Message, PlcMemory
from edgeinspect.line.plc.signals import Controls, Signals
from edgeinspect.line.plc.simulator import REPLY_TIMEOUT_S

_RETRY_S = 0.001
_WATCH_S = 0.3


class MemoryClient:
    def __init__(self, memory: PlcMemory, name: str, timeout_s: float = REPLY_TIMEOUT_S) -> None:
        self.name = name
        self._memory, self._timeout_s = memory, timeout_s
        self._sequence: int | None = None
        self._controls = Controls()
        self._words: list[int] | None = None

    def read(self) -> Signals:
        """Waits for signals that are whole, and that answer the last controls."""
        if self._sequence is None:
            self.write(self._controls)
        give_up_at = time.monotonic() + self._timeout_s
        while time.monotonic() < give_up_at:
            self._send()
            message = SIGNAL_ARRAY.unpack(self._memory.read(SIGNAL_ARRAY))
            if message and message.sequence == self._sequence:
                return Signals.of(message.values)
            time.sleep(_RETRY_S)
        raise ConnectionError("the PLC answers, but no station writes to it")

    def write(self, controls: Controls) -> None:
        last = self._last_sequence() if self._sequence is None else self._sequence
        self._controls, self._sequence = controls, (last + 1) % COUNTER_LIMIT
        self._send()

    def close(self) -> None:
        self._words = None
        self._memory.close()

    def _send(self) -> None:
        assert self._sequence is not None
        heartbeat = int(time.monotonic() * 10) % COUNTER_LIMIT
        before, self._words = self._words, None
        words = CONTROL_ARRAY.pack(Message(self._sequence, heartbeat, self._controls._asdict()))
        self._memory.write(CONTROL_ARRAY, words, before)
        self._words = words

    def _last_sequence(self) -> int:
        """Reads the last sequence number, once it is sure that the memory is meant for this and is not in use."""
        words = self._memory.read(CONTROL_ARRAY)
        time.sleep(_WATCH_S)
        if words != self._memory.read(CONTROL_ARRAY):
            raise EdgeInspectError(f"The PLC's program is writing {self.name}. Stop calling the function block first.")
        signals = self._memory.read(SIGNAL_ARRAY)
        if CONTROL_ARRAY.unpack(words) is None and SIGNAL_ARRAY.unpack(signals) is None and any(words + signals):
            raise EdgeInspectError(f"{self.name} holds other data, so it is not written. Check the config's line.")
        return words[2]

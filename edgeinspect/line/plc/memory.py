"""The two arrays of INT in a polled PLC's memory, and the check that tells a whole array from a half-written one.

Each array has four words and then the registers of register_map. deploy/plc/EdgeInspect.st is the PLC's side of this.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from operator import mul
from typing import Any, NamedTuple

from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS, RegisterBlock

HEADER_WORDS = 4
COUNTER_LIMIT = 1 << 15
"""The sequence number and the PLC's heartbeat wrap round here, so that they are never negative."""
REQUEST_TIMEOUT_S = 2.0
_HASHES = ((31337, 32749), (20011, 32719))


class Message(NamedTuple):
    sequence: int
    """The PLC counts each change of its controls. The station sends back the last number that it has acted on."""
    plc_heartbeat: int
    values: Mapping[str, Any]


@dataclass(frozen=True)
class PlcArray:
    name: str
    byte_offset: int
    registers: RegisterBlock

    @cached_property
    def size(self) -> int:
        return HEADER_WORDS + self.registers.count

    def pack(self, message: Message) -> list[int]:
        unsigned = array("H", [message.sequence, message.plc_heartbeat, *self.registers.encode(message.values)])
        words = array("h", unsigned.tobytes())
        return [*_check(words), *words]

    def unpack(self, words: Sequence[int]) -> Message | None:
        """Returns None if the array is half written, or holds something else."""
        if list(words[:2]) != _check(words[2:]):
            return None
        return Message(
            words[2], words[3], self.registers.decode(array("H", array("h", words[HEADER_WORDS:]).tobytes()))
        )


CONTROL_ARRAY = PlcArray("Controls", 0, CONTROLS)
SIGNAL_ARRAY = PlcArray("Signals", 2 * CONTROL_ARRAY.size, SIGNALS)


def _check(words: Sequence[int]) -> list[int]:
    """Returns two hashes that fit a PLC's arithmetic. Unlike a counter at each end, they hold in any write order."""
    start, weights = _weights(len(words))
    total = start + sum(map(mul, words, weights))
    return [total % modulus for _, modulus in _HASHES]


@cache
def _weights(count: int) -> tuple[int, list[int]]:
    """The PLC computes `hash = (hash * factor + word + 32768) MOD modulus` from 1, which is a weighted sum.

    By the Chinese remainder theorem, one factor serves both hashes, and Python needs only one fast sum.
    """
    (factor_a, modulus_a), (factor_b, modulus_b) = _HASHES
    factor = factor_a + modulus_a * (factor_b - factor_a) * pow(modulus_a, -1, modulus_b)
    start, *weights = (pow(factor, power, modulus_a * modulus_b) for power in range(count, -1, -1))
    return start + 32768 * sum(weights), weights


class PlcMemory(ABC):
    """Reads and writes the arrays in a PLC. It connects when first used. On failure it raises ConnectionError."""

    def __init__(self) -> None:
        self._client: Any = None

    def read(self, plc_array: PlcArray) -> list[int]:
        with self._connected() as client:
            return self._read(client, plc_array)

    def write(self, plc_array: PlcArray, words: Sequence[int], before: Sequence[int] | None = None) -> None:
        """Writes an array up to the last word that differs from `before`. Most changes lie near its start."""
        count = len(words)
        while before and count and words[count - 1] == before[count - 1]:
            count -= 1
        if count:
            with self._connected() as client:
                self._write(client, plc_array, list(words[:count]))

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                self._disconnect(client)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            self._client = self._client or self._connect()
            yield self._client
        # The libraries report a lost connection or a garbled reply with many kinds of exception.
        except Exception as error:
            # On the old connection, a late reply could be taken for the answer to the next request.
            self.close()
            raise ConnectionError(str(error).rstrip(".") or type(error).__name__) from error

    @abstractmethod
    def _connect(self) -> Any:
        """Returns the library's client."""

    @abstractmethod
    def _disconnect(self, client: Any) -> None: ...

    @abstractmethod
    def _read(self, client: Any, plc_array: PlcArray) -> list[int]: ...

    @abstractmethod
    def _write(self, client: Any, plc_array: PlcArray, words: list[int]) -> None:
        """Writes `words` from the start of the array."""

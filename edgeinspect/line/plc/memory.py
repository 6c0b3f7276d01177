"""The two arrays of INT in a polled PLC's memory, and the check that tells a whole array from a half-written one.

Each array has four words and then the registers of register_map. deploy/plc/EdgeInspect.st is the PLC's side of this.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import mul
from typing import Any, NamedTuple

from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS, STATUS, RegisterBlock
from edgeinspect.line.plc.signals import Result, Signals, Status

HEADER_WORDS = 4
COUNTER_LIMIT = 1 << 15
"""The sequence number and the PLC's heartbeat wrap round here, so that they are never negative."""
REQUEST_TIMEOUT_S = 2.0
_NEAR_WORDS = 12
_FACTOR_A, _MODULUS_A = 31337, 32749
_FACTOR_B, _MODULUS_B = 20011, 32719


class Message(NamedTuple):
    sequence: int
    """The PLC counts each change of its controls. The station sends back the last number that it has acted on."""
    plc_heartbeat: int
    values: Mapping[str, Any]


class PlcArray:
    """The check is two hashes that fit a PLC's arithmetic. Unlike a counter at each end, they hold in any order."""

    def __init__(self, name: str, byte_offset: int, registers: RegisterBlock) -> None:
        self.name, self.byte_offset, self.registers = name, byte_offset, registers
        self.size = HEADER_WORDS + registers.count
        self._body = struct.Struct(f">{registers.count}h")
        self._start, self._weights = _hash_weights(self.size - 2)

    def pack(self, message: Message) -> list[int]:
        sequence, plc_heartbeat, values = message
        words = (sequence, plc_heartbeat, *self._body.unpack(self.registers.to_bytes(self.registers.in_order(values))))
        return [*_check(words, self._weights, self._start), *words]

    def unpack(self, words: Sequence[int]) -> Message | None:
        """Returns None if the array is half written, or holds something else."""
        if (words[0], words[1]) != _check(words[2:], self._weights, self._start):
            return None
        return Message(words[2], words[3], self.registers.from_bytes(self._body.pack(*words[HEADER_WORDS:])))


class SignalArray(PlcArray):
    """The status changes several times for each result, so a result's words and its share of the check are kept."""

    def __init__(self, byte_offset: int) -> None:
        super().__init__("Signals", byte_offset, SIGNALS)
        self._status = struct.Struct(f">{STATUS.count}h")
        self._packed = lru_cache(maxsize=4)(self._pack_result)

    def pack_signals(self, sequence: int, signals: Signals) -> list[int]:
        """Returns the same as `pack`."""
        result_words, start = self._packed(signals.result)
        words = (sequence, 0, *self._status.unpack(STATUS.to_bytes(signals.status)))
        return [*_check(words, self._weights, start), *words, *result_words]

    def _pack_result(self, result: Result) -> tuple[Sequence[int], int]:
        registers = self._body.unpack(SIGNALS.to_bytes(Status() + result))
        return registers[STATUS.count :], sum(map(mul, registers, self._weights[2:]), self._start)


def _check(words: Sequence[int], weights: Sequence[int], total: int) -> tuple[int, int]:
    for index, word in enumerate(words):
        if word:
            total += word * weights[index]
    return total % _MODULUS_A, total % _MODULUS_B


def _hash_weights(count: int) -> tuple[int, list[int]]:
    """The PLC computes `hash = (hash * factor + word + 32768) MOD modulus` from 1, which is a weighted sum.

    By the Chinese remainder theorem, one factor serves both hashes, and Python needs only one fast sum.
    """
    factor = _FACTOR_A + _MODULUS_A * (_FACTOR_B - _FACTOR_A) * pow(_MODULUS_A, -1, _MODULUS_B)
    start, *weights = (pow(factor, power, _MODULUS_A * _MODULUS_B) for power in range(count, -1, -1))
    return start + 32768 * sum(weights), weights


CONTROL_ARRAY = PlcArray("Controls", 0, CONTROLS)
SIGNAL_ARRAY = SignalArray(2 * CONTROL_ARRAY.size)


class PlcMemory(ABC):
    """Reads and writes the arrays in a PLC. It connects when first used. On failure it raises ConnectionError."""

    def __init__(self) -> None:
        self._client: Any = None

    def read(self, plc_array: PlcArray) -> list[int]:
        try:
            return self._read(self._client or self._open(), plc_array)
        except Exception as error:
            raise self._failure(error) from error

    def write(self, plc_array: PlcArray, words: list[int], before: list[int] | None = None) -> None:
        """Writes an array up to the last word that differs from `before`. Most changes lie near its start."""
        count = _NEAR_WORDS if before and words[_NEAR_WORDS:] == before[_NEAR_WORDS:] else len(words)
        while before and count and words[count - 1] == before[count - 1]:
            count -= 1
        try:
            if count:
                self._write(self._client or self._open(), plc_array, words[:count])
        except Exception as error:
            raise self._failure(error) from error

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                self._disconnect(client)

    def _open(self) -> Any:
        self._client = self._connect()
        return self._client

    def _failure(self, error: Exception) -> ConnectionError:
        """The libraries report a lost connection or a garbled reply with many kinds of exception."""
        # On the old connection, a late reply could be taken for the answer to the next request.
        self.close()
        return ConnectionError(str(error).rstrip(".") or type(error).__name__)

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

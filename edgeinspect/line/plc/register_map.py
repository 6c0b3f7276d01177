"""Where each signal lies among the Modbus registers. PLC programs depend on it: add at the end, and move nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgeinspect.line.plc.signals import SIGNAL_NAMES, UINT16, Controls, width


@dataclass(frozen=True)
class RegisterBlock:
    """One register of bits, counted from the lowest, and then the numbers in order."""

    address: int
    signals: tuple[str, ...]

    @cached_property
    def bits(self) -> tuple[str, ...]:
        return tuple(name for name in self.signals if width(name) == 1)

    @cached_property
    def numbers(self) -> dict[str, slice]:
        """Each number's registers, counted from the start of the block."""
        places, start = {}, 1
        for name in self.signals:
            if width(name) > 1:
                places[name] = slice(start, start := start + width(name) // 16)
        return places

    @cached_property
    def count(self) -> int:
        return max(place.stop for place in self.numbers.values())

    def signals_in(self, start: int, count: int) -> list[str]:
        """The signals that these registers hold, whole or in part. `start` is counted from the start of the block."""
        numbers = [name for name, place in self.numbers.items() if place.start < start + count and start < place.stop]
        return [*self.bits, *numbers] if start == 0 else numbers

    def encode(self, values: Mapping[str, Any], low_first: bool) -> list[int]:
        registers = [sum(values[name] << bit for bit, name in enumerate(self.bits))]
        for name, place in self.numbers.items():
            words = divmod(values[name], UINT16)[place.start - place.stop :]
            registers += reversed(words) if low_first else words
        return registers

    def decode(self, registers: Sequence[int], low_first: bool) -> dict[str, Any]:
        values: dict[str, Any] = {name: bool(registers[0] >> bit & 1) for bit, name in enumerate(self.bits)}
        for name, place in self.numbers.items():
            words = registers[place] if low_first else registers[place][::-1]
            values[name] = sum(word << 16 * index for index, word in enumerate(words))
        return values


CONTROLS = RegisterBlock(0, Controls._fields)
SIGNALS = RegisterBlock(100, SIGNAL_NAMES)

"""Where each signal lies among the 16-bit registers. PLC programs depend on it: add at the end, and move nothing."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from edgeinspect.line.plc.signals import MAX_NUMBERS, MAX_TEXTS, SIGNAL_NAMES, TEXT_BYTES, UINT16, Controls, Kind, kind

NO_VALUE = -(1 << 31)
"""This stands for a number that is missing, or too large for 32 bits."""
_TEXT_WORDS = TEXT_BYTES // 2
_SIZES: dict[Kind, int] = {
    "uint16": 1,
    "uint32": 2,
    "decimal": 2,
    "decimals": 2 * MAX_NUMBERS,
    "text": _TEXT_WORDS,
    "texts": (1 + _TEXT_WORDS) * MAX_TEXTS,
}


class Order(NamedTuple):
    """Says which word of a 32-bit number, and which byte of a text's register, comes first."""

    low_word_first: bool = False
    low_byte_first: bool = False

    @property
    def text_format(self) -> str:
        return f"{'<' if self.low_byte_first else '>'}{_TEXT_WORDS}H"


HIGH_FIRST = Order()


@dataclass(frozen=True)
class RegisterBlock:
    """One register of bits, counted from the lowest, and then the other signals in order."""

    address: int
    signals: tuple[str, ...]

    @cached_property
    def bits(self) -> tuple[str, ...]:
        return tuple(name for name in self.signals if kind(name) == "bit")

    @cached_property
    def places(self) -> dict[str, slice]:
        """The registers of each signal that is not a bit, counted from the start of the block."""
        places, start = {}, 1
        for name in self.signals:
            if kind(name) != "bit":
                places[name] = slice(start, start := start + _SIZES[kind(name)])
        return places

    @cached_property
    def count(self) -> int:
        return max(place.stop for place in self.places.values())

    @cached_property
    def _fields(self) -> list[tuple[str, Kind, slice]]:
        return [(name, kind(name), place) for name, place in self.places.items()]

    def signals_in(self, start: int, count: int) -> list[str]:
        """The signals that these registers hold, whole or in part. `start` is counted from the start of the block."""
        others = [name for name, place in self.places.items() if place.start < start + count and start < place.stop]
        return [*self.bits, *others] if start == 0 else others

    def encode(self, values: Mapping[str, Any], order: Order = HIGH_FIRST) -> list[int]:
        registers = [sum(values[name] << bit for bit, name in enumerate(self.bits))]
        for name, signal_kind, _ in self._fields:
            registers += _encode(signal_kind, values[name], order)
        return registers

    def decode(self, registers: Sequence[int], order: Order = HIGH_FIRST) -> dict[str, Any]:
        bits = {name: bool(registers[0] >> bit & 1) for bit, name in enumerate(self.bits)}
        return bits | {name: _decode(signal_kind, registers[place], order) for name, signal_kind, place in self._fields}


CONTROLS = RegisterBlock(0, Controls._fields)
SIGNALS = RegisterBlock(100, SIGNAL_NAMES)


# Most signals keep their value from one request to the next.
@lru_cache(maxsize=128)
def _encode(signal_kind: Kind, value: Any, order: Order) -> Sequence[int]:
    match signal_kind:
        case "uint32":
            words = divmod(value, UINT16)
            return words[::-1] if order.low_word_first else words
        case "decimal":
            fits = value is not None and abs(value * 1000) < -NO_VALUE - 1
            return _encode("uint32", (round(value * 1000) if fits else NO_VALUE) % (1 << 32), order)
        case "decimals":
            return [word for each in value for word in _encode("decimal", each, order)]
        case "text":
            return struct.unpack(order.text_format, value[:TEXT_BYTES].ljust(TEXT_BYTES, b"\0"))
        case "texts":
            # The full length goes first, so that the PLC can tell when a text was cut.
            texts = [each.encode(errors="replace") for each in value]
            return [word for text in texts for word in (min(len(text), 0x7FFF), *_encode("text", text, order))]
    return (value,)


def _decode(signal_kind: Kind, words: Sequence[int], order: Order) -> Any:
    match signal_kind:
        case "uint32":
            high, low = words[::-1] if order.low_word_first else words
            return high * UINT16 + low
        case "decimal":
            thousandths = (_decode("uint32", words, order) - NO_VALUE) % (1 << 32) + NO_VALUE
            return None if thousandths == NO_VALUE else thousandths / 1000
        case "decimals":
            return tuple(_decode("decimal", words[at : at + 2], order) for at in range(0, len(words), 2))
        case "text":
            return struct.pack(order.text_format, *words).rstrip(b"\0")
        case "texts":
            starts = range(1, len(words), 1 + _TEXT_WORDS)
            return tuple(_decode("text", words[at : at + _TEXT_WORDS], order).decode(errors="replace") for at in starts)
    return words[0]

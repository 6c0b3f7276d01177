"""Where each signal lies among the 16-bit registers. PLC programs depend on it: add at the end, and move nothing."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

from edgeinspect.line.plc.signals import MAX_NUMBERS, MAX_TEXTS, SIGNAL_NAMES, TEXT_BYTES, Controls, Kind, Status, kind

NO_VALUE = -(1 << 31)
"""This stands for a number that is missing, or too large for 32 bits."""
_DECIMALS = struct.Struct(f">{MAX_NUMBERS}i")
_TEXT = struct.Struct(f">H{TEXT_BYTES}s")
_FORMATS: dict[Kind, str] = {
    "uint16": "H",
    "uint32": "I",
    "decimal": "i",
    "decimals": f"{_DECIMALS.size}s",
    "text": f"{TEXT_BYTES}s",
    "texts": f"{_TEXT.size * MAX_TEXTS}s",
}


class Order(NamedTuple):
    """Says which word of a 32-bit number, and which byte of a text's register, comes first."""

    low_word_first: bool = False
    low_byte_first: bool = False


HIGH_FIRST = Order()


class RegisterBlock:
    """One register of bits, counted from the lowest, and then the other signals in order."""

    def __init__(self, address: int, signals: Sequence[str]) -> None:
        self.address = address
        self.bits = tuple(name for name in signals if kind(name) == "bit")
        self.places: dict[str, slice] = {}
        """The registers of each signal that is not a bit, counted from the start of the block."""
        self.count = 1
        for name in signals:
            if kind(name) != "bit":
                start, self.count = self.count, self.count + struct.calcsize(">" + _FORMATS[kind(name)]) // 2
                self.places[name] = slice(start, self.count)
        self._layout = struct.Struct(">H" + "".join(_FORMATS[kind(name)] for name in self.places))
        self._registers = struct.Struct(f">{self.count}H")
        self._names = (*self.bits, *self.places)
        self._bit_weights = [1 << bit for bit in range(len(self.bits))]
        self.in_order = itemgetter(*self._names)
        """Returns the values of a mapping by name, in the order that `to_bytes` takes."""
        self._bit_word = lru_cache(lambda bits: sum(compress(self._bit_weights, bits)))
        self._bit_values = lru_cache(lambda word: [bool(word & weight) for weight in self._bit_weights])
        kinds = list(enumerate(map(kind, self.places)))
        self._encoders = [(index, _ENCODERS[each]) for index, each in kinds if each in _ENCODERS]
        self._decoders = [(index, _DECODERS[each]) for index, each in kinds if each in _DECODERS]
        self._byte_order = lru_cache(self._find_byte_order)

    def signals_in(self, start: int, count: int) -> list[str]:
        """The signals that these registers hold, whole or in part. `start` is counted from the start of the block."""
        others = [name for name, place in self.places.items() if place.start < start + count and start < place.stop]
        return [*self.bits, *others] if start == 0 else others

    def to_bytes(self, values: tuple[Any, ...]) -> bytes:
        """Takes the bits and then the other signals. Returns the registers, with high words and high bytes first."""
        others = list(values[len(self.bits) :])
        for index, encode in self._encoders:
            others[index] = encode(others[index])
        return self._layout.pack(self._bit_word(values[: len(self.bits)]), *others)

    def from_bytes(self, data: bytes) -> dict[str, Any]:
        bits, *others = self._layout.unpack(data)
        for index, decode in self._decoders:
            others[index] = decode(others[index])
        return dict(zip(self._names, self._bit_values(bits) + others, strict=True))

    def encode(self, values: Mapping[str, Any], order: Order = HIGH_FIRST) -> list[int]:
        return list(self._registers.unpack(self._reordered(self.to_bytes(self.in_order(values)), order)))

    def decode(self, registers: Sequence[int], order: Order = HIGH_FIRST) -> dict[str, Any]:
        return self.from_bytes(self._reordered(self._registers.pack(*registers), order))

    def _reordered(self, data: bytes, order: Order) -> bytes:
        return data if order == HIGH_FIRST else bytes(self._byte_order(order)(data))

    def _find_byte_order(self, order: Order) -> Callable[[bytes], Sequence[int]]:
        """Returns a function that swaps the words and bytes that `order` names. It also swaps them back."""
        sources = list(range(2 * self.count))
        for name, place in self.places.items():
            start = 2 * place.start
            for offset in range(2 * place.stop - start):
                if kind(name) in ("uint32", "decimal", "decimals"):
                    sources[start + offset] = start + (offset ^ 2 * order.low_word_first)
                elif kind(name) == "text" or (kind(name) == "texts" and offset % _TEXT.size >= 2):
                    sources[start + offset] = start + (offset ^ order.low_byte_first)
        return itemgetter(*sources)


# Most signals keep their value from one request to the next.
@lru_cache(maxsize=64)
def _encode_decimal(value: float | None) -> int:
    return round(value * 1000) if value is not None and abs(value * 1000) < -NO_VALUE - 1 else NO_VALUE


@lru_cache(maxsize=8)
def _encode_decimals(values: Sequence[float | None]) -> bytes:
    return _DECIMALS.pack(*map(_encode_decimal, values))


@lru_cache(maxsize=8)
def _encode_texts(texts: Sequence[str]) -> bytes:
    """The full length goes first, so that the PLC can tell when a text was cut."""
    encoded = [text.encode(errors="replace") for text in texts]
    return b"".join(_TEXT.pack(min(len(text), 0x7FFF), text) for text in encoded)


def _decode_decimal(thousandths: int) -> float | None:
    return None if thousandths == NO_VALUE else thousandths / 1000


_decode_text = methodcaller("rstrip", b"\0")
_ENCODERS: dict[Kind, Callable[[Any], Any]] = {
    "decimal": _encode_decimal,
    "decimals": _encode_decimals,
    "texts": _encode_texts,
}
_DECODERS: dict[Kind, Callable[[Any], Any]] = {
    "decimal": _decode_decimal,
    "decimals": lambda data: tuple(map(_decode_decimal, _DECIMALS.unpack(data))),
    "text": _decode_text,
    "texts": lambda data: tuple(_decode_text(text).decode(errors="replace") for _, text in _TEXT.iter_unpack(data)),
}

CONTROLS = RegisterBlock(0, Controls._fields)
SIGNALS = RegisterBlock(100, SIGNAL_NAMES)
STATUS = RegisterBlock(SIGNALS.address, Status._fields)
"""The first of the signals, without the result."""

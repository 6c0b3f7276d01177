"""The inner loop of `patches`, compiled for this processor. NumPy's many small calls would cost far more."""

from collections.abc import Callable
from functools import cache

import numpy as np

from edgeinspect.inference.letterbox.simd import F32, INDEX, U8, U32, Value, compiled

SIDE, ROWS = 8, 10
"""A patch is this many pixels wide, in this many rows."""
RESPONSES, LANES = 48, 16
"""The tables are padded to this many filters, and to this many bands and features."""
BATCH = 8
"""Patches are taken this many at a time, so that they share each load of a table."""
_SLOT = (ROWS * SIDE + RESPONSES) * 4
SCRATCH_ROWS = BATCH * _SLOT // (LANES * 4)
"""The kernel's working memory, in rows of features."""
_LOG_SERIES = np.polyfit(_points := np.linspace(1, 2, 64), np.log(_points), 5).tolist()
"""The logarithm from 1 to 2, within 0.00003."""


@cache
def patch_kernel(floats: bool) -> Callable[..., None]:
    """`floats` is for a float32 input of 0 to 1, in place of uint8."""

    def kernel(pixels: Value, starts: Value, count: Value, tables: Value, features: Value, scratch: Value) -> None:
        # `tables` holds the filters, the bands, the floors and the mix, one after another.
        bands = tables + ROWS * SIDE * RESPONSES * 4
        floors = bands + RESPONSES * LANES * 4
        for first in count.steps(BATCH):
            for patch in count.constant(INDEX, BATCH).steps():
                for row in count.constant(INDEX, ROWS).steps():
                    start = (starts + ((first + patch) * ROWS + row) * 8).load(INDEX)
                    line = (
                        (pixels + start * 4).load(F32, SIDE) * 255.0
                        if floats
                        else (pixels + start).load(U8, SIDE).to(F32)
                    )
                    (scratch + patch * _SLOT + row * (SIDE * 4)).store(line)
            squares = scratch + ROWS * SIDE * 4
            for column in count.constant(INDEX, RESPONSES * 4).steps(LANES * 4):
                for patch, response in enumerate(_products(scratch, ROWS * SIDE, tables + column, RESPONSES)):
                    (squares + column + patch * _SLOT).store(response * response)
            for patch, energies in enumerate(_products(squares, RESPONSES, bands, LANES)):
                (scratch + patch * _SLOT).store(energies + floors.load(F32, LANES))
            for slot in count.constant(INDEX, BATCH * _SLOT).steps(_SLOT):
                (scratch + slot).store(_log((scratch + slot).load(F32, LANES)))
            for patch, mixed in enumerate(_products(scratch, LANES, floors + LANES * 4, LANES)):
                (features + (first + patch) * (LANES * 4)).store(mixed)

    return compiled(kernel)


def _products(vectors: Value, length: int, matrix: Value, columns: int) -> list[Value]:
    """Each of a batch's vectors times LANES of a matrix's columns. Both are given by address."""

    def add_row(row: Value, totals: list[Value]) -> list[Value]:
        weights, numbers = (matrix + row * (4 * columns)).load(F32, LANES), vectors + row * 4
        return [total + (numbers + n * _SLOT).load(F32).spread(LANES) * weights for n, total in enumerate(totals)]

    return vectors.constant(INDEX, length).fold(add_row, [vectors.constant(F32, 0.0).spread(LANES)] * BATCH)


def _log(numbers: Value) -> Value:
    bits = numbers.bits_as(U32)
    mantissa = (bits & 0x007FFFFF | 0x3F800000).bits_as(F32)
    series = mantissa * _LOG_SERIES[0]
    for coefficient in _LOG_SERIES[1:-1]:
        series = (series + coefficient) * mantissa
    return series + _LOG_SERIES[-1] + ((bits >> 23).to(F32) + -127.0) * float(np.log(2))

"""These are the inner loops of the measures. In NumPy, their many small steps take three times as long.

Parameters are counts of at least one, or addresses of contiguous float32 arrays. A point is an x and then a y.
"""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.simd import F32, INDEX, U8, U16, U32, Value, compiled, vector_of

SMOOTHING = 1.5
"""This is the standard deviation of the slope's filter, in samples."""
REACH = 4
"""This many samples at each end of a row only feed that filter."""
LANES = 8
FLANK = 4
"""An edge is placed by the slopes up to this far on each side of its steepest."""

_STEPS = np.arange(-REACH, REACH + 1)
_BELL = np.exp(-(_STEPS**2) / (2 * SMOOTHING**2))
_SLOPE = (_STEPS * _BELL / (_STEPS**2 @ _BELL)).tolist()
_FOOT = 0.4
"""Slopes under this share of an edge's steepest do not place it."""


def slopes(
    wide: bool,
    *,
    pixels: Value,
    row_bytes: Value,
    column_bytes: Value,
    last_x: Value,
    last_y: Value,
    offsets: Value,
    weights: Value,
    taps: Value,
    rows: Value,
    ends: Value,
    count: Value,
    lines: Value,
    length: Value,
    signed: Value,
    placing: Value,
    moved: Value,
    greys: Value,
    out: Value,
) -> None:
    """Fills `greys` with `count` rows of `length` samples, a multiple of `LANES`, and `out` with their slopes.

    `rows` has every row's first point and then every row's step. `placing` has a turn, a shift and a gap, as points,
    and a number of steps by which each row is first pushed on. `moved` gets the rows so placed. A row is the mean of
    so many `lines`, a gap apart, and stays put after as many steps as its `ends`.

    A pixel's grey is the sum of `taps` samples, uint16 if `wide` and else uint8, at these int64 `offsets` from it.
    No pixel beyond (`last_x`, `last_y`) is read. The slopes are wrong within `REACH` of a row's ends.
    """
    cos, sin, push = ((placing + 4 * number).load(F32) for number in (0, 1, 6))
    shift, gap = ((placing + 4 * number).load(F32, 2) for number in (2, 4))

    def turned(point: Value) -> Value:
        return point * cos.broadcast(2) + point.shuffle([1, 0]) * vector_of([sin * -1.0, sin])

    def on_axis(start: Value, step: Value, steps: Value, last: Value) -> tuple[Value, Value]:
        limit = last.cast(F32).broadcast(LANES)
        place = (start.broadcast(LANES) + step.broadcast(LANES) * steps).minimum(limit).maximum(0.0)
        whole = place.minimum(limit - 1.0).cast(U32)
        return whole, place - whole.cast(F32)

    def grey(start: Value, step: Value, steps: Value) -> Value:
        x, across = on_axis(start.lane(0), step.lane(0), steps, last_x)
        y, down = on_axis(start.lane(1), step.lane(1), steps, last_y)
        corners = [y.lane(n).cast(INDEX) * row_bytes + x.lane(n).cast(INDEX) * column_bytes for n in range(LANES)]

        def read(at: Value) -> Value:
            return vector_of([(at + each).load(U16 if wide else U8) for each in corners]).cast(F32)

        def tap(number: Value) -> Value:
            first = pixels + (offsets + number * 8).load(INDEX)
            upper, lower = (_between(read(at), read(at + column_bytes), across) for at in (first, first + row_bytes))
            return _between(upper, lower, down) * (weights + number * 4).load(F32).broadcast(LANES)

        return taps.sum(tap, count.constant(F32, LANES, 0.0))

    for row in count.loop():
        step = turned((rows + (count + row) * 8).load(F32, 2))
        start = turned((rows + row * 8).load(F32, 2)) + shift + step * push.broadcast(2)
        (moved + row * 8).store(start)
        (moved + (count + row) * 8).store(step)
        for first in length.loop(LANES):
            steps = first.cast(F32).broadcast(LANES) + count.constant(F32, LANES, list(map(float, range(LANES))))
            steps = steps.minimum((ends + row * 4).load(F32).broadcast(LANES))

            def on_line(line: Value, start: Value = start, step: Value = step, steps: Value = steps) -> Value:
                return grey(start + gap * (line.cast(F32) - (lines - 1).cast(F32) * 0.5).broadcast(2), step, steps)

            total = lines.sum(on_line, count.constant(F32, LANES, 0.0))
            (greys + (row * length + first) * 4).store(total / lines.cast(F32).broadcast(LANES))
    for first in (count * length - 2 * REACH).loop(LANES):
        terms = [(greys + (first + n) * 4).load(F32, LANES) * weight for n, weight in enumerate(_SLOPE)]
        slope = sum(terms[1:], terms[0])
        (out + (first + REACH) * 4).store(slope.where(signed, slope.magnitude()))


def _between(first: Value, second: Value, share: Value) -> Value:
    return first + (second - first) * share


def steady(*, greys: Value, slopes: Value, count: Value, length: Value, middle: Value, out: Value) -> None:
    """Adds to each row of a closed ring its neighbours' slopes, so signed that the `middle` column's sum is positive.

    `out` gets the darkest and the lightest of the columns' mean greys.
    """
    zero, row_bytes = count.constant(F32, None, 0.0), length * 4

    def column_sum(table: Value, column: Value, lanes: int | None) -> Value:
        start = table + column * 4
        return count.sum(lambda row: (start + row * row_bytes).load(F32, lanes), count.constant(F32, lanes, 0.0))

    sign = (zero - 1.0).where(column_sum(slopes, middle, None).less_than(0.0), 1.0).broadcast(LANES)
    out.store(count.constant(F32, 2, [math.inf, -math.inf]))
    for column in length.loop(LANES):
        means = column_sum(greys, column, LANES) / count.cast(F32).broadcast(LANES)
        levels = [means.lane(lane) for lane in range(LANES)]
        out.store(reduce(Value.minimum, levels, out.load(F32)))
        (out + 4).store(reduce(Value.maximum, levels, (out + 4).load(F32)))
        top = slopes + column * 4
        first = top.load(F32, LANES)

        def add(before: Value, row: Value, top: Value = top, first: Value = first) -> Value:
            own, is_inner = (top + row * row_bytes).load(F32, LANES), (row + 1).less_than(count)
            after = (top + (row + 1).where(is_inner, 0) * row_bytes).load(F32, LANES).where(is_inner, first)
            (top + row * row_bytes).store((before + own + after) * sign)
            return own

        count.fold(add, (top + (count - 1) * row_bytes).load(F32, LANES))


def peaks(
    *,
    slopes: Value,
    rows: Value,
    count: Value,
    length: Value,
    first: Value,
    columns: Value,
    way: Value,
    percent: Value,
    points: Value,
    strengths: Value,
    sums: Value,
) -> None:
    """Goes through `columns` of each row's slopes, from `first` on and in the `way` 1 or -1, to its first edge.

    An edge is a peak with this `percent` of the highest slope among those columns, and its point is the centre of its
    upper part. Its strength is its steepest slope, or 0 in the first or last column. `sums` gets the totals of that
    slope and its two neighbours. `FLANK - 1` more columns are read on each side.
    """
    zero = count.constant(F32, None, 0.0)
    sums.store(count.constant(F32, 3, 0.0))
    for row in count.loop():

        def slope(column: Value, start: Value = slopes + (row * length + first) * 4) -> Value:
            return (start + column * way * 4).load(F32)

        least = columns.fold(lambda most, column: most.maximum(slope(column)), zero) * (percent.cast(F32) / 100.0)

        def earlier(found: Value, back: Value, least: Value = least) -> Value:
            column = columns - back - 1
            return found.where(slope(column).less_than(slope(column + 1).maximum(least)), column)

        found = columns.fold(earlier, columns - 1)
        column = found.maximum(1).minimum(columns - 2)
        steepest = slope(column)
        foot = steepest * _FOOT
        mass, moment = (steepest - foot) * (steepest - foot) + 1e-9, zero
        for side in (-1, 1):
            lowest = zero + math.inf
            for step in range(side, side * (FLANK + 1), side):
                # A flank is held level where it rises again, so that a neighbouring edge pulls little.
                lowest = slope(column + way * step).minimum(lowest)
                height = (lowest - foot).maximum(0.0)
                mass, moment = mass + height * height, moment + height * height * float(step)
        place = (first + column * way).cast(F32) + moment / mass
        point = (rows + row * 8).load(F32, 2) + (rows + (count + row) * 8).load(F32, 2) * place.broadcast(2)
        three = vector_of([slope(column + way * step) for step in (-1, 0, 1)])
        three = three.where((found - 1).less_than(columns - 2), 0.0)
        (points + row * 8).store(point)
        (strengths + row * 4).store(three.lane(1))
        sums.store(sums.load(F32, 3) + three)


class Kernels(NamedTuple):
    steady: Callable[..., None]
    peaks: Callable[..., None]


@cache
def kernels() -> Kernels:
    return Kernels(*(compiled(kernel, brief=True) for kernel in (steady, peaks)))


@cache
def slopes_kernel(wide: bool) -> Callable[..., None]:
    return compiled(partial(slopes, wide), brief=True)

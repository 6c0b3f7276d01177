"""These are the inner loops of the measures. In NumPy, their many small steps take three times as long.

Parameters are counts of at least one, or addresses of contiguous float32 arrays. A point is an x and then a y.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.simd import F32, INDEX, U8, U16, U32, Value, compiled, vector_of

SMOOTHING = 1.5
"""This is the standard deviation of the slope's filter, in samples."""
REACH = 4
"""This many samples at each end of a row only feed that filter."""
LANES = 8
TRIES = 16
MOST_POINTS = 128

_STEPS = np.arange(-REACH, REACH + 1)
_BELL = np.exp(-(_STEPS**2) / (2 * SMOOTHING**2))
_SLOPE = (_STEPS * _BELL / (_STEPS**2 @ _BELL)).tolist()
_OUTLIER_MEDIANS = 4.5
"""A point is an outlier beyond this many median errors, which is three standard deviations of normal noise."""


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
    length: Value,
    greys: Value,
    out: Value,
) -> None:
    """Fills `greys` with `count` rows of `length` samples, a multiple of `LANES`, and `out` with their slopes.

    `rows` has every row's first point and then every row's step. A row stays put after as many steps as its `ends`.
    A pixel's grey is the sum of `taps` samples, uint16 if `wide` and else uint8, at these int64 `offsets` from it.
    No pixel beyond (`last_x`, `last_y`) is read. The slopes are wrong within `REACH` of a row's ends.
    """

    def on_axis(row: Value, steps: Value, axis: int, last: Value) -> tuple[Value, Value]:
        start, step = ((rows + each * 8 + axis * 4).load(F32).broadcast(LANES) for each in (row, count + row))
        limit = last.cast(F32).broadcast(LANES)
        place = (start + step * steps).minimum(limit).maximum(0.0)
        whole = place.minimum(limit - 1.0).cast(U32)
        return whole, place - whole.cast(F32)

    for row in count.loop():
        for first in length.loop(LANES):
            steps = first.cast(F32).broadcast(LANES) + count.constant(F32, LANES, list(map(float, range(LANES))))
            steps = steps.minimum((ends + row * 4).load(F32).broadcast(LANES))
            (x, across), (y, down) = on_axis(row, steps, 0, last_x), on_axis(row, steps, 1, last_y)
            corners = [y.lane(n).cast(INDEX) * row_bytes + x.lane(n).cast(INDEX) * column_bytes for n in range(LANES)]

            def tap(number: Value, corners: list[Value] = corners, across: Value = across, down: Value = down) -> Value:
                def read(start: Value) -> Value:
                    return vector_of([(start + each).load(U16 if wide else U8) for each in corners]).cast(F32)

                start = pixels + (offsets + number * 8).load(INDEX)
                upper, lower = (
                    _between(read(at), read(at + column_bytes), across) for at in (start, start + row_bytes)
                )
                return _between(upper, lower, down) * (weights + number * 4).load(F32).broadcast(LANES)

            (greys + (row * length + first) * 4).store(taps.sum(tap, count.constant(F32, LANES, 0.0)))
    for first in (count * length - 2 * REACH).loop(LANES):
        terms = [(greys + (first + n) * 4).load(F32, LANES) * weight for n, weight in enumerate(_SLOPE)]
        (out + (first + REACH) * 4).store(sum(terms[1:], terms[0]))


def _between(first: Value, second: Value, share: Value) -> Value:
    return first + (second - first) * share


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
    out: Value,
) -> None:
    """Goes through `columns` of each row's slopes, from `first` on and in the `way` 1 or -1, to its first edge.

    An edge is a peak with this `percent` of the highest slope among those columns. `out` gets each row's point, at the
    top of a parabola through three slopes, and then those three for every row. They are 0 in the first or last column.
    """
    for row in count.loop():

        def slope(column: Value, start: Value = slopes + (row * length + first) * 4) -> Value:
            return (start + column * way * 4).load(F32)

        zero = count.constant(F32, None, 0.0)
        least = columns.fold(lambda most, column: most.maximum(slope(column)), zero) * (percent.cast(F32) / 100.0)

        def earlier(found: Value, back: Value, least: Value = least) -> Value:
            column = columns - back - 1
            return found.where(slope(column).less_than(slope(column + 1).maximum(least)), column)

        column = columns.fold(earlier, columns - 1)
        three = [slope(column + way * step) for step in (-1, 0, 1)]
        before, after = ((three[side] - three[1]).magnitude() + 1e-6 for side in (0, 2))
        place = (first + column * way).cast(F32) - 0.5 + before / (before + after)
        point = (rows + row * 8).load(F32, 2) + (rows + (count + row) * 8).load(F32, 2) * place.broadcast(2)
        (out + row * 8).store(point)
        for number, each in enumerate(three, 2):
            (out + (count * number + row) * 4).store(each.where((column - 1).less_than(columns - 2), 0.0))


def tries(*, points: Value, count: Value, chosen: Value, curved: Value, numbers: Value) -> None:
    """Lays a circle through each of `TRIES` triples of points, or else a line through the first two of each.

    `chosen` is (3, `TRIES`) int64. `numbers` starts with a tolerance, and gets five rows: each shape's four terms
    (see `_error`), and the sum of all the points' errors, each up to the tolerance.
    """

    def corner(number: int) -> list[Value]:
        places = [points + (chosen + (number * TRIES + n) * 8).load(INDEX) * 8 for n in range(TRIES)]
        x, y = (vector_of([(place + axis).load(F32) for place in places]) for axis in (0, 4))
        return [x * x + y * y, x, y]

    tolerance, first = numbers.load(F32).broadcast(TRIES), corner(0)
    u, v = ([each - start for each, start in zip(corner(number), first, strict=True)] for number in (1, 2))
    v = [each.where(curved, straight) for each, straight in zip(v, (1.0, 0.0, 0.0), strict=True)]
    a, b, c = (u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3))
    d = (a * first[0] + b * first[1] + c * first[2]) * -1.0
    norm = (b * b + c * c - a * d * 4.0).square_root()
    shape = [term / norm for term in (a, b, c, d)]

    def cost(point: Value) -> Value:
        x, y = ((points + point * 8 + axis).load(F32).broadcast(TRIES) for axis in (0, 4))
        return _error(shape, x, y).minimum(tolerance)

    for row, values in enumerate([*shape, count.sum(cost, count.constant(F32, TRIES, 0.0))]):
        (numbers + row * TRIES * 4).store(values)


def moments(*, points: Value, strengths: Value, count: Value, errors: Value, numbers: Value) -> None:
    """Sums up the points that agree with a shape. There are at most `MOST_POINTS`, and `errors` has room for that many.

    `numbers` has the shape's four terms, the least strength of a point, and the least and the greatest tolerance. It
    gets how many points are within the greatest, and then the inliers' sums of 1, x, y, xx - yy, 2xy, z, xz and yz,
    where z is xx + yy. The tolerance for inliers follows the median error.
    """
    *shape, least, tightest, tolerance = ((numbers + n * 4).load(F32) for n in range(7))
    zero, ones = count.constant(F32, None, 0.0), count.constant(F32, MOST_POINTS, 1.0)

    def coordinates(point: Value) -> list[Value]:
        return [(points + point * 8 + axis).load(F32) for axis in (0, 4)]

    errors.store(ones * float("inf"))
    for point in count.loop():
        (errors + point * 4).store(_error(shape, *coordinates(point)))

    def median(so_far: Value, point: Value) -> Value:
        error = (errors + point * 4).load(F32)
        rank = ones.where(errors.load(F32, MOST_POINTS).less_than(error.broadcast(MOST_POINTS)), 0.0).lanes_added()
        return so_far.maximum(error.where(rank.less_than((count >> 1).cast(F32) + 0.5), 0.0))

    def if_within(limit: Value, point: Value, value: Value) -> Value:
        is_strong = least.less_than((strengths + point * 4).load(F32))
        return value.where((errors + point * 4).load(F32).less_than(limit) & is_strong, 0.0)

    def powers(point: Value) -> Value:
        x, y = coordinates(point)
        z = x * x + y * y
        return if_within(limit, point, vector_of([zero + 1.0, x, y, x * x - y * y, x * y * 2.0, z, x * z, y * z]))

    limit = (count.fold(median, zero) * _OUTLIER_MEDIANS).maximum(tightest).minimum(tolerance)
    numbers.store(count.sum(lambda point: if_within(tolerance, point, zero + 1.0), zero))
    (numbers + 4).store(count.sum(powers, count.constant(F32, 8, 0.0)))


def _error(shape: list[Value], x: Value, y: Value) -> Value:
    """A shape is a(xx + yy) + bx + cy + d = 0. With bb + cc - 4ad = 1, that is nearly the distance (Pratt, 1987)."""
    a, b, c, d = shape
    return (a * (x * x + y * y) + b * x + c * y + d).magnitude()


class Kernels(NamedTuple):
    peaks: Callable[..., None]
    tries: Callable[..., None]
    moments: Callable[..., None]


@cache
def kernels() -> Kernels:
    return Kernels(*(compiled(kernel, brief=True) for kernel in (peaks, tries, moments)))


@cache
def slopes_kernel(wide: bool) -> Callable[..., None]:
    return compiled(partial(slopes, wide), brief=True)

"""Fits a circle or a straight line to points, and leaves out those that do not belong to it.

It tries shapes through a few points, keeps the one that most points agree with, and refines that by least squares.
"""

import math
import struct
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from edgeinspect.inference.simd import F32, Value, compiled, vector_of
from edgeinspect.tools.measure_edges import MOST_ROWS, Edges

_TRIES = 16
_TIGHTEST_PX = 0.3
_OUTLIER_MEDIANS = 4.5
"""A point is an outlier beyond this many median errors, which is three standard deviations of normal noise."""
_NEARLY_ALL = 0.95
"""With this share of inliers, a second round of fitting changes too little to be worth its time."""


class Fit(NamedTuple):
    place: complex
    """It is a circle's centre, or a point of a line."""
    direction: complex
    """A line's has a length of 1."""
    radius: float
    share: float
    """This share of the points agrees with the shape."""


def fit(edges: Edges, least_strength: float, tolerance: float, *, curved: bool, choosing: float) -> Fit | None:
    """Returns None if few points agree with any shape. Those with no more than the least strength agree with none.

    `choosing` is the tolerance by which the tries are compared.
    """
    count, shape = edges.rows, [0.0] * 4
    for is_given in (False, True):
        struct.pack_into("7f", edges.numbers.data, 0, *shape, least_strength, tolerance, choosing)
        _kernel()(
            points=edges.points_at,
            strengths=edges.strengths_at,
            count=count,
            curved=curved,
            is_given=is_given,
            numbers=edges.numbers_at,
        )
        x, y, agreeing, inliers, *means = struct.unpack_from("11f", edges.numbers.data)
        if inliers < count / 4 or not (solved := _least_squares(means, curved)):
            return None
        place, direction, radius = solved
        if inliers > _NEARLY_ALL * count:
            break
        shape = _circle_terms(place, radius) if curved else _line_terms(place, direction)
    return Fit(place + complex(x, y) + edges.origin, direction, radius, agreeing / count)


def _least_squares(means: list[float], curved: bool) -> tuple[complex, complex, float] | None:
    """Takes the means of the powers that `_moments` gives, and returns a place, a direction and a radius."""
    x, y, stretch, slant, z, xz, yz = means
    middle = complex(x, y)
    doubled, spread = complex(stretch, slant) - middle**2, z - abs(middle) ** 2
    if not curved:
        return (middle, (doubled / abs(doubled)) ** 0.5, 0) if doubled else None
    determinant, skew = spread**2 - abs(doubled) ** 2, complex(xz, yz) - middle * z
    if determinant <= 0:
        return None
    centre = (spread * skew - doubled * skew.conjugate()) / determinant
    return centre, 0, math.sqrt(abs(spread) + abs(centre - middle) ** 2)


def _circle_terms(centre: complex, radius: float) -> list[float]:
    return [term / (2 * radius) for term in (1, -2 * centre.real, -2 * centre.imag, abs(centre) ** 2 - radius**2)]


def _line_terms(point: complex, direction: complex) -> list[float]:
    return [0, -direction.imag, direction.real, -(point / direction).imag]


@cache
def _kernel() -> Callable[..., None]:
    return compiled(_moments, brief=True)


def _moments(*, points: Value, strengths: Value, count: Value, curved: Value, is_given: Value, numbers: Value) -> None:
    """Sums up the points that agree with a shape, which is the best of the tries unless it `is_given`.

    `numbers` has the shape's four terms (see `_error`) about the points' mean, the least strength of a point, the
    greatest tolerance, and that for choosing. It gets that mean, how many points are within the tolerance, how many
    are inliers, and their means of x, y, xx - yy, 2xy, z, xz and yz, where z is xx + yy.
    """
    errors, tries = count.on_stack(MOST_ROWS * 4), count.on_stack(5 * _TRIES * 4)
    least, tolerance, choosing = ((numbers + n * 4).load(F32) for n in (4, 5, 6))
    zero, ones = count.constant(F32, None, 0.0), count.constant(F32, MOST_ROWS, 1.0)
    middle = count.sum(lambda point: (points + point * 8).load(F32, 2), count.constant(F32, 2, 0.0))
    middle /= count.cast(F32).broadcast(2)

    def coordinates(point: Value) -> list[Value]:
        return [(points + point * 8 + axis * 4).load(F32) - middle.lane(axis) for axis in (0, 1)]

    with is_given.less_than(1).if_set():
        numbers.store(_best_try(coordinates, count, curved, choosing, tries))
    shape = [(numbers + n * 4).load(F32) for n in range(4)]
    errors.store(ones * math.inf)
    for point in count.loop():
        (errors + point * 4).store(_error(shape, *coordinates(point)))

    def median(so_far: Value, point: Value) -> Value:
        error = (errors + point * 4).load(F32)
        rank = ones.where(errors.load(F32, MOST_ROWS).less_than(error.broadcast(MOST_ROWS)), 0.0).lanes_added()
        return so_far.maximum(error.where(rank.less_than((count >> 1).cast(F32) + 0.5), 0.0))

    def if_within(limit: Value, point: Value, value: Value) -> Value:
        is_strong = least.less_than((strengths + point * 4).load(F32))
        return value.where((errors + point * 4).load(F32).less_than(limit) & is_strong, 0.0)

    def powers(point: Value) -> Value:
        x, y = coordinates(point)
        z = x * x + y * y
        return if_within(limit, point, vector_of([zero + 1.0, x, y, x * x - y * y, x * y * 2.0, z, x * z, y * z]))

    limit = (count.fold(median, zero) * _OUTLIER_MEDIANS).maximum(_TIGHTEST_PX).minimum(tolerance)
    sums = count.sum(powers, count.constant(F32, 8, 0.0))
    numbers.store(middle)
    (numbers + 8).store(count.sum(lambda point: if_within(tolerance, point, zero + 1.0), zero))
    (numbers + 12).store(sums / sums.shuffle([0] * 8))
    (numbers + 12).store(sums.lane(0))


def _best_try(
    coordinates: Callable[[Value], list[Value]], count: Value, curved: Value, tolerance: Value, scratch: Value
) -> Value:
    """Lays a circle through each of `_TRIES` triples of points, or else a line through the first two of each.

    Returns the four terms of the one with the least sum of all the points' errors, each up to the tolerance.
    """

    def corner(thirty_seconds: int) -> list[Value]:
        for number in (count * 0 + _TRIES).loop():
            point = ((number * count) >> 4) + ((count * thirty_seconds) >> 5)
            for axis, value in enumerate(coordinates(point.minimum(point - count))):
                (scratch + (number + axis * _TRIES) * 4).store(value)
        x, y = ((scratch + axis * _TRIES * 4).load(F32, _TRIES) for axis in (0, 1))
        return [x * x + y * y, x, y]

    first = corner(0)
    u, v = ([each - start for each, start in zip(corner(on), first, strict=True)] for on in (13, 7))
    v = [each.where(curved, straight) for each, straight in zip(v, (1.0, 0.0, 0.0), strict=True)]
    a, b, c = (u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3))
    d = (a * first[0] + b * first[1] + c * first[2]) * -1.0
    norm = (b * b + c * c - a * d * 4.0).square_root()
    shape = [term / norm for term in (a, b, c, d)]

    def cost(point: Value) -> Value:
        x, y = (each.broadcast(_TRIES) for each in coordinates(point))
        return _error(shape, x, y).minimum(tolerance.broadcast(_TRIES))

    def entry(row: int, number: Value) -> Value:
        return (scratch + (number + row * _TRIES) * 4).load(F32)

    for row, values in enumerate([*shape, count.sum(cost, count.constant(F32, _TRIES, 0.0))]):
        (scratch + row * _TRIES * 4).store(values)
    best = (count * 0 + _TRIES).fold(lambda old, new: new.where(entry(4, new).less_than(entry(4, old)), old), count * 0)
    return vector_of([entry(row, best) for row in range(4)])


def _error(shape: list[Value], x: Value, y: Value) -> Value:
    """A shape is a(xx + yy) + bx + cy + d = 0. With bb + cc - 4ad = 1, that is nearly the distance (Pratt, 1987)."""
    a, b, c, d = shape
    return (a * (x * x + y * y) + b * x + c * y + d).magnitude()

"""Fits a circle or a straight line to points, and leaves out those that do not belong to it.

It tries shapes through a few points, keeps the one that most points agree with, and refines that by least squares.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.simd import address
from edgeinspect.tools.measure_kernels import MOST_POINTS, TRIES, kernels

_TIGHTEST_PX = 0.3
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


def fit(
    points: np.ndarray, strengths: np.ndarray, least_strength: float, tolerance: float, *, curved: bool, choosing: float
) -> Fit | None:
    """Returns None if few points agree with any shape. Those with no more than the least strength agree with none.

    `strengths` is contiguous float32. `choosing` is the tolerance by which the tries are compared.
    """
    count = len(points)
    if count > MOST_POINTS:
        raise ValueError(f"{count} points are too many to fit.")
    origin = complex(points.sum()) / count
    offsets, numbers = (points - origin).astype(np.complex64), np.empty(MOST_POINTS + 5 * TRIES, np.float32)
    at, numbers_at, strengths_at = address(offsets), address(numbers), address(strengths)
    numbers[0] = choosing
    kernels().tries(points=at, count=count, chosen=address(_triples(count)), curved=curved, numbers=numbers_at)
    shape = numbers[numbers[4 * TRIES : 5 * TRIES].argmin() : 4 * TRIES : TRIES].tolist()
    for _ in range(2):
        numbers[:7] = *shape, least_strength, _TIGHTEST_PX, tolerance
        errors_at = numbers_at + 5 * TRIES * 4
        kernels().moments(points=at, strengths=strengths_at, count=count, errors=errors_at, numbers=numbers_at)
        agreeing, inliers, *sums = numbers[:9].tolist()
        if inliers < count / 4 or not (solved := _least_squares([each / inliers for each in sums], curved)):
            return None
        place, direction, radius = solved
        if inliers > _NEARLY_ALL * count:
            break
        shape = _circle_terms(place, radius) if curved else _line_terms(place, direction)
    return Fit(place + origin, direction, radius, agreeing / count)


@cache
def _triples(count: int) -> np.ndarray:
    return (np.arange(TRIES, dtype=np.int64) * count // TRIES + np.array([[0], [13], [7]]) * count // 32) % count


def _least_squares(means: list[float], curved: bool) -> tuple[complex, complex, float] | None:
    """Takes the means of the powers that `moments` sums, and returns a place, a direction and a radius."""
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

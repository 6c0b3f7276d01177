"""Fits circles and straight lines to a zone's edges, and leaves out the points that do not belong to them.

Each finder tries shapes through a few points, keeps the one that most points agree with, and refines it by least
squares. That happens in the scale's plane, where neither a tilted camera nor its lens bends a shape.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.tools.measure_edges import (
    REACH,
    SMOOTHING,
    NotFoundError,
    Sampler,
    Which,
    columns_of,
    middle_of,
    peaks_at,
    slopes_of,
)
from edgeinspect.tools.zones import Zone

LEAST_SHARE = 0.6
"""A shape must agree with this share of the rows that look for it."""

_TOLERANCE_PX = 1.5
_TIGHTEST_PX = 0.3
_OUTLIER_MEDIANS = 4.5
"""A point is an outlier beyond this many median errors, which is three standard deviations of normal noise."""
_NEARLY_ALL = 0.95
"""With this share of inliers, a second round of fitting changes too little to be worth its time."""
_LEAST_RADIUS_PX = 6
"""Any texture has smaller blobs that pass for circles."""
_LEAST_WIDTH_PX = 4

_RAYS, _RAY_SAMPLES, _RIM_ROWS, _RIM_SEARCH_PX = 32, 72, 128, 4
_EACH_RAY = np.arange(_RAYS)
_TRIPLES = (np.arange(0, _RAYS, 2) + np.array([[0], [7], [13]])) % _RAYS
_AROUND = np.exp(2j * np.pi * np.arange(_RIM_ROWS) / _RIM_ROWS)
_RIM_MODEL = np.array([np.ones(_RIM_ROWS), _AROUND.real, _AROUND.imag])


def _rim_tries() -> np.ndarray:
    """Returns the matrix that fits `_RIM_MODEL` to each triple of places on the rim, by a few rows at each place."""
    rows = (_TRIPLES.T[..., None] * (_RIM_ROWS // _RAYS) + np.arange(4)).reshape(len(_TRIPLES.T), -1)
    return np.vstack([np.linalg.pinv(_RIM_MODEL.T[chosen]) @ np.eye(_RIM_ROWS)[chosen] for chosen in rows])


_RIM_TRIES = _rim_tries()


class Circle(NamedTuple):
    centre: complex
    radius: float


class Line(NamedTuple):
    """This is the piece of a straight edge that its zone holds."""

    middle: complex
    direction: complex
    """Its length is 1."""
    half_length: float

    @property
    def ends(self) -> tuple[complex, complex]:
        return self.middle - self.half_length * self.direction, self.middle + self.half_length * self.direction

    def foot(self, point: complex) -> complex:
        """Returns the point of the endless line that is nearest."""
        return self.middle + ((point - self.middle) / self.direction).real * self.direction


class CircleFinder:
    """Looks outwards along rays for a rough circle, and then closely along its rim."""

    def __init__(self, zone: Zone, min_contrast: float, *, inner: bool = False) -> None:
        self._zone, self._min_contrast = zone, min_contrast
        self._which: Which = "first" if inner else "last"
        corners = np.array(zone.corners)
        middle = corners.mean()
        self._step = max(1.0, np.abs(corners - middle).max() / _RAY_SAMPLES)
        self._middle_fan = self._fan(middle)
        self._search = math.ceil(_RIM_SEARCH_PX + self._step / 2)
        self._rim_steps = np.arange(-self._search - REACH, self._search + REACH + 1).astype(np.complex64)

    def find(self, view: View, scale: Scale) -> Circle:
        sampler = Sampler(self._zone, view, scale, margin=self._search + REACH + 2)
        best_share = 0.0
        for rough in self._rough_circles(sampler):
            circle, share = self._refined(sampler, rough)
            if share >= LEAST_SHARE:
                return circle
            best_share = max(best_share, share)
        if best_share < LEAST_SHARE / 2:
            raise NotFoundError(f"no circle was found in the zone '{self._zone.name}'")
        raise NotFoundError(f"only {best_share:.0%} of the circle in the zone '{self._zone.name}' was found")

    def _fans(self, sampler: Sampler) -> Iterator[np.ndarray]:
        yield self._middle_fan
        yield self._fan(sampler.middle_of_edges())  # For a circle that does not enclose the zone's middle.

    def _fan(self, start: complex) -> np.ndarray:
        """Returns rays of samples that stop at the zone's border, and stay there."""
        rays = _AROUND[:: _RIM_ROWS // _RAYS, None]
        ends = (np.array(self._zone.corners) - start) / rays  # Each ray becomes the positive x axis.
        others = np.roll(ends, 1, axis=1)
        crosses = (ends.imag > 0) != (others.imag > 0)
        at = (ends.conj() * others).imag / np.where(crosses, others.imag - ends.imag, 1)
        lengths = np.where(crosses, at, 0).max(axis=1, keepdims=True)
        distances = np.minimum(self._step * np.arange(-REACH, max(lengths.max(), 0) / self._step + REACH + 2), lengths)
        return (start + rays * distances).astype(np.complex64)

    def _rough_circles(self, sampler: Sampler) -> Iterator[Circle]:
        pixel = sampler.scale.mm_per_pixel
        for fan in self._fans(sampler):
            slopes = np.abs(slopes_of(sampler.in_config(fan))[:, REACH:-REACH])
            for which in (self._which, "strongest"):  # Clutter can hide a circle from the first.
                points = sampler.to_plane(sampler.to_frame(fan[_EACH_RAY, columns_of(slopes, which) + REACH]))
                a, b, c = points[_TRIPLES]
                b, c = b - a, c - a
                offsets = b * c * (b - c).conj() / (2j * (b.conj() * c).imag + 1e-12)
                centres = a + offsets
                distances = np.abs(points - centres[:, None])
                errors = np.abs(distances - np.abs(offsets)[:, None])
                limit = (_TOLERANCE_PX + self._step) * pixel
                best = np.minimum(errors, limit).sum(axis=1).argmin()
                radius = abs(offsets[best])
                fits = _LEAST_RADIUS_PX < radius / pixel < 1.1 * _RAY_SAMPLES * self._step
                if fits and np.count_nonzero(errors[best] < limit) > _RAYS // 3:
                    yield Circle(complex(centres[best]), float(radius))

    def _refined(self, sampler: Sampler, rough: Circle) -> tuple[Circle, float]:
        """Returns the circle, and the share of its rim that agrees with it."""
        pixel = sampler.scale.mm_per_pixel
        rim = sampler.from_plane(rough.centre + rough.radius * _AROUND)
        outwards = rim - rim.sum() / _RIM_ROWS
        outwards /= np.abs(outwards)
        rows = sampler.along(rim, outwards, self._rim_steps)
        profile = cv2.reduce(rows, 0, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
        darkest, lightest, *_ = cv2.minMaxLoc(profile)
        if lightest - darkest < self._min_contrast * sampler.window.white / 255:
            return rough, 0.0
        middle = self._search + REACH
        slopes = slopes_of(rows)
        slopes[1:-1] += slopes[:-2] + slopes[2:]  # Neighbouring rows steady each other.
        if slopes[:, middle].sum() < 0:  # All round, the edge must go the same way between dark and light.
            slopes = -slopes
        peaks = peaks_at(slopes, slopes[:, REACH:-REACH].argmax(axis=1) + REACH)
        edge = sampler.to_plane(rim + outwards * (peaks.places - middle))
        offsets = np.abs(edge - rough.centre) - rough.radius

        before, steepest, after = peaks.slopes.sum(axis=1).tolist()
        usable = peaks.slopes[1] > 0.25 * abs(steepest) / _RIM_ROWS
        tolerance = min(_TOLERANCE_PX * pixel + 0.005 * rough.radius, 0.08 * rough.radius)
        tried = np.abs((_RIM_TRIES @ offsets).reshape(-1, 3) @ _RIM_MODEL - offsets)
        errors = tried[np.minimum(tried, 2 * _TIGHTEST_PX * pixel).sum(axis=1).argmin()]
        for _ in range(2):
            inliers = usable & (errors < _outlier_limit(errors, pixel, tolerance))
            weighted = _RIM_MODEL * inliers
            fit = cv2.solve(weighted @ _RIM_MODEL.T, weighted @ offsets[:, None])[1][:, 0]
            if np.count_nonzero(inliers) > _NEARLY_ALL * _RIM_ROWS:
                break
            errors = np.abs(offsets - fit @ _RIM_MODEL)
        growth, x, y = fit.tolist()
        # Blur pulls a curved edge towards its centre, by the blur's variance over the diameter.
        bend = math.log(steepest**2 / (before * after)) if before * after > 0 and steepest else 0
        blur = min(max(1 / bend - SMOOTHING**2, 0), 16) * pixel**2 if bend > 0 else 0
        # About a centre that is a little off, a circle looks smaller than it is.
        radius = rough.radius + growth + (blur / 2 + (x * x + y * y) / 4) / rough.radius
        share = np.count_nonzero(usable & (errors < tolerance)) / _RIM_ROWS
        return Circle(rough.centre + complex(x, y), radius), share


class LineFinder:
    """Finds the strongest straight edge in a zone of four corners or, as a `pair`, the two outermost ones.

    It first expects one edge to run along the zone's longer side and a pair to run across it, and then the other way.
    """

    def __init__(self, zone: Zone, min_contrast: float, *, pair: bool = False) -> None:
        self._zone, self._min_contrast, self._pair = zone, min_contrast, pair
        a, b, c, d = zone.corners
        grids = [_Grid(a, b, c, d), _Grid(a, d, c, b)]
        self._grids = sorted(grids, key=lambda grid: grid.points.shape[1], reverse=pair)

    def find(self, view: View, scale: Scale) -> list[Line]:
        sampler = Sampler(self._zone, view, scale, margin=REACH + 2)
        for grid in self._grids:
            slopes = np.abs(slopes_of(sampler.in_config(grid.points))[:, REACH - 1 : 1 - REACH])
            if not self._pair:
                if line := self._line(sampler, grid, slopes, columns_of(slopes, "strongest")):
                    return [line]
                continue
            first = self._line(sampler, grid, slopes, columns_of(slopes, "first"))
            last = first and self._line(sampler, grid, slopes, columns_of(slopes, "last"))
            if first and last and abs(first.foot(last.middle) - last.middle) > _LEAST_WIDTH_PX * scale.mm_per_pixel:
                return [first, last]
        problem = "two straight edges were not" if self._pair else "no straight edge was"
        raise NotFoundError(f"{problem} found in the zone '{self._zone.name}'")

    def _line(self, sampler: Sampler, grid: "_Grid", slopes: np.ndarray, columns: np.ndarray) -> Line | None:
        pixel, peaks = sampler.scale.mm_per_pixel, peaks_at(slopes, columns)
        # A sharp step of one grey level has this slope.
        least = self._min_contrast * sampler.window.white / 255 / (SMOOTHING * math.sqrt(2 * math.pi))
        usable = (peaks.slopes[1] > least) & (columns % (slopes.shape[1] - 1) > 0)
        points = sampler.to_plane(sampler.to_frame(grid.starts + grid.steps * peaks.places))
        a, b = points[grid.pairs]
        along = (b - a).conj()
        tried = np.abs(((points - a[:, None]) * (along / np.abs(along))[:, None]).imag)
        tolerance = _TOLERANCE_PX * pixel
        errors = tried[np.minimum(tried, tolerance).sum(axis=1).argmin()]
        if np.count_nonzero(usable & (errors < tolerance)) < LEAST_SHARE * len(points):
            return None
        for _ in range(2):
            inliers = points[usable & (errors < _outlier_limit(errors, pixel, tolerance))]
            if len(inliers) < len(points) / 4:
                return None
            on_line, direction = _fitted_line(inliers)
            if len(inliers) > _NEARLY_ALL * len(points):
                break
            errors = np.abs(((points - on_line) * direction.conjugate()).imag)
        start, end = ((complex(points[index]) - on_line) / direction for index in (0, -1))
        return Line(on_line + direction * (start + end).real / 2, direction, abs((end - start).real) / 2)


class _Grid:
    """Holds rows of samples one pixel apart, each from the side a-d of a zone to its side b-c."""

    _SAMPLES, _LEAST_ROWS, _MOST_ROWS = 6400, 24, 96

    def __init__(self, a: complex, b: complex, c: complex, d: complex) -> None:
        length, breadth = math.ceil(max(abs(b - a), abs(c - d))), max(abs(d - a), abs(c - b))
        rows = int(max(self._LEAST_ROWS, min(self._SAMPLES / length, breadth, self._MOST_ROWS)))
        shares = (np.arange(rows) + 0.5) / rows
        starts = a + (d - a) * shares
        self.steps = (b + (c - b) * shares - starts) / length
        samples = np.arange(-REACH, length + REACH + 1)
        self.points = (starts[:, None] + self.steps[:, None] * samples).astype(np.complex64)
        self.starts = starts - self.steps
        """Each row's slopes begin here, one sample outside the zone."""
        firsts = np.linspace(0, rows - 1, 12).astype(int)
        self.pairs = np.array([firsts, (firsts + rows * 2 // 5) % rows])


def _fitted_line(points: np.ndarray) -> tuple[complex, complex]:
    """Returns a point and the direction of the line from which these points are least far."""
    middle = complex(points.sum()) / len(points)
    offsets = points - middle
    doubled = complex(offsets @ offsets)
    return middle, (doubled / abs(doubled)) ** 0.5


def _outlier_limit(errors: np.ndarray, pixel: float, tolerance: float) -> float:
    return min(max(_OUTLIER_MEDIANS * middle_of(errors), _TIGHTEST_PX * pixel), tolerance)

"""Finds circles and straight lines among a zone's edges. They are given in millimetres of the scale's plane."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.tools.measure_edges import NotFoundError, Profiles, Rows, Sampler, Which
from edgeinspect.tools.measure_fits import Fit, fit
from edgeinspect.tools.measure_kernels import REACH, SMOOTHING
from edgeinspect.tools.zones import Zone

LEAST_SHARE = 0.6
"""A shape must agree with this share of the rows that look for it."""

_TOLERANCE_PX, _RIM_CHOOSING_PX = 1.5, 0.6
_LEAST_RADIUS_PX = 6
"""Any texture has smaller blobs that pass for circles."""
_LEAST_WIDTH_PX = 4

_RAYS, _RAY_SAMPLES, _RIM_ROWS, _RIM_SEARCH_PX = 32, 72, 128, 4
_AROUND = np.exp(2j * np.pi * np.arange(_RIM_ROWS) / _RIM_ROWS).astype(np.complex64)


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
        self._reach = math.ceil(_RIM_SEARCH_PX + self._step / 2) + REACH
        self._rim_ends = np.full(_RIM_ROWS, 2 * self._reach, np.float32)

    def find(self, view: View, scale: Scale) -> Circle:
        sampler = Sampler(self._zone, view, scale, margin=self._reach + 2)
        best_share = 0.0
        for rough in self._rough_circles(sampler):
            if circle := self._refined(sampler, rough):
                if circle.share >= LEAST_SHARE:
                    return Circle(circle.place * scale.mm_per_pixel, circle.radius * scale.mm_per_pixel)
                best_share = max(best_share, circle.share)
        if best_share < LEAST_SHARE / 2:
            raise NotFoundError(f"no circle was found in the zone '{self._zone.name}'")
        raise NotFoundError(f"only {best_share:.0%} of the circle in the zone '{self._zone.name}' was found")

    def _fans(self, sampler: Sampler) -> Iterator[Rows]:
        yield self._middle_fan
        yield self._fan(sampler.middle_of_edges())  # For a circle that does not enclose the zone's middle.

    def _fan(self, start: complex) -> Rows:
        """Returns rays that stop at the zone's border."""
        rays = _AROUND[:: _RIM_ROWS // _RAYS]
        ends = (np.array(self._zone.corners) - start) / rays[:, None]  # Each ray becomes the positive x axis.
        others = np.roll(ends, 1, axis=1)
        crosses = (ends.imag > 0) != (others.imag > 0)
        at = (ends.conj() * others).imag / np.where(crosses, others.imag - ends.imag, 1)
        lengths = np.where(crosses, at, 0).max(axis=1).clip(0) / self._step + REACH
        steps = rays * self._step
        rows = np.array([start - REACH * steps, steps], np.complex64)
        return Rows(rows, lengths.astype(np.float32), math.ceil(lengths.max()) + REACH + 2)

    def _rough_circles(self, sampler: Sampler) -> Iterator[Fit]:
        tolerance = _TOLERANCE_PX + self._step
        for fan in self._fans(sampler):
            profiles = _unsigned(sampler.in_config(fan))
            for which in (self._which, "strongest"):  # Clutter can hide a circle from the first.
                points, slopes = sampler.edges(profiles, which, REACH)
                found = fit(points, slopes[1], -1, tolerance, curved=True, choosing=tolerance)
                if found and found.share > 1 / 3 and _LEAST_RADIUS_PX < found.radius < 1.1 * _RAY_SAMPLES * self._step:
                    yield found

    def _refined(self, sampler: Sampler, rough: Fit) -> Fit | None:
        rim = sampler.to_frame(rough.place + rough.radius * _AROUND)
        outwards = rim - rim.sum() / _RIM_ROWS
        outwards /= np.abs(outwards)
        starts_and_steps = np.array([rim - self._reach * outwards, outwards], np.complex64)
        profiles = sampler.in_frame(Rows(starts_and_steps, self._rim_ends, 2 * self._reach + 1))
        darkest, lightest, *_ = cv2.minMaxLoc(np.add.reduce(profiles.greys))
        if (lightest - darkest) / _RIM_ROWS < self._min_contrast * sampler.window.white / 255:
            return None
        slopes = profiles.slopes
        slopes[1:-1] += slopes[:-2] + slopes[2:]  # Neighbouring rows steady each other.
        if slopes[:, self._reach].sum() < 0:  # All round, the edge must go the same way between dark and light.
            slopes *= -1
        points, peaks = sampler.edges(profiles, "strongest", REACH)
        before, steepest, after = peaks.sum(axis=1).tolist()
        tolerance = min(_TOLERANCE_PX + 0.005 * rough.radius, 0.08 * rough.radius)
        least = 0.25 * abs(steepest) / _RIM_ROWS
        if not (found := fit(points, peaks[1], least, tolerance, curved=True, choosing=_RIM_CHOOSING_PX)):
            return None
        # Blur pulls a curved edge towards its centre, by the blur's variance over the diameter.
        bend = math.log(steepest**2 / (before * after)) if before * after > 0 and steepest else 0
        blur = min(max(1 / bend - SMOOTHING**2, 0), 16) if bend > 0 else 0
        return found._replace(radius=found.radius + blur / 2 / found.radius)


class LineFinder:
    """Finds the strongest straight edge in a zone of four corners or, as a `pair`, the two outermost ones.

    It first expects one edge to run along the zone's longer side and a pair to run across it, and then the other way.
    """

    _SAMPLES, _LEAST_ROWS, _MOST_ROWS = 6400, 24, 96

    def __init__(self, zone: Zone, min_contrast: float, *, pair: bool = False) -> None:
        self._zone, self._min_contrast, self._pair = zone, min_contrast, pair
        a, b, c, d = zone.corners
        self._grids = sorted([self._grid(a, b, c, d), self._grid(a, d, c, b)], key=lambda x: x.length, reverse=pair)

    def find(self, view: View, scale: Scale) -> list[Line]:
        sampler, pixel = Sampler(self._zone, view, scale, margin=REACH + 2), scale.mm_per_pixel
        for grid in self._grids:
            profiles = _unsigned(sampler.in_config(grid))
            if not self._pair:
                if line := self._line(sampler, profiles, "strongest", pixel):
                    return [line]
                continue
            first = self._line(sampler, profiles, "first", pixel)
            last = first and self._line(sampler, profiles, "last", pixel)
            if first and last and abs(first.foot(last.middle) - last.middle) > _LEAST_WIDTH_PX * pixel:
                return [first, last]
        problem = "two straight edges were not" if self._pair else "no straight edge was"
        raise NotFoundError(f"{problem} found in the zone '{self._zone.name}'")

    def _grid(self, a: complex, b: complex, c: complex, d: complex) -> Rows:
        """Returns rows of samples one pixel apart, each from the side a-d of the zone to its side b-c."""
        length, breadth = math.ceil(max(abs(b - a), abs(c - d))), max(abs(d - a), abs(c - b))
        count = int(max(self._LEAST_ROWS, min(self._SAMPLES / length, breadth, self._MOST_ROWS)))
        shares = (np.arange(count) + 0.5) / count
        starts = a + (d - a) * shares
        steps = (b + (c - b) * shares - starts) / length
        ends = np.full(count, length + 2 * REACH, np.float32)
        return Rows(np.array([starts - REACH * steps, steps], np.complex64), ends, length + 2 * REACH + 1)

    def _line(self, sampler: Sampler, profiles: Profiles, which: Which, pixel: float) -> Line | None:
        # The search starts one sample outside the zone, since an edge in its first or last column does not count.
        points, slopes = sampler.edges(profiles, which, REACH - 1)
        # A sharp step of one grey level has this slope.
        least = self._min_contrast * sampler.window.white / 255 / (SMOOTHING * math.sqrt(2 * math.pi))
        found = fit(points, slopes[1], least, _TOLERANCE_PX, curved=False, choosing=_TOLERANCE_PX)
        if not found or found.share < LEAST_SHARE:
            return None
        start, end = (((complex(points[index]) - found.place) / found.direction).real for index in (0, -1))
        middle = found.place + found.direction * (start + end) / 2
        return Line(middle * pixel, found.direction, abs(end - start) / 2 * pixel)


def _unsigned(profiles: Profiles) -> Profiles:
    np.abs(profiles.slopes, out=profiles.slopes)
    return profiles

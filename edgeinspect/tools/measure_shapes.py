"""Finds circles and straight lines among a zone's edges. They are given in millimetres of the scale's plane."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.tools.measure_edges import MARGIN, MOST_ROWS, NotFoundError, Profiles, Rows, Sampler, Which, around
from edgeinspect.tools.measure_fits import Fit, fit
from edgeinspect.tools.measure_kernels import SMOOTHING
from edgeinspect.tools.zones import Zone

LEAST_SHARE = 0.6
"""A shape must agree with this share of the rows that look for it."""

_TOLERANCE_PX, _RIM_CHOOSING_PX = 1.5, 0.6
_LEAST_RADIUS_PX = 6
"""Any texture has smaller blobs that pass for circles."""
_LEAST_WIDTH_PX = 4

_RAYS, _RAY_SAMPLES, _RIM_SEARCH_PX = 32, 72, 3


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
        self._step = max(1.0, float(np.abs(corners - middle).max()) / _RAY_SAMPLES)
        self._middle_fan = self._fan(middle)
        reach = math.ceil(_RIM_SEARCH_PX + self._step / 2) + MARGIN
        self._spokes = Rows(np.zeros(MOST_ROWS), around(MOST_ROWS), 2 * reach + 1)

    def find(self, view: View, scale: Scale) -> Circle:
        sampler = Sampler(self._zone, view, scale, margin=self._spokes.length // 2 + 2)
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
        rays = around(_RAYS)
        ends = (np.array(self._zone.corners) - start) / rays[:, None]  # Each ray becomes the positive x axis.
        others = np.roll(ends, 1, axis=1)
        crosses = (ends.imag > 0) != (others.imag > 0)
        at = (ends.conj() * others).imag / np.where(crosses, others.imag - ends.imag, 1)
        lengths = np.where(crosses, at, 0).max(axis=1).clip(1) / self._step
        steps = rays * self._step
        return Rows(start - MARGIN * steps, steps, math.ceil(lengths.max()) + 2 * MARGIN + 2, ends=lengths + MARGIN)

    def _rough_circles(self, sampler: Sampler) -> Iterator[Fit]:
        tolerance = _TOLERANCE_PX + self._step
        for fan in self._fans(sampler):
            profiles = sampler.in_config(fan)
            for which in (self._which, "strongest"):  # Clutter can hide a circle from the first.
                found = fit(sampler.edges(profiles, which), -1, tolerance, curved=True, choosing=tolerance)
                if found and found.share > 1 / 3 and _LEAST_RADIUS_PX < found.radius < 1.1 * _RAY_SAMPLES * self._step:
                    yield found

    def _refined(self, sampler: Sampler, rough: Fit) -> Fit | None:
        profiles, contrast = sampler.across_rim(self._spokes, rough.place, rough.radius)
        if contrast < self._min_contrast:
            return None
        edges = sampler.edges(profiles, "strongest")
        before, steepest, after = edges.slopes
        tolerance = min(_TOLERANCE_PX + 0.005 * rough.radius, 0.08 * rough.radius)
        least = 0.25 * abs(steepest) / edges.rows
        if not (found := fit(edges, least, tolerance, curved=True, choosing=_RIM_CHOOSING_PX)):
            return None
        # Blur pulls a curved edge towards its centre, by the blur's variance over the diameter.
        bend = math.log(steepest**2 / (before * after)) if before * after > 0 and steepest else 0
        blur = min(max(1 / bend - SMOOTHING**2, 0), 16) if bend > 0 else 0
        return Fit(found.place, 0, found.radius + blur / 2 / found.radius, found.share)


class LineFinder:
    """Finds the strongest straight edge in a zone of four corners or, as a `pair`, the two outermost ones.

    It expects one edge to run along the zone's longer side and a pair to run across it. Only if there is no such edge
    does it look the other way.
    """

    _SAMPLES, _LEAST_ROWS, _MOST_ROWS = 6400, 24, 96
    _MOST_LINES, _WIDEST_GAP_PX = 3, 1.5

    def __init__(self, zone: Zone, min_contrast: float, *, pair: bool = False) -> None:
        self._zone, self._min_contrast, self._pair = zone, min_contrast, pair
        a, b, c, d = zone.corners
        self._grids = sorted([self._grid(a, b, c, d), self._grid(a, d, c, b)], key=lambda x: x.length, reverse=pair)

    def find(self, view: View, scale: Scale) -> list[Line]:
        sampler, pixel = Sampler(self._zone, view, scale, margin=MARGIN + 3), scale.mm_per_pixel
        for grid in self._grids:
            profiles = sampler.in_config(grid)
            if not self._pair:
                if line := self._line(sampler, profiles, "strongest", pixel):
                    return [line]
                continue
            first, last = self._line(sampler, profiles, "first", pixel), self._line(sampler, profiles, "last", pixel)
            if first and last and abs(first.foot(last.middle) - last.middle) > _LEAST_WIDTH_PX * pixel:
                return [first, last]
            if first or last:  # The part's height must not stand in for a width with a broken side.
                break
        problem = "two straight edges were not" if self._pair else "no straight edge was"
        raise NotFoundError(f"{problem} found in the zone '{self._zone.name}'")

    def _grid(self, a: complex, b: complex, c: complex, d: complex) -> Rows:
        """Returns rows of samples one pixel apart, each from the side a-d of the zone to its side b-c."""
        length, breadth = math.ceil(max(abs(b - a), abs(c - d))), max(abs(d - a), abs(c - b))
        count = int(max(self._LEAST_ROWS, min(self._SAMPLES / length, breadth, self._MOST_ROWS)))
        shares = (np.arange(count) + 0.5) / count
        starts = a + (d - a) * shares
        steps = (b + (c - b) * shares - starts) / length
        lines = min(max(round(breadth / count), 1), self._MOST_LINES)
        gap = (d - a + c - b) / 2 / max(count * lines, breadth / self._WIDEST_GAP_PX)
        # The search starts one sample outside the zone, since an edge in its first or last column does not count.
        return Rows(starts - (MARGIN + 1) * steps, steps, length + 2 * MARGIN + 3, lines=lines, gap=gap)

    def _line(self, sampler: Sampler, profiles: Profiles, which: Which, pixel: float) -> Line | None:
        edges = sampler.edges(profiles, which)
        # A sharp step of one grey level has this slope.
        least = self._min_contrast * sampler.window.white / 255 / (SMOOTHING * math.sqrt(2 * math.pi))
        found = fit(edges, least, _TOLERANCE_PX, curved=False, choosing=_TOLERANCE_PX)
        if not found or found.share < LEAST_SHARE:
            return None
        start, end = (((edges.point(row) - found.place) / found.direction).real for row in (0, edges.rows - 1))
        middle = found.place + found.direction * (start + end) / 2
        return Line(middle * pixel, found.direction, abs(end - start) / 2 * pixel)

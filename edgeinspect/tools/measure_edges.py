"""Finds edges to a fraction of a pixel, along rows of samples that cross them."""

import struct
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.pixel_formats import LUMA, unpack
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.inference.simd import address
from edgeinspect.tools.measure_kernels import FLANK, LANES, REACH, SMOOTHING, kernels, slopes_kernel
from edgeinspect.tools.zones import Zone, as_xy

MOST_ROWS = 128
MARGIN = REACH + FLANK - 1
"""So many samples at each end of a row only serve to place edges that lie further in."""

_NUMBERS = 16
_STRONG_PERCENT = 40
"""An edge counts beside a row's strongest one if it has this much of its slope."""

Which = Literal["first", "last", "strongest"]


class NotFoundError(ImageError):
    """The zone does not show what is to be measured."""


class Rows:
    """These are straight rows of samples. Each is the mean of so many `lines`, a `gap` apart."""

    def __init__(
        self,
        starts: np.ndarray,
        steps: np.ndarray,
        length: int,
        *,
        ends: np.ndarray | None = None,
        lines: int = 1,
        gap: complex = 0,
    ) -> None:
        """After as many steps as its `ends`, a row stays where it is."""
        self.count, self.length, self.lines, self.gap = len(steps), length, lines, gap
        if self.count > MOST_ROWS or self.length < 2 * MARGIN + 3:
            raise ValueError(f"{self.count} rows of {self.length} samples cannot be read.")
        self.stored_length = self.length + -self.length % LANES
        self._table = np.array([starts, steps], np.complex64)
        self._ends = np.full(self.count, length - 1 if ends is None else ends, np.float32)
        self.table_at, self.ends_at = address(self._table), address(self._ends)


class Profiles(NamedTuple):
    """Holds what rows show: some numbers, and at three addresses the rows as they lie, their greys and their slopes."""

    rows: Rows
    memory: np.ndarray
    moved_at: int
    greys_at: int
    slopes_at: int


class Edges(NamedTuple):
    """Holds each row's edge: room for some numbers, and then at two addresses the points and their strengths."""

    rows: int
    origin: complex
    """The points count from this one of the plane."""
    slopes: tuple[float, ...]
    """These are the sums of the slope before each edge's steepest, of that one, and of the one after."""
    numbers: np.ndarray
    numbers_at: int
    points_at: int
    strengths_at: int

    def point(self, row: int) -> complex:
        return self.origin + complex(*struct.unpack_from("2f", self.numbers.data, 4 * _NUMBERS + 8 * row))


class Sampler:
    """Reads one zone of one view. Points are complex numbers.

    The plane is the scale's, where neither a tilted camera nor its lens bends a shape. Its unit is a middling pixel.
    """

    def __init__(self, zone: Zone, view: View, scale: Scale, margin: int) -> None:
        self.window = zone.window(view.seen, view.pose, margin)
        self._scale, kind = scale, self.window.raw.pixel_format
        self._pixels = pixels = unpack(self.window.raw.pixels, kind)
        if min(pixels.shape[:2]) < 3:
            raise NotFoundError("the picture is too small to measure")
        self._kernel, self._address = slopes_kernel(pixels.itemsize == 2), pixels.ctypes.data
        self._taps = _grey_taps(kind.colours, kind.is_bayer, pixels.strides)
        self._last = pixels.shape[1] - 1 - kind.is_bayer, pixels.shape[0] - 1 - kind.is_bayer
        # A grey level lies at its pixel's centre, or where a Bayer tile's four pixels meet.
        self._origin = self.window.origin + (1 + 1j) * (1 if kind.is_bayer else 0.5)

    def in_config(self, rows: Rows) -> Profiles:
        """Reads rows that are given like zones, and so follow the part. Their slopes lose their signs."""
        return self._read(rows, self.window.turn, self.window.shift, 0, signed=False)

    def across_rim(self, spokes: Rows, centre: complex, radius: float) -> tuple[Profiles, float]:
        """Reads rows that start at the origin and point all round it, each with its middle on this circle of the plane.

        Neighbouring rows steady each other, and the edge must go the same way between dark and light in all of them.
        Also returns its contrast, of 255.
        """
        half = spokes.length // 2
        if self._scale.is_plain:
            profiles = self._read(spokes, 1, centre, radius - half, signed=True)
        else:
            rim_mm = (centre + radius * around(spokes.count)) * self._scale.mm_per_pixel
            rim = self._scale.points_px(as_xy(rim_mm)).view(complex)[:, 0]
            outwards = rim - rim.sum() / spokes.count
            profiles = self._read(Rows(rim, outwards / np.abs(outwards), spokes.length), 1, 0, -half, signed=True)
        kernels().steady(
            greys=profiles.greys_at,
            slopes=profiles.slopes_at,
            count=spokes.count,
            length=spokes.stored_length,
            middle=half,
            out=profiles.moved_at - 4 * _NUMBERS,
        )
        darkest, lightest = struct.unpack_from("2f", profiles.memory.data)
        return profiles, (lightest - darkest) * 255 / self.window.white

    def edges(self, profiles: Profiles, which: Which) -> Edges:
        """Finds a peak of each row's slopes. A first or last one is not very weak."""
        rows, origin = profiles.rows, self._origin
        memory = np.empty(_NUMBERS + 3 * rows.count, np.float32)
        at = address(memory)
        points_at, strengths_at = at + 4 * _NUMBERS, at + 4 * _NUMBERS + 8 * rows.count
        kernels().peaks(
            slopes=profiles.slopes_at,
            rows=profiles.moved_at,
            count=rows.count,
            length=rows.stored_length,
            first=rows.length - 1 - MARGIN if which == "last" else MARGIN,
            columns=rows.length - 2 * MARGIN,
            way=-1 if which == "last" else 1,
            percent=100 if which == "strongest" else _STRONG_PERCENT,
            points=points_at,
            strengths=strengths_at,
            sums=at,
        )
        if not self._scale.is_plain:
            points = memory[_NUMBERS : -rows.count].view(np.complex64)
            in_mm = self._scale.points_mm(as_xy(points.astype(complex) + origin)).view(complex)[:, 0]
            origin = complex(in_mm[0]) / self._scale.mm_per_pixel
            points[:] = in_mm / self._scale.mm_per_pixel - origin
        return Edges(rows.count, origin, struct.unpack_from("3f", memory.data), memory, at, points_at, strengths_at)

    def middle_of_edges(self) -> complex:
        """Returns the mean place of the zone's strong edges, given like a zone."""
        window = self.window
        smooth = cv2.GaussianBlur(window.grey().astype(np.float32), (0, 0), SMOOTHING)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)) * (window.mask() > 0)
        ys, xs = np.nonzero(slopes >= _STRONG_PERCENT / 100 * slopes.max())
        return (complex(xs.mean() + 0.5, ys.mean() + 0.5) + window.origin - window.shift) / window.turn

    def _read(self, rows: Rows, turn: complex, shift: complex, push: float, *, signed: bool) -> Profiles:
        strides, (offsets, weights), samples = self._pixels.strides, self._taps, rows.count * rows.stored_length
        memory = np.zeros(_NUMBERS + 4 * rows.count + 2 * samples, np.float32)
        shift, gap = shift - self._origin, rows.gap * turn
        struct.pack_into("7f", memory.data, 0, turn.real, turn.imag, shift.real, shift.imag, gap.real, gap.imag, push)
        at = address(memory)
        moved_at, greys_at = at + 4 * _NUMBERS, at + 4 * _NUMBERS + 16 * rows.count
        self._kernel(
            pixels=self._address,
            row_bytes=strides[0],
            column_bytes=strides[1],
            last_x=self._last[0],
            last_y=self._last[1],
            offsets=address(offsets),
            weights=address(weights),
            taps=len(weights),
            rows=rows.table_at,
            ends=rows.ends_at,
            count=rows.count,
            lines=rows.lines,
            length=rows.stored_length,
            signed=signed,
            placing=at,
            moved=moved_at,
            greys=greys_at,
            out=greys_at + 4 * samples,
        )
        return Profiles(rows, memory, moved_at, greys_at, greys_at + 4 * samples)


@cache
def around(count: int) -> np.ndarray:
    """Returns so many points of the unit circle, evenly spread."""
    return np.exp(2j * np.pi * np.arange(count) / count)


@lru_cache(maxsize=16)
def _grey_taps(colours: str, is_bayer: bool, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns how many bytes from a pixel lie the samples that make its grey level, and their weights."""
    if is_bayer:  # Any square of four pixels has a red one, two green ones and a blue one.
        taps = [(down + across, 0.25) for down in (0, strides[0]) for across in (0, strides[1])]
    else:
        taps = [(place * strides[-1], LUMA[colour]) for place, colour in enumerate(colours) if colour in LUMA]
    offsets, weights = zip(*taps, strict=True)
    return np.array(offsets, np.int64), np.array(weights, np.float32)

"""Finds edges to a fraction of a pixel, along rows of samples that cross them."""

from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.pixel_formats import LUMA, unpack
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.inference.simd import address
from edgeinspect.tools.measure_kernels import LANES, SMOOTHING, kernels, slopes_kernel
from edgeinspect.tools.zones import Zone, as_xy

_STRONG_PERCENT = 40
"""An edge counts beside a row's strongest one if it has this much of its slope."""

Which = Literal["first", "last", "strongest"]


class NotFoundError(ImageError):
    """The zone does not show what is to be measured."""


class Rows(NamedTuple):
    """These are straight rows of `length` samples."""

    starts_and_steps: np.ndarray
    """They are complex64, of shape (2, rows)."""
    ends: np.ndarray
    """After so many steps, as float32, a row stays where it is."""
    length: int


class Profiles(NamedTuple):
    """Holds what rows show. The arrays are (rows, samples), and may go on a little past the rows' length."""

    rows: Rows
    """They are in the sampler's own coordinates."""
    greys: np.ndarray
    slopes: np.ndarray
    """They are wrong within `REACH` of a row's ends."""


class Edges(NamedTuple):
    """Holds each row's edge."""

    points: np.ndarray
    """They are in the plane."""
    slopes: np.ndarray
    """Its three rows hold the slope before each edge's steepest, that one, and the one after."""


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
        self._taps = _grey_taps(kind.colours, kind.is_bayer, pixels.strides)
        self._last = pixels.shape[1] - 1 - kind.is_bayer, pixels.shape[0] - 1 - kind.is_bayer
        # A grey level lies at its pixel's centre, or where a Bayer tile's four pixels meet.
        self._origin = self.window.origin + (1 + 1j) * (1 if kind.is_bayer else 0.5)

    def in_config(self, rows: Rows) -> Profiles:
        """Reads rows that are given like zones, and so follow the part."""
        return self._read(rows, self.window.turn, self.window.shift)

    def in_frame(self, rows: Rows) -> Profiles:
        return self._read(rows, 1, 0)

    def edges(self, profiles: Profiles, which: Which, margin: int) -> Edges:
        """Finds a peak of each row's slopes, `margin` or more from its ends. A first or last one is not very weak."""
        (count, stored), length = profiles.slopes.shape, profiles.rows.length
        found = np.empty(5 * count, np.float32)
        kernels().peaks(
            slopes=address(profiles.slopes),
            rows=address(profiles.rows.starts_and_steps),
            count=count,
            length=stored,
            first=length - 1 - margin if which == "last" else margin,
            columns=length - 2 * margin,
            way=-1 if which == "last" else 1,
            percent=100 if which == "strongest" else _STRONG_PERCENT,
            out=address(found),
        )
        points = found[: 2 * count].view(np.complex64) + self._origin
        if not self._scale.is_plain:
            points = self._scale.points_mm(as_xy(points)).view(complex)[:, 0] / self._scale.mm_per_pixel
        return Edges(points, found[2 * count :].reshape(3, count))

    def middle_of_edges(self) -> complex:
        """Returns the mean place of the zone's strong edges, given like a zone."""
        window = self.window
        smooth = cv2.GaussianBlur(window.grey().astype(np.float32), (0, 0), SMOOTHING)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)) * (window.mask() > 0)
        ys, xs = np.nonzero(slopes >= _STRONG_PERCENT / 100 * slopes.max())
        return (complex(xs.mean() + 0.5, ys.mean() + 0.5) + window.origin - window.shift) / window.turn

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Takes points of the plane."""
        if self._scale.is_plain:
            return points
        return self._scale.points_px(as_xy(points * self._scale.mm_per_pixel)).view(complex)[:, 0]

    def _read(self, rows: Rows, turn: complex, shift: complex) -> Profiles:
        moved = rows.starts_and_steps * np.complex64(turn)
        moved[0] += shift - self._origin
        pixels, (offsets, weights), count = self._pixels, self._taps, len(rows.ends)
        both = np.zeros((2, count, rows.length + -rows.length % LANES), np.float32)
        greys = address(both)
        slopes_kernel(pixels.itemsize == 2)(
            pixels=pixels.ctypes.data,
            row_bytes=pixels.strides[0],
            column_bytes=pixels.strides[1],
            last_x=self._last[0],
            last_y=self._last[1],
            offsets=address(offsets),
            weights=address(weights),
            taps=len(weights),
            rows=address(moved),
            ends=address(rows.ends),
            count=count,
            length=both.shape[2],
            greys=greys,
            out=greys + both.strides[0],
        )
        return Profiles(Rows(moved, rows.ends, rows.length), both[0], both[1])


@lru_cache(maxsize=16)
def _grey_taps(colours: str, is_bayer: bool, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns how many bytes from a pixel lie the samples that make its grey level, and their weights."""
    if is_bayer:  # Any square of four pixels has a red one, two green ones and a blue one.
        taps = [(down + across, 0.25) for down in (0, strides[0]) for across in (0, strides[1])]
    else:
        taps = [(place * strides[-1], LUMA[colour]) for place, colour in enumerate(colours) if colour in LUMA]
    offsets, weights = zip(*taps, strict=True)
    return np.array(offsets, np.int64), np.array(weights, np.float32)

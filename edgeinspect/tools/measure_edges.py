"""Finds edges to a fraction of a pixel, along rows of samples that cross them."""

from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.tools.zones import Zone, as_xy

SMOOTHING = 1.5
"""This is the standard deviation of the slope's filter, in samples."""
REACH = 4
"""This many samples at each end of a row only feed that filter."""

_STEPS = np.arange(-REACH, REACH + 1)
_SLOPE = _STEPS * np.exp(-(_STEPS**2) / (2 * SMOOTHING**2))
_SLOPE = (_SLOPE / (_SLOPE @ _STEPS)).astype(np.float32)
_STRONG = 0.4
"""An edge counts beside a row's strongest one if it has this share of its slope."""

Which = Literal["first", "last", "strongest"]


class NotFoundError(ImageError):
    """The zone does not show what is to be measured."""


class Peaks(NamedTuple):
    """Holds each row's edge."""

    places: np.ndarray
    """They are in samples from the row's start."""
    slopes: np.ndarray
    """Its three rows hold the slope before each edge's steepest, that one, and the one after."""


class Sampler:
    """Reads one zone of one view. The plane is the scale's, in millimetres. Points are complex numbers."""

    def __init__(self, zone: Zone, view: View, scale: Scale, margin: int) -> None:
        self.window = zone.window(view.seen, view.pose, margin)
        self.scale = scale
        self._grey = self.window.grey()
        # OpenCV puts whole coordinates at pixels' centres, and zones have them at pixels' corners.
        self._origin = self.window.origin + (0.5 + 0.5j)

    def in_config(self, points: np.ndarray) -> np.ndarray:
        """Returns the grey levels at complex64 points that are given like zones, and so follow the part."""
        return self._at(points * self.window.turn + (self.window.shift - self._origin))

    def along(self, middles: np.ndarray, directions: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the grey levels in a row through each of these points of the frame."""
        starts = (middles - self._origin).astype(np.complex64)
        return self._at(directions.astype(np.complex64)[:, None] * steps + starts[:, None])

    def middle_of_edges(self) -> complex:
        """Returns the mean place of the zone's strong edges, given like a zone."""
        smooth = cv2.GaussianBlur(self._grey.astype(np.float32), (0, 0), SMOOTHING)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)) * (self.window.mask() > 0)
        ys, xs = np.nonzero(slopes >= _STRONG * slopes.max())
        return (complex(xs.mean(), ys.mean()) + self._origin - self.window.shift) / self.window.turn

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return points * self.window.turn + self.window.shift

    def to_plane(self, points: np.ndarray) -> np.ndarray:
        if self.scale.is_plain:
            return points * self.scale.mm_per_pixel
        return self.scale.points_mm(as_xy(points)).view(complex)[:, 0]

    def from_plane(self, points: np.ndarray) -> np.ndarray:
        if self.scale.is_plain:
            return points / self.scale.mm_per_pixel
        return self.scale.points_px(as_xy(points)).view(complex)[:, 0]

    def _at(self, points: np.ndarray) -> np.ndarray:
        return cv2.remap(self._grey, as_xy(points), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def slopes_of(rows: np.ndarray) -> np.ndarray:
    """Returns the smoothed change in grey level from sample to sample. It is wrong within `REACH` of a row's ends."""
    # One long row is several times quicker to filter than many short ones.
    return np.correlate(rows.ravel().astype(np.float32), _SLOPE, "same").reshape(rows.shape)


def columns_of(slopes: np.ndarray, which: Which) -> np.ndarray:
    """Returns the sample nearest to one edge of each row. The first or last is not much weaker than the strongest."""
    strongest = slopes.argmax(axis=1)
    if which == "strongest":
        return strongest
    least = _STRONG * slopes.take(_neighbours(*slopes.shape)[1] + strongest)[:, None]
    if which == "first":
        return (slopes[:, :-1] >= np.maximum(slopes[:, 1:], least)).argmax(axis=1)
    return slopes.shape[1] - 1 - (slopes[:, 1:] >= np.maximum(slopes[:, :-1], least))[:, ::-1].argmax(axis=1)


def peaks_at(slopes: np.ndarray, columns: np.ndarray) -> Peaks:
    """Places each edge between samples, at the top of a parabola through three slopes."""
    three = slopes.take(_neighbours(*slopes.shape) + columns, mode="clip")
    drops = np.abs(three[::2] - three[1]) + 1e-6
    return Peaks(drops[0] / (drops[0] + drops[1]) + (columns - 0.5), three)


@cache
def _neighbours(rows: int, columns: int) -> np.ndarray:
    return np.arange(rows) * columns + np.array([[-1], [0], [1]])


def middle_of(values: np.ndarray) -> float:
    """Returns the upper median, which is several times quicker to get than `np.median`."""
    return float(np.sort(values)[len(values) // 2])

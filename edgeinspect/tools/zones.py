"""Cuts a zone's pixels out of a raw frame, and converts only those.

Points are complex numbers here, x + yj, so that moving a whole grid of them with the part takes two operations.
"""

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import DTypeLike

from edgeinspect.core.errors import ImageError
from edgeinspect.core.findings import Point, Pose
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, TO_GREY, to_bgr, unpack

_OVERHANG = 1.0
"""A zone may reach this far beyond the picture, so that one drawn up to the border survives a pose's jitter."""
_ALIGNMENT = 4
"""A window that starts at a multiple of this keeps the Bayer pattern, and starts on a whole byte of packed samples."""


class Window(NamedTuple):
    """This is the upright piece of a frame around a zone."""

    raw: Picture
    origin: complex
    """The window's top left corner lies here in the frame."""
    turn: complex
    shift: complex
    """A point of the config lies at `point * turn + shift` in the frame."""
    corners: list[complex]
    """The zone's corners lie here in the frame."""

    @property
    def white(self) -> int:
        return 2**self.raw.pixel_format.bits - 1

    def grey(self) -> np.ndarray:
        """Returns the window's brightness, from 0 to `white`. A mono frame is not copied."""
        pixel_format = self.raw.pixel_format
        samples = unpack(self.raw.pixels, pixel_format)
        return samples if pixel_format.colours == "Y" else cv2.cvtColor(samples, TO_GREY[pixel_format.colours])

    def mask(self) -> np.ndarray:
        """Returns 255 for each pixel of the window whose middle lies in the zone, and 0 for the others."""
        corners = as_xy(np.array(self.corners) - self.origin) - 0.5
        blank = np.zeros(self.raw.size[::-1], np.uint8)
        return cv2.fillPoly(blank, [(corners * 16).round().astype(np.int32)], (255,), shift=4)


class Zone:
    def __init__(self, name: str, polygon: Sequence[Point]) -> None:
        self.name = name
        self.corners = [complex(*corner) for corner in polygon]

    def window(self, picture: Picture, pose: Pose | None, margin: int = 0) -> Window:
        """Follows the pose, and takes up to `margin` more pixels all round. Raises if the zone has left the picture."""
        turn, shift = 1 + 0j, 0j
        if pose:
            turn = cmath.rect(1, math.radians(pose.angle_deg))
            shift = complex(pose.x, pose.y) - turn * complex(pose.master_x, pose.master_y)
        corners = [corner * turn + shift for corner in self.corners]
        xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
        width, height = picture.size
        if min(*xs, *ys, width - max(xs), height - max(ys)) < -_OVERHANG:
            raise ImageError(f"the zone '{self.name}' reaches outside this {width}x{height} picture")
        (left, right), (top, bottom) = _span(xs, margin, width), _span(ys, margin, height)
        return Window(cut(picture, left, top, right, bottom), complex(left, top), turn, shift, corners)


def as_xy(points: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
    """Returns complex points with a last axis of (x, y). OpenCV takes them as float32 or int32."""
    return points[..., None].view(points.real.dtype).astype(dtype, order="C", copy=False)


def as_mark(points: Any) -> tuple[Point, ...]:
    return tuple(map(tuple, as_xy(np.asarray(points)).tolist()))


def cut(picture: Picture, left: int, top: int, right: int, bottom: int) -> Picture:
    """Returns a piece whose edges lie at multiples of 4, or at the frame's. YUV becomes BGR, and the rest stays raw."""
    pixels, pixel_format = picture.pixels, picture.pixel_format
    bits = pixel_format.stored_bits * pixel_format.channels if pixel_format.packing else 8
    piece = pixels[top:bottom, left * bits // 8 : right * bits // 8]
    if pixel_format.name == "NV12":
        piece = np.vstack([piece, pixels[picture.size[1] :][top // 2 : bottom // 2, left:right]])
    if pixel_format.is_yuv:
        return Picture(to_bgr(piece, pixel_format), PIXEL_FORMATS["BGR8"])
    return Picture(piece, pixel_format)


def _span(places: Sequence[float], margin: int, side: int) -> tuple[int, int]:
    start = max(0, min(int(min(places)) - margin, side - _ALIGNMENT)) // _ALIGNMENT * _ALIGNMENT
    return start, min(side, math.ceil((max(places) + margin) / _ALIGNMENT) * _ALIGNMENT)

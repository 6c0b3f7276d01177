"""Measures defects: in millimetres, against zones and against each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgeinspect.core.boxes import overlaps

Point = tuple[float, float]


@dataclass(frozen=True)
class Scale:
    pixels_to_mm: np.ndarray
    """A 3x3 homography from the frame onto the part's plane."""
    frame_size: tuple[int, int] | None = None
    """A calibration holds only for frames of the size that it was made with."""

    @classmethod
    def uniform(cls, mm_per_pixel: Sequence[float]) -> "Scale":
        return cls(np.diag([mm_per_pixel[0], mm_per_pixel[-1], 1.0]))

    def sides_mm(self, xyxy: np.ndarray) -> np.ndarray:
        """(n, 2) widths and heights of boxes, measured through their middles."""
        ends = cv2.perspectiveTransform((xyxy @ _SIDE_MIDDLES).reshape(-1, 4, 2), self.pixels_to_mm)
        spans = ends[:, :2] - ends[:, 2:]
        return np.hypot(spans[..., 0], spans[..., 1])


# Turns a box into the middles of its left, top, right and bottom sides.
_SIDE_MIDDLES = np.array(
    [
        [1, 0, 0.5, 0, 0, 0, 0.5, 0],
        [0, 0.5, 0, 1, 0, 0.5, 0, 0],
        [0, 0, 0.5, 0, 1, 0, 0.5, 0],
        [0, 0.5, 0, 0, 0, 0.5, 0, 1],
    ]
)


def largest_sizes(sides_mm: Sequence[float]) -> tuple[float, float, float]:
    """The most length, width and area that a defect in this box can have. A scratch may run corner to corner."""
    across, down = sides_mm
    return math.hypot(across, down), min(across, down), across * down


def share_inside(box: Sequence[float], polygon: Sequence[Point]) -> float:
    """The share of a box's area that lies in a polygon, which may be concave."""
    left, top = box[0], box[1]
    right, bottom = max(box[2], left + 0.01), max(box[3], top + 0.01)
    points = list(polygon)
    for axis, edge, side in ((0, left, 1), (0, right, -1), (1, top, 1), (1, bottom, -1)):
        kept = []
        for start, end in zip(points[-1:] + points[:-1], points, strict=True):
            start_depth, end_depth = side * (start[axis] - edge), side * (end[axis] - edge)
            if (start_depth < 0) != (end_depth < 0):
                way = start_depth / (start_depth - end_depth)
                kept.append((start[0] + way * (end[0] - start[0]), start[1] + way * (end[1] - start[1])))
            if end_depth >= 0:
                kept.append(end)
        points = kept
    corners = [(x - left, y - top) for x, y in points]
    doubled = sum(a[0] * b[1] - b[0] * a[1] for a, b in zip(corners[-1:] + corners[:-1], corners, strict=True))
    return abs(doubled) / 2 / ((right - left) * (bottom - top))


def touches_another(xyxy: np.ndarray, gap_pixels: np.ndarray | float = 0.0) -> np.ndarray:
    """Whether each box meets another or comes within a gap of it. The gap may be (n, 2): across and down."""
    width, height = overlaps(xyxy, xyxy)
    gap = np.broadcast_to(gap_pixels, (len(xyxy), 2))
    return ((width >= -gap[:, :1]) & (height >= -gap[:, 1:])).sum(axis=1) > 1

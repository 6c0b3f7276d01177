"""Measures defects: in millimetres, against zones and against each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgeinspect.config.scale import Calibration
from edgeinspect.core.boxes import overlaps
from edgeinspect.core.findings import Point

_LEAST_FILL_IF_STRAIGHT = 0.45
"""Every convex shape fills at least half of its tightest rectangle."""
_RASTER_SIDE = 512


@dataclass(frozen=True)
class Lens:
    """Models radial distortion, as `LensCalibration` describes it. Points are (n, 2) arrays of floats."""

    centre: complex
    radius: float
    k1: float
    k2: float = 0.0

    def stretch(self, radii: np.ndarray) -> np.ndarray:
        squared = radii * radii
        return 1 + squared * (self.k1 + self.k2 * squared)

    def corrected(self, points: np.ndarray) -> np.ndarray:
        offsets = points.view(complex) - self.centre
        return (offsets * self.stretch(np.abs(offsets) / self.radius) + self.centre).view(float)

    def distorted(self, points: np.ndarray) -> np.ndarray:
        offsets = points.view(complex) - self.centre
        return (offsets / np.interp(np.abs(offsets), *self._stretch_by_distance) + self.centre).view(float)

    @cached_property
    def _stretch_by_distance(self) -> tuple[np.ndarray, np.ndarray]:
        radii = np.linspace(0, 1.25, 256)
        return np.maximum.accumulate(radii * self.stretch(radii)) * self.radius, self.stretch(radii)


@dataclass(frozen=True)
class Scale:
    pixels_to_mm: np.ndarray
    """A 3x3 homography from the frame onto the part's plane."""
    frame_size: tuple[int, int] | None = None
    """A calibration holds only for frames of the size that it was made with."""
    lens: Lens | None = None
    """Its distortion is corrected before the homography."""

    @classmethod
    def uniform(cls, mm_per_pixel: Sequence[float]) -> "Scale":
        return cls(np.diag([mm_per_pixel[0], mm_per_pixel[-1], 1.0]))

    @classmethod
    def calibrated(cls, calibration: Calibration) -> "Scale":
        given = calibration.lens
        lens = Lens(complex(*given.centre), given.radius, given.k1, given.k2) if given else None
        return cls(np.array(calibration.pixels_to_mm), calibration.frame_size, lens)

    @cached_property
    def mm_per_pixel(self) -> float:
        """Returns one figure for the middle of the frame. It is exact only if the scale `is_plain`."""
        x, y = np.divide(self.frame_size or (0, 0), 2)
        return math.sqrt(self.sides_mm(np.array([[x, y, x + 1, y + 1]])).prod())

    @cached_property
    def is_plain(self) -> bool:
        """Returns True if it only multiplies by one figure."""
        return self.lens is None and np.array_equal(self.pixels_to_mm, np.diag([*[self.pixels_to_mm[0, 0]] * 2, 1]))

    @cached_property
    def _mm_to_pixels(self) -> np.ndarray:
        return np.linalg.inv(self.pixels_to_mm)

    def points_mm(self, points: np.ndarray) -> np.ndarray:
        """Where (n, 2) points of the frame lie on the part's plane."""
        points = np.ascontiguousarray(points, float)
        corrected = self.lens.corrected(points) if self.lens else points
        return cv2.perspectiveTransform(corrected[None], self.pixels_to_mm)[0]

    def points_px(self, points_mm: np.ndarray) -> np.ndarray:
        """Returns where (n, 2) points of the part's plane lie in the frame."""
        points = cv2.perspectiveTransform(np.asarray(points_mm, float)[None], self._mm_to_pixels)[0]
        return self.lens.distorted(points) if self.lens else points

    def sides_mm(self, xyxy: np.ndarray) -> np.ndarray:
        """(n, 2) widths and heights of boxes, measured through their middles."""
        ends = self.points_mm((xyxy @ _SIDE_MIDDLES).reshape(-1, 2)).reshape(-1, 4, 2)
        spans = ends[:, :2] - ends[:, 2:]
        return np.hypot(spans[..., 0], spans[..., 1])


def scale_for(scales: Mapping[str | None, Scale], camera: str | None, size: tuple[int, int] | None) -> Scale | None:
    """The scale that holds for a camera's frames of this size, if any does."""
    scale = scales.get(camera) or scales.get(None)
    return scale if scale and scale.frame_size in (None, size) else None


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


def outline_sizes(outline: np.ndarray) -> tuple[float, float, float]:
    """The length, width and area of a shape. A bent or branched one is measured along its course."""
    points = (outline - outline.min(axis=0)).astype(np.float32)
    area = cv2.contourArea(points)
    width, length = sorted(cv2.minAreaRect(points)[1])
    if area >= _LEAST_FILL_IF_STRAIGHT * length * width:
        return length, width, area
    # Its length is that of a ribbon with the same area and perimeter, and its width that of its thickest place.
    perimeter, zoom = cv2.arcLength(points, closed=True), _RASTER_SIDE / points.max()
    ribbon = (perimeter + math.sqrt(max(perimeter**2 - 16 * area, 0))) / 4
    corners = (points * zoom).round().astype(np.int32) + 1
    filled = cv2.fillPoly(np.zeros(corners.max(axis=0)[::-1] + 2, np.uint8), [corners], (1,))
    thickest = (2 * cv2.distanceTransform(filled, cv2.DIST_L2, cv2.DIST_MASK_5).max() - 1) / zoom
    return max(length, ribbon), min(width, float(thickest)), area


def place_in_zone(outline: np.ndarray, zone: Sequence[Point]) -> tuple[bool, bool]:
    """Whether some of a shape lies in a zone, and whether all of it does. Both may be concave."""
    corners = np.array(zone, np.float32)
    if (_straddles(outline, corners) & _straddles(corners, outline).T).any():
        return True, False
    depths = [cv2.pointPolygonTest(corners, point, measureDist=False) for point in outline.tolist()]
    if min(depths) >= 0:
        return True, True
    holds_zone = all(cv2.pointPolygonTest(outline, point, measureDist=False) >= 0 for point in corners.tolist())
    return holds_zone or max(depths) >= 0, False


def _straddles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each side of one polygon and each of another, whether the latter's ends lie on both sides of the former."""
    along, towards = (np.roll(first, -1, axis=0) - first)[:, None], second - first[:, None].astype(float)
    on_left = along[..., 0] * towards[..., 1] > along[..., 1] * towards[..., 0]
    return on_left != np.roll(on_left, -1, axis=1)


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

"""Where a frame, or each of its tiles, lies in the network's input. The CPU and GPU kernels both work from this."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from edgeinspect.config.regions import Polygon, RegionConfig, TileConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ImageError

Size = tuple[int, int]
"""(width, height)"""
Box = tuple[int, int, int, int]
"""(left, top, right, bottom)"""

MAX_TILES = 4096


@dataclass(frozen=True)
class Placement:
    """The frame's `window` is resampled to fill `content` in an input of `input_size`. The rest is padding."""

    window: Box
    content: Box
    input_size: Size
    masks: tuple[Polygon, ...] = ()

    @cached_property
    def _scale_and_shift(self) -> tuple[np.ndarray, np.ndarray]:
        window, content = np.reshape(self.window, (2, 2)), np.reshape(self.content, (2, 2))
        scale = (window[1] - window[0]) / (content[1] - content[0])
        return np.tile(scale, 2).astype(np.float32), np.tile(window[0] - content[0] * scale, 2).astype(np.float32)

    @property
    def scale(self) -> np.ndarray:
        """Pixels of the frame for each pixel of the input, across and down."""
        return self._scale_and_shift[0][:2]

    @property
    def origin(self) -> np.ndarray:
        """Where the input's top left corner lies in the frame."""
        return self._scale_and_shift[1][:2]

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.window[:2] * 2, np.float32), np.array(self.window[2:] * 2, np.float32)

    def to_frame(self, xyxy: np.ndarray) -> np.ndarray:
        """Boxes in the input's pixels, as pixels of the frame, cut to the window."""
        scale, shift = self._scale_and_shift
        low, high = self._limits
        return np.minimum(np.maximum(xyxy * scale + shift, low), high)

    def to_input(self, xyxy: np.ndarray) -> np.ndarray:
        """Boxes in the frame's pixels, cut to the window, as pixels of the input."""
        scale, shift = self._scale_and_shift
        return (np.clip(xyxy, *self._limits) - shift) / scale

    @cached_property
    def visible(self) -> np.ndarray:
        """uint8 (height, width) of the input: 1 where the picture shows, 0 in padding and under masks."""
        unmasked = _filled(self.content, self.input_size)
        if not self.masks:
            return unmasked
        visible = unmasked.copy()
        for polygon in self.masks:
            _erase(visible, (np.array(polygon) - self.origin) / self.scale)
        return visible

    def place(self, found: Detections) -> Detections:
        """Detections in the input's pixels as the frame's, without those that lie wholly in padding or under masks."""
        if not len(found):
            return found
        xyxy = self.to_frame(found.xyxy)
        shown = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])
        if self.masks:
            corners = np.hstack([np.floor(found.xyxy[:, :2]), np.ceil(found.xyxy[:, 2:])])
            edges = np.clip(corners, 0, self.input_size * 2).astype(int).tolist()
            shown &= [self.visible[top:bottom, left:right].any() for left, top, right, bottom in edges]
        placed = Detections(xyxy, found.scores, found.class_ids, found.classes, found.capped, score=found.score)
        return placed if shown.all() else placed[shown]


@lru_cache(maxsize=8)
def _filled(box: Box, size: Size) -> np.ndarray:
    plane = np.zeros(size[::-1], np.uint8)
    plane[box[1] : box[3], box[0] : box[2]] = 1
    return plane


def _erase(plane: np.ndarray, corners: np.ndarray) -> None:
    """Clears the pixels whose centres lie in the polygon. OpenCV's fill would also take those that its edges touch."""
    height, width = plane.shape
    centres_x, centres_y = np.arange(width) + 0.5, np.arange(height) + 0.5
    inside = np.zeros(plane.shape, bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        rows = np.flatnonzero((y0 <= centres_y) != (y1 <= centres_y))
        if len(rows):
            inside[rows] ^= centres_x < (x0 + (centres_y[rows, None] - y0) * (x1 - x0) / (y1 - y0))
    plane[inside] = 0


@lru_cache(maxsize=16)
def placements(
    frame_size: Size, input_size: Size, region: RegionConfig | None = None, tile: TileConfig | None = None
) -> tuple[Placement, ...]:
    """One placement that fits the frame to the input or, with `tile`, one for each tile that shows anything."""
    window = _window(frame_size, region)
    masks = region.masks if region else ()
    if tile is None:
        scale = min(input_size[0] / (window[2] - window[0]), input_size[1] / (window[3] - window[1]))
        found = [_centred(window, scale, input_size, masks)]
    else:
        found = [_centred(box, 1, input_size, masks) for box in tile_grid(window, input_size, tile.overlap)]
    shown = tuple(placement for placement in found if not placement.masks or placement.visible.any())
    if not shown:
        raise ImageError("The region's masks cover the whole picture. Make them smaller.")
    return shown


def tile_grid(window: Box, tile_size: Size, overlap: float) -> list[Box]:
    """The fewest evenly spread tiles that cover the window, in reading order."""
    columns = _spans(window[0], window[2], tile_size[0], overlap)
    rows = _spans(window[1], window[3], tile_size[1], overlap)
    if len(columns) * len(rows) > MAX_TILES:
        raise ImageError(
            f"This picture needs {len(columns) * len(rows)} tiles, and the limit is {MAX_TILES}. "
            "Crop it, lower the overlap, or use a model with a larger input."
        )
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def _spans(first: int, end: int, side: int, overlap: float) -> list[tuple[int, int]]:
    travel = end - first - side
    if travel <= 0:
        return [(first, end)]
    steps = math.ceil(travel / max(side - math.ceil(side * overlap), 1))
    starts = [first + step * travel // steps for step in range(steps + 1)]
    return [(start, start + side) for start in starts]


def _window(frame_size: Size, region: RegionConfig | None) -> Box:
    if region is None or region.crop is None:
        return (0, 0, *frame_size)
    if region.crop[2] > frame_size[0] or region.crop[3] > frame_size[1]:
        raise ImageError(
            f"The crop {list(region.crop)} reaches outside the {frame_size[0]}x{frame_size[1]} picture. "
            "Correct region.crop, or the camera's width and height."
        )
    return region.crop


def _centred(window: Box, scale: float, input_size: Size, masks: tuple[Polygon, ...]) -> Placement:
    width = max(round((window[2] - window[0]) * scale), 1)
    height = max(round((window[3] - window[1]) * scale), 1)
    left, top = (input_size[0] - width) // 2, (input_size[1] - height) // 2
    near = tuple(polygon for polygon in masks if _may_touch(polygon, window))
    return Placement(window, (left, top, left + width, top + height), input_size, near)


def _may_touch(polygon: Polygon, window: Box) -> bool:
    xs, ys = zip(*polygon, strict=True)
    return min(xs) < window[2] and max(xs) > window[0] and min(ys) < window[3] and max(ys) > window[1]

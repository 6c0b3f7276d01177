"""Turns a frame's part back to where it lies in the master, for a model that was taught that way.

The warp runs on the CPU, with every back end. It gives the very pixels of the input, which are then only copied.
A part that is larger than the input is first shrunk by the letterbox's kernel, in the one pass over the raw frame:
averaging along turned rows would take several times as long.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np

from edgeinspect.config.recipe import ModelConfig, RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ImageError, SettingError
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, unpack
from edgeinspect.inference.geometry import Placement, Size, placements
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.letterbox.kernel import BLOCK
from edgeinspect.tools.locate.master import Master
from edgeinspect.tools.zones import cut

_MARGIN = 4
"""Pixels around the piece that is read. A multiple of this also keeps the Bayer pattern, and whole packed bytes."""
_FINER_THAN_INPUT = 4 / 3
"""A shrunk piece has this many pixels for each of the input's. Fewer blur the warp, and more let it skip thin lines."""
_MOST_ZOOM = 0.9
"""Shrinking by less would not repay its time."""


class Alignment:
    """The aligned picture is the region's crop of the master's pixels, or all of them, with the masks painted grey."""

    def __init__(
        self, region: RegionConfig | None, size: Size, master: Master | None = None, input_size: Size | None = None
    ) -> None:
        """`size` is the master's. Without a master nothing is turned, and it is the frames'.

        With `input_size`, the aligned picture has the size that it fills in such an input.
        """
        self._master, self._has_crop = master, bool(region and region.crop)
        self._window = left, top, right, bottom = placements(size, size, region)[0].window
        crop = right - left, bottom - top
        content = placements(crop, input_size or crop)[0].content
        self._size = content[2] - content[0], content[3] - content[1]
        self._zoom = np.divide(self._size, crop)
        self._shrinks = _FINER_THAN_INPUT * self._zoom.max() < _MOST_ZOOM
        self._corners = (left, top), (right, top), (right, bottom), (left, bottom)
        moved = (np.subtract(mask, (left, top)) * self._zoom for mask in (region.masks if region else ()))
        masks = tuple(tuple((x, y) for x, y in mask.tolist()) for mask in moved)
        self.region = RegionConfig.model_construct(masks=masks) if masks else None
        """The masks, in the aligned picture's pixels."""
        self._hidden = np.nonzero(placements(self._size, self._size, self.region)[0].visible == 0) if masks else None

    @property
    def name(self) -> str:
        """What a model's manifest has as `aligned_to`."""
        return f"{self._master.fingerprint} {list(self._window)}" if self._master else ""

    def picture(self, frame: Picture, pose: Pose) -> Picture:
        """Where the aligned picture reaches beyond the frame, the frame's border is repeated."""
        if self._master and self._has_crop:
            self._master.check_in_view("the crop", self._corners, pose, frame.size)
        corners = pose.to_frame(self._corners)
        low = np.maximum(corners.min(axis=0) // _MARGIN - 1, 0).astype(int) * _MARGIN
        high = np.minimum((corners.max(axis=0) // _MARGIN + 2) * _MARGIN, frame.size).astype(int)
        if (high <= low).any():
            raise ImageError("the part lies so far aside that the crop is outside the picture")
        if self._shrinks:
            piece, low, zoom = self._shrunk_piece(frame, (low + high) / 2)
        else:
            piece, zoom = _plain_piece(frame, *low, *high), np.ones(2)
        pixels = self._warped(piece.pixels, pose, low, zoom, cv2.BORDER_REPLICATE)
        if self._hidden:
            pixels[self._hidden] = PAD_GREY << (piece.pixel_format.bits - 8)
        return Picture(pixels, piece.pixel_format)

    def mask(self, marked: np.ndarray, pose: Pose) -> np.ndarray:
        """Maps a uint8 plane of the frame's size, which is 255 on defects, as `picture` maps the frame."""
        moved = self._warped(marked, pose, np.zeros(2), np.ones(2), cv2.BORDER_CONSTANT)
        if self._hidden:
            moved[self._hidden] = 0
        return (moved >= 64).astype(np.uint8) * 255  # Low enough that a single pixel survives any turn.

    def to_frame(self, found: Detections, pose: Pose, size: tuple[int, int]) -> Detections:
        """An outline turns with the part. A plain box becomes the upright box around the turned one."""
        if not len(found):
            return found
        xyxy, moved = _moved(found.xyxy, found.each_outline, lambda points: self._in_frame(points, pose), size)
        return replace(found, xyxy=xyxy, outlines=tuple(moved[: len(found.outlines)]))

    def from_frame(
        self, xyxy: np.ndarray, outlines: Iterable[np.ndarray | None], pose: Pose
    ) -> tuple[np.ndarray, list[np.ndarray | None]]:
        """Moves boxes and their outlines the other way, into the aligned picture. Those outside it get no area."""
        back = Pose(pose.master_x, pose.master_y, -pose.angle_deg, pose.x, pose.y)
        return _moved(
            xyxy, outlines, lambda points: (back.to_frame(points) - self._window[:2]) * self._zoom, self._size
        )

    def _in_frame(self, points: np.ndarray, pose: Pose) -> np.ndarray:
        return pose.to_frame(points / self._zoom + self._window[:2])

    def _shrunk_piece(self, frame: Picture, middle: np.ndarray) -> tuple[Picture, np.ndarray, np.ndarray]:
        """Returns it with its corner in the frame and its zoom. One size fits any turn, so its tables are made once."""
        side = math.ceil(math.dist(self._window[:2], self._window[2:]) / _MARGIN + 6) * _MARGIN
        spare = np.maximum(np.subtract(frame.size, side), 0)
        low = np.clip(middle - side / 2, 0, spare).astype(int) // _MARGIN * _MARGIN
        piece = cut(frame, *low, *(low + side + spare % _MARGIN).clip(max=frame.size))
        width, height = np.ceil(self._zoom * piece.size * _FINER_THAN_INPUT / BLOCK).astype(int).tolist()
        size, is_grey = (width * BLOCK, height * BLOCK), frame.pixel_format.colours == "Y"
        planes = np.empty((1 if is_grey else 3, *size[::-1]), np.uint8)
        letterbox_into(planes, piece, Placement((0, 0, *piece.size), (0, 0, *size), size))
        shrunk = Picture(cv2.merge(list(planes)), PIXEL_FORMATS["Mono8" if is_grey else "RGB8"])
        return shrunk, low, np.divide(size, piece.size)

    def _warped(self, pixels: np.ndarray, pose: Pose, origin: np.ndarray, zoom: np.ndarray, border: int) -> np.ndarray:
        """`pixels` start at `origin` in the frame, and there are `zoom` of them to each of the frame's."""
        # OpenCV counts from the first pixel's middle, and a pose from its corner.
        first, across, down = (self._in_frame(np.array([[0, 0], [1, 0], [0, 1]]) + 0.5, pose) - origin) * zoom - 0.5
        matrix = np.column_stack([across - first, down - first, first])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, matrix, self._size, flags=flags, borderMode=border)


def region_for(model: ModelConfig | None, recipe: RecipeConfig) -> RegionConfig | None:
    """The region in which a model sees the located part."""
    camera = (recipe.locate and recipe.locate.camera) or next((each.label for each in recipe.cameras), None)
    return (model and model.region) or recipe.region_of(camera)


def alignment_for(
    model: ModelConfig, aligned_to: str, recipe: RecipeConfig, input_size: Size | None = None
) -> Alignment:
    """Raises SettingError unless the recipe shows the model its parts as it was taught them."""
    taught = f"{model.path} was taught on aligned parts"
    if not recipe.locate:
        raise SettingError(("model",), f"{taught}. Add the `locate`, `zones` and `region` that it was taught with")
    if not recipe.locates_every_view:
        raise SettingError(("locate", "camera"), f"{taught}, and the other cameras' views are not located")
    master, region = Master(recipe), region_for(model, recipe)
    if not (model.region or all(recipe.region_of(camera.label) == region for camera in recipe.cameras)):
        raise SettingError(("cameras",), f"{taught}, which look alike from every camera. Give them all one region")
    fingerprint, _, window = aligned_to.partition(" ")
    if fingerprint != master.fingerprint:
        raise SettingError(("locate", "picture"), f"{taught}, with another master picture. Use that, or teach again")
    alignment = Alignment(region, master.picture.size, master, input_size)
    if alignment.name != aligned_to:
        raise SettingError(("region",), f"{taught}, in the crop {window}. Set that crop, or teach again")
    return alignment


def _moved(
    xyxy: np.ndarray, outlines: Iterable[np.ndarray | None], move: Callable[[np.ndarray], np.ndarray], size: Size
) -> tuple[np.ndarray, list[np.ndarray | None]]:
    boxes, moved = [], []
    for box, outline in zip(xyxy, outlines, strict=True):
        points = box[[[0, 1], [2, 1], [2, 3], [0, 3]]] if outline is None else outline
        points = np.clip(move(points), 0, size).astype(np.float32)
        boxes.append([*points.min(axis=0), *points.max(axis=0)])
        moved.append(None if outline is None else points)
    return np.array(boxes, np.float32).reshape(-1, 4), moved


def _plain_piece(frame: Picture, left: int, top: int, right: int, bottom: int) -> Picture:
    """A piece of the frame in which neighbouring samples can be blended: unpacked, and with whole colours."""
    piece = cut(frame, left, top, right, bottom)
    pixel_format = piece.pixel_format
    if pixel_format.is_bayer:
        return Picture(piece.to_bgr(), PIXEL_FORMATS["BGR8"])
    return (
        Picture(unpack(piece.pixels, pixel_format), replace(pixel_format, packing=""))
        if pixel_format.packing
        else piece
    )

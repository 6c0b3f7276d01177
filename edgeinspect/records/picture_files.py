"""Names and encodes a part's picture files: the sensor's raw samples in a PNG, and a small JPEG for people."""

from pathlib import Path

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, PixelFormat, unpack
from edgeinspect.records.part_numbers import SPARE_STEP

FOLDER_NAME = "pictures"
THUMBNAIL_SIDE = 660
SCREEN_SIDE = 1400

_NO_PNG_FILTER = (19, 8)
"""These are IMWRITE_PNG_FILTER and IMWRITE_PNG_FILTER_NONE. OpenCV before 4.12 has no such names, and ignores them."""


def raw_path(folder: Path, part: int, view: int) -> Path:
    return folder / FOLDER_NAME / f"{part % SPARE_STEP // 1000:07d}" / f"{part}-{view}.png"


def thumbnail_path(folder: Path, part: int, view: int) -> Path:
    return raw_path(folder, part, view).with_suffix(".jpg")


def encode_raw(picture: Picture, compress: bool) -> np.ndarray:
    options = [] if compress else [cv2.IMWRITE_PNG_COMPRESSION, 0, *_NO_PNG_FILTER]
    # OpenCV writes no PNG of two channels.
    pixels = picture.pixels.reshape(len(picture.pixels), -1) if picture.pixel_format.channels == 2 else picture.pixels
    return cv2.imencode(".png", _swap_if_rgb(pixels, picture.pixel_format), options)[1]


def read_raw(path: Path, pixel_format: PixelFormat) -> Picture:
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if pixels is None:
        raise ImageError(f"{path} is damaged. Restore it from a backup, or delete it.")
    pixels = pixels.reshape(len(pixels), -1, 2) if pixel_format.channels == 2 else pixels
    return Picture(_swap_if_rgb(pixels, pixel_format), pixel_format)


def encode_jpeg(picture: Picture, longest_side: int) -> bytes:
    """Encodes a JPEG no larger than `longest_side`. Each step shrinks by half at most, which skips no pixel."""
    if picture.pixel_format.is_bayer and max(picture.size) > 1.5 * longest_side and min(picture.size) > 1:
        picture = _binned_2x2(picture)
    bgr = picture.to_bgr()
    while max(bgr.shape[:2]) > longest_side:
        scale = max(longest_side / max(bgr.shape[:2]), 0.5)
        height, width = (max(round(side * scale), 1) for side in bgr.shape[:2])
        bgr = cv2.resize(bgr, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _binned_2x2(mosaic: Picture) -> Picture:
    """Returns the mosaic in colour at half its size, in a quarter of the time of a demosaic and a resize."""
    kind, (width, height) = mosaic.pixel_format, (side // 2 for side in mosaic.size)
    tiles = unpack(mosaic.pixels, kind)[: 2 * height, : 2 * width].reshape(height, 2, width, 2)
    bgr = np.empty((height, width, 3), tiles.dtype)
    routes = [index for channel, colour in enumerate("BGR") for index in (kind.colours.index(colour), channel)]
    cv2.mixChannels([tiles[:, 0], tiles[:, 1]], [bgr], routes)
    return Picture(bgr, PIXEL_FORMATS[f"BGR{kind.bits}"])


def _swap_if_rgb(pixels: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """Swaps red and blue for OpenCV, which takes blue first, so that the file looks right in any viewer."""
    if pixels.ndim == 2 or not pixel_format.colours.startswith("RGB"):
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixel_format.channels == 3 else cv2.COLOR_RGBA2BGRA)

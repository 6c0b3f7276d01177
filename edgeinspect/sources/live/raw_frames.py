"""Turns the bytes of a video frame into a picture."""

import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.sources.genicam.buffers import picture_in


def raw_picture(data: np.ndarray, width: int, height: int, pixel_format: PixelFormat) -> Picture:
    """The bytes must be whole rows, which may be padded."""
    rows = height * 3 // 2 if pixel_format.name == "NV12" else height
    stride, rest = divmod(len(data), rows)
    padding = stride - width * pixel_format.channels
    if rest or padding < 0:
        raise ImageError(
            f"the camera sent {len(data)} bytes, which is no frame of {width}x{height} {pixel_format.name}"
        )
    picture = picture_in(data, width, rows, padding, pixel_format)
    pixel_format.size_of(picture.pixels)
    return picture

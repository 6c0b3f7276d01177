"""Saves a camera's frame as an ordinary PNG image that is read back as that frame.

The letterbox makes slightly different pixels from a Bayer frame than from its colour image. A taught model
notices that, so it must learn from the frames themselves.
"""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, to_bgr

_NOTE = "edgeinspect.bayer_order"
_MOSAICS = {each.colours: each for each in PIXEL_FORMATS.values() if each.is_bayer and each.bits == 8}


def as_png(picture: Picture) -> bytes:
    """Returns an 8-bit grey or colour image, with a note of any Bayer order that it came from."""
    kind, notes = picture.pixel_format, PngImagePlugin.PngInfo()
    if kind.is_bayer:
        notes.add_text(_NOTE, kind.colours)
    bgr = _with_own_samples(picture) if kind.is_bayer else picture.to_bgr()
    image = Image.fromarray(bgr[..., 0] if kind.colours == "Y" else cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
    image.save(file := io.BytesIO(), "PNG", pnginfo=notes, compress_level=1)
    return file.getvalue()


def as_noted(picture: Picture, notes: Mapping[Any, Any]) -> Picture:
    """Returns the frame that an image came from, if its notes name a Bayer order."""
    kind = _MOSAICS.get(notes.get(_NOTE, ""))
    return encoded_as(picture.to_bgr(), kind) if kind and picture.pixel_format.name == "RGB8" else picture


def _with_own_samples(picture: Picture) -> np.ndarray:
    """OpenCV's demosaic keeps each pixel's own sample, but not along the border."""
    bgr, kind = picture.to_bgr(), picture.pixel_format
    samples = to_bgr(picture.pixels, replace(kind, name="Mono", colours="Y"))[..., 0]
    for place, colour in enumerate(kind.colours):
        sites = np.s_[place // 2 :: 2, place % 2 :: 2]
        bgr[sites][..., "BGR".index(colour)] = samples[sites]
    return bgr

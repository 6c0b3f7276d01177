"""The samples that a camera would give for an ordinary picture."""

from dataclasses import replace

import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat


def encoded_as(bgr: np.ndarray, pixel_format: PixelFormat) -> Picture:
    """An 8-bit BGR picture in that format's colours and depth, but not packed. Mono takes the green channel."""
    planes = {"B": bgr[..., 0], "G": bgr[..., 1], "R": bgr[..., 2], "Y": bgr[..., 1], "A": bgr[..., 0] * 0}
    samples: np.ndarray
    if pixel_format.is_bayer:
        samples = np.empty(bgr.shape[:2], np.uint8)
        for place, colour in enumerate(pixel_format.colours):
            sites = np.s_[place // 2 :: 2, place % 2 :: 2]
            samples[sites] = planes[colour][sites]
    else:
        samples = np.stack([planes[colour] for colour in pixel_format.colours], axis=-1)
        samples = samples[..., 0] if pixel_format.channels == 1 else samples
    if pixel_format.bits > 8:
        samples = np.round(np.linspace(0, 2**pixel_format.bits - 1, 256)).astype(np.uint16)[samples]
    return Picture(
        samples, replace(pixel_format, name=pixel_format.name.removesuffix(pixel_format.packing), packing="")
    )

"""The samples that a camera would give for an ordinary picture."""

from dataclasses import replace

import cv2
import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat


def encoded_as(bgr: np.ndarray, pixel_format: PixelFormat) -> Picture:
    """An 8-bit BGR picture in that format's colours and depth, but not packed. Mono takes the green channel."""
    if pixel_format.is_yuv:
        return Picture(_as_yuv(bgr, pixel_format), pixel_format)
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


def _as_yuv(bgr: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """Pixels share their colour in pairs, so an odd last column is repeated, and for NV12 an odd last row."""
    rows_a_colour = 2 if pixel_format.name == "NV12" else 1
    bgr = np.pad(bgr, ((0, len(bgr) % rows_a_colour), (0, bgr.shape[1] % 2), (0, 0)), mode="edge")
    height, width = bgr.shape[:2]
    full = cv2.cvtColor(bgr.astype(np.float32) / 255, cv2.COLOR_BGR2YCrCb)
    luma = full[..., 0] * 219 + 16
    u_and_v = cv2.resize(full[..., :0:-1], (width // 2, height // rows_a_colour), interpolation=cv2.INTER_AREA)
    chroma = u_and_v.reshape(-1, width) * 224 + 16
    return np.rint(np.vstack([luma, chroma]) if rows_a_colour == 2 else np.dstack([luma, chroma])).astype(np.uint8)

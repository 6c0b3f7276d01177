"""Pixel formats, by their GenICam or V4L2 names: how a camera lays out its samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError, did_you_mean

Packing = Literal["", "p", "Packed"]
LUMA = {"R": 0.299, "G": 0.587, "B": 0.114, "Y": 1.0}
"""Each colour's share of a grey level."""


def stored_bits(bits: int, packing: Packing) -> int:
    """Bits that one sample takes in the buffer."""
    return {"": 8 if bits == 8 else 16, "p": bits, "Packed": 12}[packing]


@dataclass(frozen=True)
class PixelFormat:
    """Unpacked frames are (height, width[, channels]) arrays: uint8, or right-aligned uint16 above 8 bits.

    Packed frames are (height, bytes a row) uint8 arrays. "p" is a stream of samples, low bit first. "Packed", the
    older GigE layout, keeps two samples in three bytes: the high 8 bits of each in the outer bytes.

    YUYV is (height, width, 2): Y, and then U or V by turns. NV12 is (height * 3 / 2, width): the rows of Y, and then
    rows of U and V by turns. Both have the colours of ITU-R BT.601, with Y from 16 to 235.
    """

    name: str
    colours: str
    """"Y" for mono; a Bayer tile in reading order, such as "RGGB"; or channel order, such as "BGR"; or "YUV"."""
    bits: int
    packing: Packing = ""

    @cached_property
    def is_bayer(self) -> bool:
        return self.name.startswith("Bayer")

    @cached_property
    def is_yuv(self) -> bool:
        return self.colours == "YUV"

    @cached_property
    def channels(self) -> int:
        if self.is_yuv:
            return 2 if self.name == "YUYV" else 1
        return 1 if self.is_bayer else len(self.colours)

    @cached_property
    def stored_bits(self) -> int:
        return stored_bits(self.bits, self.packing)

    def size_of(self, pixels: np.ndarray) -> tuple[int, int]:
        """The frame's (width, height), once the array is known to fit this format."""
        dtype = np.uint16 if self.stored_bits == 16 else np.uint8
        tail = () if self.channels == 1 or self.packing else (self.channels,)
        if pixels.dtype != dtype or pixels.ndim < 2 or pixels.shape[2:] != tail or pixels.size == 0:
            expected = f"(height, {'bytes a row' if self.packing else 'width'}{''.join(f', {n}' for n in tail)})"
            raise ImageError(
                f"{self.name} needs a {np.dtype(dtype)} array of shape {expected}, not {pixels.dtype} {pixels.shape}. "
                "Name the frame's real pixel format."
            )
        height, width = pixels.shape[:2]
        if self.is_yuv and (width % 2 or (self.name == "NV12" and height % 3)):
            raise ImageError(f"An array of shape {pixels.shape} does not hold whole pairs of {self.name} pixels.")
        if not self.packing:
            return width, height // 3 * 2 if self.name == "NV12" else height
        width, spare_bits = divmod(width * 8, self.stored_bits * self.channels)
        if spare_bits:
            raise ImageError(f"A row of {pixels.shape[1]} bytes does not hold a whole number of {self.name} pixels.")
        return width, height


def _known_formats() -> dict[str, PixelFormat]:
    mosaics = {"Mono": "Y", "BayerRG": "RGGB", "BayerBG": "BGGR", "BayerGR": "GRBG", "BayerGB": "GBRG"}
    depths: list[tuple[int, Packing]] = [(8, ""), (10, ""), (12, ""), (14, ""), (16, ""), (10, "p"), (12, "p")]
    formats = [
        PixelFormat(f"{family}{bits}{packing}", colours, bits, packing)
        for family, colours in {**mosaics, "RGB": "RGB", "BGR": "BGR"}.items()
        for bits, packing in depths
    ]
    formats += [
        PixelFormat(f"{family}{bits}Packed", colours, bits, "Packed")
        for family, colours in mosaics.items()
        for bits in (10, 12)
    ]
    formats += [PixelFormat("RGBa8", "RGBA", 8), PixelFormat("BGRa8", "BGRA", 8)]
    known = {found.name: found for found in formats}
    # On colour formats, GigE's "Packed" only means that the channels are interleaved.
    for found in formats:
        if found.channels > 1 and not found.packing:
            known[f"{found.name.upper()}Packed"] = found
    return known | {name: PixelFormat(name, "YUV", 8) for name in ("YUYV", "NV12")}


PIXEL_FORMATS = _known_formats()

# OpenCV names a mosaic after its second row, so its "BG" is the camera's "RG".
_TO_BGR = {
    "Y": cv2.COLOR_GRAY2BGR,
    "RGGB": cv2.COLOR_BayerBG2BGR,
    "BGGR": cv2.COLOR_BayerRG2BGR,
    "GRBG": cv2.COLOR_BayerGB2BGR,
    "GBRG": cv2.COLOR_BayerGR2BGR,
    "RGB": cv2.COLOR_RGB2BGR,
    "RGBA": cv2.COLOR_RGBA2BGR,
    "BGRA": cv2.COLOR_BGRA2BGR,
}
TO_GREY = {
    "RGGB": cv2.COLOR_BayerBG2GRAY,
    "BGGR": cv2.COLOR_BayerRG2GRAY,
    "GRBG": cv2.COLOR_BayerGB2GRAY,
    "GBRG": cv2.COLOR_BayerGR2GRAY,
    "RGB": cv2.COLOR_RGB2GRAY,
    "BGR": cv2.COLOR_BGR2GRAY,
    "RGBA": cv2.COLOR_RGBA2GRAY,
    "BGRA": cv2.COLOR_BGRA2GRAY,
}


def pixel_format_named(name: str) -> PixelFormat:
    if name not in PIXEL_FORMATS:
        raise ImageError(f"Unknown pixel format '{name}'. {did_you_mean(name, PIXEL_FORMATS)}")
    return PIXEL_FORMATS[name]


def unpack(pixels: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """The samples of a frame as a plain array. An unpacked frame comes back as it is."""
    if not pixel_format.packing:
        return pixels
    width, height = pixel_format.size_of(pixels)
    bits = pixel_format.bits
    index = np.arange(width * pixel_format.channels)
    if pixel_format.packing == "p":
        first, shift = np.divmod(index * bits, 8)
        pairs = pixels[:, first] | pixels[:, first + 1].astype(np.uint16) << 8
        samples = (pairs >> shift.astype(np.uint16)) & (2**bits - 1)
    else:
        middle, second = index // 2 * 3 + 1, index % 2
        low = (pixels[:, middle] >> (4 * second).astype(np.uint8)) & (2 ** (bits - 8) - 1)
        samples = pixels[:, middle - 1 + 2 * second].astype(np.uint16) << (bits - 8) | low
    return samples.reshape(height, width, -1) if pixel_format.channels > 1 else samples


def to_bgr(pixels: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """A full-size 8-bit BGR picture for people to look at. It may be `pixels` itself. Inference never needs it."""
    if pixel_format.is_yuv:
        return cv2.cvtColor(pixels, cv2.COLOR_YUV2BGR_NV12 if pixel_format.name == "NV12" else cv2.COLOR_YUV2BGR_YUYV)
    samples = unpack(pixels, pixel_format)
    if pixel_format.bits > 8:
        samples = cv2.convertScaleAbs(samples, alpha=255 / (2**pixel_format.bits - 1))
    return samples if pixel_format.colours == "BGR" else cv2.cvtColor(samples, _TO_BGR[pixel_format.colours])

"""Makes raw frames, as a camera would send them, from ordinary pictures."""

import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PixelFormat, pixel_format_named


def as_sent(bgr: np.ndarray, format_name: str) -> Picture:
    """Converts an 8-bit BGR picture to any pixel format. Mono takes the green channel."""
    pixel_format = pixel_format_named(format_name)
    samples = encoded_as(bgr, pixel_format).pixels
    return Picture(_packed(samples, pixel_format) if pixel_format.packing else samples, pixel_format)


def _packed(samples: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    bits, rows = pixel_format.bits, samples.reshape(len(samples), -1)
    if rows.shape[1] * pixel_format.stored_bits % 8:
        raise ImageError(f"A row of {pixel_format.name} must fill whole bytes. Make the width a multiple of 4.")
    if pixel_format.packing == "p":
        as_bits = (np.unpackbits(row.view(np.uint8), bitorder="little").reshape(-1, 16)[:, :bits] for row in rows)
        return np.array([np.packbits(row, bitorder="little") for row in as_bits])
    first, second, low = rows[:, 0::2], rows[:, 1::2], 2 ** (bits - 8) - 1
    triples = [first >> (bits - 8), first & low | (second & low) << 4, second >> (bits - 8)]
    return np.stack(triples, axis=-1).astype(np.uint8).reshape(len(rows), -1)

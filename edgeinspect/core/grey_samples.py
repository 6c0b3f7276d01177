"""Samples grey levels on a grid, straight from any pixel format."""

import math
from functools import lru_cache

import numpy as np

from edgeinspect.core.frames import Picture


def sample_grey(picture: Picture, grid: int) -> np.ndarray:
    """Returns (3, grid, grid) float32 levels of 0 to 255: on a grid, and just right of and below each point."""
    return np.add.reduce(shares_of_grey(picture, grid))


def shares_of_grey(picture: Picture, grid: int) -> np.ndarray:
    """Returns the samples that add up to `sample_grey`: one for each channel, or for each place in a Bayer tile."""
    pixels, kind = picture.pixels, picture.pixel_format
    if kind.is_yuv:
        # The rows of Y come first, and Y is the first channel.
        shape = (picture.size[1], *pixels.shape[1:])
        places = _places(shape, 1, 0, False, 1, grid)
        luma = pixels.take(places) if pixels.flags.c_contiguous else pixels.flat[places]
        return np.multiply(luma.clip(16, 235) - 16, 255 / 219, dtype=np.float32)
    if kind.packing:
        # One byte in each group of packed samples holds the top eight bits of one of them.
        group = 5 if kind.stored_bits == 10 else 3
        stride, first = group, group - 1
    else:
        stride, first = 1, 0
    channels = min(3, pixels.shape[2]) if pixels.ndim == 3 else 1
    places = _places(pixels.shape, stride, first, kind.is_bayer, channels, grid)
    weight = (1 if kind.packing else 255 / (2**kind.bits - 1)) / len(places)
    samples = pixels.take(places) if pixels.flags.c_contiguous else pixels.flat[places]
    return np.multiply(samples, weight, dtype=np.float32)


@lru_cache(maxsize=8)
def _places(shape: tuple[int, ...], stride: int, first: int, bayer: bool, channels: int, grid: int) -> np.ndarray:
    """Returns flat indices, (samples that make a grey level, 3, grid, grid)."""
    height, width, depth = shape[0], shape[1] // stride, math.prod(shape[2:])
    rows = ((np.arange(grid) + 0.5) * max(height - 3, 0) / grid).astype(np.intp)[:, None]
    columns = ((np.arange(grid) + 0.5) * max(width - 3, 0) / grid).astype(np.intp)
    if bayer:  # Each point starts a whole tile, so that its colours are always in the same order.
        rows, columns = rows & ~1, columns & ~1
    cell = [(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0)] if bayer else [(0, 0, channel) for channel in range(channels)]
    return np.array(
        [
            [
                np.minimum(rows + y + down, height - 1) * shape[1] * depth
                + (np.minimum(columns + x + right, width - 1) * stride + first) * depth
                + channel
                for down, right in ((0, 0), (0, 2), (2, 0))
            ]
            for y, x, channel in cell
        ]
    )

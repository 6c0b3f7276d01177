"""These tables say which samples make each pixel of the network's input, and with what weights.

Rows are blended first, into one line for each row of the colour pattern: two for Bayer and NV12, else one. Columns are
then blended from those lines. Demosaic, channel order, bit depth and greying all live in these tables, so the CPU and
GPU kernels know nothing of them. A YUV frame gives planes of Y, U and V, which the kernels then turn into RGB.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from edgeinspect.core.pixel_formats import LUMA, PixelFormat

Span = tuple[int, int]
"""A span is (first, end)."""

ONE = 2**16
"""This is a weight of one. The kernels keep the high half of each 16-bit product."""


@dataclass(frozen=True)
class Taps:
    """The table is int32 (outputs, sets, taps, 2), with an index and a weight for each tap. Unused taps weigh 0.

    For rows, a set is a line and the index is a row of the frame. For columns, a set is a plane of the input and the
    index is `(sample - first sample of the window) * lines + line`.
    """

    table: np.ndarray

    @cached_property
    def address(self) -> int:
        return self.table.ctypes.data

    @property
    def sets(self) -> int:
        return self.table.shape[1]

    @property
    def count(self) -> int:
        return self.table.shape[2]


def lines_of(pixel_format: PixelFormat) -> int:
    return 2 if pixel_format.is_bayer or pixel_format.name == "NV12" else 1


@lru_cache(maxsize=128)
def row_taps(window: Span, content: Span, height: int, pixel_format: PixelFormat, frame_height: int) -> Taps:
    if pixel_format.name == "NV12":
        rows, weights = _coverage(window, content, 2, 0, shift=0.5)
        return _tabulate([_coverage(window, content, 1, 0), (frame_height + rows // 2, weights)], content, height)
    # Samples arrive shifted up to 16 bits; this gain makes the brightest one 255 in the high byte.
    levels = 2**pixel_format.bits
    gain = 255 / 256 * levels / (levels - 1)
    step = lines_of(pixel_format)
    lines = [_coverage(window, content, step, phase) for phase in range(step)]
    return _tabulate([(rows, weights * gain) for rows, weights in lines], content, height)


@lru_cache(maxsize=128)
def column_taps(window: Span, content: Span, width: int, pixel_format: PixelFormat, channels: int) -> Taps:
    """Returns the taps of the R, G and B planes, or of a single plane when the input or the frame is grey."""
    if pixel_format.is_yuv:
        # Each column has a Y and then a U or a V: as its second channel in YUYV, and on its second line in NV12.
        u_and_v = [_coverage(window, content, 2, phase, shift=0.5 - phase) for phase in (0, 1)]
        planes = enumerate([_coverage(window, content, 1, 0), *u_and_v][:channels])
        sets = [((columns - window[0]) * 2 + (number > 0), weights) for number, (columns, weights) in planes]
        return _tabulate(sets, content, width)
    step, colours = lines_of(pixel_format), pixel_format.colours
    phases = [_coverage(window, content, step, phase) for phase in range(step)]

    def plane(shares: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
        indices, weights = [], []
        for place, colour in enumerate(colours):
            if colour in shares:
                line, phase, channel = (*divmod(place, 2), 0) if pixel_format.is_bayer else (0, 0, place)
                columns, coverage = phases[phase]
                indices.append(((columns - window[0]) * pixel_format.channels + channel) * step + line)
                weights.append(coverage * shares[colour] / colours.count(colour))
        return np.hstack(indices), np.hstack(weights)

    mixes = [LUMA] if channels == 1 or colours == "Y" else [{colour: 1.0} for colour in "RGB"]
    return _tabulate([plane(shares) for shares in mixes], content, width)


def _coverage(window: Span, content: Span, step: int, phase: int, shift: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Returns (outputs, taps) positions and weights along one axis, for the samples at `phase`, `phase + step`, ...

    Each sample stands for a cell `step` wide about its centre. An output averages the cells under it when shrinking,
    and those under a span one cell wide when enlarging, which is linear interpolation. `shift` moves the centres.
    """
    first, end = window
    outputs = content[1] - content[0]
    ratio = (end - first) / outputs
    origin = min(first + (phase - first) % step, end - 1)
    span = ratio / step if ratio >= 1 else 1.0
    starts = (first + (np.arange(outputs)[:, None] + 0.5) * ratio - origin - shift - 0.5) / step + 0.5 - span / 2
    cells = np.floor(starts + 1e-9).astype(np.int64) + np.arange(math.ceil(span) + 1)
    weights = np.maximum(np.minimum(cells + 1, starts + span) - np.maximum(cells, starts), 0) / span
    used = weights.max(axis=0) > 1e-7
    return origin + step * np.clip(cells[:, used], 0, (end - 1 - origin) // step), weights[:, used]


def _tabulate(sets: list[tuple[np.ndarray, np.ndarray]], content: Span, outputs: int) -> Taps:
    table = np.zeros((outputs, len(sets), max(indices.shape[1] for indices, _ in sets), 2), np.int32)
    table[..., 0] = sets[0][0][0, 0]
    for number, (indices, weights) in enumerate(sets):
        # Rounding the running sum keeps each output's total weight exact, however many taps it has.
        whole = np.diff(np.round(np.cumsum(weights, axis=1) * (ONE - 1)), axis=1, prepend=0)
        table[content[0] : content[1], number, : indices.shape[1]] = np.stack([indices, whole], axis=-1)
    return Taps(table)

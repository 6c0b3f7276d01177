"""Notices a code that is too damaged to decode, beside one that was read, which may be a neighbouring part's."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

_LEAST_INK = 0.3
"""Print has this share of the read code's contrast, even when smeared."""
_GAPS = 0.12, 0.35
"""Gaps of these shares of a code's height are bridged: first those within a code, then a scratch across it."""
_THINNEST = 0.15
"""A line that is thinner than this share of a code's height is a frame or a rule."""
_QUIET_ZONE_PX = 5


class _Block(NamedTuple):
    """Describes a patch of print."""

    short: float
    long: float
    fill: float
    """Its share of the tightest rectangle around it."""
    ink: float
    slope: float
    one_way: float
    """From 0 to 1, how much its edges run one way, as bars do."""
    two_ways: float
    """The same for two ways at right angles, as modules do and letters do not."""
    lines: int
    """The number of strips into which blank paper divides it."""


def squared_slopes(pixels: np.ndarray) -> np.ndarray:
    """Returns complex gradients, squared so that both sides of a bar point the same way."""
    return np.square(cv2.Scharr(pixels, cv2.CV_32F, 1, 0) + 1j * cv2.Scharr(pixels, cv2.CV_32F, 0, 1))


def shows_another_code(pixels: np.ndarray, zone: np.ndarray, read: np.ndarray) -> bool:
    """Looks for a block of print that stands apart, and resembles the code that was read.

    `zone` is a mask. `read` has the corners of the codes that were read, as (n, 4, 2), perhaps several times each.
    """
    own = _filled(pixels, read)
    if not own.any():
        return False
    ink, slopes = _ink(pixels, own, read), squared_slopes(pixels)
    height, length = sorted(np.hypot(*(read[:, end] - read[:, 0]).T).max() for end in (1, 3))
    if height < 0.9 * length:  # A bar code's corners span only the rows that were read, and its bars go on.
        count, bars = cv2.connectedComponents((ink > 0.5) | own)
        own = (np.bincount(bars[own > 0], minlength=count) > 0)[bars].view(np.uint8)
    code = _described(max(_outlines(own), key=cv2.contourArea), ink, slopes)
    others = ((ink > _LEAST_INK) & (zone > 0) & (cv2.dilate(own, _square(7)) == 0)).view(np.uint8)
    hulls = (hull for hull in _hulls(others, code.short) if 0.25 < cv2.contourArea(hull) / code.short / code.long < 2.5)
    return any(_is_a_code(_described(hull, ink, slopes), code) for hull in hulls)


def _is_a_code(block: _Block, code: _Block) -> bool:
    is_round = block.fill < 0.85 and block.two_ways < 0.1
    is_text = block.lines > 2 and block.two_ways < code.two_ways - 0.4
    if is_round or is_text or block.fill < 0.68 or not 0.45 < block.ink / code.ink < 1.6:
        return False
    if _within(block.short, code.short, 1.2) and _within(block.long, code.long, 1.2):
        return True  # However it is scratched, smeared or worn.
    sharpness = block.slope / code.slope
    if _within(block.long, code.long, 1.07) and block.two_ways > 0.8 * code.two_ways and sharpness > 0.8:
        return block.short > 0.4 * code.short  # A piece is torn off.
    # It may be of another size or format.
    is_matrix = _within(block.short, block.long, 1.2) and block.two_ways > 0.3
    return sharpness > 0.5 and block.short > 0.4 * code.short and (is_matrix or block.one_way > 0.6)


def _ink(pixels: np.ndarray, own: np.ndarray, read: np.ndarray) -> np.ndarray:
    """Returns 0 for paper and 1 for print, which may be dark or light. The margins beside a code tell which."""
    dark, light = np.percentile(pixels[own > 0], (10, 90)).tolist()
    along = read[:, 1:2] - read[:, :1]
    reach = along * _QUIET_ZONE_PX / np.linalg.norm(along, axis=2, keepdims=True).clip(1)
    margins = _filled(pixels, read + reach * [[-1], [1], [1], [-1]]) > own
    paper, printed = (
        (light, dark) if cv2.mean(pixels, margins.view(np.uint8))[0] > (dark + light) / 2 else (dark, light)
    )
    return ((pixels - np.float32(paper)) / (printed - paper or 1)).clip(0, 1)


def _hulls(marked: np.ndarray, height: float) -> Iterator[np.ndarray]:
    for gap in _GAPS:
        closed = cv2.morphologyEx(marked, cv2.MORPH_CLOSE, _square(round(gap * height) | 1))
        yield from _outlines(cv2.morphologyEx(closed, cv2.MORPH_OPEN, _square(round(_THINNEST * height) | 1)))


def _outlines(mask: np.ndarray) -> Iterator[np.ndarray]:
    return map(cv2.convexHull, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])


def _described(hull: np.ndarray, ink: np.ndarray, slopes: np.ndarray) -> _Block:
    short, long = sorted(max(side, 1) for side in cv2.minAreaRect(hull)[1])
    inside = _filled(ink, hull[None]) > 0
    squares = slopes[inside]
    energies = np.abs(squares) + 1e-6
    one_way, two_ways = (float(abs(each.sum()) / energies.sum()) for each in (squares, squares * squares / energies))
    fill, slope = cv2.contourArea(hull) / short / long, float(np.sqrt(energies).mean())
    return _Block(short, long, fill, float(ink[inside].mean()) + 1e-6, slope, one_way, two_ways, _lines(hull, ink))


def _lines(hull: np.ndarray, ink: np.ndarray) -> int:
    centre, size, angle = cv2.minAreaRect(hull)
    matrix = cv2.getRotationMatrix2D(centre, angle, 1)
    matrix[:, 2] = matrix[:, 2] + np.divide(size, 2) - centre
    upright = cv2.warpAffine(ink, matrix, [int(side) + 1 for side in size]) > _LEAST_INK
    return max(int(np.count_nonzero(np.diff(upright.any(axis), prepend=False, append=False))) // 2 for axis in (0, 1))


def _filled(like: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    mask = np.zeros(like.shape, np.uint8)
    for corners in polygons.astype(np.int32):
        cv2.fillConvexPoly(mask, corners, (1,))
    return mask


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _within(one: float, other: float, ratio: float) -> bool:
    return one <= ratio * other and other <= ratio * one

"""Notices a code that is too damaged to decode, beside one that was read, which may be a neighbouring part's."""

from collections.abc import Iterator

import cv2
import numpy as np

_EDGE_SHARE = 0.35
"""An edge has this share of the read code's contrast."""
_GAPS = 0.1, 0.35
"""Gaps of these shares of a code's height are bridged: first those within a code, then a scratch across it."""
_AREA_RATIO, _SHAPE_RATIO = 2.5, 1.2
_LEAST_FILL, _LEAST_DENSITY, _LEAST_INK = 0.75, 0.5, 0.5


def shows_another_code(pixels: np.ndarray, zone: np.ndarray, read: np.ndarray) -> bool:
    """Looks for a block of print that stands apart, with about the read code's size, ink and edges, and a code's shape.

    `zone` is a mask. `read` has the corners of the codes that were read, as (n, 4, 2), perhaps several times each.
    """
    own = np.zeros_like(pixels)
    for corners in read.astype(np.int32):
        cv2.fillConvexPoly(own, corners, (1,))
    if not own.any():
        return False
    dark, light = np.percentile(pixels[own > 0], (10, 90))
    edges = (cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _square(3)) > _EDGE_SHARE * (light - dark)).view(np.uint8)
    is_dark = pixels < (dark + light) / 2
    ink = (is_dark if np.mean(is_dark[cv2.dilate(own, _square(9)) > own]) < 0.5 else ~is_dark).view(np.uint8)
    density, inked = cv2.mean(edges, own)[0], cv2.mean(ink, own)[0]
    height, length = sorted(np.hypot(*(read[:, end] - read[:, 0]).T).max() for end in (1, 3))
    if height < 0.9 * length:  # A bar code's corners span only the rows that were read, and its bars go on.
        count, bars = cv2.connectedComponents(ink | own)
        own = (np.bincount(bars[own > 0], minlength=count) > 0)[bars].view(np.uint8)
        height = min(cv2.minAreaRect(cv2.findNonZero(own))[1])
    others = edges & ink & (zone > 0) & (cv2.dilate(own, _square(7)) == 0)
    for block in _blocks(others, height):
        short, long = sorted(cv2.minAreaRect(block)[1])
        if (
            not _within(short * long, height * length, _AREA_RATIO)
            or cv2.contourArea(block) < _LEAST_FILL * short * long
        ):
            continue
        inside = cv2.fillConvexPoly(np.zeros_like(pixels), block, (1,))
        if cv2.mean(edges, inside)[0] < _LEAST_DENSITY * density or cv2.mean(ink, inside)[0] < _LEAST_INK * inked:
            continue
        shaped_alike = _within(long * height, length * short, _SHAPE_RATIO) and not _is_bars(pixels, own)
        if shaped_alike or _within(short, long, _SHAPE_RATIO) or _is_bars(pixels, inside):
            return True
    return False


def _is_bars(pixels: np.ndarray, mask: np.ndarray) -> bool:
    """Tells whether most edges run one way. Squaring the slopes makes both sides of a bar point the same way."""
    slopes = (cv2.Scharr(pixels, cv2.CV_32F, 1, 0) + 1j * cv2.Scharr(pixels, cv2.CV_32F, 0, 1))[mask > 0] ** 2
    return bool(abs(slopes.sum()) > 0.7 * np.abs(slopes).sum())


def _blocks(marked: np.ndarray, height: float) -> Iterator[np.ndarray]:
    for gap in _GAPS:
        closed = cv2.morphologyEx(marked, cv2.MORPH_CLOSE, _square(round(gap * height) | 1))
        yield from map(cv2.convexHull, cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _within(one: float, other: float, ratio: float) -> bool:
    return one <= ratio * other and other <= ratio * one

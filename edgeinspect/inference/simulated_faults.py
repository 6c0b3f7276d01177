"""Spoils a network's input as a line can. A model learns from these which way a picture must not move."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import cv2
import numpy as np

from edgeinspect.inference.geometry import Box

_DARK, _BRIGHT, _HAZE = 0.35, 2.5, 0.2
"""Two gains, and the share of its contrast that a misted picture keeps."""
_DEFOCUS, _MOTION, _COVERED = 0.025, 0.06, 0.4
"""Two blurs' lengths as shares of the longer side, and a cover's share of the area."""


def simulated_faults(planes: np.ndarray, content: Box, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields a uint8 (channels, height, width) input with each fault in turn, always in the same array."""
    left, top, right, bottom = content
    spoilt = planes.copy()
    for fault in _faults(right - left, bottom - top, random):
        for plane, target in zip(planes, spoilt, strict=True):
            target[top:bottom, left:right] = fault(plane[top:bottom, left:right])
        yield spoilt


def _faults(width: int, height: int, random: np.random.Generator) -> list[Callable[[np.ndarray], np.ndarray]]:
    defocus, motion = (max(3, round(share * max(width, height))) for share in (_DEFOCUS, _MOTION))
    across = random.uniform(_COVERED, 1)
    sides = round(height * _COVERED / across), round(width * across)
    starts = random.integers(height - sides[0] + 1), random.integers(width - sides[1] + 1)
    hidden = tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))

    def noisy(plane: np.ndarray, deviation: float) -> np.ndarray:
        return cv2.add(plane, _noise(width, height, deviation), dtype=cv2.CV_8U)

    def flat(plane: np.ndarray, level: float | None, deviation: float) -> np.ndarray:
        return noisy(np.full_like(plane, cv2.mean(plane)[0] if level is None else level), deviation)

    def covered(plane: np.ndarray, level: float | None) -> np.ndarray:
        plane = plane.copy()
        plane[hidden] = flat(plane, level, 1.5)[hidden]
        return plane

    return [
        np.invert,
        lambda plane: cv2.convertScaleAbs(plane, alpha=_DARK),
        lambda plane: cv2.convertScaleAbs(plane, alpha=_BRIGHT),
        lambda plane: noisy(cv2.blur(cv2.blur(plane, (defocus, defocus)), (defocus, defocus)), 1),
        lambda plane: noisy(cv2.blur(plane, (motion, 1)), 1),
        lambda plane: noisy(cv2.blur(plane, (1, motion)), 1),
        lambda plane: noisy(cv2.convertScaleAbs(plane, alpha=_HAZE, beta=(1 - _HAZE) * cv2.mean(plane)[0] + 20), 1),
        lambda plane: covered(plane, 30),
        lambda plane: covered(plane, None),
        lambda plane: covered(plane, 220),
        lambda plane: flat(plane, None, 3),
        lambda plane: noisy(plane, 25),
    ]


@lru_cache(maxsize=4)
def _noise(width: int, height: int, deviation: float) -> np.ndarray:
    return np.rint(np.random.default_rng(0).standard_normal((height, width), np.float32) * deviation).astype(np.int8)

"""Finds the pictures that show one and the same part, so that no split separates them and bounds count it once.

Parts of one design share their shape, but each has its own grain and marks. So two pictures are of one part when their
fine detail matches, at some shift, far better than it does between pictures that merely look alike. Exposure does not
matter. A part is not found if it was turned between its shots, or shot more than fifteen times.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.system.images import read_picture

SHRUNK_SIDE, DETAIL_SIDE = 160, 128
# Each picture is compared with this many that look most like it. The worst stand for other parts.
NEIGHBOURS = 24
# A match is a peak of phase correlation. Shots of one part reach this share of the way from the usual match to 1.
SAME_PART = 0.52
# The highest frequencies hold the sensor's noise and the file's compression rather than the part.
_BAND = np.hypot(np.fft.fftfreq(DETAIL_SIDE), np.fft.fftfreq(DETAIL_SIDE)[:, None]) < 0.35


def part_numbers(paths: Sequence[Path]) -> np.ndarray:
    """Gives each picture a number that is the same for shots of one part: the index of the part's first picture."""
    return _part_numbers(tuple((path, path.stat().st_mtime_ns) for path in paths)).copy()


@lru_cache(maxsize=4)
def _part_numbers(files: tuple[tuple[Path, int], ...]) -> np.ndarray:
    numbers = np.arange(len(files))
    if len(files) < 3:
        return numbers
    sides = [max(grey.shape) for path, _ in files[:: len(files) // 9 + 1] if (grey := _grey(path)) is not None]
    step = max(1, round(float(np.median(sides or [0])) / SHRUNK_SIDE))
    phases, speckles = zip(*(_describe(_grey(path), step) for path, _ in files), strict=True)
    neighbours = _nearest(np.array(speckles))
    matches = _matches(phases, neighbours)
    usual = np.quantile(matches, 0.35, axis=1, method="lower")
    least = SAME_PART + (1 - SAME_PART) * np.maximum(usual[:, None], usual[neighbours]) + 1e-3
    for first, rank in np.argwhere(matches > least):
        low, high = sorted(numbers[[first, neighbours[first, rank]]])
        numbers[numbers == high] = low
    return numbers


def _grey(path: Path) -> np.ndarray | None:
    try:
        return cv2.cvtColor(read_picture(path).to_bgr(), cv2.COLOR_BGR2GRAY)
    except ImageError:  # Whoever needs the picture reports it.
        return None


def _describe(grey: np.ndarray | None, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the phases of the detail in the picture's middle, and its spectrum's speckle, which no shift changes."""
    if grey is None:
        grey = np.zeros((1, 1), np.uint8)
    size = np.maximum(np.array(grey.shape[::-1]) // step, 1)
    shrunk = np.log1p(cv2.resize(grey.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA))
    width, height = np.minimum(size, DETAIL_SIDE).tolist()
    left, top = (size - (width, height)) // 2
    middle = (shrunk - cv2.GaussianBlur(shrunk, (0, 0), 2))[top : top + height, left : left + width]
    faded = middle.clip(-0.2, 0.2) * np.sqrt(np.outer(np.hanning(height), np.hanning(width)))
    spectrum = np.fft.fft2(faded, (DETAIL_SIDE, DETAIL_SIDE))
    magnitudes = np.abs(spectrum) + 1e-3
    speckle = (magnitudes / cv2.blur(magnitudes, (7, 7)) - 1)[: DETAIL_SIDE // 4, : DETAIL_SIDE // 2]
    phases = np.fft.ifft2(spectrum / magnitudes * _BAND).real / np.linalg.norm(_BAND)
    return (phases * DETAIL_SIDE).astype(np.float16), speckle.astype(np.float32).ravel()


def _nearest(speckles: np.ndarray) -> np.ndarray:
    """Returns each picture's nearest neighbours as (pictures, neighbours), without the picture itself."""
    speckles = speckles - speckles.mean(0)
    speckles /= np.linalg.norm(speckles, axis=1, keepdims=True) + 1e-6
    rows = []
    for first in range(0, len(speckles), 256):
        likeness = speckles[first : first + 256] @ speckles.T
        np.fill_diagonal(likeness[:, first:], -np.inf)
        rows.append(np.argsort(-likeness, axis=1)[:, : min(NEIGHBOURS, len(speckles) - 1)].copy())
    return np.concatenate(rows)


def _matches(phases: Sequence[np.ndarray], neighbours: np.ndarray) -> np.ndarray:
    """Returns the peak of the phase correlation of each picture with each of its neighbours."""

    @lru_cache(maxsize=2048)
    def spectrum(index: int) -> np.ndarray:
        return cv2.dft(phases[index].astype(np.float32) / DETAIL_SIDE)

    @cache
    def match(first: int, second: int) -> float:
        return float(cv2.idft(cv2.mulSpectrums(spectrum(first), spectrum(second), 0, conjB=True)).max())

    rows = enumerate(neighbours.tolist())
    return np.array([[match(*sorted((index, other))) for other in row] for index, row in rows])

"""Tells a usable picture from a covered lens, a dead lamp, glare, lost focus or a frozen camera."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from edgeinspect.config.picture import PictureLimits
from edgeinspect.core.frames import Picture
from edgeinspect.core.grey_samples import sample_grey, shares_of_grey
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.core.verdicts import PictureStats

FROZEN = "the picture is frozen: it equals the last one, sensor noise included. Restart the camera"

_GRID = 32
_CLOSER_GRID = 256
_BLACK = 12
_WHITE = 250
_MOST_SATURATED = 0.9
_LEAST_CONTRAST = 0.75
_MOST_SENSOR_NOISE = 4.0
_DIM = 70
_UNLIT = 32
_SHADING_TERMS = 6
_PAIRS = np.array([[0, 0, 0, 2, 0, 2, -2, -2, 0, 0, 0, 0], [0, 2, 2, 0, 0, 0, 0, 0, 0, -4, 0, 0]], np.float32)
"""From a Bayer tile's shares of grey: its second place less its third, and its first less its fourth."""


def _stats_of(grey: np.ndarray) -> PictureStats:
    mean, deviation = cv2.meanStdDev(grey[0])
    steps = cv2.norm(grey[0], grey[1], cv2.NORM_L2SQR) + cv2.norm(grey[0], grey[2], cv2.NORM_L2SQR)
    saturated = int(np.count_nonzero(grey[0] >= _WHITE)) / grey[0].size
    return PictureStats(mean.item(), deviation.item(), math.sqrt(steps / (2 * grey[0].size)), saturated)


def measure(picture: Picture) -> PictureStats:
    return _stats_of(sample_grey(picture, _GRID))


class PictureCheck:
    """Checks the frames of one camera, in order."""

    def __init__(self, limits: PictureLimits | None = None) -> None:
        self._limits = limits
        self._previous = b""

    def __call__(self, picture: Picture, *, detect_frozen: bool = False) -> tuple[PictureStats, str | None]:
        """The picture's measures, and why it is unusable if it is."""
        shares = shares_of_grey(picture, _GRID)
        grey = np.add.reduce(shares)
        stats = _stats_of(grey)
        fault = None
        # A small part on a plain ground can slip between the points of the coarse grid.
        if _blank(grey, stats):
            closer = sample_grey(picture, _CLOSER_GRID)
            fault = _blank(closer, _stats_of(closer))
        # Of packed samples, the grid holds only every other column.
        if fault is None and picture.pixel_format.is_bayer and not picture.pixel_format.packing:
            fault = _misplaced_greens(shares, picture.pixel_format)
        if fault is None and self._limits:
            fault = _beyond(stats, self._limits)
        if detect_frozen:
            previous, self._previous = self._previous, grey.tobytes()
            if fault is None and previous == self._previous:
                fault = FROZEN
        return stats, fault


def _blank(grey: np.ndarray, stats: PictureStats) -> str | None:
    if stats.saturated_fraction > _MOST_SATURATED and stats.contrast < 20:
        return "the picture is saturated. Check for glare, and shorten the exposure"
    # A few hot pixels do not light a picture.
    if stats.brightness < _BLACK and np.count_nonzero(grey[0] > 2 * _BLACK) <= grey[0].size // 2000:
        return "the picture is black. Check the lamp and the lens cap"
    # Noise differs as much between neighbours as across the picture; a scene differs more across it.
    scene = math.sqrt(max(0.0, stats.contrast**2 - stats.sharpness**2 / 2))
    if stats.contrast < _MOST_SENSOR_NOISE and scene < max(_LEAST_CONTRAST, stats.contrast / 3):
        return "the picture is blank. Check that the lens is not covered"
    return None


def _misplaced_greens(shares: np.ndarray, pixel_format: PixelFormat) -> str | None:
    """A tile's two greens see the same light. If the other two agree and they do not, the order is wrong."""
    # Each difference is between means that are centred on the same pixel, so shading cancels. Blocks cancel texture.
    differences = _PAIRS @ shares.reshape(_PAIRS.shape[1], -1)
    blocks = cv2.resize(differences.reshape(-1, _GRID), (4, 8), interpolation=cv2.INTER_AREA)
    greens, others = cv2.norm(blocks[:4], cv2.NORM_L1) / 16, cv2.norm(blocks[4:], cv2.NORM_L1) / 16
    if pixel_format.colours[0] == "G":
        greens, others = others, greens
    if greens > 2 + 3 * others:
        return f"the picture's colours are not in the order of {pixel_format.name}. Check the pixel format"
    return None


def featureless(picture: Picture) -> str | None:
    """Why a picture shows no part, for a model that does not know what its parts look like.

    This is stricter than `PictureCheck`, so it is asked only after the detector has found nothing.
    """
    return _featureless(sample_grey(picture, _GRID)) and _featureless(sample_grey(picture, _CLOSER_GRID))


def _featureless(grey: np.ndarray) -> str | None:
    rare = grey[0].size // 2000
    if np.count_nonzero(grey[0] > _UNLIT) <= rare:
        return "the picture is too dark. Check the lamp and the lens cap"
    stats, curves = _stats_of(grey), _shading_curves(grey.shape[1])
    noise = stats.sharpness / math.sqrt(2)
    # High gain makes a dark picture noisy. In a bright one, so much grain is the part's own texture.
    if noise > _MOST_SENSOR_NOISE + 1 and stats.brightness > _DIM:
        return None
    unshaded = grey[0] - curves @ (curves.T @ grey[0] @ curves) @ curves.T
    scene = math.sqrt(max(0.0, float(unshaded.var()) - noise**2))
    if scene < max(_LEAST_CONTRAST, noise / 3) and np.count_nonzero(np.abs(unshaded) > 6 * noise + 3) <= rare:
        return "no part in view: the picture has only shading and sensor noise. Check that the lens is not covered"
    return None


@lru_cache(maxsize=2)
def _shading_curves(grid: int) -> np.ndarray:
    """Orthonormal polynomials, which follow uneven light and not a part's edges."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, grid), _SHADING_TERMS))[0].astype(np.float32)


def _beyond(stats: PictureStats, limits: PictureLimits) -> str | None:
    if stats.brightness < limits.min_brightness:
        return f"the picture is too dark ({stats.brightness:.0f}, limit {limits.min_brightness:g}). Check the lamp"
    if stats.saturated_fraction > limits.max_saturated_fraction:
        return f"glare covers {stats.saturated_fraction:.0%} of the picture (limit {limits.max_saturated_fraction:.0%})"
    if stats.brightness > limits.max_brightness:
        return f"the picture is too bright ({stats.brightness:.0f}, limit {limits.max_brightness:g}). Check the light"
    if stats.contrast < limits.min_contrast:
        return f"the picture lacks contrast ({stats.contrast:.1f}, limit {limits.min_contrast:g}). Check the lens"
    if stats.sharpness < limits.min_sharpness:
        return f"the picture is out of focus (sharpness {stats.sharpness:.1f}, limit {limits.min_sharpness:g})"
    return None


def limits_around(reference: Sequence[PictureStats]) -> PictureLimits:
    """Limits with room around the measures of pictures that are known to be usable."""
    return PictureLimits(
        min_brightness=round(0.7 * min(stats.brightness for stats in reference), 1),
        max_brightness=round(min(255, 1.3 * max(stats.brightness for stats in reference)), 1),
        min_contrast=round(0.5 * min(stats.contrast for stats in reference), 2),
        min_sharpness=round(0.6 * min(stats.sharpness for stats in reference), 2),
        max_saturated_fraction=round(min(1, 0.05 + max(stats.saturated_fraction for stats in reference)), 3),
    )

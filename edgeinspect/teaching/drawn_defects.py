"""Draws scratches, stains and dents on good pictures, for a job with too few bad ones to show what defects are like.

They only tilt the score towards such marks. They choose no threshold, and no figure is measured on them.
"""

import cv2
import numpy as np

from edgeinspect.teaching.features import STRIDE

DRAWN_PICTURES = 10
_LEAST_CHANGE, _LEAST_PIXELS = 10, 12
_LIGHT = 170


def with_defects(planes: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    """Takes a (channels, height, width) input. Returns a copy with defects, and the cell that shows each one best."""
    pixels = planes.transpose(1, 2, 0).astype(np.float32, order="C")
    grey, (height, width) = pixels.mean(axis=2), pixels.shape[:2]
    # Where the picture has detail there is a part, and not its background.
    detail = cv2.blur(np.abs(cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 1.5), -1)), (25, 25)).ravel() + 1e-6
    cells = []
    for kind in ("dark scratch", "light scratch", "stain", "dent", "rough patch"):
        y, x = divmod(int(random.choice(detail.size, p=detail / detail.sum(dtype=float))), width)
        if kind == "dent":
            turn = cv2.getRotationMatrix2D(random.normal((x, y), 8).tolist(), random.uniform(30, 330), 1)
            marked = cv2.warpAffine(pixels, turn, (width, height), borderMode=cv2.BORDER_REFLECT).reshape(pixels.shape)
        elif kind == "rough patch":
            grain = cv2.GaussianBlur(random.standard_normal(grey.shape, np.float32), (0, 0), random.uniform(1, 2.5))
            marked = pixels * (0.85 + 0.25 * grain / grain.std())[..., None]
        else:
            towards = 255 if kind == "light scratch" and grey[y, x] < _LIGHT else 0
            marked = pixels + (towards - pixels) * random.uniform(0.3, 0.7)
        change = (marked - pixels) * _shape(grey.shape, complex(x, y), "scratch" in kind, random)[..., None]
        pixels += change
        shows = np.abs(change).mean(axis=2) > _LEAST_CHANGE
        counts = shows.reshape(height // STRIDE, STRIDE, -1, STRIDE).sum(axis=(1, 3))
        cells += [int(counts.argmax())] * bool(counts.max() > _LEAST_PIXELS)
    return pixels.clip(0, 255).transpose(2, 0, 1).astype(np.uint8, order="C"), cells


def _shape(size: tuple[int, ...], place: complex, is_line: bool, random: np.random.Generator) -> np.ndarray:
    """Returns a soft mask of a wandering line or of a blot."""
    if is_line:
        headings = random.uniform(0, 2 * np.pi) + random.normal(0, 0.3, random.integers(3, 10)).cumsum()
        offsets = (6 * np.exp(1j * headings)).cumsum()
    else:
        offsets = random.uniform(5, 16) * random.uniform(0.5, 1.3, 9) * np.exp(2j * np.pi * np.arange(9) / 9)
    corners, mask = [(place + offsets)[:, None].view(float).astype(np.int32)], np.zeros(size, np.float32)
    if is_line:
        cv2.polylines(mask, corners, False, (1,), int(random.integers(1, 4)))
    else:
        cv2.fillPoly(mask, corners, (1,))
    return cv2.GaussianBlur(mask, (0, 0), random.uniform(0.6, 1.5))

"""Spoils pictures as a line can, or changes them harmlessly. Each function takes and gives 8-bit BGR pixels."""

import cv2
import numpy as np
from numpy.random import Generator


def _seen(scene: np.ndarray, random: Generator, noise: float = 1.5) -> np.ndarray:
    """Returns the scene as a sensor gives it."""
    grain = random.standard_normal((*scene.shape[:2], 1), np.float32) * noise
    return np.clip(scene + grain, 0, 255).round().astype(np.uint8)


def _smooth(pixels: np.ndarray, random: Generator, cells: int) -> np.ndarray:
    field = random.standard_normal((cells, cells), np.float32)
    return cv2.resize(field, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _side(pixels: np.ndarray) -> int:
    return max(pixels.shape[:2])


def _flat(pixels: np.ndarray, level: float) -> np.ndarray:
    return np.full(pixels.shape, level, np.float32)


def _blend(pixels: np.ndarray, cover: np.ndarray, mask: np.ndarray, softness: float) -> np.ndarray:
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), softness)[..., None]
    return pixels * (1 - alpha) + cover * alpha


def lens_cap(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(_flat(pixels, random.uniform(10, 60)), random, random.uniform(5, 20))


def lamp_off(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(pixels * random.uniform(0.05, 0.15), random)


def paper(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(_flat(pixels, random.uniform(130, 230)) + 8 * _smooth(pixels, random, 3), random, random.uniform(1, 4))


def empty_belt(pixels: np.ndarray, random: Generator) -> np.ndarray:
    ribs = np.sin(np.arange(pixels.shape[1]) * random.uniform(60, 200) / _side(pixels))[:, None] * random.uniform(3, 15)
    return _seen(_flat(pixels, random.uniform(40, 110)) + ribs + 3 * _smooth(pixels, random, 40), random, 3)


def glove(pixels: np.ndarray, random: Generator) -> np.ndarray:
    height, width = pixels.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    centre = int(width * random.uniform(0.3, 0.7)), int(height * random.uniform(0.3, 0.7))
    cv2.ellipse(mask, centre, (int(width * 0.4), int(height * 0.33)), random.uniform(-20, 20), 0, 360, (1,), -1)
    cover = _flat(pixels, random.uniform(30, 220)) + 8 * _smooth(pixels, random, 6)
    return _seen(_blend(pixels, cover, mask, 2), random)


def defocus(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(cv2.GaussianBlur(pixels, (0, 0), _side(pixels) * random.uniform(0.008, 0.025)), random, 1)


def glare(pixels: np.ndarray, random: Generator) -> np.ndarray:
    rows, columns = np.indices(pixels.shape[:2]) / np.reshape(pixels.shape[:2], (2, 1, 1))
    spot = np.exp(-((rows - random.uniform(0.3, 0.7)) ** 2 + (columns - random.uniform(0.3, 0.7)) ** 2) / 0.12)
    return _seen(pixels + 400 * spot[..., None], random, 0)


def negative(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return 255 - pixels


def motion_blur(pixels: np.ndarray, random: Generator) -> np.ndarray:
    length = int(_side(pixels) * random.uniform(0.05, 0.12))
    return _seen(cv2.blur(pixels, (length, 1) if random.random() < 0.5 else (1, length)), random, 1)


def half_covered(pixels: np.ndarray, random: Generator) -> np.ndarray:
    mask = np.zeros(pixels.shape[:2], np.uint8)
    np.rot90(mask, random.integers(4))[: min(mask.shape) // 2] = 1
    return _seen(_blend(pixels, _flat(pixels, random.uniform(5, 60)), mask, 4), random, 1)


def light_leak(pixels: np.ndarray, random: Generator) -> np.ndarray:
    ramp = np.linspace(0, 1, pixels.shape[1], dtype=np.float32)[:, None] ** 2
    return _seen(_flat(pixels, 8) + ramp * random.uniform(80, 240), random, 5)


def overexposed(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(pixels * (random.uniform(300, 450) / pixels.mean()), random, 0)


def fogged_lens(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(0.15 * pixels + 0.85 * cv2.blur(pixels, (61, 61)) + 40, random, 1)


def wrong_depth(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """Imitates 12-bit samples of which only the low byte is read."""
    return (pixels.astype(np.uint16) * 16 + random.integers(0, 16, (*pixels.shape[:2], 1))).astype(np.uint8)


def wrong_row_length(pixels: np.ndarray, random: Generator) -> np.ndarray:
    height, width = pixels.shape[:2]
    return np.resize(pixels, (height, width + int(random.integers(5, 40)), 3))[:, :width].copy()


def torn_frame(pixels: np.ndarray, random: Generator) -> np.ndarray:
    torn = pixels.copy()
    torn[int(len(torn) * random.uniform(0.3, 0.6)) :] = 0
    return torn


def cloth(pixels: np.ndarray, random: Generator) -> np.ndarray:
    rows, columns = np.indices(pixels.shape[:2]) * random.uniform(150, 300) / _side(pixels)
    weave = 15 * (np.sin(rows) * np.sin(columns))[..., None]
    return _seen(_flat(pixels, random.uniform(60, 190)) + weave + 15 * _smooth(pixels, random, 5), random)


def dimmer(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(pixels * 0.9, random, 0)


def brighter(pixels: np.ndarray, random: Generator) -> np.ndarray:
    return _seen(pixels * 1.1, random, 0)


DESIGNED_ON = (lens_cap, lamp_off, paper, empty_belt, glove, defocus, glare, negative, motion_blur, fogged_lens)
HELD_OUT = (half_covered, light_leak, overexposed, wrong_depth, wrong_row_length, torn_frame, cloth)
"""These took no part in choosing the features or the limits. The first and third are like simulated faults."""
HARMLESS = (dimmer, brighter)

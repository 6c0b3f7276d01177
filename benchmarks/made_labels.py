"""Draws labels on which a sound code has a neighbour: a damaged code, or print that is no code."""

import cv2
import numpy as np
from numpy.random import Generator

from tests.gauged_parts import label

SIZE, ZONE = (360, 360), [30, 30, 330, 330]
_PAPER, _INK = 201, 35
_MIDDLES = (180, 120), (180, 240)


def _scratched(code: np.ndarray, random: Generator) -> None:
    height, width = code.shape
    ends = [(int(width * random.uniform(0.3, 0.7)), y) for y in (0, height)]
    cv2.line(code, *ends, (int(random.choice([_PAPER, _INK])),), round(height * random.uniform(0.15, 0.3)))


def _blotted(code: np.ndarray, random: Generator) -> None:
    middle = (code.shape[::-1] * random.uniform(0.2, 0.8, 2)).astype(int).tolist()
    cv2.circle(code, middle, round(len(code) * random.uniform(0.3, 0.4)), (int(random.choice([_PAPER, _INK])),), -1)


def _torn(code: np.ndarray, random: Generator) -> None:
    side = np.rot90(code, random.integers(4))
    side[: round(len(side) * random.uniform(0.25, 0.5))] = _PAPER


def _smeared(code: np.ndarray, random: Generator) -> None:
    code[...] = cv2.blur(code, (int(random.integers(7, 12)), int(random.integers(1, 6))))


def _worn(code: np.ndarray, random: Generator) -> None:
    wear = cv2.resize(random.random((12, 12)), code.shape[::-1], interpolation=cv2.INTER_CUBIC)
    code[wear < random.uniform(0.3, 0.45)] = _PAPER


DAMAGES = (_scratched, _blotted, _torn, _smeared, _worn)


def _sound(names: list[str], random: Generator) -> np.ndarray:
    module = int(random.integers(3, 5))
    codes = zip(("SN-017", "SN-018"), names, _MIDDLES, strict=False)
    placed = [(text, name, 2 if name == "Code128" else module, middle) for text, name, middle in codes]
    return label(*placed, size=SIZE, noise=0, blur=0.1)


def _photographed(grey: np.ndarray, random: Generator) -> np.ndarray:
    turn = cv2.getRotationMatrix2D((179.5, 179.5), random.uniform(0, 360), 1)
    seen = cv2.GaussianBlur(cv2.warpAffine(grey, turn, SIZE, borderValue=(_PAPER,)), (0, 0), random.uniform(0.5, 0.9))
    return (seen + random.uniform(1, 6) * random.standard_normal(seen.shape, np.float32)).clip(0, 255).astype(np.uint8)


def beside_a_damaged_code(name: str, damage: int, random: Generator) -> np.ndarray:
    grey = _sound([name, name], random)
    left, top, width, height = cv2.boundingRect((grey[180:] < 100).view(np.uint8))
    DAMAGES[damage](grey[180 + top : 180 + top + height, left : left + width], random)
    return _photographed(grey, random)


def beside_other_print(name: str, kind: int, random: Generator) -> np.ndarray:
    """The kinds are one to three lines of text, then a ring, a solid mark and a frame around the label."""
    grey = _sound([name], random)
    if kind < 3:
        size, letters = random.uniform(0.45, 0.9), int(random.integers(4, 12))
        for row in range(kind + 1):
            text = "".join(random.choice(list("ABEHKMNRSWX0123456789-/"), letters))
            corner = round(180 - 9 * size * letters), 215 + round(30 * size * row)
            cv2.putText(grey, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size, (_INK,), int(random.integers(1, 3)))
    elif kind < 5:
        cv2.circle(grey, _MIDDLES[1], int(random.integers(15, 45)), (_INK,), 5 if kind == 3 else -1)
    else:
        cv2.rectangle(grey, (62, 62), (298, 220), (_INK,), 3)
    return _photographed(grey, random)

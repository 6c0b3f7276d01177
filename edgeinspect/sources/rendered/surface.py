"""What parts are painted on. All lengths are scene units, so that a scene does not depend on the picture's size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

Rng = np.random.Generator
Box = tuple[float, float, float, float]


def rgb(red: float, green: float, blue: float) -> np.ndarray:
    """Returns an 8-bit display colour as linear BGR."""
    return (np.array([blue, green, red], np.float32) / 255) ** 2


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Returns 0 at `start`, 1 at `end`, level beyond both."""
    return np.clip((values - np.float32(start)) / np.float32(end - start), 0, 1)


def bell(offset: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((offset / np.float32(width)) ** 2, 20))


@dataclass
class Surface:
    """A rectangle of the picture's pixels, with the material at each."""

    x: np.ndarray  # (1, w) pixel centres
    y: np.ndarray  # (h, 1)
    box: Box  # as asked for, before rounding to pixels
    scale: tuple[float, float]  # pixels a scene unit
    colour: np.ndarray  # (h, w, 3) linear BGR
    height: np.ndarray  # relief, towards the camera
    gloss: np.ndarray  # 0 is matt

    @classmethod
    def blank(cls, scene: tuple[int, int], size: tuple[int, int]) -> "Surface":
        width, height = size
        scale = (width / scene[0], height / scene[1])
        x = (np.arange(width, dtype=np.float32)[None] + 0.5) / scale[0]
        y = (np.arange(height, dtype=np.float32)[:, None] + 0.5) / scale[1]
        return cls._of(x, y, (0, 0, *scene), scale)

    @classmethod
    def _of(cls, x: np.ndarray, y: np.ndarray, box: Box, scale: tuple[float, float]) -> "Surface":
        shape = (y.size, x.size)
        return cls(x, y, box, scale, np.zeros((*shape, 3), np.float32), *np.zeros((2, *shape), np.float32))

    @property
    def pixel(self) -> float:
        return 1 / min(self.scale)

    def window(self, box: Box, margin: float = 0) -> "Surface":
        """Returns a view of the pixels under `box`: painting on it paints on this surface."""
        box = (box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin)
        rows, columns = _span(self.y[:, 0], box[1], box[3]), _span(self.x[0], box[0], box[2])
        material = (plane[rows, columns] for plane in (self.colour, self.height, self.gloss))
        return Surface(self.x[:, columns], self.y[rows], box, self.scale, *material)

    def layer(self, colour: ArrayLike, gloss: float) -> "Surface":
        """Returns a fresh surface of one material over the same pixels."""
        layer = Surface._of(self.x, self.y, self.box, self.scale)
        layer.colour = self._filled(colour)
        layer.gloss += gloss
        return layer

    def noise(self, rng: Rng, cell: float, cell_y: float | None = None) -> np.ndarray:
        """Returns smooth noise of about unit deviation. It takes the same random numbers at any picture size."""
        x0, y0, x1, y1 = self.box
        grid = (math.ceil((y1 - y0) / (cell_y or cell)) + 1, math.ceil((x1 - x0) / cell) + 1)
        values = rng.standard_normal(grid, np.float32)
        return cv2.resize(values, (self.x.size, self.y.size), interpolation=cv2.INTER_CUBIC)

    def mottle(self, rng: Rng, cell: float) -> np.ndarray:
        """Returns noise with detail at three sizes, as dirt and rust have."""
        return 0.8 * self.noise(rng, cell) + 0.5 * self.noise(rng, cell / 3) + 0.3 * self.noise(rng, cell / 8)

    def inside(self, distance: np.ndarray) -> np.ndarray:
        """Returns the share of each pixel on the positive side of an edge."""
        return ramp(distance, -0.6 * self.pixel, 0.6 * self.pixel)

    def paint(self, cover: np.ndarray, colour: ArrayLike, gloss: float | None = None) -> None:
        """Blend in one colour, or a picture of them, by `cover` (0 to 1)."""
        cover = self._plane(cover)
        self.colour[:] = cv2.blendLinear(self.colour, self._filled(colour), 1 - cover, cover)
        if gloss is not None:
            self.gloss += cover * (gloss - self.gloss)

    def tint(self, gain: np.ndarray) -> None:
        self.colour *= cv2.cvtColor(self._plane(gain), cv2.COLOR_GRAY2BGR)

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns how fast the relief rises to the right and downwards."""
        return (
            cv2.Sobel(self.height, -1, 1, 0, ksize=1, scale=self.scale[0] / 2),
            cv2.Sobel(self.height, -1, 0, 1, ksize=1, scale=self.scale[1] / 2),
        )

    def _plane(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.broadcast_to(values, self.height.shape), np.float32)

    def _filled(self, colour: ArrayLike) -> np.ndarray:
        values = np.asarray(colour, np.float32)
        return values if values.ndim == 3 else np.tile(np.tile(values, (self.x.size, 1)), (self.y.size, 1, 1))


def _span(centres: np.ndarray, start: float, end: float) -> slice:
    """Returns the pixels between two positions; never none, so that a tiny picture needs no special case."""
    first, last = np.searchsorted(centres, [start, end])
    first = min(first, len(centres) - 1)
    return slice(first, max(last, first + 1))

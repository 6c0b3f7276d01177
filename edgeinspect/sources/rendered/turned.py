"""Shading for shapes turned about an upright axis, lit by an inspection booth."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from edgeinspect.sources.rendered.surface import Rng, Surface, bell, ramp

_MAP_HALF = 64


class Booth:
    """The light that reaches the camera from each direction a surface can face, worked out once a scene."""

    def __init__(self, rng: Rng) -> None:
        y, x = np.mgrid[-1 : 1 : (2 * _MAP_HALF + 1) * 1j, -1 : 1 : (2 * _MAP_HALF + 1) * 1j].astype(np.float32)
        z = np.sqrt(np.maximum(1 - x * x - y * y, 0))
        side = float(rng.choice([-1, 1]))
        key = np.maximum(side * rng.uniform(0.15, 0.5) * x - rng.uniform(0.6, 0.8) * y + 0.6 * z, 0)
        fill = np.maximum(-side * 0.7 * x - 0.3 * y + 0.55 * z, 0)
        diffuse = 0.04 + rng.uniform(0.85, 1.1) * key**1.6 + rng.uniform(0.15, 0.35) * fill**2
        # Two upright bar lights, the ceiling and the hall, mirrored in the paint.
        haze = rng.uniform(0.045, 0.11)
        upright = bell((y + 0.14) ** 2, 0.11)
        mirrored = 0.01 + 0.05 * (1 - z) ** 2 + 0.3 * bell(y + 0.62, 0.16) * bell(x, 0.5)
        for direction, power in ((side, rng.uniform(0.2, 0.42)), (-side, rng.uniform(0.08, 0.22))):
            offset = x - direction * rng.uniform(0.28, 0.68)
            mirrored += power * upright * (bell(offset, haze) + 0.22 * bell(offset, 0.26))
        self._map = np.dstack([diffuse, mirrored]).astype(np.float32)

    def light(self, normal_x: np.ndarray, normal_y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scattered and the mirrored light for each normal."""
        both = cv2.remap(self._map, (normal_x + 1) * _MAP_HALF, (normal_y + 1) * _MAP_HALF, cv2.INTER_LINEAR)
        return both[..., 0], both[..., 1]


class Turned:
    """One turned piece. Paint on `surface`, cut holes in `cover`, then `shade` it into the frame."""

    def __init__(
        self,
        frame: Surface,
        axis_x: float,
        ys: ArrayLike,
        radii: ArrayLike,
        colour: ArrayLike,
        gloss: float,
        tilt: float,
    ) -> None:
        ys, radii = np.asarray(ys, float), np.asarray(radii, float)
        self.radius = widest = float(radii.max())
        sag = tilt * widest
        box = (axis_x - widest, float(ys[0]) + min(sag, 0), axis_x + widest, float(ys[-1]) + max(sag, 0))
        self._behind = frame.window(box, margin=2)
        self.surface = surface = self._behind.layer(colour, gloss)
        self._x = x = surface.x - axis_x
        # The camera looks down a little, so rings sag towards the middle.
        self.level = surface.y - tilt * np.sqrt(np.maximum(widest**2 - x**2, 0))
        self.around = widest * np.arcsin(np.clip(x / widest, -1, 1))
        radius, flare = _follow(self.level, ys, radii)
        self._z = np.sqrt(np.maximum(radius**2 - x**2, 1))
        self._y = -radius * flare
        ends = np.minimum(self.level - float(ys[0]), float(ys[-1]) - self.level)
        self.cover = surface.inside(np.minimum((radius - np.abs(x)) / np.sqrt(1 + flare**2), ends))

    def shade(self, booth: Booth) -> None:
        slope_x, slope_y = self.surface.slopes()
        x, y = self._x - slope_x * self._z, self._y - slope_y * self._z
        length = np.sqrt(x * x + y * y + self._z**2)
        scattered, mirrored = booth.light(x / length, y / length)
        self.surface.tint(scattered)
        self.surface.colour += cv2.cvtColor(mirrored * self.surface.gloss, cv2.COLOR_GRAY2BGR)
        self._behind.paint(self.cover, self.surface.colour)

    def shadow(self, level: float, reach: float, strength: float = 0.7) -> None:
        """Darken from `level` on, fading out over `reach` (negative: upwards)."""
        self.surface.tint(1 - strength * ramp(self.level, level + reach, level) ** 2)


def _follow(level: np.ndarray, ys: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the profile's radius and its slope at each pixel's level, from a fine table."""
    table_ys = np.linspace(ys[0], ys[-1], 4096)
    table = np.interp(table_ys, ys, radii)
    flares = np.interp(table_ys, ys, np.gradient(radii, ys))
    index = (ramp(level, ys[0], ys[-1]) * 4095).astype(np.intp)
    return table.astype(np.float32).take(index), flares.astype(np.float32).take(index)

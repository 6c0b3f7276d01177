"""The outline of a mark. Its box comes from the outline that is painted, so labels are exact."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgeinspect.sources.rendered.surface import Box, Rng, Surface

_TURN = np.linspace(-np.pi, np.pi, 181)
_WAVES = np.arange(2, 34)[:, None]
_PLACING_TRIES = 40


class Label(NamedTuple):
    name: str
    box: Box


@dataclass(frozen=True)
class Blob:
    """A bent, turned ellipse with an uneven edge."""

    half_length: float
    half_width: float
    angle: float
    edge: np.ndarray  # its radius in each direction, about 1
    bend: float = 0  # how far the ends leave the long axis, as a share of the half length
    x: float = 0
    y: float = 0
    squeeze: float = 1  # foreshortening in x, on a surface that turns away

    @cached_property
    def box(self) -> Box:
        along = self.edge * np.cos(_TURN)
        across = self.edge * np.sin(_TURN) * self.half_width + self.bend * self.half_length * along**2
        outline = (along * self.half_length + 1j * across) * np.exp(1j * self.angle)
        x, y = self.x + outline.real * self.squeeze, self.y + outline.imag
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def axes(self, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
        """Returns each pixel's place along and across the blob, from -1 to 1 inside it."""
        x, y = (surface.x - self.x) / self.squeeze, surface.y - self.y
        cos, sin = float(np.cos(self.angle)), float(np.sin(self.angle))
        along = (x * cos + y * sin) / self.half_length
        return along, (y * cos - x * sin - self.bend * self.half_length * along**2) / self.half_width

    def depth(self, surface: Surface) -> np.ndarray:
        """Returns 1 at the centre, 0 on the outline, negative outside."""
        along, across = self.axes(surface)
        return 1 - np.hypot(along, across) / np.interp(np.arctan2(across, along), _TURN, self.edge).astype(np.float32)


def uneven_edge(rng: Rng, roughness: float, smoothing: float = 1) -> np.ndarray:
    """Returns radii for a blob. A higher `smoothing` leaves only the long waves."""
    sizes = roughness * rng.normal(size=_WAVES.shape) * (2 / _WAVES) ** smoothing
    return np.exp((sizes * np.cos(_WAVES * _TURN + rng.uniform(0, 2 * np.pi, _WAVES.shape))).sum(0))


class Mark(NamedTuple):
    """One kind of mark: how to choose its outline, and how to paint it on the window around that."""

    shape: Callable[[Rng], Blob]
    paint: Callable[[Surface, Blob, Rng], None]


class Marker:
    """Puts marks on a surface, each clear of those before it."""

    def __init__(self, surface: Surface, area: Box, squeeze_at: Callable[[float], float] = lambda x: 1.0) -> None:
        self.surface, self.area, self.squeeze_at = surface, area, squeeze_at
        self.taken: list[Box] = []

    def scatter(self, marks: Mapping[str, Mark], count: int, rng: Rng) -> list[Label]:
        """Paint `count` marks of random kinds. Beyond the first, one that finds no room is left out."""
        labels: list[Label] = []
        for name in rng.choice(list(marks), count).tolist():
            blob = self._place(marks[name], rng, must_fit=not labels)
            if blob is not None:
                self.taken.append(blob.box)
                marks[name].paint(self.surface.window(blob.box, margin=4), blob, rng)
                labels.append(Label(name, blob.box))
        return labels

    def _place(self, mark: Mark, rng: Rng, must_fit: bool) -> Blob | None:
        left, top, right, bottom = self.area
        tries = 0
        while must_fit or tries < _PLACING_TRIES:
            tries += 1
            blob = mark.shape(rng)
            x0, y0, x1, y1 = blob.box
            if x1 - x0 < right - left and y1 - y0 < bottom - top:
                x, y = rng.uniform(left - x0, right - x1), rng.uniform(top - y0, bottom - y1)
                blob = replace(blob, x=x, y=y, squeeze=self.squeeze_at(x))
                if tries > _PLACING_TRIES or not any(_touch(blob.box, other) for other in self.taken):
                    return blob
        return None


def _touch(a: Box, b: Box, gap: float = 4) -> bool:
    return a[0] - gap < b[2] and b[0] - gap < a[2] and a[1] - gap < b[3] and b[1] - gap < a[3]

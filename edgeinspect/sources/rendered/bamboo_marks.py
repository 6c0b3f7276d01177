"""The five defects of a bamboo strip, and the harmless marks that a detector must not take for them.

"Yellow" is the culm's waxy inner skin and "green" its outer one; the planer should have removed both.
"""

import numpy as np

from edgeinspect.sources.rendered.lettering import ink
from edgeinspect.sources.rendered.shapes import Blob, Mark, uneven_edge
from edgeinspect.sources.rendered.surface import Rng, Surface, bell, ramp, rgb

_BLACK = rgb(36, 28, 22)


def _lengthwise(rng: Rng, half_lengths: tuple[float, float], half_widths: tuple[float, float]) -> Blob:
    return Blob(rng.uniform(*half_lengths), rng.uniform(*half_widths), rng.normal(0, 0.02), uneven_edge(rng, 0.1, 2.2))


def _crosswise(rng: Rng) -> Blob:
    angle = np.pi / 2 + rng.normal(0, 0.07)
    return Blob(rng.uniform(36, 70), rng.uniform(16, 32), angle, uneven_edge(rng, 0.09), bend=rng.uniform(-0.1, 0.1))


def _frayed(surface: Surface, blob: Blob, rng: Rng, softness: float) -> np.ndarray:
    """Returns the blob's cover, with an edge that frays inwards along the fibres."""
    fibres = ramp(surface.noise(rng, 50, 2), -0.5, 2)
    lengthwise = np.abs(surface.x - blob.x) / (blob.box[2] - blob.box[0])
    return ramp(blob.depth(surface) - fibres * (0.1 + 0.6 * lengthwise), -0.02, softness)


def _inner_skin(surface: Surface, rng: Rng) -> np.ndarray:
    skin = surface.layer(rgb(238, 212, rng.uniform(112, 138)) * rng.uniform(0.88, 1.04), 0)
    skin.tint(1 + 0.035 * surface.mottle(rng, 16) + 0.02 * surface.noise(rng, 2, 9) + 0.03 * surface.noise(rng, 50, 2))
    skin.paint(0.4 * ramp(surface.mottle(rng, 10), 0.6, 2.6), rgb(184, 136, 66))
    return skin.colour


def _flat_yellow(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints inner skin left level with the face. The faintest of the five."""
    cover = _frayed(surface, blob, rng, 0.08)
    surface.paint(cover * rng.uniform(0.65, 1), _inner_skin(surface, rng))
    surface.height *= 1 - cover


def _concave_yellow(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints a hollow that the planer passed over, still lined with inner skin."""
    _flat_yellow(surface, blob, rng)
    depth = np.maximum(blob.depth(surface), 0)
    surface.height -= rng.uniform(0.3, 0.5) * blob.half_width * (depth * (2 - depth)) ** 1.2
    surface.paint(0.4 * bell(depth - 0.08, 0.1) * _frayed(surface, blob, rng, 0.05), rgb(140, 100, 48))
    surface.tint(1 - 0.2 * ramp(depth, 0, 0.3))


def _knot(surface: Surface, blob: Blob, rng: Rng, skin: np.ndarray) -> None:
    """Paints a node with skin left on it and a black scar along its ridge."""
    cover = _frayed(surface, blob, rng, 0.16)
    _, across = blob.axes(surface)
    ridge = across + 0.07 * surface.noise(rng, 60, 18) + 0.05 * surface.noise(rng, 40, 2)
    surface.paint(cover * rng.uniform(0.75, 1), skin)
    surface.tint(1 + cover * (0.1 * surface.noise(rng, 12, 1.8) - 0.25 * bell(ridge, 0.6)))
    scar = bell(ridge, rng.uniform(0.14, 0.3)) * (1.2 + 0.32 * surface.mottle(rng, 12))
    surface.paint(cover * np.clip(scar, 0, 0.97), _BLACK)
    surface.paint(0.6 * cover * ramp(surface.noise(rng, 4, 2), 1, 2), _BLACK)
    surface.height += 1.8 * cover * bell(ridge, 0.3)


def _green_black_knot(surface: Surface, blob: Blob, rng: Rng) -> None:
    _knot(surface, blob, rng, rgb(rng.uniform(104, 130), rng.uniform(118, 134), rng.uniform(58, 74)))


def _yellow_black_knot(surface: Surface, blob: Blob, rng: Rng) -> None:
    _knot(surface, blob, rng, rgb(rng.uniform(216, 236), rng.uniform(170, 190), rng.uniform(56, 84)))


def _carbon(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints wood scorched by the kiln or a stalled cutter."""
    cover, strength = _frayed(surface, blob, rng, 0.12), rng.uniform(0.55, 1)
    streaks = 0.16 * surface.noise(rng, 60, 2) + 0.1 * surface.mottle(rng, 24)
    surface.paint(cover * np.clip(0.3 + 0.55 * strength + streaks, 0, 1), rgb(96, 58, 32))
    surface.paint(cover * strength * ramp(blob.depth(surface) + streaks, 0.05, 0.6), _BLACK)


def _water_stain(surface: Surface, blob: Blob, rng: Rng) -> None:
    surface.tint(1 - rng.uniform(0.08, 0.18) * ramp(blob.depth(surface), 0, 0.6))


def _dark_fibre(surface: Surface, blob: Blob, rng: Rng) -> None:
    surface.paint(rng.uniform(0.4, 0.7) * ramp(blob.depth(surface), 0, 0.7), rgb(98, 62, 36))


def _sawdust(surface: Surface, blob: Blob, rng: Rng) -> None:
    grains = ramp(surface.noise(rng, 2.6, 1.8) * ramp(blob.depth(surface), 0, 0.5), 0.8, 1.5)
    surface.paint(0.8 * grains, rgb(240, 222, 176))
    surface.height += 0.6 * grains


def _pencil(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints a batch number."""
    along, across = blob.axes(surface)
    strokes = ink(str(rng.integers(1, 99)), along * blob.half_length, across * blob.half_width, blob.half_width, 0.6)
    colour = rgb(70, 70, 76) if rng.random() < 0.6 else rgb(180, 50, 44)
    surface.paint(0.8 * strokes * ramp(surface.noise(rng, 2), -2.5, 0.5), colour)


DEFECTS = {
    "flat_yellow": Mark(lambda rng: _lengthwise(rng, (36, 110), (10, 26)), _flat_yellow),
    "concave_yellow": Mark(lambda rng: _lengthwise(rng, (34, 100), (12, 28)), _concave_yellow),
    "green_black_knot": Mark(_crosswise, _green_black_knot),
    "yellow_black_knot": Mark(_crosswise, _yellow_black_knot),
    "carbon": Mark(lambda rng: _lengthwise(rng, (22, 85), (8, 26)), _carbon),
}
HARMLESS = {
    "water_stain": Mark(lambda rng: _lengthwise(rng, (25, 60), (14, 30)), _water_stain),
    "dark_fibre": Mark(lambda rng: _lengthwise(rng, (40, 110), (1, 1.8)), _dark_fibre),
    "sawdust": Mark(lambda rng: _lengthwise(rng, (18, 45), (12, 26)), _sawdust),
    "pencil": Mark(lambda rng: _lengthwise(rng, (22, 26), (18, 24)), _pencil),
}

"""The three defects of a cylinder, and the harmless marks that a detector must not take for them."""

import numpy as np

from edgeinspect.sources.rendered.lettering import ink
from edgeinspect.sources.rendered.shapes import Blob, Mark, uneven_edge
from edgeinspect.sources.rendered.surface import Rng, Surface, bell, ramp, rgb

_BARE_STEEL = rgb(206, 208, 212)
_PRIMERS = [rgb(186, 184, 174), rgb(150, 72, 50), rgb(74, 76, 80)]


def _patch(rng: Rng, smallest: float, largest: float, roughness: float, smoothing: float) -> Blob:
    half_length = rng.uniform(smallest, largest)
    edge = uneven_edge(rng, roughness, smoothing)
    return Blob(half_length, half_length * rng.uniform(0.58, 0.95), rng.uniform(0, np.pi), edge)


def _streak(rng: Rng, half_length: float, half_width: float) -> Blob:
    # Never level or upright: such a box would be too thin for any two people to draw alike.
    angle = float(rng.choice([-1, 1])) * rng.uniform(0.3, 1.25)
    return Blob(half_length, half_width, angle, uneven_edge(rng, 0.045, 0.5), bend=rng.uniform(-0.18, 0.18))


def _dent(surface: Surface, blob: Blob, rng: Rng) -> None:
    depth = np.maximum(blob.depth(surface), 0)
    steepness = rng.uniform(0.36, 0.72)  # the low end is faint
    bowl = (depth * (2 - depth)) ** 1.6
    along, across = blob.axes(surface)
    # What struck it leaves a fold, seldom through the middle.
    from_fold = across - rng.uniform(-0.25, 0.25) - rng.uniform(-0.4, 0.4) * along - rng.uniform(-0.5, 0.5) * along**2
    fold = rng.uniform(0.1, 0.8) * (1 - np.hypot(from_fold, 0.08))
    lumps = 0.035 * surface.noise(rng, 0.7 * blob.half_width) + rng.uniform(-0.2, 0.2) * along
    surface.height -= steepness * blob.half_width * bowl * (0.5 + 0.45 * fold + lumps)
    surface.tint(1 - (0.12 + 0.22 * steepness) * bowl)


def _gouge(surface: Surface, blob: Blob, rng: Rng) -> None:
    along, across = blob.axes(surface)
    depth = blob.depth(surface) - 0.16 * np.abs(surface.noise(rng, 3.5)) * np.abs(across)
    cover = surface.inside(depth * np.hypot(blob.half_width, 0.5 * blob.half_length * along**8))
    strength = rng.uniform(0.6, 1)
    chatter = 0.12 * np.sin(along * blob.half_length * rng.uniform(0.9, 1.5)) + 0.3 * surface.noise(rng, 2.5)
    surface.paint(cover * strength, _BARE_STEEL * rng.uniform(0.7, 1.1), gloss=1)
    # The wall that faces away from the light is in shadow, which shows the cut even in grey paint.
    surface.paint(cover * strength * ramp(across + chatter, 0.15, -0.35), rgb(46, 38, 34), gloss=0.1)
    surface.height -= strength * blob.half_width * 0.55 * ramp(depth, 0, 0.8) * (1 + chatter)
    surface.height += 0.3 * bell(np.abs(across) - 1.05, 0.3) * ramp(np.abs(along), 0.75, 0.4) * (1 + 2 * chatter)


def _lost_paint(surface: Surface, blob: Blob, rng: Rng) -> None:
    inward = blob.depth(surface) * blob.half_width - 1.6 * ramp(surface.mottle(rng, 9), -0.5, 1.5) + 0.3
    flakes = surface.mottle(rng, 14)
    cover = surface.inside(inward) * (1 - ramp(surface.noise(rng, 4.5), 1.6, 1.9))
    primer = _PRIMERS[rng.integers(len(_PRIMERS))]
    surface.paint(cover, primer, gloss=0.1)
    metal = surface.layer(rgb(112, 112, 116) * rng.uniform(0.5, 1.2), 0)
    metal.paint(ramp(flakes + rng.uniform(0, 2), -0.6, 0.8), rgb(138, 86, 50))
    metal.paint(0.85 * ramp(surface.mottle(rng, 12), -0.2, 1.6), rgb(66, 40, 28))
    metal.tint(1 + 0.11 * surface.noise(rng, 1.5))
    bare = cover * ramp(inward + 1.2 * flakes - rng.uniform(1, 3), -0.4, 0.4)
    surface.paint(bare, metal.colour, gloss=0.05)
    surface.tint(1 - 0.4 * bell(inward, 0.7))
    surface.height -= 0.55 * cover + bare * (0.2 + 0.12 * surface.noise(rng, 2))


def _smudge(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints grease or dust: dark or pale like a dent's shading, but without relief."""
    cover = ramp(blob.depth(surface), 0, 0.9) * ramp(surface.mottle(rng, 12), -2, 1.5)
    colour = rgb(40, 36, 32) if rng.random() < 0.65 else rgb(170, 156, 132)
    surface.paint(cover * rng.uniform(0.35, 0.7), colour, gloss=0.3)


def _scuff(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Hairlines from a guide rail, which stay in the paint."""
    _, across = blob.axes(surface)
    lines = sum(bell((across - rng.uniform(-0.7, 0.7)) * blob.half_width, 0.7) for _ in range(4))
    cover = np.minimum(lines, 1) * ramp(blob.depth(surface), 0, 0.4) * ramp(surface.noise(rng, 7), -1.5, 1)
    surface.paint(cover * rng.uniform(0.12, 0.3), rgb(215, 215, 210) if rng.random() < 0.6 else rgb(20, 20, 20), 0.3)


def _sticker(surface: Surface, blob: Blob, rng: Rng) -> None:
    along, across = blob.axes(surface)
    inward = np.minimum((0.85 - np.abs(along)) * blob.half_length, (0.75 - np.abs(across)) * blob.half_width)
    paper = [rgb(232, 230, 220), rgb(236, 206, 70), rgb(120, 196, 130)][rng.integers(3)]
    surface.paint(surface.inside(inward), paper, gloss=0.25)
    bars = ramp(surface.noise(rng, 1.4, 1000), -0.3, 0.3) * surface.inside(np.minimum(inward - 2.5, across * 9 - 0.5))
    number = ink(str(rng.integers(2024, 2040)), along * blob.half_length, (across + 0.3) * blob.half_width, 5, 1.3)
    surface.paint(0.9 * np.maximum(bars, number), rgb(30, 30, 34))


def _chalk(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints a filler's tally."""
    along, across = blob.axes(surface)
    strokes = ink(str(rng.integers(1, 99)), along * blob.half_length, across * blob.half_width, blob.half_width, 0.9)
    colour = rgb(238, 236, 226) if rng.random() < 0.6 else rgb(26, 26, 30)
    surface.paint(0.7 * strokes * ramp(surface.noise(rng, 1.6), -2, 0.8), colour, gloss=0.1)


def _drops(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Paints water from the leak test."""
    drops = ramp(surface.noise(rng, 3.6, 4.6) * ramp(blob.depth(surface), 0, 0.3), 1.1, 2.2)
    surface.height += 0.9 * drops
    surface.tint(1 - 0.2 * drops)
    surface.gloss += 0.6 * drops


def _specks(surface: Surface, blob: Blob, rng: Rng) -> None:
    """Splashes of mud, each far smaller than lost paint."""
    specks = ramp(surface.noise(rng, 2.4) * ramp(blob.depth(surface), 0, 0.4), 1.5, 2)
    surface.paint(0.7 * specks, rgb(92, 72, 52), gloss=0.1)


def _label_shape(rng: Rng) -> Blob:
    return Blob(rng.uniform(16, 22), rng.uniform(13, 17), rng.uniform(-0.2, 0.2), uneven_edge(rng, 0))


DEFECTS = {
    "dent": Mark(lambda rng: _patch(rng, 17, 44, 0.08, 2), _dent),
    "gouge": Mark(lambda rng: _streak(rng, rng.uniform(17, 52), rng.uniform(2.2, 4.2)), _gouge),
    "lost_paint": Mark(lambda rng: _patch(rng, 10, 32, 0.15, 1.3), _lost_paint),
}
HARMLESS = {
    "smudge": Mark(lambda rng: _patch(rng, 14, 36, 0.12, 1.3), _smudge),
    "scuff": Mark(lambda rng: _streak(rng, rng.uniform(20, 46), rng.uniform(4, 9)), _scuff),
    "sticker": Mark(_label_shape, _sticker),
    "chalk": Mark(_label_shape, _chalk),
    "drops": Mark(lambda rng: _patch(rng, 16, 32, 0.1, 2), _drops),
    "specks": Mark(lambda rng: _patch(rng, 14, 30, 0.1, 2), _specks),
}

"""A planed bamboo strip on a dark belt, seen from above."""

import cv2
import numpy as np

from edgeinspect.sources.rendered.bamboo_marks import DEFECTS, HARMLESS
from edgeinspect.sources.rendered.shapes import Label, Marker
from edgeinspect.sources.rendered.surface import Rng, Surface, bell, ramp, rgb

SCENE = (640, 256)
# From bleached to steamed.
_WOODS = [(222, 194, 144), (212, 178, 124), (202, 164, 112), (188, 146, 98), (216, 190, 150)]
_BELTS = [(36, 40, 42), (30, 62, 52), (34, 46, 66), (54, 54, 54)]


def draw(frame: Surface, looks: Rng, defects: Rng | None) -> list[Label]:
    width, height = SCENE
    middle, half_width = height / 2 + looks.uniform(-22, 22), looks.uniform(62, 80)
    inward = half_width - np.abs(frame.y - middle - looks.uniform(-0.008, 0.008) * (frame.x - width / 2))
    inward += 0.25 * frame.noise(looks, 14, 200)

    frame.paint(np.ones(1), rgb(*looks.choice(_BELTS)))
    weave = np.sin(frame.x * 1.3) * np.sin(frame.y * 1.3)
    frame.tint((1 + 0.14 * weave + 0.14 * frame.noise(looks, 150, 5)) * (1 - 0.75 * ramp(inward, -16, 0) ** 2))
    frame.paint(0.5 * ramp(frame.noise(looks, 2.2), 2.5, 3.2), rgb(190, 166, 120))

    strip = _wood(frame, looks)
    marker = Marker(strip, area=(6, middle - half_width + 3, width - 6, middle + half_width - 3))
    if looks.random() < 0.5:
        _sound_node(strip, looks)
    marker.scatter(HARMLESS, int(looks.integers(0, 4)), looks)
    labels = marker.scatter(DEFECTS, int(defects.choice([1, 1, 2, 2, 3])), defects) if defects else []

    strip.height -= 2.2 * ramp(inward, 4, 0) ** 2
    slope_x, slope_y = strip.slopes()
    raking = slope_y + looks.uniform(-0.4, 0.4) * slope_x
    strip.tint(np.clip(1 + 0.9 * raking - 0.3 * (slope_x**2 + slope_y**2), 0.15, 1.4))
    frame.paint(frame.inside(inward), strip.colour)
    frame.tint(0.6 + 0.4 * bell(frame.x - looks.uniform(220, 420), 420) * bell(frame.y - middle, 300))
    return labels


def _wood(frame: Surface, rng: Rng) -> Surface:
    """Paints pale ground with long dark fibres, and the faint ripple that a planer leaves."""
    strip = frame.layer(rgb(*rng.choice(_WOODS) * rng.uniform(0.99, 1.01, 3)), 0)
    fibres = 0.8 * strip.noise(rng, 190, 1.7) + 0.45 * strip.noise(rng, 30, 1.4)
    rows, columns = np.indices(fibres.shape, np.float32)
    rows += 0.8 * strip.scale[1] * strip.noise(rng, 130, 70)
    fibres = cv2.remap(fibres, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    strip.paint(rng.uniform(0.45, 0.75) * ramp(fibres, -0.3, 2), rgb(138, 94, 52))
    strip.tint(1 + 0.07 * strip.noise(rng, 420, 14) + 0.03 * strip.mottle(rng, 70) + 0.03 * strip.noise(rng, 4, 1.5))
    strip.height += 0.04 * fibres + rng.uniform(0, 0.07) * np.sin(strip.x * rng.uniform(0.4, 0.8))
    return strip


def _sound_node(strip: Surface, rng: Rng) -> None:
    """Paints a node that was planed clean: the fibres swirl and darken, and nothing is wrong."""
    x = rng.uniform(50, SCENE[0] - 50)
    node = strip.window((x - 44, 0, x + 44, SCENE[1]))
    offset = node.x - x + 2.5 * node.noise(rng, 100, 22) + 1.6 * node.noise(rng, 100, 2.2)
    node.tint(1 + 0.1 * bell(offset, 20))
    flecks = ramp(node.noise(rng, 7, 2), -1.2, 1.6)
    node.paint(rng.uniform(0.45, 0.8) * flecks * bell(offset, rng.uniform(6, 11)), rgb(134, 90, 50))

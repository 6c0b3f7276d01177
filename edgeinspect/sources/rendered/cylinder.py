"""An LPG cylinder standing on a slat conveyor: its body, foot ring, collar and valve."""

from dataclasses import dataclass

import numpy as np

from edgeinspect.sources.rendered.conveyor import draw_conveyor
from edgeinspect.sources.rendered.cylinder_marks import DEFECTS, HARMLESS
from edgeinspect.sources.rendered.lettering import ink
from edgeinspect.sources.rendered.shapes import Label, Marker
from edgeinspect.sources.rendered.surface import Box, Rng, Surface, bell, ramp, rgb
from edgeinspect.sources.rendered.turned import Booth, Turned

SCENE = (648, 512)
_PAINTS = [
    (38, 104, 196), (60, 140, 205), (205, 48, 40), (232, 120, 36), (226, 186, 52), (58, 146, 92), (176, 182, 188),
    (128, 138, 148), (214, 214, 206),
]  # fmt: skip
_WORDS = ["LPG", "LPG", "GAS", "PROPANE", "BUTANE"]
_DIRT = rgb(72, 62, 52)


@dataclass(frozen=True)
class _Build:
    """The measures and finish of one cylinder."""

    axis_x: float
    radius: float
    top: float  # of the body
    bottom: float
    dome: float
    tilt: float
    paint: np.ndarray
    gloss: float
    wear: float

    def piece(self, frame: Surface, ys: np.ndarray, radii: np.ndarray, rng: Rng) -> Turned:
        """Returns a painted piece, as worn as the rest."""
        piece = Turned(frame, self.axis_x, ys, radii, self.paint, self.gloss, self.tilt)
        surface = piece.surface
        grime, grain = surface.mottle(rng, 46), surface.noise(rng, 1.8)
        runs = surface.noise(rng, 4, 90)
        low = ramp(surface.y, self.bottom - 90, self.bottom + 20)
        surface.tint(1 + self.wear * (0.045 * grime + 0.03 * runs) + 0.02 * grain)
        surface.paint(0.75 * self.wear * ramp(grime + 0.4 * runs + 0.3 * grain + 2 * low, 0, 4), _DIRT, gloss=0)
        surface.height += 0.012 * grain + 0.1 * surface.noise(rng, 26)
        return piece


def draw(frame: Surface, looks: Rng, defects: Rng | None) -> list[Label]:
    build = _Build(
        axis_x=SCENE[0] / 2 + looks.uniform(-75, 75),
        radius=looks.uniform(140, 168),
        top=looks.uniform(76, 92),
        bottom=looks.uniform(456, 468),
        dome=looks.uniform(68, 84),
        tilt=looks.uniform(0.05, 0.09),
        paint=rgb(*looks.choice(_PAINTS) * looks.uniform(0.92, 1.06) * looks.uniform(0.98, 1.02, 3)),
        gloss=looks.uniform(0.55, 1.1),
        wear=looks.uniform(0.25, 1.3),
    )
    booth = Booth(looks)
    draw_conveyor(frame, build.axis_x, build.bottom + 12, build.radius, looks)
    collar = _collar(frame, build, booth, looks)
    middle = (build.top + build.bottom) / 2 + looks.uniform(-8, 14)
    body, foot_ring = _body(frame, build, middle, looks), _foot_ring(frame, build, looks)
    reach = 0.86 * build.radius
    marker = Marker(
        body.surface,
        area=(
            build.axis_x - reach,
            build.top + 0.75 * build.dome,
            build.axis_x + reach,
            build.bottom - 0.7 * build.dome,
        ),
        squeeze_at=lambda x: (1 - ((x - build.axis_x) / build.radius) ** 2) ** 0.5,
    )
    # Marks may run into the big letters, but one wholly among them could not be seen.
    marker.taken.append(_print_on(body, build, middle, looks))
    marker.scatter(HARMLESS, int(looks.integers(1, 7)), looks)
    labels = marker.scatter(DEFECTS, int(defects.choice([1, 1, 2, 2, 3, 4])), defects) if defects else []
    for piece in (body, collar, foot_ring):
        piece.shade(booth)
    return labels


def _body(frame: Surface, build: _Build, middle: float, rng: Rng) -> Turned:
    turn = np.linspace(0.02, np.pi / 2, 60)
    drop, radii = build.dome * (1 - np.cos(turn)), build.radius * np.sin(turn) ** 0.9
    ys = np.concatenate([build.top + drop, build.bottom - drop[::-1]])
    body = build.piece(frame, ys, np.concatenate([radii, radii[::-1]]), rng)
    three_piece = rng.random() < 0.3
    for level in (build.top + build.dome + 6, build.bottom - build.dome - 6) if three_piece else (middle,):
        _weld(body, build, level, rng)
    body.shadow(build.top + 16, 22, 0.45)
    return body


def _on_band(body: Turned, build: _Build, level: float, half_height: float) -> tuple[Surface, np.ndarray]:
    """Returns the window around a ring of the body, and each pixel's distance below that ring."""
    x0, _, x1, _ = body.surface.box
    band = body.surface.window((x0, level - half_height, x1, level + half_height + build.tilt * build.radius))
    return band, band.y + body.level[:1] - body.surface.y[:1] - level


def _weld(body: Turned, build: _Build, level: float, rng: Rng) -> None:
    band, below = _on_band(body, build, level, 16)
    width = rng.uniform(3, 4.6)
    below = below + 0.3 * band.noise(rng, 14, 100)
    ripples = np.sin((body.around + 0.25 * below**2) * rng.uniform(1.1, 1.6))
    band.height += bell(below, width) * (rng.uniform(1.8, 2.8) + 0.12 * ripples + 0.16 * band.noise(rng, 5))
    toes = bell(np.abs(below) - 1.5 * width, 1.3)
    band.paint(toes * ramp(band.noise(rng, 16), -2.5, 2.5) * (0.2 + 0.5 * build.wear), _DIRT, gloss=0.1)


def _print_on(body: Turned, build: _Build, middle: float, rng: Rng) -> Box:
    """Paints the gas's name and the weights, and returns the name's centre line."""
    colour = rgb(236, 236, 228) if build.paint[1] < 0.35 else rgb(*rng.choice([(28, 50, 120), (170, 30, 30)]))
    turned_by = rng.normal(0, 0.35) * build.radius
    word = str(rng.choice(_WORDS))
    lines = [
        (word, middle - rng.uniform(48, 58), rng.uniform(40, 50) if len(word) == 3 else rng.uniform(24, 30), 1.7),
        (f"{rng.choice([11, 12, 13, 15])} KG", middle + 38, 17.0, 1.4),
        (f"TARE {rng.uniform(11, 16):.1f}", middle + 64, 10.0, 1.2),
    ]
    for text, level, height, weight in lines:
        if rng.random() < 0.85:
            band, below = _on_band(body, build, level, 0.7 * height)
            rubbed = 1 - 0.75 * build.wear * ramp(band.mottle(rng, 14), 0, 3.5)
            band.paint(0.92 * rubbed * ink(text, body.around - turned_by, below, height, weight), colour)
    _, level, height, _ = lines[0]
    ends = np.clip((turned_by + 0.3 * len(word) * height * np.array([-1, 1])) / build.radius, -1.5, 1.5)
    left, right = build.axis_x + build.radius * np.sin(ends)
    return left, level + build.tilt * build.radius, right, level + build.tilt * build.radius


def _foot_ring(frame: Surface, build: _Build, rng: Rng) -> Turned:
    ys = np.linspace(build.bottom - 0.37 * build.dome, build.bottom + 14, 64)
    ring = build.piece(frame, ys, 0.8 * build.radius + 3.5 * bell(ys - ys[-1] + 4, 4), rng)
    slots = np.abs((ring.around + rng.uniform(0, 70)) % 70 - 35)
    ring.surface.paint(
        ring.surface.inside(3.2 - _from_slot(slots, ring.level - build.bottom + 4, 7, 0)), 0.2 * _DIRT, 0
    )
    ring.shadow(ys[0], 40, 0.88)
    return ring


def _collar(frame: Surface, build: _Build, booth: Booth, rng: Rng) -> Turned:
    """Shade the collar's far wall and the valve, and return the near wall, which stands in front of the body."""
    rim = build.top - rng.uniform(58, 66)
    ys = np.linspace(rim, build.top + 0.24 * build.dome, 80)
    radii = rng.uniform(0.55, 0.6) * build.radius + 3.5 * bell(ys - rim - 4, 4)
    far = Turned(frame, build.axis_x, ys, radii, 0.45 * build.paint, 0.15, -build.tilt)
    far.shadow(build.top, -70, 0.75)
    far.shade(booth)
    _valve(frame, build).shade(booth)

    near = build.piece(frame, ys, radii, rng)
    around = near.around - rng.uniform(-22, 22)
    opening = _from_slot(around, near.level - rim - 35, rng.uniform(26, 36), 6) - 13
    near.cover *= near.surface.inside(opening)
    near.surface.height += 1.4 * bell(opening - 1.5, 2) + 1.6 * bell(near.level - ys[-1] + 2, 3)
    near.surface.height -= 0.5 * ink(str(rng.integers(10**6, 10**7)), around, near.level - rim - 62, 6, 1.2)
    return near


def _valve(frame: Surface, build: _Build) -> Turned:
    above = np.array([47, 45, 38, 37, 33, 32, 27, 25, 15, 13, 7, 6, -8])
    radii = np.array([9, 12, 12, 8, 8, 12, 12, 15, 15, 11, 11, 20, 21])
    return Turned(frame, build.axis_x, build.top - above, radii, rgb(212, 168, 78), 1.0, build.tilt)


def _from_slot(x: np.ndarray, y: np.ndarray, half_width: float, half_height: float) -> np.ndarray:
    """Returns the distance from a centred rectangle; a limit on it gives a slot with round corners."""
    return np.hypot(np.maximum(np.abs(x) - half_width, 0), np.maximum(np.abs(y) - half_height, 0))

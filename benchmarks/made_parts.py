"""Draws parts at exactly known poses, with noise, blur, uneven light and partial cover."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgeinspect.core.findings import Pose


def _box(points: np.ndarray, centre: complex, half_size: complex) -> np.ndarray:
    return np.maximum(abs((points - centre).real) - half_size.real, abs((points - centre).imag) - half_size.imag)


def _disc(points: np.ndarray, centre: complex, radius: float) -> np.ndarray:
    return abs(points - centre) - radius


def _without(body: np.ndarray, *holes: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([body, *(-hole for hole in holes)])


# Each gives the distance from the part's outline, negative inside, for a part of about 200 by 140.
SHAPES = {
    "plate": lambda p: _without(_box(p, 0, 100 + 70j), _disc(p, -45 - 15j, 22), _box(p, 50 + 35j, 25 + 10j)),
    "bracket": lambda p: _without(_box(p, 0, 100 + 70j), _box(p, 50 - 50j, 80 + 60j), _disc(p, -65 - 40j, 12)),
    "keyed plate": lambda p: _without(_box(p, 0, 100 + 70j), _disc(p, 0, 30), _disc(p, 75 + 45j, 6)),
    "keyed disc": lambda p: _without(_disc(p, 0, 100), _disc(p, 0, 40), _box(p, 42, 10 + 7j)),
    "gear": lambda p: _without(
        abs(p) - 92 - 8 * np.tanh(2 * np.sin(17 * np.angle(p))), _disc(p, 0, 30), _box(p, 32, 10 + 7j)
    ),
    "blank": lambda p: _box(p, 0, 100 + 70j),
    "washer": lambda p: _without(_disc(p, 0, 100), _disc(p, 0, 40)),
}


def draw(
    shape: str,
    poses: Sequence[Pose],
    size: tuple[int, int] = (640, 480),
    *,
    scale: float = 1,
    cover: float = 0,
    missing: float = 0,
    mirrored: bool = False,
) -> np.ndarray:
    """Returns a clean picture. A pose's (x, y) is the part's middle. `cover` and `missing` are shares of its length."""
    picture = np.full(size[::-1], 60, np.float32)
    reach = int(150 * scale)
    for pose in poses:
        left, top = max(int(pose.x) - reach, 0), max(int(pose.y) - reach, 0)
        piece = picture[top : int(pose.y) + reach, left : int(pose.x) + reach]
        rows, columns = np.indices(piece.shape)
        points = columns + left + 0.5 - pose.x + 1j * (rows + top + 0.5 - pose.y)
        points = points * np.exp(-1j * np.radians(pose.angle_deg)) / scale
        distance = SHAPES[shape](points.conj() if mirrored else points)
        if missing:
            distance = np.maximum(distance, points.real - 100 + 200 * missing)
        piece += (180 - piece) * np.clip(0.5 - distance * scale, 0, 1)
        if cover:
            piece += (110 - piece) * np.clip(0.5 - _box(points, 120 + 25j, 20 + 200 * cover + 70j) * scale, 0, 1)
    return picture


def photograph(
    picture: np.ndarray,
    rng: np.random.Generator,
    *,
    noise: float = 4,
    blur: float = 1.2,
    uneven: float = 0.3,
    gain: float = 1,
) -> np.ndarray:
    """Returns 8-bit grey. The light falls by `uneven` from the middle to one side, and rises to the other."""
    height, width = picture.shape
    slope = uneven * np.exp(2j * np.pi * rng.random())
    light = (
        1
        + slope.real * np.linspace(-1, 1, width, dtype="f")
        + slope.imag * np.linspace(-1, 1, height, dtype="f")[:, None]
    )
    lit = cv2.GaussianBlur(picture, (0, 0), blur) * light * gain
    return np.clip(lit + noise * rng.standard_normal(picture.shape, np.float32) + 0.5, 0, 255).astype(np.uint8)


def random_pose(rng: np.random.Generator, size: tuple[int, int] = (640, 480), scale: float = 1) -> Pose:
    x, y = (rng.uniform(130 * scale, side - 130 * scale) for side in size)
    return Pose(x, y, rng.uniform(-180, 180))


def errors(found: Pose, truth: Pose, master: Pose) -> tuple[float, float]:
    """The distance in pixels between the part's found and true middle, and the angle between them in degrees."""
    ((x, y),) = found.to_frame([master[:2]])
    turn = found.angle_deg + master.angle_deg - truth.angle_deg
    return float(np.hypot(x - truth.x, y - truth.y)), abs((turn + 180) % 360 - 180)

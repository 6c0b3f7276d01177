"""A seed becomes a picture of a part and the boxes of its defects."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from edgeinspect.core.errors import ConfigError, did_you_mean
from edgeinspect.sources.rendered import bamboo, bamboo_marks, cylinder, cylinder_marks
from edgeinspect.sources.rendered.shapes import Label
from edgeinspect.sources.rendered.surface import Rng, Surface

BAD_SHARE = 1 / 3
SIDE_RANGE = (64, 8192)


@dataclass(frozen=True)
class RenderedPart:
    bgr: np.ndarray
    xyxy: np.ndarray  # (n, 4) float32, pixels of `bgr`
    class_ids: np.ndarray
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Kind:
    classes: tuple[str, ...]
    size: tuple[int, int]  # the default picture, width first
    scene: tuple[int, int]  # the same view in scene units, about one network pixel each
    draw: Callable[[Surface, Rng, Rng | None], list[Label]]


KINDS = {
    "cylinder": Kind(tuple(cylinder_marks.DEFECTS), (1296, 1024), cylinder.SCENE, cylinder.draw),
    "bamboo": Kind(tuple(bamboo_marks.DEFECTS), (1280, 512), bamboo.SCENE, bamboo.draw),
}


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise ConfigError(f"There are no rendered parts of the kind '{name}'. {did_you_mean(name, KINDS)}")
    return KINDS[name]


def render_part(kind: str, seed: int, *, size: tuple[int, int] | None = None, bad: bool | None = None) -> RenderedPart:
    """Draw one part at `size` (width, height). A seed gives the same scene at every size.

    `bad` adds or removes the defects and changes nothing else; without it a third of the seeds are bad.
    """
    chosen = kind_named(kind)
    width, height = size or chosen.size
    if not all(SIDE_RANGE[0] <= side <= SIDE_RANGE[1] for side in (width, height)):
        raise ConfigError(f"Cannot render {width}x{height}: each side must be {SIDE_RANGE[0]} to {SIDE_RANGE[1]}.")
    if seed < 0:
        raise ConfigError(f"The seed of a rendered part cannot be negative: {seed}.")
    looks, defects, camera = (np.random.default_rng([seed, stream]) for stream in range(3))
    bad_by_chance = defects.random() < BAD_SHARE
    frame = Surface.blank(chosen.scene, (width, height))
    labels = chosen.draw(frame, looks, defects if (bad_by_chance if bad is None else bad) else None)
    boxes = np.array([label.box for label in labels]).reshape(-1, 4) * np.tile(frame.scale, 2)
    return RenderedPart(
        bgr=_photograph(frame, camera),
        xyxy=boxes.astype(np.float32),
        class_ids=np.array([chosen.classes.index(label.name) for label in labels], np.int64),
        classes=chosen.classes,
    )


def _photograph(frame: Surface, rng: Rng) -> np.ndarray:
    """Light becomes 8-bit pixels: exposure, white balance, gamma, focus and sensor noise."""
    gains = rng.uniform(0.85, 1.2) * rng.uniform(0.96, 1.04, 3)
    light = cv2.transform(frame.colour, np.diag(gains))
    bgr = cv2.convertScaleAbs(cv2.sqrt(np.abs(light, out=light), light), alpha=255)
    bgr = cv2.GaussianBlur(bgr, (0, 0), rng.uniform(0.25, 0.5) / frame.pixel)
    # One repeated tile: fresh noise for five megapixels would cost more than the scene.
    tile = (rng.uniform(0.7, 2.5) * rng.standard_normal((127, 127, 3), np.float32)).round().astype(np.int8)
    height, width = bgr.shape[:2]
    noise = np.tile(tile, (height // 127 + 1, width // 127 + 1, 1))[:height, :width]
    return cv2.add(bgr, noise, dtype=cv2.CV_8U)

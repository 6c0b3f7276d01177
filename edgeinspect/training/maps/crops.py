"""Makes the batches: crops of pictures, varied, with defects copied or painted onto some of the good ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.training.settings import Hyperparameters

# What a label map holds, besides 0 for sound surface and a class's number plus one.
UNKNOWN_CLASS, PADDING = 254, 255
BAD_SHARE = 3 / 8
MOST_TILT_DEGREES = 6
FEATHER_PX = 2.0
WIDE_PX = 40
# A copy is left out where the two surfaces differ in brightness by more: it would land beside the part.
MOST_BRIGHTNESS_RATIO = 1.6
# Of a picture's brightness. A fainter painted defect is left out.
LEAST_CHANGE = 0.025

Size = tuple[int, int]


@dataclass(frozen=True)
class Example:
    """One picture as the network's input holds it."""

    pixels: np.ndarray
    """uint8 (height, width, channels)"""
    labels: np.ndarray
    """uint8 (height, width)"""
    brightness: float
    bad: bool
    edges: np.ndarray
    """(n, 2): x and y of points on its defects' outlines. Empty if it is not known where they are."""
    unboxed_class: int = -1
    """The class of a bad picture that has no labels."""


class Crop(NamedTuple):
    pixels: np.ndarray
    """float32 (height, width, channels), where 1 is the picture's brightness."""
    labels: np.ndarray
    bad: bool
    unboxed_class: int = -1


def defects_in(labels: np.ndarray) -> np.ndarray:
    return (labels > 0) & (labels < PADDING)


class Cropper:
    def __init__(self, draw: Callable[[bool, np.random.Generator], Example], hyper: Hyperparameters) -> None:
        """`draw` gives a random bad picture, or a good one."""
        self._draw, self._hyper = draw, hyper

    def batch(self, count: int, window: Size, random: np.random.Generator) -> list[Crop]:
        bad = max(1, round(count * BAD_SHARE))
        crops = [self._crop(self._draw(index < bad, random), window, random) for index in range(count)]
        # The last good crop always stays good.
        for index in range(bad, count - 1):
            if random.random() < self._hyper.copy_paste:
                donor = self._draw(True, random)
                if random.random() < _painted_share(donor):
                    crops[index] = _with_painted_defect(crops[index], random)
                elif len(donor.edges):
                    crops[index] = _with_copy(crops[index], self._crop(donor, window, random), random)
        return [self._in_other_light(crop, random) for crop in crops]

    def _crop(self, example: Example, window: Size, random: np.random.Generator) -> Crop:
        warp = self._warp(example, np.array(window), random)
        flags, channels = cv2.WARP_INVERSE_MAP, example.pixels.shape[2]
        pixels = cv2.warpAffine(example.pixels, warp, window, None, flags | cv2.INTER_LINEAR, 0, (PAD_GREY,) * 3)
        labels = cv2.warpAffine(example.labels, warp, window, None, flags | cv2.INTER_NEAREST, 0, (PADDING,))
        scaled = pixels.reshape(*labels.shape, channels) * np.float32(1 / 255 / example.brightness)
        bad = bool(defects_in(labels).any()) if len(example.edges) else example.bad
        return Crop(scaled, labels, bad, example.unboxed_class)

    def _warp(self, example: Example, window: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The affine map from the window's pixels to the picture's."""
        hyper, size = self._hyper, np.array(example.labels.shape[::-1])
        zoom = _factor(hyper.scale, random) * np.array([_factor(hyper.stretch, random) for _ in range(2)])
        if (window >= size).all():  # The picture is judged whole, so no defect may be lost over the window's edge.
            zoom = np.sqrt(zoom / max(zoom.max(), 1))
        flips = np.where(random.random(2) < (hyper.flip_left_right, hyper.flip_up_down), -1, 1)
        angle = math.radians(random.uniform(-1, 1) * MOST_TILT_DEGREES * (random.random() < 0.5))
        angle += math.pi / 2 * (size[0] == size[1] and random.random() < hyper.quarter_turn)
        linear = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * flips / zoom
        reach = np.abs(linear) @ window / 2
        if len(example.edges):
            centre = example.edges[random.integers(len(example.edges))] + random.uniform(-0.7, 0.7, 2) * reach
        else:
            shown = example.labels[::4, ::4] != PADDING
            centre = 4.0 * np.array([random.choice(np.flatnonzero(shown.any(axis))) for axis in (0, 1)])
        room = np.maximum(size / 2 - reach, 0) + random.uniform(0, 8, 2)
        centre = np.clip(centre, size / 2 - room, size / 2 + room)
        return np.column_stack((linear, centre - linear @ window / 2))

    def _in_other_light(self, crop: Crop, random: np.random.Generator) -> Crop:
        hyper, (height, width, channels) = self._hyper, crop.pixels.shape
        pixels = crop.pixels ** np.float32(_factor(hyper.gamma, random))
        pixels = (pixels - 1) * np.float32(_factor(hyper.contrast, random)) + 1
        shading = 1 + hyper.brightness * (random.uniform(-0.5, 0.5) + random.uniform(-0.5, 0.5, (2, 2)))
        pixels *= cv2.resize(shading.astype(np.float32), (width, height))[..., None]
        if channels == 3:
            grey = pixels.mean(2, keepdims=True)
            pixels = grey + (pixels - grey) * np.float32(_factor(hyper.saturation, random))
            pixels *= 1 + random.uniform(-hyper.hue, hyper.hue, 3).astype(np.float32)
        # The padding is one grey, so beside the scaled picture it is as bright as the exposure was short.
        padding = crop.labels == PADDING
        pixels[padding] = crop.pixels[padding] * np.float32(_factor(hyper.brightness, random))
        return crop._replace(pixels=pixels)


def _painted_share(donor: Example) -> float:
    """Painted patches stand in for wide defects, and for those of unknown shape. Elsewhere they would reject stains."""
    if not len(donor.edges):
        return 0.4
    thickness = 2 * defects_in(donor.labels).sum() / len(donor.edges)
    return 0.8 if thickness > WIDE_PX else 0.0


def _with_copy(host: Crop, donor: Crop, random: np.random.Generator) -> Crop:
    """With few bad parts, a network would otherwise know each by its surroundings rather than by its defect."""
    defect = defects_in(donor.labels)
    shown = (host.labels != PADDING) & (donor.labels != PADDING)
    grown = cv2.dilate(defect.astype(np.uint8), np.ones((7, 7), np.uint8))
    rim = (grown > 0) & ~defect & shown
    if not rim.any() or (defect & shown).sum() < 0.7 * defect.sum():
        return host
    ratio = (host.pixels[rim].mean(0) + 0.02) / (donor.pixels[rim].mean(0) + 0.02)
    if np.abs(np.log(ratio)).max() > math.log(MOST_BRIGHTNESS_RATIO):
        return host
    weight = (_blurred(grown.astype(np.float32), FEATHER_PX) * shown * np.float32(random.uniform(0.7, 1)))[..., None]
    pixels = host.pixels + weight * (donor.pixels * ratio - host.pixels)
    return Crop(pixels, np.where(defect & shown, donor.labels, host.labels), True)


def _with_painted_defect(host: Crop, random: np.random.Generator) -> Crop:
    """A patch whose texture is rougher or smoother than the rest, and a little lighter or darker."""
    height, width = host.labels.shape
    shown = host.labels != PADDING
    radii = np.exp(random.uniform(math.log(20), math.log(400))) * np.exp(random.uniform(-0.7, 0.7, 2))
    # The patch's edge passes through the middle of the window, however large the patch is.
    angle = random.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    xs = np.arange(width, dtype=np.float32) - random.uniform(0.25, 0.75) * width
    ys = np.arange(height, dtype=np.float32)[:, None] - random.uniform(0.25, 0.75) * height
    distance = np.hypot((xs * cos + ys * sin) / float(radii[0]) - 1, (ys * cos - xs * sin) / float(radii[1]))
    waves = cv2.resize(random.normal(0, 6, (6, 6)).astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    weight = np.clip(((1 - distance) * float(radii.min()) + waves) / random.uniform(2, 14) + 0.5, 0, 1) * shown

    surface = np.where(shown[..., None], host.pixels, np.float32(1))
    smooth = _blurred(surface, random.uniform(2, 5))
    texture = np.clip(surface - smooth, -0.25, 0.25)
    roughness = random.uniform(1.6, 2.8) if random.random() < 0.6 else random.uniform(0.3, 0.6)
    shifted = np.roll(texture, random.integers(-6, 7, 2).tolist(), (0, 1))
    change = weight[..., None] * (shifted * roughness - texture + smooth * random.uniform(-0.12, 0.12))
    defect = weight > 0.5
    if not 0 < defect.sum() < 0.8 * shown.sum() or np.abs(change[defect]).mean() < LEAST_CHANGE:
        return host
    return Crop(np.maximum(host.pixels + change, 0), np.where(defect, np.uint8(UNKNOWN_CLASS), host.labels), True)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma).reshape(values.shape)


def _factor(spread: float, random: np.random.Generator) -> float:
    return random.uniform(1 - spread, 1 + spread)

"""Lays a model's heat map over the picture that it came from, through the same letterbox and tiles as the line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np

from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ConfigError, did_you_mean
from edgeinspect.core.frames import Picture
from edgeinspect.inference.geometry import Placement, Size, placements
from edgeinspect.records.drawing import draw_detections

# Small pictures are enlarged so that their labels can be read.
SHOWN_SIDE = (640, 1600)


class Explainer(Protocol):
    input_size: Size
    tiled: bool
    region: RegionConfig | None
    relative: bool
    """This is True if the heat has no unit, so that each picture's is scaled to its own peak."""

    def __call__(self, picture: Picture, placement: Placement) -> tuple[np.ndarray, Any]:
        """Returns the heat at each of the input's pixels, and the detections in those pixels."""

    def in_frame(self, view: Sequence[Placement], found: Sequence[Any]) -> Detections:
        """The whole picture's detections, in its own pixels."""


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray
    """The heat runs from 0 to 1, for each pixel of the picture."""
    detections: Detections


def explain(picture: Picture, explainer: Explainer, region: RegionConfig | None = None) -> Explanation:
    view = placements(
        picture.size, explainer.input_size, region or explainer.region, TileConfig() if explainer.tiled else None
    )
    heat = np.zeros(picture.size[::-1], np.float32)
    tiles = []
    for placement in view:
        in_input, found = explainer(picture, placement)
        tiles.append(found)
        window = _part_of(heat, placement.window)
        np.maximum(window, cv2.resize(_part_of(in_input, placement.content), window.shape[::-1]), out=window)
    if explainer.relative and heat.any():
        heat /= heat.max()
    return Explanation(heat, explainer.in_frame(view, tiles))


def _part_of(plane: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    return plane[box[1] : box[3], box[0] : box[2]]


def class_numbers(classes: tuple[str, ...], only: str | None) -> list[int]:
    """Returns the classes to explain: all of them, or the one named."""
    if only is not None and only not in classes:
        raise ConfigError(f"The model has no class '{only}'. {did_you_mean(only, classes)}")
    return [number for number, name in enumerate(classes) if only in (None, name)]


def side_by_side(picture: Picture, explanation: Explanation) -> np.ndarray:
    """Returns a BGR image of the picture with its boxes, and beside it the heat over a grey copy."""
    scale = float(np.clip(max(picture.size), *SHOWN_SIDE)) / max(picture.size)
    size = [max(1, round(side * scale)) for side in picture.size]
    bgr = cv2.resize(picture.to_bgr(), size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    heat = cv2.resize(explanation.heat, size)
    grey = cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    colours = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_TURBO)
    opacity = np.minimum(0.15 + heat, np.float32(0.65))
    draw_detections(bgr, explanation.detections, scale)
    return np.hstack([bgr, cv2.blendLinear(grey, colours, 1 - opacity, opacity)])

"""Measures a defect that several frames of a strip show, along its course. Points are millimetres: along, across.

A defect can run for a whole coil, so it carries only the end that later frames can reach, and the sizes of the rest.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from edgeinspect.core.verdicts import Sizes
from edgeinspect.decision.geometry import outline_sizes

Shape = dict[str, Any]
"""What a growing defect carries to the next frame. It is stored as JSON."""

_LONGEST_RASTER_SIDE = 2048


def shape_of(outlines: Sequence[np.ndarray]) -> Shape:
    return {"outlines": tuple(tuple(map(tuple, each.round(2).tolist())) for each in outlines)}


def joined_outlines(
    earlier: Sequence[Shape], new: Sequence[np.ndarray], frame_start_mm: float, join_mm: float, pixel_mm: float
) -> tuple[Sizes, Shape]:
    """Returns the whole defect's sizes and shape. What overlapping frames both show counts once."""
    pieces = [*(np.array(each) for shape in earlier for each in shape["outlines"]), *new]
    corners = np.vstack(pieces)
    step = max(pixel_mm / 2, np.ptp(corners, axis=0).max() / _LONGEST_RASTER_SIDE)
    gap = math.ceil(join_mm / step / 2)
    origin = (np.floor(corners.min(axis=0) / step) - (gap + 1, 1)) * step
    raster = np.zeros(np.ceil((corners.max(axis=0) - origin) / step + (gap + 2, 2)).astype(int)[::-1], np.uint8)
    for piece in pieces:
        cv2.fillPoly(raster, [((piece - origin) / step).round().astype(np.int32)], (1,))
    raster = cv2.morphologyEx(raster, cv2.MORPH_CLOSE, np.ones((1, 2 * gap + 1), np.uint8))
    in_reach = _sizes_together(_outlines_in(raster, origin, step))
    behind = sum((np.array(shape.get("behind", 0.0)) for shape in earlier), np.zeros(3))
    at_least = [*map(outline_sizes, pieces), *(shape["sizes"] for shape in earlier if "sizes" in shape)]
    length, width, area = np.max([in_reach + behind, *at_least], axis=0).tolist()
    raster[:, : max(int((frame_start_mm - join_mm - origin[0]) / step), 0)] = 0
    end = _outlines_in(raster, origin, step)
    behind += (in_reach - _sizes_together(end)) * (1, 0, 1)
    return (length, width, area), shape_of(end) | {"sizes": (length, width, area), "behind": tuple(behind.tolist())}


def joined_boxes(
    earlier: Sequence[tuple[np.ndarray, Shape]], new: np.ndarray, whole: np.ndarray, join_mm: float
) -> tuple[Sizes | None, Shape]:
    """Follows the middles of the boxes. It gives sizes only if that course is longer than the whole box's diagonal."""
    box, shape = max(earlier, key=lambda each: each[1].get("detour", 0))
    last, middle = shape.get("middle", (box[:2] + box[2:]) / 2), (new[:2] + new[2:]) / 2
    along, across = (middle - last).tolist()
    detour = shape.get("detour", 0)
    if along > join_mm:
        detour += math.hypot(along, across) - along
    else:  # On a strip that stands, the boxes' jitter must not add up.
        middle = np.array(last)
    length, width = (whole[2:] - whole[:2]).tolist()
    sizes = (length + detour, min(length, width), length * width)
    return sizes if sizes[0] > math.hypot(length, width) else None, {"middle": tuple(middle.tolist()), "detour": detour}


def _outlines_in(raster: np.ndarray, origin: np.ndarray, step: float) -> list[np.ndarray]:
    """The raster's steps are smoothed, since they would lengthen a slanting edge."""
    contours = cv2.findContours(raster, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [cv2.approxPolyDP(each, 1, closed=True)[:, 0] * step + origin for each in contours]


def _sizes_together(outlines: Sequence[np.ndarray]) -> np.ndarray:
    lengths, widths, areas = np.array([(0, 0, 0), *map(outline_sizes, outlines)]).T
    return np.array([lengths.sum(), widths.max(), areas.sum()])

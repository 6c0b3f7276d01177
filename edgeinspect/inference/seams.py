"""Joins what a frame's tiles found, so that a defect seen by several, or cut by a seam, counts once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeinspect.core.boxes import areas, overlaps
from edgeinspect.core.detections import Detections
from edgeinspect.inference.geometry import Box, Placement

MAX_MERGED = 2000
"""Boxes from all of a frame's tiles, before merging."""
_MARGIN = 3.0
"""Boxes and tiles grow by this many pixels, so that pieces which stop just short of a seam still meet."""
_AGREEMENT = 0.5


def boxes_in_frame(view: Sequence[Placement], found: Sequence[Detections]) -> Detections:
    """One frame's boxes in its own pixels, from those of each placement in the input's pixels."""
    tiles = [placement.place(each) for placement, each in zip(view, found, strict=True)]
    return tiles[0] if len(tiles) == 1 else merge_tiles(tiles, [placement.window for placement in view])


def merge_tiles(found: Sequence[Detections], windows: Sequence[Box]) -> Detections:
    """`found` holds each tile's detections in the frame's pixels."""
    every = Detections.joined(found, found[0].classes)
    order = np.argsort(-every.scores, kind="stable")[:MAX_MERGED]
    best = replace(every[order], capped=every.capped or len(every) > MAX_MERGED)
    xyxy, class_ids = best.xyxy, best.class_ids
    tiles = np.repeat(np.arange(len(found)), [len(tile) for tile in found])[order]
    leaders = _leaders(_matches(xyxy, class_ids, tiles, np.array(windows, np.float32)), tiles)
    np.minimum.at(xyxy[:, :2], leaders, xyxy[:, :2].copy())
    np.maximum.at(xyxy[:, 2:], leaders, xyxy[:, 2:].copy())
    return best[leaders == np.arange(len(leaders))]


def _matches(xyxy: np.ndarray, class_ids: np.ndarray, tiles: np.ndarray, windows: np.ndarray) -> list[list[int]]:
    """Pairs from different tiles that agree within the area that both tiles see, the closest pair first."""
    grow = np.array([-_MARGIN, -_MARGIN, _MARGIN, _MARGIN], np.float32)
    boxes, seen = xyxy + grow, windows[tiles] + grow
    width, height = overlaps(boxes, boxes)
    meet = (width > 0) & (height > 0) & (class_ids[:, None] == class_ids) & (tiles[:, None] < tiles)
    firsts, seconds = meet.nonzero()
    first, second = _cut(boxes[firsts], seen[seconds]), _cut(boxes[seconds], seen[firsts])
    shared = areas(_cut(first, second))
    inside = shared / np.minimum(areas(first), areas(second))
    iou = shared / (areas(first) + areas(second) - shared)
    order = np.argsort(-iou, kind="stable")
    return np.stack([firsts, seconds], axis=1)[order[inside[order] >= _AGREEMENT]].tolist()


def _cut(xyxy: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.hstack([np.maximum(xyxy[:, :2], limits[:, :2]), np.minimum(xyxy[:, 2:], limits[:, 2:])])


def _leaders(pairs: list[list[int]], tiles: np.ndarray) -> np.ndarray:
    """For each box, the best of its group. Two boxes that one tile told apart never share a group."""
    leaders = np.arange(len(tiles))
    groups = [{tile: box} for box, tile in enumerate(tiles.tolist())]
    for first, second in pairs:
        better, worse = sorted((leaders[first], leaders[second]))
        if groups[better].keys().isdisjoint(groups[worse]):
            groups[better] |= groups[worse]
            leaders[list(groups[worse].values())] = better
    return leaders

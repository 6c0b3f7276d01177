"""Class-wise non-maximum suppression. Its limits are counts, never times, and reaching one is reported."""

import math
from collections.abc import Mapping

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.manifest import DEFAULT_MIN_SCORE, Manifest
from edgeinspect.inference.box_kernels import COLUMNS, LANES, kernels, own_array
from edgeinspect.inference.decode import Thresholds, decode, heads_of
from edgeinspect.inference.simd import address

MAX_CANDIDATES = 4096
MAX_DETECTIONS = 300
"""This limit holds for each picture, or for each tile of a box model."""


def suppress(candidates: Detections, iou: float | None) -> Detections:
    """Best first, without boxes that overlap a better one of their class by more than `iou`. None keeps them all."""
    if not len(candidates):
        return candidates
    best = candidates.best_first()[:MAX_CANDIDATES] if len(candidates) > MAX_CANDIDATES else candidates
    count, room = len(best), min(len(best), MAX_DETECTIONS + 1)
    given = own_array(best.xyxy, np.float32), own_array(best.scores, np.float32), own_array(best.class_ids, np.int64)
    if (given[0].shape, given[2].shape) != ((count, 4), (count,)):
        raise ValueError("Each candidate needs one box, one score and one class.")
    xyxy, scores, class_ids = np.empty((room, 4), np.float32), np.empty(room, np.float32), np.zeros(room + 1, np.int64)
    scratch = np.empty(1 + COLUMNS * (count + LANES), np.float32)
    scratch[0] = math.inf if iou is None or iou >= 1 else iou
    kernels().survivors(
        xyxy=address(given[0]),
        scores=address(given[1]),
        class_ids=address(given[2]),
        count=count,
        scratch=address(scratch),
        room=room,
        kept_xyxy=address(xyxy),
        kept_scores=address(scores),
        kept_class_ids=address(class_ids),
    )
    kept = class_ids.item(room)
    capped, kept = candidates.capped or best is not candidates or kept > MAX_DETECTIONS, min(kept, MAX_DETECTIONS)
    return Detections(xyxy[:kept], scores[:kept], class_ids[:kept], candidates.classes, capped, score=candidates.score)


def detections_from(
    outputs: Mapping[str, np.ndarray], manifest: Manifest, min_score: float | None = None, iou: float | None = None
) -> Detections:
    """Decode and NMS for one picture's raw levels, in the input's pixels. The defaults are the model's own."""
    scores = [
        manifest.min_scores.get(name, DEFAULT_MIN_SCORE) if min_score is None else min_score
        for name in manifest.classes
    ]
    candidates = decode(outputs, heads_of(manifest), Thresholds(manifest.classes, scores))
    return suppress(candidates, manifest.iou if iou is None else iou)

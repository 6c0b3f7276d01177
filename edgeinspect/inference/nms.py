"""Class-wise non-maximum suppression. Its limits are counts, never times, and reaching one is reported."""

from collections.abc import Mapping

import cv2
import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.manifest import DEFAULT_MIN_SCORE, Manifest
from edgeinspect.inference.decode import Thresholds, decode, heads_of

MAX_CANDIDATES = 4096
MAX_DETECTIONS = 300
"""This limit holds for each picture, or for each tile of a box model."""
_FIRST_TRY = 1536
_LEAST_SIDE = 0.05


def suppress(candidates: Detections, iou: float | None) -> Detections:
    """Best first, without boxes that overlap a better one of their class by more than `iou`. None keeps them all."""
    if not len(candidates):
        return candidates
    order = np.argsort(-candidates.scores, kind="stable")[:MAX_CANDIDATES]
    if iou is not None and len(order) > 1:
        # The cost is quadratic, and a worse box never removes a better one: if the best reach the cap, stop there.
        kept = _survivors(candidates, order[:_FIRST_TRY], iou)
        order = kept if len(order) <= _FIRST_TRY or len(kept) > MAX_DETECTIONS else _survivors(candidates, order, iou)
    capped = candidates.capped or len(candidates) > MAX_CANDIDATES or len(order) > MAX_DETECTIONS
    order = order[:MAX_DETECTIONS]
    xyxy = candidates.xyxy[order]
    # The box of a tiny defect can come out inverted. It is still a defect.
    np.maximum(xyxy[:, 2:], xyxy[:, :2] + _LEAST_SIDE, out=xyxy[:, 2:])
    scores, class_ids = candidates.scores[order], candidates.class_ids[order]
    return Detections(xyxy, scores, class_ids, candidates.classes, capped, score=candidates.score)


def _survivors(candidates: Detections, order: np.ndarray, iou: float) -> np.ndarray:
    boxes = candidates.xyxy[order].astype(np.float64)
    extent = 4 * np.abs(boxes).max() + 1
    # OpenCV takes a corner and a size, and holds any two boxes without area to be the same.
    boxes[:, 2:] = np.maximum(boxes[:, 2:] - boxes[:, :2], _LEAST_SIDE)
    boxes[:, 0] += candidates.class_ids[order] * extent
    return order[cv2.dnn.NMSBoxes(boxes.tolist(), [1.0] * len(order), 0, iou)]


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

"""Measures how well detections match labels. Average precision follows COCO's definition."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.detections import Detections
from edgeinspect.core.manifest import DEFAULT_MIN_SCORE

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
CURVE_MIN_SCORE = 0.001
"""mAP needs detections down to this score, since the curve's tail counts."""


class Truth(Protocol):
    @property
    def xyxy(self) -> np.ndarray: ...
    @property
    def class_ids(self) -> np.ndarray: ...


@dataclass(frozen=True)
class ClassScore:
    name: str
    boxes: int
    """This counts the labelled boxes. A class with none is left out of the means."""
    ap50: float
    ap50_95: float
    found: int
    """This counts the labelled boxes that a detection at or above `min_score` matches at IoU 0.5."""
    false_alarms: int
    min_score: float
    best_min_score: float
    """This threshold has the highest F1."""
    precision_curve: np.ndarray = field(repr=False, compare=False)
    """This is the precision at each of RECALL_POINTS, at IoU 0.5."""

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.boxes, 1)

    def to_json(self) -> dict[str, Any]:
        figures = {"precision": self.precision, "recall": self.recall, "map50": self.ap50, "map50_95": self.ap50_95}
        return {
            "boxes": self.boxes,
            **{name: round(value, 5) if self.boxes else None for name, value in figures.items()},
            "found": self.found,
            "false_alarms": self.false_alarms,
            "min_score": self.min_score,
            "best_min_score": round(self.best_min_score, 4),
        }


@dataclass(frozen=True)
class Scores:
    """Holds the figures for each class, and their means over the classes that have labels."""

    classes: tuple[ClassScore, ...]

    def _mean(self, figure: str) -> float:
        values = [getattr(scored, figure) for scored in self.classes if scored.boxes]
        return sum(values) / max(len(values), 1)

    @property
    def precision(self) -> float:
        return self._mean("precision")

    @property
    def recall(self) -> float:
        return self._mean("recall")

    @property
    def map50(self) -> float:
        return self._mean("ap50")

    @property
    def map50_95(self) -> float:
        return self._mean("ap50_95")

    def to_json(self) -> dict[str, Any]:
        means = {name: round(getattr(self, name), 5) for name in ("precision", "recall", "map50", "map50_95")}
        return {**means, "classes": {scored.name: scored.to_json() for scored in self.classes}}


def match(ious: np.ndarray, thresholds: Sequence[float] = (0.5,)) -> np.ndarray:
    """Returns (detections, thresholds): the labelled box that each one matches, or -1. The best score comes first."""
    claims = np.full((len(ious), len(thresholds)), -1)
    rows, boxes = np.nonzero(ious >= min(thresholds))
    overlaps = ious[rows, boxes]
    order = np.lexsort((-boxes, -overlaps, rows))
    pairs = list(zip(rows[order].tolist(), boxes[order].tolist(), overlaps[order].tolist(), strict=True))
    for column, threshold in enumerate(thresholds):
        taken: set[int] = set()
        last_row = -1
        for row, box, overlap in pairs:
            if overlap >= threshold and row != last_row and box not in taken:
                claims[row, column] = box
                taken.add(box)
                last_row = row
    return claims


def same_class_ious(found: Truth, truth: Truth) -> np.ndarray:
    ious = iou_matrix(found.xyxy.astype(np.float64), truth.xyxy.astype(np.float64))
    return ious * (found.class_ids[:, None] == truth.class_ids)


def score(
    found: Sequence[Detections],
    truths: Sequence[Truth],
    classes: Sequence[str],
    min_scores: float | Sequence[float] | np.ndarray = DEFAULT_MIN_SCORE,
) -> Scores:
    """Scores one `Detections` for each truth. `min_scores` sets where precision and recall are read, not mAP."""
    thresholds = IOU_THRESHOLDS.tolist()
    hits = np.concatenate(
        [match(same_class_ious(image, truth), thresholds) >= 0 for image, truth in zip(found, truths, strict=True)]
    )
    scores = np.concatenate([image.scores for image in found])
    class_ids = np.concatenate([image.class_ids for image in found])
    boxes = np.bincount(np.concatenate([truth.class_ids for truth in truths]).astype(int), minlength=len(classes))
    order = np.argsort(-scores, kind="stable")
    scored = []
    for class_id, min_score in enumerate(np.broadcast_to(min_scores, len(classes)).tolist()):
        ranked = order[class_ids[order] == class_id]
        scored.append(_score_class(classes[class_id], hits[ranked], scores[ranked], int(boxes[class_id]), min_score))
    return Scores(tuple(scored))


def _score_class(name: str, hits: np.ndarray, scores: np.ndarray, boxes: int, min_score: float) -> ClassScore:
    right = np.cumsum(hits, axis=0)
    tried = np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate((right / tried[:, None])[::-1])[::-1]
    recall = right / max(boxes, 1)
    curves = np.array(
        [
            np.append(envelope[:, column], 0)[np.searchsorted(recall[:, column], RECALL_POINTS)]
            for column in range(len(IOU_THRESHOLDS))
        ]
    )
    kept = hits[scores >= min_score, 0]
    f1 = 2 * right[:, 0] / (tried + boxes)
    return ClassScore(
        name=name,
        boxes=boxes,
        ap50=float(curves[0].mean()),
        ap50_95=float(curves.mean()),
        found=int(kept.sum()),
        false_alarms=int((~kept).sum()),
        min_score=min_score,
        best_min_score=_threshold_below(scores, int(f1.argmax())) if f1.any() else min_score,
        precision_curve=curves[0],
    )


def _threshold_below(scores: np.ndarray, rank: int) -> float:
    """Returns a threshold half-way to the next detection, so that the one at `rank` is not on the edge."""
    return float(scores[rank] + (scores[rank + 1] if rank + 1 < len(scores) else 0)) / 2

"""What a detector found in one frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Detections:
    """Parallel arrays, best score first."""

    xyxy: np.ndarray
    """(n, 4) float32: left, top, right and bottom, in pixels of the source frame."""
    scores: np.ndarray
    """(n,) float32"""
    class_ids: np.ndarray
    """(n,) integer indices into `classes`."""
    classes: tuple[str, ...]
    capped: bool = False
    """There was more than the limit allows. These are the best, and their absence elsewhere proves nothing."""
    unfamiliar: str | None = None
    """Why the model cannot vouch for this picture. What it found stands, but finding nothing proves nothing."""

    @classmethod
    def empty(cls, classes: Sequence[str] = ()) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64), tuple(classes))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Detections":
        return replace(self, xyxy=self.xyxy[chosen], scores=self.scores[chosen], class_ids=self.class_ids[chosen])

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_ids.tolist()]

    def to_json(self) -> list[dict[str, Any]]:
        boxes = self.xyxy.astype(float).round(1).tolist()
        scores = self.scores.astype(float).round(4).tolist()
        return [
            {"label": label, "score": score, "xyxy": box}
            for label, score, box in zip(self.labels, scores, boxes, strict=True)
        ]

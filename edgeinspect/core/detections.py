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
    """True if there were more detections than the limit. These are the best, and others were left out."""
    unfamiliar: str | None = None
    """Says how the picture differs from the model's parts. Detections still count, but the part cannot be accepted."""
    score: float | None = None
    """The picture's highest score of any class, before thresholds. None if no model ran."""
    outlines: tuple[np.ndarray | None, ...] = ()
    """For each detection, the (k, 2) float32 points around it, or None for a plain box. Empty if none has any."""

    @classmethod
    def empty(cls, classes: Sequence[str] = (), score: float | None = None) -> "Detections":
        arrays = np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64)
        return cls(*arrays, tuple(classes), score=score)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Detections":
        outlines = tuple(self.outlines[index] for index in np.arange(len(self))[chosen]) if self.outlines else ()
        return replace(
            self,
            xyxy=self.xyxy[chosen],
            scores=self.scores[chosen],
            class_ids=self.class_ids[chosen],
            outlines=outlines,
        )

    @classmethod
    def joined(cls, parts: Sequence["Detections"], classes: tuple[str, ...]) -> "Detections":
        """All of `parts`, in their order, with each class numbered as in `classes`."""
        class_ids = [
            part.class_ids if part.classes == classes else np.array([*map(classes.index, part.labels)], np.int64)
            for part in parts
        ]
        outlined = any(part.outlines for part in parts)
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate(class_ids),
            classes,
            capped=any(part.capped for part in parts),
            unfamiliar=next((part.unfamiliar for part in parts if part.unfamiliar), None),
            score=max((part.score for part in parts if part.score is not None), default=None),
            outlines=tuple(outline for part in parts for outline in part.each_outline) if outlined else (),
        )

    def best_first(self) -> "Detections":
        return self[np.argsort(-self.scores, kind="stable")]

    @property
    def each_outline(self) -> tuple[np.ndarray | None, ...]:
        """One entry for each detection, even when all are plain boxes."""
        return self.outlines or (None,) * len(self)

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_ids.tolist()]

    def to_json(self) -> list[dict[str, Any]]:
        boxes = self.xyxy.astype(float).round(1).tolist()
        scores = self.scores.astype(float).round(4).tolist()
        return [
            {"label": label, "score": score, "xyxy": box}
            | ({} if outline is None else {"outline": outline.astype(float).round(1).tolist()})
            for label, score, box, outline in zip(self.labels, scores, boxes, self.each_outline, strict=True)
        ]

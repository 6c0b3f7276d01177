"""From a network's outputs to candidate boxes. Thresholding comes first, so the rest touches only a few cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.manifest import Manifest


class Layout(IntEnum):
    """How one output holds its candidates. The CUDA kernel uses the same numbers."""

    DISTANCES = 0
    """Ours: logits of shape (4 + classes, height, width)."""
    ANCHORS = 1
    """Ours: logits of shape (anchors * (5 + classes), height, width)."""
    CLASS_ROWS = 2
    """YOLOv8 and YOLO11: (4 + classes, candidates), as centre, size and scores."""
    OBJECTNESS = 3
    """YOLOv5: (candidates, 5 + classes), as centre, size, objectness and class scores."""
    FINAL = 4
    """YOLO26, or an export that includes NMS: (candidates, 6), as corners, score and class."""


@dataclass(frozen=True)
class Head:
    output: str
    layout: Layout
    stride: int = 1
    anchors: tuple[tuple[float, float], ...] = ()


class Thresholds:
    """The least score that counts, for each class."""

    def __init__(self, classes: Sequence[str], min_scores: Sequence[float]) -> None:
        self.classes = tuple(classes)
        self.scores = np.array(min_scores, np.float32)
        self.lowest = float(self.scores.min())
        # A little under the true logit, so that rounding never hides a score that is exactly at its threshold.
        odds = min(max(self.lowest, 1e-30), 0.9999)
        self.lowest_logit = float(np.log(odds / (1 - odds))) - 0.01


NOT_FINITE = "The network's output is not finite. The model or engine is broken: export or build it again."
_Cells = tuple[np.ndarray, np.ndarray]
"""Boxes, and each one's score for every class."""


def heads_of(manifest: Manifest) -> tuple[Head, ...]:
    layout = Layout.ANCHORS if manifest.head == "anchors" else Layout.DISTANCES
    return tuple(Head(level.output, layout, level.stride, level.anchors) for level in manifest.levels)


def decode(outputs: Mapping[str, np.ndarray], heads: Sequence[Head], thresholds: Thresholds) -> Detections:
    """One picture's candidates in the input's pixels, in no order. A box is listed once for each class that passes."""
    for output in outputs.values():
        if not np.isfinite(output).all():
            raise InferenceError(NOT_FINITE)
    if heads[0].layout is Layout.FINAL:
        return _final(outputs[heads[0].output].astype(np.float32, copy=False), thresholds)
    levels = (
        _READERS[head.layout](outputs[head.output].astype(np.float32, copy=False), head, thresholds) for head in heads
    )
    found = [cells for cells in levels if cells is not None]
    if not found:
        return Detections.empty(thresholds.classes)
    xyxy, scores = found[0] if len(found) == 1 else (np.concatenate(parts) for parts in zip(*found, strict=True))
    # The best class alone would let a harmless one hide a defect that scores a little less.
    boxes, class_ids = (scores >= thresholds.scores).nonzero()
    return Detections(xyxy[boxes], scores[boxes, class_ids], class_ids, thresholds.classes)


def check_units(found: Detections) -> None:
    """Another maker's output can have a known shape and other units, in which a defect would vanish or shrink."""
    if len(found) and (found.scores[0] > _ROUNDED_ONE or found.xyxy.max() < 2):
        raise InferenceError(
            "The network gave a score above 1, or boxes that are not in pixels. "
            "Export it to ONNX from its own checkpoint, not from another format."
        )


def _distances(logits: np.ndarray, head: Head, thresholds: Thresholds) -> _Cells | None:
    rows, columns = (logits[4:].max(axis=0) >= thresholds.lowest_logit).nonzero()
    if not len(rows):
        return None
    cells = logits[:, rows, columns]
    centres = np.array([columns, rows, columns, rows], np.float32) + np.float32(0.5)
    return ((centres + cells[:4] * _OUTWARDS) * np.float32(head.stride)).T, sigmoid(cells[4:].T)


def _anchors(logits: np.ndarray, head: Head, thresholds: Thresholds) -> _Cells | None:
    logits = logits.reshape(len(head.anchors), -1, *logits.shape[1:])
    anchors, rows, columns = (logits[:, 4] >= thresholds.lowest_logit).nonzero()
    if not len(rows):
        return None
    cells = sigmoid(logits[anchors, :, rows, columns])
    centres = (cells[:, :2] * 2 + (np.array([columns, rows], np.float32).T - np.float32(0.5))) * np.float32(head.stride)
    sizes = np.square(cells[:, 2:4] * 2) * np.array(head.anchors, np.float32)[anchors]
    objectness = cells[:, 4:5]
    return _corners(centres, sizes), objectness if len(thresholds.classes) == 1 else objectness * cells[:, 5:]


def _class_rows(table: np.ndarray, head: Head, thresholds: Thresholds) -> _Cells | None:
    cells = table.T[table[4:].max(axis=0) >= thresholds.lowest]
    return (_corners(cells[:, :2], cells[:, 2:4]), cells[:, 4:]) if len(cells) else None


def _objectness(table: np.ndarray, head: Head, thresholds: Thresholds) -> _Cells | None:
    cells = table[table[:, 4] >= thresholds.lowest]
    return (_corners(cells[:, :2], cells[:, 2:4]), cells[:, 4:5] * cells[:, 5:]) if len(cells) else None


def _final(table: np.ndarray, thresholds: Thresholds) -> Detections:
    class_ids = table[:, 5].astype(np.int64)
    if ((class_ids != table[:, 5]) | (class_ids < 0) | (class_ids >= len(thresholds.classes))).any():
        raise InferenceError(UNKNOWN_CLASS)
    # Exports that include NMS fill their unused rows with zeros.
    passed = (table[:, 4] >= thresholds.scores[class_ids]) & (table[:, 4] > 0)
    return Detections(table[:, :4], table[:, 4], class_ids, thresholds.classes, capped=bool(passed.all()))[passed]


def _corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = sizes * np.float32(0.5)
    return np.concatenate([centres - half, centres + half], axis=1)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-logits, np.float32(80))))


UNKNOWN_CLASS = "The network gave a class that its metadata does not name. Export it again."
# A quantised score can round a little past 1.
_ROUNDED_ONE = 1.05
_OUTWARDS = np.array([[-1], [-1], [1], [1]], np.float32)
_READERS = {
    Layout.DISTANCES: _distances,
    Layout.ANCHORS: _anchors,
    Layout.CLASS_ROWS: _class_rows,
    Layout.OBJECTNESS: _objectness,
}

"""From a network's outputs to candidate boxes. Thresholding comes first, so the rest touches only a few cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.core.manifest import Manifest
from edgeinspect.inference.box_kernels import kernels, own_array
from edgeinspect.inference.simd import address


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
    MAP = 5
    """Ours: logits of shape (classes, height, width). It holds no boxes: see maps.py."""

    @property
    def is_logits(self) -> bool:
        return self in (Layout.DISTANCES, Layout.ANCHORS, Layout.MAP)


@dataclass(frozen=True)
class HeadSpec:
    """Says how to read one output of a network."""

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
        self.lowest_logit = logit(min(self.lowest, 0.9999)) - 0.01


NOT_FINITE = "The network's output is not finite. The model or engine is broken: export or build it again."
_USUAL_ROOM = 256
"""More candidates than this take a second pass."""
_Cells = tuple[np.ndarray, np.ndarray]
"""Boxes, and each one's score for every class."""
_Level = tuple[_Cells | None, np.ndarray]
"""The cells that may pass a threshold, if any do, and the best score of all cells."""


def heads_of(manifest: Manifest) -> tuple[HeadSpec, ...]:
    layout = Layout[manifest.head.upper()]
    return tuple(HeadSpec(level.output, layout, level.stride, level.anchors) for level in manifest.levels)


def decode(outputs: Mapping[str, np.ndarray], heads: Sequence[HeadSpec], thresholds: Thresholds) -> Detections:
    """One picture's candidates in the input's pixels, in no order. A box is listed once for each class that passes."""
    if heads[0].layout is not Layout.DISTANCES or len(outputs) > len(heads):  # Their kernel checks those levels.
        check_finite(outputs)
    if heads[0].layout is Layout.DISTANCES:
        return _distances(outputs, heads, thresholds)
    tensors = [outputs[head.output].astype(np.float32, copy=False) for head in heads]
    if heads[0].layout is Layout.FINAL:
        return _final(tensors[0], thresholds)
    levels = [_READERS[head.layout](each, head, thresholds) for each, head in zip(tensors, heads, strict=True)]
    best = max(0.0, *(float(score) for _, score in levels))
    found = [cells for cells, _ in levels if cells is not None]
    if not found:
        return Detections.empty(thresholds.classes, best)
    xyxy, scores = found[0] if len(found) == 1 else (np.concatenate(parts) for parts in zip(*found, strict=True))
    # The best class alone would let a harmless one hide a defect that scores a little less.
    boxes, class_ids = (scores >= thresholds.scores).nonzero()
    return Detections(xyxy[boxes], scores[boxes, class_ids], class_ids, thresholds.classes, score=best)


def check_finite(outputs: Mapping[str, np.ndarray]) -> None:
    if not all(np.isfinite(output).all() for output in outputs.values()):
        raise InferenceError(NOT_FINITE)


def check_units(found: Detections) -> None:
    """Another maker's output can have a known shape and other units, in which a defect would vanish or shrink."""
    if len(found) and (found.scores[0] > _ROUNDED_ONE or found.xyxy.max() < 2):
        raise InferenceError(
            "The network gave a score above 1, or boxes that are not in pixels. "
            "Export it to ONNX from its own checkpoint, not from another format."
        )


def _distances(
    outputs: Mapping[str, np.ndarray], heads: Sequence[HeadSpec], thresholds: Thresholds, room: int = _USUAL_ROOM
) -> Detections:
    xyxy, scores, class_ids = np.empty((room, 4), np.float32), np.empty(room, np.float32), np.zeros(room + 1, np.int64)
    tally, classes = np.array([-math.inf, thresholds.lowest_logit, 0], np.float32), len(thresholds.scores)
    append = partial(
        kernels().distances,
        classes=classes,
        min_scores=address(thresholds.scores),
        tally=address(tally),
        room=room,
        xyxy=address(xyxy),
        scores=address(scores),
        class_ids=address(class_ids),
    )
    for head in heads:
        logits = own_array(outputs[head.output], np.float32)
        rows, height, width = logits.shape
        if rows != 4 + classes:
            raise InferenceError(UNKNOWN_CLASS)
        centres = _cell_centres(height, width)
        append(logits=address(logits), cells=height * width, centres=address(centres), stride=head.stride)
    count, best = class_ids.item(room), tally.item(2)
    if math.isnan(best):
        raise InferenceError(NOT_FINITE)
    if count > room:
        return _distances(outputs, heads, thresholds, count)
    return Detections(xyxy[:count], scores[:count], class_ids[:count], thresholds.classes, score=best)


@lru_cache(maxsize=64)
def _cell_centres(height: int, width: int) -> np.ndarray:
    y, x = np.indices((height, width)).reshape(2, -1) + 0.5
    return np.ascontiguousarray(np.transpose([x, y, x, y]), np.float32)


def _anchors(logits: np.ndarray, head: HeadSpec, thresholds: Thresholds) -> _Level:
    logits = logits.reshape(len(head.anchors), -1, *logits.shape[1:])
    objectness, one_class = logits[:, 4], len(thresholds.classes) == 1
    # No score is above its cell's objectness, so only cells that exceed this one's score can be the best.
    anchor, row, column = np.unravel_index(objectness.argmax(), objectness.shape)
    first = sigmoid(logits[anchor, 4:, row, column])
    bound = logit(first[0] if one_class else first[0] * first[1:].max()) - 0.01
    chosen = objectness >= min(thresholds.lowest_logit, bound, objectness[anchor, row, column])
    anchors, rows, columns = np.unravel_index(np.flatnonzero(chosen), chosen.shape)
    cells = sigmoid(logits[anchors, :, rows, columns])
    scores = cells[:, 4:5] if one_class else cells[:, 4:5] * cells[:, 5:]
    if (best := scores.max()) < thresholds.lowest:
        return None, best
    centres = (cells[:, :2] * 2 + (np.array([columns, rows], np.float32).T - np.float32(0.5))) * np.float32(head.stride)
    sizes = np.square(cells[:, 2:4] * 2) * np.array(head.anchors, np.float32)[anchors]
    return (_corners(centres, sizes), scores), best


def _class_rows(table: np.ndarray, head: HeadSpec, thresholds: Thresholds) -> _Level:
    best_class = table[4:].max(axis=0)
    cells = table.T[best_class >= thresholds.lowest]
    return (_corners(cells[:, :2], cells[:, 2:4]), cells[:, 4:]) if len(cells) else None, best_class.max()


def _objectness(table: np.ndarray, head: HeadSpec, thresholds: Thresholds) -> _Level:
    objectness = np.ascontiguousarray(table[:, 4])
    first = table[objectness.argmax()]
    cells = table[objectness >= min(thresholds.lowest, first[4] * first[5:].max(), first[4])]
    scores = cells[:, 4:5] * cells[:, 5:]
    best = scores.max()
    return (_corners(cells[:, :2], cells[:, 2:4]), scores) if best >= thresholds.lowest else None, best


def _final(table: np.ndarray, thresholds: Thresholds) -> Detections:
    class_ids = table[:, 5].astype(np.int64)
    if ((class_ids != table[:, 5]) | (class_ids < 0) | (class_ids >= len(thresholds.classes))).any():
        raise InferenceError(UNKNOWN_CLASS)
    # Exports that include NMS fill their unused rows with zeros.
    passed = (table[:, 4] >= thresholds.scores[class_ids]) & (table[:, 4] > 0)
    best = float(table[:, 4].max(initial=0))
    return Detections(table[:, :4], table[:, 4], class_ids, thresholds.classes, bool(passed.all()), score=best)[passed]


def _corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = sizes * np.float32(0.5)
    return np.concatenate([centres - half, centres + half], axis=1)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-logits, np.float32(80))))


def logit(score: float) -> float:
    """The inverse of `sigmoid`, finite even for 0 and 1."""
    bounded = min(max(float(score), 1e-30), 1 - 1e-7)
    return math.log(bounded / (1 - bounded))


UNKNOWN_CLASS = "The network gave a class that its metadata does not name. Export it again."
# A quantised score can round a little past 1.
_ROUNDED_ONE = 1.05
_READERS = {
    Layout.ANCHORS: _anchors,
    Layout.CLASS_ROWS: _class_rows,
    Layout.OBJECTNESS: _objectness,
}

"""Shows where a detector goes wrong: the classes that it confuses, and its worst pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import cv2
import numpy as np

from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import Truth, match, same_class_ious
from edgeinspect.evaluation.runs import Run, read_image
from edgeinspect.records.drawing import draw_label

MISSES_SHOWN, FALSE_ALARMS_SHOWN, SHEET_COLUMNS = 15, 5, 5
CELL_PX, CAPTION_PX, LEAST_VIEW_PX = 320, 40, 200
LABELLED_BGR, DETECTED_BGR, PAPER_BGR = (66, 228, 240), (233, 180, 86), (255, 255, 255)


@dataclass(frozen=True)
class Mistake:
    kind: str
    label: str
    score: float
    """For a miss, this is the best score that the detector gave the box."""
    xyxy: np.ndarray
    image: LabelledImage
    reported: Detections

    def to_json(self) -> dict[str, Any]:
        box = self.xyxy.astype(float).round(1).tolist()
        return {
            "kind": self.kind,
            "image": str(self.image.path),
            "label": self.label,
            "score": round(self.score, 4),
            "xyxy": box,
        }


def confusion(found: Sequence[Detections], truths: Sequence[Truth], classes: int) -> np.ndarray:
    """Counts boxes by labelled class (rows) and detected class (columns). The last of each is the background."""
    counts = np.zeros((classes + 1, classes + 1), int)
    for detections, truth in zip(found, truths, strict=True):
        # Right answers claim their boxes first, so that the diagonal agrees with recall.
        claims = match(same_class_ious(detections, truth))[:, 0]
        ious = iou_matrix(detections.xyxy, truth.xyxy)
        ious[claims >= 0] = ious[:, claims[claims >= 0]] = 0
        claims = np.maximum(claims, match(ious)[:, 0])
        np.add.at(counts, (np.append(truth.class_ids, classes)[claims], detections.class_ids), 1)
        np.add.at(counts[:, -1], np.delete(truth.class_ids, claims[claims >= 0]), 1)
    return counts


def worst_mistakes(run: Run, images: Sequence[LabelledImage], classes: Sequence[str]) -> list[Mistake]:
    """Returns the labelled boxes that the detector missed by most, then its highest-scoring false alarms."""
    misses, false_alarms = [], []
    for faint, reported, image in zip(run.faint, run.reported, images, strict=True):
        claims = match(same_class_ious(reported, image))[:, 0]
        best = ((same_class_ious(faint, image) >= 0.5) * faint.scores[:, None]).max(axis=0, initial=0)
        for box in set(range(len(image.xyxy))).difference(claims.tolist()):
            label = classes[image.class_ids[box]]
            misses.append(Mistake("missed", label, float(best[box]), image.xyxy[box], image, reported))
        for row in np.flatnonzero(claims < 0):
            label, score = classes[reported.class_ids[row]], float(reported.scores[row])
            false_alarms.append(Mistake("false alarm", label, score, reported.xyxy[row], image, reported))
    # Worst of all is a bad part on which nothing is found, for it would be accepted.
    misses.sort(key=lambda miss: (len(miss.reported) > 0, miss.score))
    # Classes take turns, or the hardest would fill the sheet.
    turns: dict[str, Iterator[int]] = defaultdict(count)
    misses = [miss for _, miss in sorted(((next(turns[m.label]), m) for m in misses), key=lambda pair: pair[0])]
    false_alarms.sort(key=lambda alarm: -alarm.score)
    return misses[:MISSES_SHOWN] + false_alarms[:FALSE_ALARMS_SHOWN]


def draw_sheet(mistakes: Sequence[Mistake]) -> np.ndarray:
    """Draws a BGR contact sheet, with a close-up of each mistake."""
    rows = -(-len(mistakes) // SHEET_COLUMNS)
    pitch_x, pitch_y = CELL_PX + 6, CELL_PX + CAPTION_PX + 6
    sheet = np.full((CAPTION_PX + rows * pitch_y, SHEET_COLUMNS * pitch_x, 3), 255, np.uint8)
    draw_label(sheet[:CAPTION_PX, :800], "labelled", (4, 28), LABELLED_BGR)
    draw_label(sheet[:CAPTION_PX, :800], "detected", (100, 28), DETECTED_BGR)
    for number, mistake in enumerate(mistakes):
        row, column = divmod(number, SHEET_COLUMNS)
        _draw_cell(sheet[CAPTION_PX + row * pitch_y :, column * pitch_x :][: CELL_PX + CAPTION_PX, :CELL_PX], mistake)
    return sheet


def _draw_cell(cell: np.ndarray, mistake: Mistake) -> None:
    size, corners = np.array(mistake.image.size), mistake.xyxy.reshape(2, 2)
    view = np.minimum(max(1.6 * np.ptp(corners, axis=0).max(), LEAST_VIEW_PX), size).astype(int)
    left, top = np.clip(corners.mean(axis=0) - view / 2, 0, size - view).astype(int)
    scale = CELL_PX / view.max()
    crop = read_image(mistake.image).to_bgr()[top : top + view[1], left : left + view[0]]
    width, height = np.maximum(view * scale, 1).astype(int).tolist()
    close_up = cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    chosen_bgr = LABELLED_BGR if mistake.kind == "missed" else DETECTED_BGR
    layers = ((mistake.image.xyxy, LABELLED_BGR, 1), (mistake.reported.xyxy, DETECTED_BGR, 1), (corners, chosen_bgr, 3))
    for boxes, colour, thickness in layers:
        for start, end in ((boxes.reshape(-1, 2, 2) - (left, top)) * scale).round().astype(int).tolist():
            cv2.rectangle(close_up, start, end, colour, thickness)
    cell[:height, :width] = close_up
    draw_label(cell, f"{mistake.kind}: {mistake.label} {mistake.score:.2f}", (0, CELL_PX + 18), chosen_bgr)
    draw_label(cell, mistake.image.path.name, (0, CELL_PX + 36), PAPER_BGR)

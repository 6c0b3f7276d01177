"""Draws detections for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.frames import Picture
from edgeinspect.core.verdicts import View

# Okabe and Ito's palette, which colour-blind people can tell apart, as BGR.
_COLOURS = ((0, 159, 230), (233, 180, 86), (66, 228, 240), (167, 121, 204), (115, 158, 0), (0, 94, 213), (178, 114, 0))
_MARK_COLOUR = (255, 255, 140)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def class_colour(class_id: int) -> tuple[int, int, int]:
    """Returns the class's colour as BGR."""
    return _COLOURS[class_id % len(_COLOURS)]


def draw_label(bgr: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, int, int]) -> None:
    """Draws black text on a coloured tag whose bottom left is `at`, moved inside the picture if needed."""
    size = max(0.35, max(bgr.shape[:2]) / 1600)
    weight = max(1, round(size * 1.5))
    (width, height), descent = cv2.getTextSize(text, _FONT, size, weight)
    left, bottom = max(0, min(at[0], bgr.shape[1] - width - 4)), max(at[1], height + descent + 2)
    cv2.rectangle(bgr, (left, bottom - height - descent - 2), (left + width + 4, bottom), colour, cv2.FILLED)
    cv2.putText(bgr, text, (left + 2, bottom - descent), _FONT, size, (0, 0, 0), weight, cv2.LINE_AA)


def draw_detections(bgr: np.ndarray, detections: Detections, scale: float = 1.0) -> None:
    """Draws in place, the best on top. `scale` is the picture's size over that of the source frame."""
    thickness = max(1, round(max(bgr.shape[:2]) / 500))
    for index in reversed(range(len(detections))):
        left, top, right, bottom = (round(float(edge) * scale) for edge in detections.xyxy[index])
        class_id = int(detections.class_ids[index])
        if (outline := detections.each_outline[index]) is None:
            cv2.rectangle(bgr, (left, top), (right, bottom), class_colour(class_id), thickness)
        else:
            points = (outline * scale).round().astype(np.int32)
            cv2.polylines(bgr, [points], True, class_colour(class_id), thickness, cv2.LINE_AA)
        text = f"{detections.classes[class_id]} {detections.scores[index]:.2f}"
        draw_label(bgr, text, (left, top), class_colour(class_id))


def draw_marks(bgr: np.ndarray, view: View, values: Sequence[ValueInfo]) -> None:
    """Draws in place what the view's tools measured and read, on a picture of the frame's size."""
    thickness = max(1, round(max(bgr.shape[:2]) / 800))
    texts = {info.name: f"{info.name} {info.in_words(view.values.get(info.name))}" for info in values}
    for name, line in view.marks.items():
        points = np.round(line).astype(np.int32)
        cv2.polylines(bgr, [points], isClosed=False, color=_MARK_COLOUR, thickness=thickness, lineType=cv2.LINE_AA)
        if name in texts:
            text = texts[name].encode("ascii", errors="replace").decode().replace("\0", " ")  # The font has no more.
            draw_label(bgr, text[:60], tuple(points.min(axis=0).tolist()), _MARK_COLOUR)


def annotated(picture: Picture, detections: Detections, longest_side: int | None = None) -> np.ndarray:
    """Returns a new BGR picture with its boxes, shrunk if it is larger than `longest_side`."""
    bgr = picture.to_bgr()
    scale = min(1.0, longest_side / max(picture.size)) if longest_side else 1.0
    size = tuple(max(1, round(side * scale)) for side in picture.size)
    bgr = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)
    draw_detections(bgr, detections, scale)
    return bgr

"""Draws detections for people to look at."""

import cv2
import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture

# Okabe and Ito's palette, which colour-blind people can tell apart, as BGR.
_COLOURS = ((0, 159, 230), (233, 180, 86), (66, 228, 240), (167, 121, 204), (115, 158, 0), (0, 94, 213), (178, 114, 0))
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


def annotated(picture: Picture, detections: Detections, longest_side: int | None = None) -> np.ndarray:
    """Returns a new BGR picture with its boxes, shrunk if it is larger than `longest_side`."""
    bgr = picture.to_bgr()
    scale = min(1.0, longest_side / max(picture.size)) if longest_side else 1.0
    size = tuple(max(1, round(side * scale)) for side in picture.size)
    bgr = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)
    draw_detections(bgr, detections, scale)
    return bgr

"""Makes pictures of a wrongly judged part that are small enough to embed in a report."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np

from edgeinspect.evaluation.acceptance.trial import JudgedPart
from edgeinspect.sources.files import read_frame

_MIN_CLOSE_UP_PX = 96
_JPEG_QUALITY = 80

_Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Figure:
    """A figure is a crop of one view. The report draws the boxes over it, so all is in the view's own pixels."""

    jpeg_base64: str
    window: tuple[int, int, int, int]
    """The window is left, top, width and height."""
    labelled: list[_Box]
    found: list[_Box]


def figures_of(part: JudgedPart, pixel_format: str | None, longest_side_px: int) -> list[Figure]:
    """Returns the first wrong shot's views that have boxes, or else all. A small defect gets a close-up too."""
    shot = part.wrong_shots[0]
    labelled = {image.path: image.xyxy.tolist() for image in part.known.labels}
    views = [
        (path, labelled.get(path, []), view.detections.xyxy.tolist())
        for path, view in zip(shot.files, shot.views, strict=False)
    ]
    figures = []
    for path, truth, found in [view for view in views if view[1] or view[2]] or views:
        if (picture := read_frame(path, pixel_format).picture) is None:
            continue
        bgr = picture.to_bgr()
        windows = [(0, 0, *picture.size), *_close_ups((truth + found)[:1], picture.size)]
        figures += [Figure(_jpeg_base64(bgr, window, longest_side_px), window, truth, found) for window in windows]
    return figures


def _close_ups(boxes: list[_Box], size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    windows = []
    for corners in np.reshape(boxes, (-1, 2, 2)):
        side = int(max(2 * np.ptp(corners, axis=0).max(), _MIN_CLOSE_UP_PX))
        if side <= min(max(size) / 2, min(size)):
            left, top = np.clip(corners.mean(axis=0) - side / 2, 0, np.subtract(size, side)).astype(int).tolist()
            windows.append((left, top, side, side))
    return windows


def _jpeg_base64(bgr: np.ndarray, window: tuple[int, int, int, int], longest_side_px: int) -> str:
    left, top, width, height = window
    scale = min(1, longest_side_px / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    shrunk = cv2.resize(bgr[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA)
    return base64.b64encode(cv2.imencode(".jpg", shrunk, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].data).decode()

"""Runs Ultralytics, alone and under SAHI, as their documentation shows."""

import sys
import time
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from typing import Any

import cv2
import numpy as np

from benchmarks.peers.worker import serve

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
_frame = cache(np.load)


@cache
def _buffers(path: str) -> Iterator[np.ndarray]:
    return cycle([np.load(path) for _ in range(4)])


@cache
def _model(path: str) -> Any:
    from ultralytics import YOLO

    return YOLO(path, task="detect")


def predict(model: str, bgr: np.ndarray, **options: Any) -> Any:
    return _model(model).predict(bgr, **{"conf": 0.25, "iou": 0.45, "device": "cpu", "verbose": False, **options})[0]


@cache
def _pylon_converter() -> Any:
    from pypylon import pylon

    converter = pylon.ImageFormatConverter()
    converter.OutputPixelFormat = pylon.PixelType_BGR8packed
    return converter


def demosaic_with(mosaic: np.ndarray, how: str) -> np.ndarray:
    if how == "opencv":
        return cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR)
    from pypylon import pylon

    raw = pylon.PylonImage()
    raw.AttachMemoryView(mosaic.data, pylon.PixelType_BayerRG8, mosaic.shape[1], mosaic.shape[0], 0)
    return _pylon_converter().Convert(raw).GetArray()


def bayer_to_boxes(model: str, frame: str, demosaic: str, **options: Any) -> dict[str, float]:
    """Turns a BayerRG8 frame into boxes on the host. "network" is Ultralytics' own figure."""
    result = predict(model, demosaic_with(next(_buffers(frame)), demosaic), **options)
    result.boxes.data.cpu().numpy()
    return {"network": result.speed["inference"]}


def image_to_boxes(model: str, picture: str) -> None:
    predict(model, _frame(picture)).boxes.data.cpu().numpy()


def boxes(model: str, picture: str, **options: Any) -> list[list[float]]:
    """Returns rows of left, top, right, bottom, score and class."""
    return predict(model, np.load(picture), **options).boxes.data.tolist()


@cache
def _sahi_model(path: str, size: int) -> Any:
    from sahi import AutoDetectionModel

    return AutoDetectionModel.from_pretrained(
        "ultralytics", model=_model(path), confidence_threshold=0.25, device="cpu", image_size=size
    )


def sliced(model: str, frame: str, size: int, overlap: float) -> dict[str, float]:
    from sahi.predict import get_sliced_prediction
    from sahi.slicing import get_slice_bboxes

    picture, detector = _frame(frame), _sahi_model(model, size)
    grid = {"slice_height": size, "slice_width": size, "overlap_height_ratio": overlap, "overlap_width_ratio": overlap}
    started = time.perf_counter()
    get_sliced_prediction(picture, detector, **grid, perform_standard_pred=False, verbose=0)
    return {"total": (time.perf_counter() - started) * 1000, "tiles": len(get_slice_bboxes(*picture.shape[:2], **grid))}


if __name__ == "__main__":
    serve(bayer_to_boxes, image_to_boxes, boxes, sliced)

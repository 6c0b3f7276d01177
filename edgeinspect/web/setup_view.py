"""A camera's picture with what one needs to set its focus and exposure."""

import base64
import time
from dataclasses import asdict
from typing import Any

import cv2

from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.records.picture_files import SCREEN_SIDE, encode_jpeg

HISTOGRAM_BINS = 64


def describe(frame: Frame, loupe_at: tuple[float, float], loupe_size: tuple[int, int]) -> dict[str, Any]:
    """The loupe shows the sensor's own pixels around a point, which is given in fractions of the picture."""
    from edgeinspect.decision.picture_checks import measure

    picture, age_s = frame.picture, time.perf_counter() - frame.arrived_at
    assert picture
    bgr = picture.to_bgr()
    height, width = bgr.shape[:2]
    left, top = (
        max(min(round(at * whole) - side // 2, whole - side), 0)
        for at, side, whole in zip(loupe_at, loupe_size, (width, height), strict=True)
    )
    loupe = bgr[top : top + loupe_size[1], left : left + loupe_size[0]]
    histogram = cv2.calcHist([cv2.cvtColor(bgr[::4, ::4], cv2.COLOR_BGR2GRAY)], [0], None, [HISTOGRAM_BINS], [0, 256])
    return {
        "age_s": round(age_s, 2),
        "size": [width, height],
        "pixel_format": picture.pixel_format.name,
        "stats": asdict(measure(picture)),
        "histogram": (histogram.ravel().astype(float) / float(histogram.sum())).round(5).tolist(),
        "picture": _data_url(Picture(bgr, PIXEL_FORMATS["BGR8"])),
        "loupe": _data_url(Picture(loupe, PIXEL_FORMATS["BGR8"])),
        "loupe_xyxy": [left, top, left + loupe.shape[1], top + loupe.shape[0]],
    }


def _data_url(picture: Picture) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(picture, SCREEN_SIDE)).decode()

"""Opens an OpenCV capture quietly."""

import os
from collections.abc import Sequence

import cv2

_ERRORS_ONLY = 2


def open_capture(name: str, backend: int, options: Sequence[int] = ()) -> cv2.VideoCapture:
    """The libraries would write to the log at each try to reconnect, and may quote an address with its password."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    getattr(cv2.utils, "logging", cv2).setLogLevel(_ERRORS_ONLY)  # OpenCV 4 has it at the top.
    return cv2.VideoCapture(name, backend, list(options))

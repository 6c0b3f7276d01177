"""What each kind of camera adds to a frame, beside its library's own loop. The target is under 0.3 ms.

The figure is the CPU time of all Python threads, for each frame, the median of several turns. Each bare loop ends with
the pixels in Python's hands, so GStreamer's and OpenCV's include one copy. The cameras are those of the tests: Basler's
emulator, Aravis's fake camera and an RTSP server on loopback, and GStreamer's test source.
"""

import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from ctypes import byref, c_size_t
from functools import partial
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import arguments, print_table
from edgeinspect.config.camera import CameraConfig
from edgeinspect.sources.camera import open_camera

Loop = Callable[[], AbstractContextManager[Callable[[], object]]]
"""A loop opens a camera, and gives the function that takes its next frame."""

PIPELINE = "videotestsrc is-live=true pattern=black ! video/x-raw,format=NV12,width=1920,height=1080,framerate=60/1"


def python_cpu_s() -> float:
    return sum(time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0)) for thread in threading.enumerate())


def ms_a_frame(loop: Loop, frames: int) -> float:
    with loop() as next_frame:
        for _ in range(10):
            next_frame()
        started = python_cpu_s()
        for _ in range(frames):
            next_frame()
        return (python_cpu_s() - started) / frames * 1000


@contextmanager
def opened(**settings: Any) -> Iterator[Any]:
    with closing(open_camera(CameraConfig(**settings))) as camera:
        camera.start()
        yield camera


@contextmanager
def ours(**settings: Any) -> Iterator[Callable[[], object]]:
    with opened(**settings) as camera:
        yield partial(camera.grab, 5)


@contextmanager
def bare_pylon(**settings: Any) -> Iterator[Callable[[], object]]:
    with opened(**settings) as camera:
        yield lambda: camera._camera.RetrieveResult(5000).GetMemoryView()


@contextmanager
def bare_aravis(**settings: Any) -> Iterator[Callable[[], object]]:
    with opened(**settings) as camera:
        arv, stream = camera._stream.arv, camera._stream._handle

        def next_frame() -> None:
            buffer = arv.stream_timeout_pop_buffer(stream, 5_000_000)
            arv.buffer_get_data(buffer, byref(c_size_t()))
            arv.stream_push_buffer(stream, buffer)

        yield next_frame


@contextmanager
def bare_gstreamer() -> Iterator[Callable[[], object]]:
    from edgeinspect.sources.live.gstreamer import GStreamerReader

    with closing(GStreamerReader(PIPELINE)) as reader:
        gst = reader._gst

        def next_frame() -> None:
            sample = gst.app_sink_try_pull_sample(reader._sink, 5 * 10**9)
            buffer = gst.sample_get_buffer(sample)
            pixels = np.empty(gst.buffer_get_size(buffer), np.uint8)
            gst.buffer_extract(buffer, 0, pixels.ctypes.data, len(pixels))
            gst.mini_object_unref(sample)

        yield next_frame


@contextmanager
def bare_opencv(name: str, backend: int, options: list[int]) -> Iterator[Callable[[], object]]:
    capture = cv2.VideoCapture(name, backend, options)
    try:
        yield capture.read
    finally:
        capture.release()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--webcam", metavar="/dev/videoN", help="Also measure this real webcam.")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--frames", type=int, default=90, help="In each turn.")
    asked = parser.parse_args()
    os.environ["PYLON_CAMEMU"] = "1"
    from tests.sources.test_genicam import fake_camera
    from tests.sources.test_rtsp import Server

    with fake_camera() as fake, closing(Server()) as server:
        basler, gige = {"device": "basler0", "rate_hz": 100}, {"device": fake.device, "rate_hz": 100}
        rtsp = partial(bare_opencv, server.address, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        loops: dict[str, tuple[Loop, Loop]] = {
            "Basler": (partial(ours, **basler), partial(bare_pylon, **basler)),
            "GenICam, 512x512": (partial(ours, **gige), partial(bare_aravis, **gige)),
            "GStreamer, 1080p NV12": (partial(ours, device=f"gst:{PIPELINE}"), bare_gstreamer),
            "RTSP, 160x120 JPEG": (partial(ours, device=server.address), rtsp),
        }
        if asked.webcam:
            raw = partial(bare_opencv, asked.webcam, cv2.CAP_V4L2, [cv2.CAP_PROP_CONVERT_RGB, 0])
            loops["Webcam"] = (partial(ours, device=asked.webcam), raw)
        rows = []
        for name, pair in loops.items():
            turns = [[ms_a_frame(loop, asked.frames) for loop in pair] for _ in range(asked.turns)]
            ours_ms, bare_ms = map(statistics.median, zip(*turns, strict=True))
            rows.append((name, bare_ms, ours_ms, ours_ms - bare_ms))
    print_table("CPU time for each frame, in ms", ("Camera", "Bare library", "edgeinspect", "Added"), rows)


if __name__ == "__main__":
    main()

"""A network camera's RTSP stream, decoded by OpenCV's FFmpeg."""

import math
import os
from time import perf_counter, thread_time

import cv2

from edgeinspect.config.camera_logins import with_passwords
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.live.camera import SILENCE_S, Reader, StreamCamera
from edgeinspect.sources.live.opencv import open_capture

_OPEN_TIMEOUT_S = 5
_DRIFT = 2e-4
"""Two quartz clocks differ by less than this share."""
_STEADY_FRAMES = 3
_BUSY_SHARE = 0.9


class StreamClock:
    """Puts a stream's own times on our clock. The frame that came soonest sets the offset, so a queue shows as age."""

    def __init__(self) -> None:
        self._offset_s, self._last_s = math.inf, 0.0

    def local_time(self, stream_s: float, arrived_at: float) -> float:
        drift_s, self._last_s = max(stream_s - self._last_s, 0) * _DRIFT, stream_s
        self._offset_s = min(self._offset_s + drift_s, arrived_at - stream_s)
        return stream_s + self._offset_s


class RtspReader(Reader):
    def __init__(self, address: str) -> None:
        # Over UDP a lost packet smears the picture, and OpenCV does not say so.
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_S * 1000, cv2.CAP_PROP_READ_TIMEOUT_MSEC]
        # Each further decoding thread would hold back one frame.
        options = [*timeouts, SILENCE_S * 1000, cv2.CAP_PROP_N_THREADS, 1]
        scheme, _, rest = with_passwords(address).partition(":")
        self._capture = open_capture(f"{scheme.lower()}:{rest}", cv2.CAP_FFMPEG, options)
        if not self._capture.isOpened():
            raise CameraError("it gives no stream. Check its address, user name and password")
        self._clock = StreamClock()
        try:
            self._catch_up()
        except CameraError:
            self.close()
            raise

    def advance(self) -> float:
        if not self._capture.grab():
            raise CameraError("its stream has stopped")
        return self._clock.local_time(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, perf_counter())

    def picture(self) -> Picture:
        if (bgr := self._capture.retrieve()[1]) is None:
            raise ImageError("its picture could not be decoded")
        return Picture(bgr, PIXEL_FORMATS["BGR8"])

    def close(self) -> None:
        self._capture.release()

    def _catch_up(self) -> None:
        """Reads past the frames that queued while it connected. Until then the clock takes old frames for new."""
        steady, last_stream_s, last_at = 0, 0.0, math.inf
        give_up_at, first_cpu_s = perf_counter() + SILENCE_S, thread_time()
        while steady < _STEADY_FRAMES and perf_counter() < give_up_at:
            cpu_s = thread_time()
            self.advance()
            stream_s, now = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, perf_counter()
            # A slow decoder also gives frames at the stream's pace, but it never waits for one.
            waited = thread_time() - cpu_s < _BUSY_SHARE * (now - last_at)
            steady = steady + 1 if waited and now - last_at > 0.9 * (stream_s - last_stream_s) else 0
            last_stream_s, last_at = stream_s, now
        if steady < _STEADY_FRAMES and thread_time() - first_cpu_s > _BUSY_SHARE * SILENCE_S:
            raise CameraError("its stream comes faster than it can be decoded. Lower its resolution or rate")


class RtspCamera(StreamCamera):
    kind = "an RTSP stream"
    latency_ms = 400

    def _connect(self) -> Reader:
        return RtspReader(self.device)

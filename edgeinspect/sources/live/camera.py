"""Makes a `Camera` of a source that always runs and queues old frames.

A thread keeps the source's queue empty. A software trigger takes the first frame whose exposure began after it.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from contextlib import closing
from dataclasses import replace
from time import perf_counter
from typing import ClassVar

import numpy as np

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.sources.camera import Camera

SILENCE_S = 3
"""A source that sends nothing for this long, or whose frames are this old, is lost."""
_LATE_S = 1
_OPTIONAL_KEYS = (
    *("features_file", "features", "pixel_format", "exposure_us", "gain_db"),
    *("window", "resolution", "rate_hz", "emulator_images"),
)


class Reader(ABC):
    """One connection to a source, used by one thread at a time."""

    @abstractmethod
    def advance(self) -> float:
        """Waits for the next frame and returns its time on `perf_counter`'s clock. Raises CameraError if none comes."""

    @abstractmethod
    def picture(self) -> Picture:
        """Returns that frame in memory of its own. Raises ImageError if it is damaged."""

    @abstractmethod
    def close(self) -> None: ...


class StreamCamera(Camera):
    kind: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ()
    """The optional keys of the config that it can apply."""
    latency_ms: ClassVar[float]
    """How long after its exposure a frame usually gets its time. A line that triggers must give the camera's own."""

    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        self.config, self.buffers = config, max(config.buffers, least_buffers)
        self.device = self._find()
        self.trigger = config.trigger or "free"
        self._check_settings()
        self._latency_s = (self.latency_ms if config.latency_ms is None else config.latency_ms) / 1000
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._frames: deque[Frame] = deque()
        self._count = 0
        self._wanted_after = math.inf
        self._failure: str | None = None
        self.open()

    def _find(self) -> str:
        """Returns the name that opens this very camera again."""
        return self.config.device

    @abstractmethod
    def _connect(self) -> Reader:
        """Opens the source with the config's settings, or raises CameraError."""

    def __str__(self) -> str:
        width, height = self._blank.size
        return f"{self.device} ({self.kind}), {width}x{height} {self.pixel_format.name}, {self.trigger} trigger"

    def open(self) -> None:
        self.close()
        try:
            reader = self._connect()
            try:
                taken_at, picture = self._first_picture(reader)
            except BaseException:
                reader.close()
                raise
        except (CameraError, ImageError) as error:
            raise CameraError(f"Camera {self.device}: {str(error).rstrip('.')}.") from None
        self._blank = replace(picture, pixels=np.zeros_like(picture.pixels))
        self.pixel_format = picture.pixel_format
        with self._changed:
            self._want(math.inf)
            self._failure = None
            self._thread = threading.Thread(target=self._read, args=(reader, taken_at), name=self.kind, daemon=True)
            self._thread.start()

    def start(self) -> None:
        with self._changed:
            self.check_connected()
            self._want(perf_counter() if self.trigger == "free" else math.inf)

    def grab(self, timeout_s: float) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._failure, timeout_s)
            if self._frames:
                return self._frames.popleft()
            self.check_connected()
            return None

    def capture(self, timeout_s: float) -> Frame:
        if self.trigger == "free":
            return self.grab(timeout_s) or self.missed_frame(timeout_s)
        with self._changed:
            self._want(perf_counter())
            frame = self.grab(timeout_s)
            self._want(math.inf)
        return frame or self.missed_frame(timeout_s)

    def check_connected(self) -> None:
        if failure := self._failure:
            raise CameraError(f"Camera {self.device}: {failure}.")

    def blank_picture(self) -> Picture:
        return self._blank

    def close(self) -> None:
        with self._changed:
            thread, self._thread, self._failure = self._thread, None, "it is closed"
            self._want(math.inf)
            self._changed.notify_all()
        if thread:
            thread.join(SILENCE_S + 1)

    def _check_settings(self) -> None:
        if self.trigger == "hardware":
            raise CameraError(f"Camera {self.device} has no trigger input. Set `trigger: software`.")
        for key in _OPTIONAL_KEYS:
            # With a software trigger, rate_hz is the rate at which the station triggers itself.
            applied = key in self.takes or (key == "rate_hz" and self.trigger == "software")
            if not applied and (value := getattr(self.config, key)) not in (None, {}):
                setting = ", ".join(value) if key == "features" else key
                raise CameraError(f"Camera {self.device}: {setting} cannot be set on {self.kind}. Remove {key}.")

    def _first_picture(self, reader: Reader) -> tuple[float, Picture]:
        """A camera's first frames are often damaged."""
        give_up_at = perf_counter() + SILENCE_S
        while True:
            try:
                return reader.advance(), reader.picture()
            except ImageError:
                if perf_counter() > give_up_at:
                    raise

    def _want(self, exposed_after: float) -> None:
        self._wanted_after = exposed_after
        self._frames.clear()

    def _read(self, reader: Reader, previous_at: float) -> None:
        this_thread, failure, least_lag_s = threading.current_thread(), "reading it failed", math.inf
        try:
            with closing(reader):
                while self._thread is this_thread:
                    taken_at, now = reader.advance(), perf_counter()
                    if abs(now - taken_at) > SILENCE_S:
                        raise CameraError(f"its frames are {now - taken_at:.0f} s old. Lower its resolution or rate")
                    # A frame's time may be the end of its exposure, which began no sooner than the last one's end.
                    exposed_after = min(previous_at, taken_at) - self._latency_s
                    previous_at = min(taken_at, now)
                    least_lag_s = min(least_lag_s, max(now - taken_at, 0))
                    if exposed_after >= self._wanted_after:
                        frame = self._frame_from(reader, taken_at, now)
                        if self.trigger == "free":  # It times its part, so its wait in a queue must count.
                            frame = replace(frame, arrived_at=min(taken_at + least_lag_s, now))
                        self._offer(frame, exposed_after)
        except CameraError as error:
            failure = str(error)
        finally:
            with self._changed:
                if self._thread is this_thread:
                    self._failure = failure
                    self._changed.notify_all()

    def _frame_from(self, reader: Reader, taken_at: float, now: float) -> Frame:
        self._count += 1
        source, label = f"{self.device}#{self._count}", self.config.label
        try:
            if self.trigger == "free" and now - taken_at > _LATE_S:
                raise ImageError(f"its picture came {now - taken_at:.1f} s late, so the part has moved on")
            picture = reader.picture()
            if (picture.pixels.shape, picture.pixel_format) != (self._blank.pixels.shape, self.pixel_format):
                raise CameraError("its picture has changed in size or format")
        except ImageError as error:
            return Frame(source, now, fault=str(error), camera=label)
        return Frame(source, now, picture, camera=label, camera_time_s=taken_at)

    def _offer(self, frame: Frame, exposed_after: float) -> None:
        with self._changed:
            if exposed_after < self._wanted_after:
                return
            if self.trigger == "software":
                self._wanted_after = math.inf
            self._frames.append(frame)
            if len(self._frames) > self.buffers:
                dropped, oldest = self._frames.popleft(), self._frames[0]
                self._frames[0] = replace(oldest, lost_before=dropped.lost_before + 1)
            self._changed.notify_all()

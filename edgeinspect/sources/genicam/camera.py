"""The part of a `Camera` that is the same for every GenICam library."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.sources.camera import Camera, GigELink
from edgeinspect.sources.genicam.buffers import BlockCounter, picture_in
from edgeinspect.sources.genicam.features import Features, Value
from edgeinspect.sources.genicam.gige import GigEStream
from edgeinspect.sources.genicam.settings import apply_settings, read_feature_file
from edgeinspect.sources.genicam.user_outputs import UserOutputs

DROPPED_OFF = "it has dropped off the bus"


class GenICamCamera(Camera):
    _counter: BlockCounter

    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        self.config = config
        self.buffers = max(config.buffers, least_buffers)
        self._lock = threading.RLock()
        self._gige: GigEStream | None = None
        self._frames = 0
        self._out_of_turn = False
        # Read once, so that a reconnection restores the settings that the recipe's checksum stands for.
        self._feature_file_text = read_feature_file(config.features_file) if config.features_file else ""

    @abstractmethod
    def _features(self) -> Features:
        """Returns the open camera's features, or raises CameraError if it is gone."""

    @abstractmethod
    def _take_waiting_frame(self) -> bool:
        """Discards a frame that has arrived, and tells whether there was one. It never waits."""

    @abstractmethod
    def _fire_trigger(self, timeout_s: float) -> None: ...

    @abstractmethod
    def _camera_errors(self) -> AbstractContextManager[None]:
        """Turns the library's errors into a CameraError that names this camera."""

    def capture(self, timeout_s: float) -> Frame:
        if self.trigger == "software":
            # A frame that nobody asked for would put every later picture one part behind.
            with self._camera_errors():
                stray = self._take_waiting_frame()
            if stray:
                self.start()
            with self._camera_errors():
                self._fire_trigger(timeout_s)
        frame = self.grab(timeout_s)
        if frame is None:
            self.start()  # Or the late picture would answer the next trigger.
            return self.missed_frame(timeout_s)
        if self.trigger == "software" and self._out_of_turn:  # This trigger's own picture may still be on its way.
            self.start()
        return frame

    def blank_picture(self) -> Picture:
        width, height = self.get_feature("Width"), self.get_feature("Height")
        payload = np.zeros(width * height * self.pixel_format.channels * 2, np.uint8)
        try:
            return picture_in(payload, width, height, 0, self.pixel_format)
        except ImageError as error:
            raise CameraError(f"Camera {self.device}: {error}.") from error

    def gige_link(self) -> GigELink | None:
        with self._lock, self._camera_errors():
            self._features()
            return self._gige.link() if self._gige else None

    def get_feature(self, name: str) -> Any:
        with self._lock, self._camera_errors():
            return self._features().get(name)

    def set_feature(self, name: str, value: Value) -> None:
        with self._lock, self._camera_errors():
            self._features().set(name, value)

    def set_output(self, line: str, active: bool) -> None:
        with self._lock, self._camera_errors():
            self._features()
            self._outputs.set(line, active)

    def _apply_settings(self, features: Features) -> None:
        self.pixel_format, self.trigger = apply_settings(features, self.config, self._feature_file_text)
        self._outputs = UserOutputs(features)

    def _leave_port(self) -> None:
        if self._gige:
            self._gige.close()
            self._gige = None

    def _frame(
        self, block_id: int, arrived_at: float, failure: str | None, read: Callable[[], Picture], taken_s: float
    ) -> Frame:
        """Counts a buffer in. `failure` is why the library gave it up, and `taken_s` is zero if unknown."""
        lost = self._counter.skipped_before(block_id)
        self._frames, self._out_of_turn = self._frames + (lost or 0) + 1, lost is None
        picture, fault = None, None
        if failure is not None:
            fault = f"the camera delivered a failed frame: {failure}"
        elif lost is None:
            fault = "the camera's counter went back, so this frame may show an earlier part"
        else:
            try:
                picture = read()
            except ImageError as error:
                fault = str(error)
        source, camera_time_s = f"{self.device}#{self._frames}", taken_s if picture and taken_s else None
        return Frame(
            source, arrived_at, picture, fault, self.config.label, lost_before=lost or 0, camera_time_s=camera_time_s
        )

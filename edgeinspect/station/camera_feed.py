"""Feeds the pipeline from cameras, a thread for each, and reconnects them."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from time import perf_counter

from edgeinspect.config.line import LineConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.core.frames import Frame
from edgeinspect.core.status import Fault
from edgeinspect.sources.backlog import Backlog
from edgeinspect.sources.camera import Camera, open_camera
from edgeinspect.station.capture_mode import capture_mode
from edgeinspect.station.feed import Feed
from edgeinspect.station.health import Health
from edgeinspect.station.pipeline import InputMode, Pipeline
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.self_test import check_pixel_formats

_POLL_S = 0.05
_RECONNECT_S = 0.5
_MOST_LANES = 8


class CameraFeed(Feed):
    def __init__(self, recipe: Recipe, pipeline: Pipeline, health: Health, line: LineConfig) -> None:
        super().__init__(recipe, pipeline, health)
        config = recipe.config
        self.cameras: list[Camera] = []
        self._lost: dict[str, str] = {}
        self._lost_lock = threading.Lock()
        self._backlogs: dict[Camera, Backlog] = {}
        self._closed = False
        self._active_outputs: set[str] = set()
        self._outputs_lock = threading.Lock()
        with ExitStack() as undo:
            undo.callback(self.close)
            for camera in config.cameras:
                with health.busy():
                    self.cameras.append(open_camera(camera, least_buffers=4 * config.part.views + 4))
            self.simulated = any(camera.emulated for camera in self.cameras)
            triggers = [camera.trigger for camera in self.cameras]
            self._mode = capture_mode(config, triggers, line, simulated=self.simulated)
            self.blocking = self._mode.blocking
            if self._mode.trigger != "free" and not self._mode.self_triggering:
                self.trigger_refusal = None
            self._cutter = self._new_cutter()
            # The emulator's frames take the size of its files, so only their format can be known here.
            self._blanks = [(camera.config.label, camera.blank_picture()) for camera in self.cameras]
            self.warm_up(recipe)
            undo.pop_all()

    def __str__(self) -> str:
        return "; ".join(map(str, self.cameras))

    def warm_up(self, recipe: Recipe) -> None:
        check_pixel_formats(
            recipe, {name: blank.pixel_format for name, blank in self._blanks}, self._health.note_progress
        )
        if not self.blocking:
            recipe.warm_up(self._blanks * min(recipe.config.part.views, recipe.config.threads or _MOST_LANES))

    def start(self) -> None:
        self._stop = threading.Event()
        frozen = self._recipe.config.picture.detect_frozen
        # Half of the buffers stay with the camera, so that the station, not the driver, drops what it cannot take.
        backlog = min(camera.buffers for camera in self.cameras) // 2
        detect_frozen = not self.simulated if frozen is None else frozen
        self._pipeline.set_input(InputMode(self._mode.layout, self.blocking, backlog, detect_frozen))
        for camera in self.cameras:
            step = self._capture_next if self._mode.pulled else self._stream_next
            try:
                with self._health.busy():
                    if self._closed:  # For a change of recipe that then failed.
                        camera.open()
                    self._start_grabbing(camera)
            except CameraError as error:
                self._set_lost(camera, str(error))
            self._spawn(f"camera {camera.config.label}", partial(self._serve, camera, step))
        self._closed = False
        if self._mode.self_triggering:
            self._spawn("trigger", self._trigger_repeatedly)

    def set_output(self, line: str, active: bool) -> None:
        with self._outputs_lock:
            if self._closed:
                raise CameraError(f"Camera {self.cameras[0].config.label} is closed.")
            self.cameras[0].set_output(line, active)
            (self._active_outputs.add if active else self._active_outputs.discard)(line)

    def stop(self, timeout_s: float) -> None:
        super().stop(timeout_s)
        self._submit(self._cutter.flush())

    def close(self) -> None:
        super().close()
        # A closed camera keeps its levels, so an accept pulse that was under way would hold the gate open.
        with self._health.busy(), self._outputs_lock, suppress(CameraError):
            self._closed = True
            while self._active_outputs:
                self.cameras[0].set_output(self._active_outputs.pop(), False)
        for camera in self.cameras:
            with self._health.busy():
                camera.close()
            self._set_lost(camera, None)
        self._health.clear_fault("blind")

    def _serve(self, camera: Camera, step: Callable[[Camera], None]) -> None:
        stop = self._stop
        while not stop.is_set() or self._pipeline.needs_capture(camera.config.label):
            try:
                if camera.config.label in self._lost:
                    if stop.wait(_RECONNECT_S):
                        return
                    with self._health.busy():
                        camera.open()
                        self._start_grabbing(camera)
                    self._set_lost(camera, None)
                step(camera)
            except CameraError as error:
                # First, since a blocking feed would find no room while the fault stands.
                self._submit(self._cutter.interrupt(camera.failed_frame(str(error))))
                self._set_lost(camera, str(error))
                self._pipeline.cancel_capture(camera.config.label, str(error))

    def _set_lost(self, camera: Camera, message: str | None) -> None:
        with self._lost_lock:
            if message:
                self._lost[camera.config.label] = message
            else:
                self._lost.pop(camera.config.label, None)
            if self._lost:
                remedy = "Check its cable and power. The station keeps trying to open it."
                self._health.raise_fault(Fault("camera_lost", " ".join(self._lost.values()), remedy))
            else:
                self._health.clear_fault("camera_lost")

    def _stream_next(self, camera: Camera) -> None:
        frame = self._fetch(camera)
        if self._mode.trigger == "hardware":
            if frame:
                self._pipeline.submit([self._remember(frame)])
            if part := self._pipeline.needs_flush(camera.config.label):
                with self._health.busy():
                    self._start_grabbing(camera)
                self._pipeline.note_flushed(camera.config.label, part)
        elif frame and not self._stop.is_set():
            self._cut(self._cutter, self._remember(frame))

    def _fetch(self, camera: Camera) -> Frame | None:
        backlog, asked_at = self._backlogs[camera], perf_counter()
        # Short enough to find the camera empty between two parts, which is what ends the wait for a missed picture.
        poll_s = min(_POLL_S, self._mode.layout.timeout_s / 4) if backlog.since is None else 0
        with self._health.busy():
            frame = camera.grab(poll_s)
        now = perf_counter()
        if frame is None:
            self._pipeline.note_empty(camera.config.label, min(asked_at + poll_s, now))
        if not self.blocking:
            frame = backlog.fetched(frame, poll_s, now)
        # An announced part is timed from its announcement, which its picture must not seem to precede.
        return backlog.dated(frame) if frame and not self._pipeline.collects_frames else frame

    def _start_grabbing(self, camera: Camera) -> None:
        camera.start()
        layout = self._mode.layout
        self._backlogs[camera] = Backlog(perf_counter(), min(layout.timeout_s, layout.deadline_s))

    def _capture_next(self, camera: Camera) -> None:
        part = self._pipeline.next_capture(camera.config.label, _POLL_S)
        if part is None:
            with self._health.busy():
                camera.check_connected()
            return
        config = self._recipe.config.part
        for view in range(config.views):
            self._stop.wait(part.started_at + view * (config.view_interval_ms or 0) / 1000 - perf_counter())
            if (view and self._stop.is_set()) or not self._pipeline.awaits_frames(part):
                return
            try:
                with self._health.busy():
                    frame = camera.capture(config.frame_timeout_ms / 1000)
            except CameraError as error:
                self._set_lost(camera, str(error))
                self._pipeline.cancel_capture(camera.config.label, str(error))
                for _ in range(view, config.views):
                    self._pipeline.submit([camera.failed_frame(str(error))], taken_for=part)
                return
            if frame.picture is None:
                self._pipeline.cancel_capture(
                    camera.config.label, "the camera was still waiting for an earlier picture"
                )
            self._pipeline.submit([self._remember(frame)], taken_for=part)

    def _trigger_repeatedly(self) -> None:
        stop, due, rate_hz = self._stop, perf_counter(), self.cameras[0].config.rate_hz
        while True:
            if rate_hz:
                due = max(due + 1 / rate_hz, perf_counter())
                if stop.wait(due - perf_counter()):
                    return
            elif not self._pipeline.wait_for_room(stop):
                return
            self._pipeline.self_trigger()

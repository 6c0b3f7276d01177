"""A live picture from a camera that no station is using.

The camera is opened in a process of its own. Basler's emulator, once on, hides every real camera from its process.
"""

import queue
import threading
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from typing import Any

from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.camera_logins import with_passwords
from edgeinspect.core.errors import CameraError, EdgeInspectError
from edgeinspect.core.frames import Frame
from edgeinspect.sources.camera import Camera, FoundCamera, list_cameras, open_camera
from edgeinspect.system.sidecar import Sidecar, StationLink

_ANSWER_WITHIN_S, _CLOSE_WITHIN_S = 60, 10
_CAPTURE_S, _TRIGGER_WAIT_S = 5, 0.3
_CHANGED_BY_PREVIEW = (
    *("TriggerSelector", "TriggerSource", "TriggerActivation", "TriggerMode"),
    *("ExposureTime", "ExposureTimeAbs", "ExposureAuto", "Gain", "GainAbs", "GainAuto"),
)


class Preview:
    """Any thread may use it. It holds a camera from the first `frame` until `close`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._answers: queue.Queue[tuple[int, Any]] = queue.Queue()
        self._tickets = count()
        self._process: Sidecar | None = None
        self._source: object = None

    def find_cameras(self) -> list[FoundCamera]:
        """Lists the attached cameras, which may broadcast on the network."""
        with self._lock, closing(self):
            return self._ask("search", None)

    def frame(self, camera: CameraConfig, *, triggered: bool = False) -> tuple[Frame | None, bool]:
        """Returns a new picture, whatever the camera's trigger, and whether the camera is emulated.

        With `triggered` it returns the picture of the last hardware trigger instead, or None before the first.
        """
        settings = camera.model_dump(exclude_defaults=True) | {"device": with_passwords(camera.device)}
        settings |= {"trigger": "hardware" if triggered else "software", "rate_hz": None}
        return self._ask((camera.device, camera.emulator_images), settings)

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.close(_CLOSE_WITHIN_S)
            self._process = self._source = None

    def _ask(self, source: object, settings: dict[str, Any] | None) -> Any:
        with self._lock:
            if source != self._source:
                self.close()
            self._source = source
            self._process = self._process or Sidecar(__name__, "preview", self._answers.put, 2**20)
            ticket, answered = next(self._tickets), -1
            self._process.send((ticket, settings))
            try:
                while answered != ticket:
                    answered, answer = self._answers.get(timeout=_ANSWER_WITHIN_S)
            except queue.Empty:
                self.close()
                raise CameraError("The camera does not answer. Check its cable and power.") from None
        if isinstance(answer, str):
            raise CameraError(answer)
        return answer


class _OpenCamera:
    """A camera keeps its settings until it loses power, so this puts back those that set-up changes."""

    def __init__(self) -> None:
        self._camera: Camera | None = None
        self._as_found: dict[str, Any] = {}
        self._latest: Frame | None = None

    def frame(self, config: CameraConfig) -> tuple[Frame | None, bool]:
        if self._camera is None or self._camera.config != config:
            self.close()
            with closing(open_camera(CameraConfig.model_construct(**_identity(config)))) as untouched:
                self._as_found = {name: untouched.get_feature(name) for name in _CHANGED_BY_PREVIEW}
            self._camera = open_camera(config)
            self._camera.start()
        camera = self._camera
        if config.trigger == "software":
            self._keep(camera.capture(_CAPTURE_S))
        elif frame := camera.grab(_TRIGGER_WAIT_S):
            for _ in range(camera.buffers):
                frame = camera.grab(0) or frame
            self._keep(frame)
        return self._latest, camera.emulated

    def close(self) -> None:
        if camera := self._camera:
            for name, value in [("TriggerMode", "Off"), *self._as_found.items()]:
                with suppress(CameraError):  # It may be gone, or lack the feature.
                    if value is not None:
                        camera.set_feature(name, value)
            camera.close()
        self._camera = self._latest = None

    def _keep(self, frame: Frame) -> None:
        if frame.picture is None:
            raise CameraError(f"{frame.source}: {frame.fault}.")
        self._latest = replace(frame, picture=frame.picture.copy())


def _identity(config: CameraConfig) -> dict[str, Any]:
    """Returns the settings without which the camera cannot be opened."""
    return config.model_dump(include={"device", "emulator_images", "pixel_format", "resolution"})


def _found_cameras() -> list[FoundCamera]:
    """A family's own record may hold a driver's handle, which cannot leave this process."""
    return [FoundCamera(each.device, each.model, each.transport) for each in list_cameras()]


def serve(link: StationLink) -> None:
    """Answers each request with its result, or with an error's text."""
    requests = link.messages()
    next(requests, None)
    with closing(_OpenCamera()) as camera:
        for ticket, settings in requests:
            try:
                link.reply((ticket, camera.frame(CameraConfig(**settings)) if settings else _found_cameras()))
            except EdgeInspectError as error:
                camera.close()
                link.reply((ticket, str(error)))

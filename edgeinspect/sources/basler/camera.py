"""One Basler camera: open it, take frames in order, and open it again when it drops off the bus."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from pypylon import genicam, pylon

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.sources.basler import discovery
from edgeinspect.sources.basler.buffers import BlockCounter, picture_in, picture_of
from edgeinspect.sources.basler.features import Features, Value, cause_of
from edgeinspect.sources.basler.gige import GigEStream
from edgeinspect.sources.basler.settings import apply_settings, prepare_emulator, read_feature_file, serve_images
from edgeinspect.sources.basler.triggers import FRAME_START
from edgeinspect.sources.basler.user_outputs import UserOutputs
from edgeinspect.sources.camera import Camera, FoundCamera, GigELink
from edgeinspect.system.images import find_images


class _RemovalWatch(pylon.ConfigurationEventHandler):
    """Asking pylon whether a camera is still there takes a millisecond, which a frame cannot spare."""

    removed = False

    def OnCameraDeviceRemoved(self, _camera: Any) -> None:
        self.removed = True


class BaslerCamera(Camera):
    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        self.config = config
        self.buffers = max(config.buffers, least_buffers)
        self._lock = threading.RLock()
        self._camera: Any = None
        self._staged: tempfile.TemporaryDirectory[str] | None = None
        self._stream: GigEStream | None = None
        self._frames = 0
        self._watch = _RemovalWatch()
        # Read once, so that a reconnection restores the settings that the recipe's checksum stands for.
        self._feature_file_text = read_feature_file(config.features_file) if config.features_file else ""
        if config.emulator_images:
            discovery.switch_emulator_on(cameras=8)
        self.found = discovery.find_camera(config.device)
        self.device = self.found.device
        self.open()

    @staticmethod
    def discover() -> list[FoundCamera]:
        return [*discovery.list_cameras()]

    @staticmethod
    def emulates(config: CameraConfig) -> bool:
        return bool(config.emulator_images) or discovery.emulator_is_on()

    @property
    def emulated(self) -> bool:
        return self.found.transport == discovery.EMULATOR

    def __str__(self) -> str:
        kind = "Basler's emulator, not a real camera" if self.emulated else self.found.model
        return f"{self.device} ({kind}), {self.pixel_format.name}, {self.trigger} trigger"

    def open(self) -> None:
        """Opens the same serial number every time, and sets it up again: opening resets the trigger mode."""
        self.close()
        self.found = discovery.find_camera(self.device)
        try:
            with self._lock, self._camera_errors():
                self._camera = pylon.InstantCamera(discovery.device_maker().CreateDevice(self.found.info))
                self._watch.removed = False
                self._camera.RegisterConfiguration(self._watch, pylon.RegistrationMode_Append, pylon.Cleanup_None)
                self._camera.Open()
                self._configure(Features(self._camera))
        except CameraError:
            self.close()
            raise

    def start(self) -> None:
        with self._camera_errors():
            camera = self._connected()
            camera.StopGrabbing()
            camera.MaxNumBuffer.SetValue(self.buffers)
            camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
            if self._stream:  # The packet size is now settled, and the station's other cameras are open.
                self._stream.space_packets()
        self._counter = BlockCounter(gige=self.found.transport == discovery.GIGE)

    def grab(self, timeout_s: float) -> Frame | None:
        with self._camera_errors():
            result = self._connected().RetrieveResult(round(timeout_s * 1000), pylon.TimeoutHandling_Return)
            arrived_at = perf_counter()
            self._connected(ask=not (result.IsValid() and result.GrabSucceeded()))
            if not result.IsValid():
                return None
            lost = self._counter.skipped_before(result.BlockID)
            self._frames += (lost or 0) + 1
            picture, fault = None, None
            try:
                if not result.GrabSucceeded():
                    raise ImageError(f"the camera delivered a failed frame: {result.ErrorDescription.rstrip('.')}")
                if lost is None:
                    raise ImageError("the camera's counter went back, so this frame may show an earlier part")
                picture = picture_of(result, self.pixel_format)
            except ImageError as error:
                fault = str(error)
            # The emulator's timestamps are all zero.
            taken_s = result.TimeStamp / self._ticks_a_second if picture and result.TimeStamp else None
        source = f"{self.device}#{self._frames}"
        return Frame(
            source, arrived_at, picture, fault, self.config.label, lost_before=lost or 0, camera_time_s=taken_s
        )

    def capture(self, timeout_s: float) -> Frame:
        """Takes one picture now, by software trigger. A free-running emulator just gives its next."""
        if self.trigger == "software":
            with self._camera_errors():
                camera, timeout_ms = self._connected(), round(timeout_s * 1000)
                if not self._tells_ready or camera.WaitForFrameTriggerReady(timeout_ms, pylon.TimeoutHandling_Return):
                    camera.ExecuteSoftwareTrigger()
        frame = self.grab(timeout_s)
        if frame is None:
            self.start()  # Or the late picture would answer the next trigger.
            return self.failed_frame(f"no picture came within {timeout_s * 1000:g} ms of the trigger")
        return frame

    def blank_picture(self) -> Picture:
        width, height = self.get_feature("Width"), self.get_feature("Height")
        payload = np.zeros(width * height * self.pixel_format.channels * 2, np.uint8)
        try:
            return picture_in(payload, width, height, 0, self.pixel_format)
        except ImageError as error:
            raise CameraError(f"Camera {self.device}: {error}.") from error

    def check_connected(self) -> None:
        with self._camera_errors():
            self._connected(ask=True)

    def gige_link(self) -> GigELink | None:
        with self._lock, self._camera_errors():
            self._connected()
            return self._stream.link() if self._stream else None

    def get_feature(self, name: str) -> Any:
        with self._lock, self._camera_errors():
            return Features(self._connected()).get(name)

    def set_feature(self, name: str, value: Value) -> None:
        with self._lock, self._camera_errors():
            Features(self._connected()).set(name, value)

    def set_output(self, line: str, active: bool) -> None:
        with self._lock, self._camera_errors():
            self._connected()
            self._outputs.set(line, active)

    def close(self) -> None:
        with self._lock:
            camera, self._camera = self._camera, None
            if self._stream:
                self._stream.close()
                self._stream = None
            if camera is not None:
                with suppress(genicam.GenericException):
                    camera.DestroyDevice()
                camera.DeregisterConfiguration(self._watch)
            if self._staged:
                self._staged.cleanup()

    def _configure(self, features: Features) -> None:
        images = self.config.emulator_images
        if self.emulated:
            prepare_emulator(features, images)
        self.pixel_format, self.trigger = apply_settings(features, self.config, self._feature_file_text)
        # A classic dart cannot say when it is ready for a trigger. It is, once its last picture has arrived.
        on_frame_start = features.get("TriggerSelector") == FRAME_START
        self._tells_ready = on_frame_start and self._camera.CanWaitForFrameTriggerReady()
        if self.found.transport == discovery.GIGE:
            self._stream = GigEStream(self._camera, self.found.info, self.config, self._feature_file_text)
        self._outputs = UserOutputs(features)
        self._ticks_a_second = features.get("GevTimestampTickFrequency") or 1e9
        if images:
            serve_images(features, self._stage(images))

    def _stage(self, images: Path) -> Path:
        """Makes numbered links to the images alone: the emulator fails on other files, and sorts 10 before 2."""
        files = list(find_images(images)) if images.is_dir() else [images] if images.is_file() else []
        if not files:
            raise CameraError(f"emulator_images: there is no image at {images}")
        self._staged = tempfile.TemporaryDirectory(prefix="edgeinspect-")
        for index, file in enumerate(files):
            Path(self._staged.name, f"{index:09}{file.suffix.lower()}").symlink_to(file.resolve())
        return Path(self._staged.name)

    def _connected(self, *, ask: bool = False) -> Any:
        if self._camera is None or self._watch.removed or (ask and self._camera.IsCameraDeviceRemoved()):
            raise CameraError("it has dropped off the bus")
        return self._camera

    @contextmanager
    def _camera_errors(self) -> Iterator[None]:
        try:
            yield
        except (genicam.GenericException, CameraError) as error:
            cause = error if isinstance(error, CameraError) else cause_of(error)
            raise CameraError(f"Camera {self.device}: {cause}.") from error

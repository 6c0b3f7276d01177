"""One Basler camera: open it, take frames in order, and open it again when it drops off the bus."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from pypylon import genicam, pylon

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.sources.basler import discovery
from edgeinspect.sources.basler.emulator import prepare_emulator, serve_images
from edgeinspect.sources.basler.features import PylonFeatures, cause_of
from edgeinspect.sources.camera import FoundCamera
from edgeinspect.sources.genicam.buffers import BlockCounter, picture_in
from edgeinspect.sources.genicam.camera import DROPPED_OFF, GenICamCamera
from edgeinspect.sources.genicam.features import Features
from edgeinspect.sources.genicam.gige import SOCKET_BUFFER_KB, GigEStream
from edgeinspect.sources.genicam.triggers import FRAME_START


class _Lent:
    """The base of a frame's array. While any view of it lives, pylon cannot reuse the buffer."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self.__array_interface__ = np.frombuffer(result.GetMemoryView(), np.uint8).__array_interface__


class _RemovalWatch(pylon.ConfigurationEventHandler):
    """Asking pylon whether a camera is still there takes a millisecond, which a frame cannot spare."""

    removed = False

    def OnCameraDeviceRemoved(self, _camera: Any) -> None:
        self.removed = True


class BaslerCamera(GenICamCamera):
    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        super().__init__(config, least_buffers=least_buffers)
        self._camera: Any = None
        self._staged: tempfile.TemporaryDirectory[str] | None = None
        self._watch = _RemovalWatch()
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
                self._configure(self._features())
        except CameraError:
            self.close()
            raise

    def start(self) -> None:
        with self._camera_errors():
            camera = self._connected()
            camera.StopGrabbing()
            camera.MaxNumBuffer.SetValue(self.buffers)
            camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
            if self._gige:  # The packet size is now settled, and the station's other cameras are open.
                self._gige.space_packets()
        self._counter = BlockCounter(gige=self.found.transport == discovery.GIGE)

    def grab(self, timeout_s: float) -> Frame | None:
        with self._camera_errors():
            result = self._connected().RetrieveResult(round(timeout_s * 1000), pylon.TimeoutHandling_Return)
            arrived_at = perf_counter()
            self._connected(ask=not (result.IsValid() and result.GrabSucceeded()))
            if not result.IsValid():
                return None
            failure = None if result.GrabSucceeded() else result.ErrorDescription.rstrip(".")
            taken_s = result.TimeStamp / self._ticks_a_second if failure is None else 0
            return self._frame(result.BlockID, arrived_at, failure, partial(self._picture_of, result), taken_s)

    def check_connected(self) -> None:
        with self._camera_errors():
            self._connected(ask=True)

    def close(self) -> None:
        with self._lock:
            camera, self._camera = self._camera, None
            self._leave_port()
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
        self._apply_settings(features)
        # A classic dart cannot say when it is ready for a trigger. It is, once its last picture has arrived.
        on_frame_start = features.get("TriggerSelector") == FRAME_START
        self._tells_ready = on_frame_start and self._camera.CanWaitForFrameTriggerReady()
        if self.found.transport == discovery.GIGE:
            self._set_up_gige(features)
        self._ticks_a_second = features.get("GevTimestampTickFrequency") or 1e9
        if images:
            self._staged = serve_images(features, images)

    def _set_up_gige(self, features: Features) -> None:
        receiver, info = PylonFeatures(self._camera.GetStreamGrabberNodeMap()), self.found.info
        if receiver.writable("SocketBufferSize"):
            receiver.set_nearest("SocketBufferSize", SOCKET_BUFFER_KB)
        address, buffer_kb = info.GetIpAddress(), receiver.get("SocketBufferSize")
        self._gige = GigEStream(features, address, buffer_kb, self.config, self._feature_file_text, info.GetInterface())
        receiver.set_if_present("AutoPacketSize", not self._gige.packet_size_given)

    def _picture_of(self, result: Any) -> Picture:
        return picture_in(np.asarray(_Lent(result)), result.Width, result.Height, result.PaddingX, self.pixel_format)

    def _take_waiting_frame(self) -> bool:
        return self._connected().RetrieveResult(0, pylon.TimeoutHandling_Return).IsValid()

    def _fire_trigger(self, timeout_s: float) -> None:
        camera, timeout_ms = self._connected(), round(timeout_s * 1000)
        if not self._tells_ready or camera.WaitForFrameTriggerReady(timeout_ms, pylon.TimeoutHandling_Return):
            camera.ExecuteSoftwareTrigger()

    def _features(self) -> Features:
        return PylonFeatures(self._connected().GetNodeMap())

    def _connected(self, *, ask: bool = False) -> Any:
        if self._camera is None or self._watch.removed or (ask and self._camera.IsCameraDeviceRemoved()):
            raise CameraError(DROPPED_OFF)
        return self._camera

    @contextmanager
    def _camera_errors(self) -> Iterator[None]:
        try:
            yield
        except (genicam.GenericException, CameraError) as error:
            cause = error if isinstance(error, CameraError) else cause_of(error)
            raise CameraError(f"Camera {self.device}: {cause}.") from error

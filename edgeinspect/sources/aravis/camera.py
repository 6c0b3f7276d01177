"""One GigE Vision or USB3 Vision camera of any make."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import perf_counter

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.core.frames import Frame
from edgeinspect.sources.aravis import discovery
from edgeinspect.sources.aravis.connection import AravisConnection
from edgeinspect.sources.aravis.features import AravisFeatures
from edgeinspect.sources.aravis.library import aravis
from edgeinspect.sources.aravis.stream import Stream
from edgeinspect.sources.camera import FoundCamera
from edgeinspect.sources.genicam.buffers import BlockCounter
from edgeinspect.sources.genicam.camera import DROPPED_OFF, GenICamCamera
from edgeinspect.sources.genicam.features import Features
from edgeinspect.sources.genicam.gige import SOCKET_BUFFER_KB, GigEStream
from edgeinspect.sources.genicam.triggers import switch_triggers_off
from edgeinspect.system.sysfs import read_value

_KEEP_PACKET_SIZE, _FIND_PACKET_SIZE_ONCE = 0, 3
_LONGEST_WAIT_S = 0.1
"""A grab checks this often that the camera is still there."""


class AravisCamera(GenICamCamera):
    def __init__(self, config: CameraConfig, *, least_buffers: int = 0) -> None:
        super().__init__(config, least_buffers=least_buffers)
        self._arv = aravis()
        self._connection: AravisConnection | None = None
        self._stream: Stream | None = None
        self.device = discovery.find_camera(config.device).device
        self.open()

    @staticmethod
    def discover() -> list[FoundCamera]:
        return [*discovery.list_cameras()]

    def __str__(self) -> str:
        return f"{self.device} ({self._model}), {self.pixel_format.name}, {self.trigger} trigger"

    def open(self) -> None:
        self.close()
        found = discovery.find_camera(self.device)
        try:
            with self._lock, self._camera_errors():
                self._connection = AravisConnection(found)
                self._configure(self._features(), found.address)
        except CameraError:
            self.close()
            raise

    def start(self) -> None:
        """Makes a new stream each time, so that no packet of an earlier frame can reach it."""
        with self._lock, self._camera_errors():
            self._connected().ask()
            features = self._features()
            if self._stream:
                _stop_acquisition(features)
            if old := self._detach_stream():
                self._arv.g_object_unref(old)
            payload_bytes, gige = features.get("PayloadSize"), self._gige is not None
            self._stream = Stream(self._connected().device, self.buffers, payload_bytes, gige=gige)
            self._counter = BlockCounter(gige=gige)
            if self._gige:  # The packet size is now settled, and the station's other cameras are open.
                self._gige.space_packets()
            features.set_if_present("TLParamsLocked", 1)
            features.set("AcquisitionStart", True)

    def grab(self, timeout_s: float) -> Frame | None:
        give_up_at = perf_counter() + timeout_s
        while True:
            self.check_connected()
            if (stream := self._stream) is None:
                raise CameraError(f"Camera {self.device} is not grabbing.")
            buffer, now = stream.pop(min(timeout_s, _LONGEST_WAIT_S)), perf_counter()
            if buffer:
                read = partial(buffer.picture, self.pixel_format)
                return self._frame(buffer.block_id, now, buffer.failure, read, buffer.taken_s)
            if (timeout_s := give_up_at - now) <= 0:
                return None

    def check_connected(self) -> None:
        if self._connection is None or self._connection.lost:
            raise CameraError(f"Camera {self.device}: {DROPPED_OFF}.")

    def close(self) -> None:
        with self._lock:
            self._leave_port()
            if self._stream:
                with suppress(CameraError):
                    self._connected().ask()
                    _stop_acquisition(self._features())
            connection, self._connection = self._connection, None
            if connection:
                connection.close(self._detach_stream())

    def _configure(self, features: Features, address: str | None) -> None:
        self._model = " ".join(filter(None, map(features.get, ("DeviceVendorName", "DeviceModelName"))))
        # A program that crashed leaves the camera acquiring, which locks its size and format.
        with suppress(CameraError):
            _stop_acquisition(features)
        switch_triggers_off(features)
        self._apply_settings(features)
        if address:
            most_kb = int(read_value(Path("/proc/sys/net/core/rmem_max")) or 0) // 1024
            buffer_kb = min(most_kb, SOCKET_BUFFER_KB) or None
            self._gige = GigEStream(features, address, buffer_kb, self.config, self._feature_file_text)
            adjustment = _KEEP_PACKET_SIZE if self._gige.packet_size_given else _FIND_PACKET_SIZE_ONCE
            self._arv.gv_device_set_packet_size_adjustment(self._connected().device, adjustment)

    def _take_waiting_frame(self) -> bool:
        return bool((stream := self._stream) and stream.pop(0))

    def _fire_trigger(self, timeout_s: float) -> None:
        with self._lock:
            connection = self._connected()
            connection.ask(partial(self._arv.device_execute_command, connection.device, b"TriggerSoftware"))

    def _features(self) -> Features:
        return AravisFeatures(self._connected().device)

    def _connected(self) -> AravisConnection:
        if self._connection is None or self._connection.lost:
            raise CameraError(DROPPED_OFF)
        return self._connection

    def _detach_stream(self) -> int | None:
        stream, self._stream = self._stream, None
        return stream.detach() if stream else None

    @contextmanager
    def _camera_errors(self) -> Iterator[None]:
        try:
            yield
        except CameraError as error:
            raise CameraError(f"Camera {self.device}: {error}.") from error


def _stop_acquisition(features: Features) -> None:
    if features.has("AcquisitionAbort"):  # A stop alone lets an exposure finish, which could answer the next trigger.
        with suppress(CameraError):
            features.set("AcquisitionAbort", True)
    features.set("AcquisitionStop", True)
    features.set_if_present("TLParamsLocked", 0)

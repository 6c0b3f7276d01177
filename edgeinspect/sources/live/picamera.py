"""A Raspberry Pi camera module, through Picamera2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, did_you_mean
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.camera import FoundCamera, choose_camera
from edgeinspect.sources.live.camera import SILENCE_S, Reader, StreamCamera

_BGR = "RGB888"
"""libcamera names the channels from the high byte down."""


def _picamera2() -> Any:
    try:
        return import_module("picamera2").Picamera2
    except (ImportError, ValueError) as error:  # ValueError is a system package that was built for another numpy.
        raise CameraError(
            f"Picamera2 does not load: {error}. On a Raspberry Pi, run `sudo apt install python3-picamera2`, and make "
            "the virtual environment with --system-site-packages."
        ) from error


@contextmanager
def _camera_errors() -> Iterator[None]:
    try:
        yield
    except CameraError:
        raise
    except Exception as error:  # Picamera2 raises RuntimeError, IndexError, TypeError and two kinds of TimeoutError.
        raise CameraError(str(error) or "it has stopped sending pictures") from error


class PiReader(Reader):
    def __init__(self, number: int, config: CameraConfig) -> None:
        self._request: Any = None
        with _camera_errors():
            self._camera = camera = _picamera2()(number)
        try:
            with _camera_errors():
                size = config.resolution or tuple(camera.sensor_resolution)
                camera.configure(camera.create_video_configuration({"size": size, "format": _BGR}, buffer_count=4))
                if (actual := tuple(camera.camera_configuration()["main"]["size"])) != size and config.resolution:
                    raise CameraError(f"it has no such resolution. The nearest is {actual[0]}x{actual[1]}")
                camera.set_controls(self._controls(config))
                camera.start()
        except CameraError:
            self.close()
            raise

    def advance(self) -> float:
        with _camera_errors():
            self._release()
            self._request = self._camera.wait(self._camera.capture_request(wait=False), timeout=SILENCE_S)
            return self._request.get_metadata()["SensorTimestamp"] / 1e9

    def picture(self) -> Picture:
        with _camera_errors():
            return Picture(self._request.make_array("main"), PIXEL_FORMATS["BGR8"])

    def close(self) -> None:
        with suppress(CameraError), _camera_errors():
            self._release()
            self._camera.cancel_all_and_flush()  # Or closing would wait for a frame that never comes.
        with suppress(CameraError), _camera_errors():
            self._camera.close()

    def _release(self) -> None:
        request, self._request = self._request, None
        if request:
            request.release()

    def _controls(self, config: CameraConfig) -> dict[str, Any]:
        """libcamera would change a value that is out of range without a word."""
        controls: dict[str, Any] = dict(config.features)
        if config.exposure_us is not None:
            controls["ExposureTime"] = round(config.exposure_us)
        if config.gain_db is not None:
            controls["AnalogueGain"] = math.pow(10, config.gain_db / 20)
        if config.rate_hz and config.trigger != "software":
            controls["FrameDurationLimits"] = round(1e6 / config.rate_hz)
        ranges = self._camera.camera_controls
        for name, value in controls.items():
            if name not in ranges:
                raise CameraError(f"the camera has no feature {name}. {did_you_mean(name, ranges)}")
            least, most, _ = ranges[name]
            if isinstance(value, str) or not least <= value <= most:
                raise CameraError(f"the camera refuses {name} = {value}: it takes {least} to {most}")
        if "FrameDurationLimits" in controls:
            controls["FrameDurationLimits"] = (controls["FrameDurationLimits"],) * 2
        return controls


class PiCamera(StreamCamera):
    kind = "a Raspberry Pi camera"
    takes = ("features", "exposure_us", "gain_db", "resolution", "rate_hz")
    latency_ms = 0

    @staticmethod
    def discover() -> list[FoundCamera]:
        """libcamera also lists USB webcams, after the modules. Those are left to `webcam0`."""
        modules = [info for info in _picamera2().global_camera_info() if "usb" not in info["Id"]]
        return [FoundCamera(f"picamera{number}", info["Model"], "CSI") for number, info in enumerate(modules)]

    def _find(self) -> str:
        return choose_camera(self.config.device, self.discover(), "Check its cable with `rpicam-hello`").device

    def _connect(self) -> Reader:
        return PiReader(int(self.device.removeprefix("picamera")), self.config)

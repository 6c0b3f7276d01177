"""A webcam, or any other V4L2 capture device, through OpenCV. Its frames stay in the camera's own format."""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError, ImageError, did_you_mean
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.camera import FoundCamera, choose_camera
from edgeinspect.sources.live.camera import SILENCE_S, Reader, StreamCamera
from edgeinspect.sources.live.opencv import open_capture
from edgeinspect.sources.live.raw_frames import raw_picture
from edgeinspect.system.images import natural_key

_FOURCCS = {"YUYV": "YUYV", "NV12": "NV12", "BGR8": "MJPG", "Mono8": "GREY"}
"""These are what the camera is asked to send for each of our formats, in the order in which they are tried."""
_FEATURES = {
    "AutoFocus": cv2.CAP_PROP_AUTOFOCUS,
    "AutoWhiteBalance": cv2.CAP_PROP_AUTO_WB,
    "Brightness": cv2.CAP_PROP_BRIGHTNESS,
    "Contrast": cv2.CAP_PROP_CONTRAST,
    "Focus": cv2.CAP_PROP_FOCUS,
    "Gain": cv2.CAP_PROP_GAIN,
    "Saturation": cv2.CAP_PROP_SATURATION,
    "Sharpness": cv2.CAP_PROP_SHARPNESS,
    "WhiteBalanceTemperature": cv2.CAP_PROP_WB_TEMPERATURE,
    "Zoom": cv2.CAP_PROP_ZOOM,
}
_MANUAL_EXPOSURE, _EXPOSURE_STEP_US = 1, 100
_END_OF_JPEG = b"\xff\xd9"

_QUERY_CAPABILITY, _CAPABILITY = 0x80685600, struct.Struct("16s32s32s3I12x")
_CAPTURES = 0x1
# A board's codecs and bare sensors are V4L2 devices too: memory to memory, or in need of a media controller.
_NO_CAMERA, _IMAGE_PROCESSORS = 0x8000 | 0x2000_0000, ("bcm2835-isp", "tegra-video", "unicam")


def list_webcams() -> list[FoundCamera]:
    """Names each by the socket that it is plugged into, if it can: /dev/video0 may be another one after a replug."""
    by_socket = {link.resolve(): link for link in sorted(Path("/dev/v4l/by-path").glob("*"))}
    found = []
    for node in sorted(Path("/dev").glob("video[0-9]*"), key=lambda node: natural_key(node.name)):
        with suppress(OSError), node.open("rb", buffering=0) as device:
            *texts, _, _, can = _CAPABILITY.unpack(fcntl.ioctl(device, _QUERY_CAPABILITY, bytes(_CAPABILITY.size)))
            driver, model, _ = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
            if can & _CAPTURES and not can & _NO_CAMERA and driver not in _IMAGE_PROCESSORS:
                found.append(FoundCamera(str(by_socket.get(node, node)), model, f"V4L2, {node}"))
    return found


class WebcamReader(Reader):
    def __init__(self, path: str, config: CameraConfig) -> None:
        if not os.access(path, os.R_OK | os.W_OK):
            locked = "this user may not open it. Join the group video"
            raise CameraError(locked if Path(path).exists() else "it is not there. Check its cable")
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(SILENCE_S))
        self._capture = open_capture(path, cv2.CAP_V4L2)
        try:
            if not self._capture.isOpened():
                raise CameraError("another program has it open, or it gives no pictures. See `edgeinspect cameras`")
            self._choose_format(config)
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
            self._apply_controls(config)
        except CameraError:
            self.close()
            raise

    def advance(self) -> float:
        if not self._capture.grab():
            raise CameraError("it has stopped sending pictures")
        # The driver's own time for the frame, on Linux's monotonic clock, which perf_counter also reads.
        return self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def picture(self) -> Picture:
        data = self._capture.retrieve()[1]
        if data is None:
            raise ImageError("the camera sent an empty frame")
        if self._format.name != "BGR8":
            return raw_picture(data.reshape(-1), *self._size, self._format)
        # The decoder would paint the missing part of a frame grey. Some cameras pad a frame after its end.
        bgr = cv2.imdecode(data.reshape(-1), cv2.IMREAD_COLOR) if _END_OF_JPEG in data.tobytes() else None
        if bgr is None:
            raise ImageError("the camera sent a frame that is cut off or damaged")
        return Picture(bgr, self._format)

    def close(self) -> None:
        self._capture.release()

    def _choose_format(self, config: CameraConfig) -> None:
        capture, offered = self._capture, []
        if config.pixel_format and config.pixel_format not in _FOURCCS:
            raise CameraError(f"a webcam has no pixel format {config.pixel_format}. Use {', '.join(_FOURCCS)}")
        for name in [config.pixel_format] if config.pixel_format else _FOURCCS:
            fourcc = int.from_bytes(_FOURCCS[name].encode(), "little")
            capture.set(cv2.CAP_PROP_FOURCC, fourcc)
            if config.resolution:
                capture.set(cv2.CAP_PROP_FRAME_WIDTH, config.resolution[0])
                capture.set(cv2.CAP_PROP_FRAME_HEIGHT, config.resolution[1])
            if capture.get(cv2.CAP_PROP_FOURCC) != fourcc:
                continue
            rate_hz = config.rate_hz if config.trigger != "software" else None
            if rate_hz:
                capture.set(cv2.CAP_PROP_FPS, rate_hz)
            self._format, real_hz = PIXEL_FORMATS[name], capture.get(cv2.CAP_PROP_FPS)
            self._size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
            if config.resolution in (None, self._size) and (not rate_hz or abs(real_hz / rate_hz - 1) < 0.02):
                return
            offered.append(f"{name} at {self._size[0]}x{self._size[1]} and {real_hz:g} Hz")
        nearest = f"The nearest that it has: {'; '.join(offered)}" if offered else "See `v4l2-ctl --list-formats-ext`"
        raise CameraError(f"it has no such pixel_format, resolution and rate_hz. {nearest}")

    def _apply_controls(self, config: CameraConfig) -> None:
        for name, value in config.features.items():
            if name not in _FEATURES:
                raise CameraError(f"a webcam has no feature {name}. {did_you_mean(name, _FEATURES)}")
            self._set(name, _FEATURES[name], value)
        if config.exposure_us is not None:
            self._set("manual exposure", cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE)
            self._set("exposure, in steps of 100 µs,", cv2.CAP_PROP_EXPOSURE, config.exposure_us / _EXPOSURE_STEP_US)

    def _set(self, name: str, control: int, value: Any) -> None:
        if isinstance(value, str) or not self._capture.set(control, float(value)):
            raise CameraError(f"the camera refuses {name} = {value}. See `v4l2-ctl --list-ctrls`")
        if (actual := self._capture.get(control)) != value:
            raise CameraError(f"{name} was set to {value:g} but reads back as {actual:g}. Use a value that it keeps")


class Webcam(StreamCamera):
    kind = "a webcam"
    takes = ("features", "pixel_format", "exposure_us", "resolution", "rate_hz")
    latency_ms = 60

    @staticmethod
    def discover() -> list[FoundCamera]:
        return list_webcams()

    def _find(self) -> str:
        if self.config.device.startswith("/"):
            return self.config.device
        remedy = "Check its cable, and that this user is in the group video"
        return choose_camera(self.config.device, list_webcams(), remedy).device

    def _connect(self) -> Reader:
        return WebcamReader(self.device, self.config)

"""A live GStreamer pipeline, such as a Jetson's CSI camera. OpenCV's wheels have no GStreamer, so ctypes calls it."""

import re
import weakref
from ctypes import POINTER, Structure, byref, c_char, c_char_p, c_int, c_size_t, c_uint, c_uint64
from ctypes import c_void_p as pointer
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from edgeinspect.config.camera import CameraConfig
from edgeinspect.config.camera_logins import hide_passwords, with_passwords
from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.glib import ERROR, GError, Library, bytes_at
from edgeinspect.sources.live.camera import SILENCE_S, Reader, StreamCamera
from edgeinspect.sources.live.raw_frames import raw_picture

_FORMATS = {"NV12": "NV12", "YUY2": "YUYV", "BGR": "BGR8", "RGB": "RGB8", "BGRx": "BGRa8", "GRAY8": "Mono8"}
_CAPS = f"video/x-raw,format={{{','.join(_FORMATS)}}}"
_SINK = f'appsink name=edgeinspect sync=false max-buffers=2 caps="{_CAPS}"'
_OWN_SINK = re.compile(r"!\s*appsink\b[^!]*$")

# These are GStreamer's own numbers.
_NULL, _PAUSED, _PLAYING = 1, 3, 4
_FAILED, _LIVE = 0, 3
_ERROR_MESSAGE, _TIME_FORMAT, _CORRUPTED, _NO_TIME = 2, 3, 1 << 8, 2**64 - 1
_POLL_NS = 100_000_000
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "init": (None, pointer, pointer),
    "parse_launch": (pointer, c_char_p, ERROR),
    "bin_get_by_name": (pointer, pointer, c_char_p),
    "system_clock_obtain": (pointer,),
    "pipeline_use_clock": (None, pointer, pointer),
    "element_set_state": (c_int, pointer, c_int),
    "element_get_bus": (pointer, pointer),
    "element_get_base_time": (c_uint64, pointer),
    "bus_pop_filtered": (pointer, pointer, c_int),
    "message_parse_error": (None, pointer, pointer, pointer),
    "app_sink_try_pull_sample": (pointer, pointer, c_uint64),
    "app_sink_is_eos": (c_int, pointer),
    **{f"sample_get_{part}": (pointer, pointer) for part in ("buffer", "caps", "segment")},
    "segment_to_running_time": (c_uint64, pointer, c_int, c_uint64),
    "caps_get_structure": (pointer, pointer, c_uint),
    "structure_get_string": (c_char_p, pointer, c_char_p),
    "structure_get_int": (c_int, pointer, c_char_p, pointer),
    "buffer_get_size": (c_size_t, pointer),
    "buffer_extract": (c_size_t, pointer, c_size_t, pointer, c_size_t),
    "mini_object_unref": (None, pointer),
}


class _Buffer(Structure):
    """The public start of a GstBuffer on a 64-bit system. No function returns its flags and its time."""

    _fields_ = (("type", c_char * 16), ("flags", c_uint), ("private", c_char * 52), ("pts", c_uint64))


@cache
def gstreamer() -> Library:
    quick = (
        "sample_",
        "segment_",
        "caps_",
        "structure_",
        "buffer_get_size",
        "bus_pop",
        "element_get_base",
        "app_sink_is",
    )
    gst = Library("libgstapp-1.0.so.0", "gstreamer1.0-plugins-base", "gst_", _FUNCTIONS, quick)
    gst.init(None, None)
    return gst


class GStreamerReader(Reader):
    def __init__(self, description: str) -> None:
        self._gst = gst = gstreamer()
        self._sample: int | None = None
        self._spare: list[np.ndarray] = []
        self._patience_s = 2 * SILENCE_S  # A sensor takes a while to start.
        try:
            self._pipeline = gst.parse_launch(f"{_OWN_SINK.sub('', description)} ! {_SINK}".encode())
        except CameraError as error:
            formats = ", ".join(_FORMATS)
            raise CameraError(f"{hide_passwords(str(error))}. A pipeline must end in raw video: {formats}") from None
        self._sink, self._bus = gst.bin_get_by_name(self._pipeline, b"edgeinspect"), gst.element_get_bus(self._pipeline)
        clock = gst.system_clock_obtain()  # It is Linux's monotonic clock, which perf_counter also reads.
        gst.pipeline_use_clock(self._pipeline, clock)
        gst.g_object_unref(clock)
        outcome = gst.element_set_state(self._pipeline, _PAUSED)
        if outcome != _LIVE or gst.element_set_state(self._pipeline, _PLAYING) == _FAILED:
            problem = self._error() or "its source is not live, so it shows no part that is there now"
            self.close()
            raise CameraError(problem)

    def advance(self) -> float:
        gst, give_up_at = self._gst, perf_counter() + self._patience_s
        self._release()
        while not self._sample:
            problem = self._error()
            if problem or perf_counter() > give_up_at or gst.app_sink_is_eos(self._sink):
                raise CameraError(problem or "it has stopped sending pictures")
            self._sample = gst.app_sink_try_pull_sample(self._sink, _POLL_NS)
        self._patience_s = SILENCE_S
        pts = _Buffer.from_address(gst.sample_get_buffer(self._sample)).pts
        running_ns = gst.segment_to_running_time(gst.sample_get_segment(self._sample), _TIME_FORMAT, pts)
        if running_ns == _NO_TIME:
            raise CameraError("its frames have no times. Add do-timestamp=true to its source")
        return (gst.element_get_base_time(self._sink) + running_ns) / 1e9

    def picture(self) -> Picture:
        """It copies the frame, since a source stops when its few buffers are held."""
        gst, width, height = self._gst, c_int(), c_int()
        buffer = gst.sample_get_buffer(self._sample)
        if _Buffer.from_address(buffer).flags & _CORRUPTED:
            raise ImageError("the camera delivered a damaged frame")
        layout = gst.caps_get_structure(gst.sample_get_caps(self._sample), 0)
        gst.structure_get_int(layout, b"width", byref(width))
        gst.structure_get_int(layout, b"height", byref(height))
        pixel_format = PIXEL_FORMATS[_FORMATS[gst.structure_get_string(layout, b"format").decode()]]
        data = self._spare_memory(gst.buffer_get_size(buffer))
        copied = gst.buffer_extract(buffer, 0, data.ctypes.data, len(data))
        return raw_picture(data[:copied], width.value, height.value, pixel_format)

    def close(self) -> None:
        self._release()
        self._gst.element_set_state(self._pipeline, _NULL)
        for handle in (self._sink, self._bus, self._pipeline):
            self._gst.g_object_unref(handle)

    def _spare_memory(self, size: int) -> np.ndarray:
        """Reuses the memory of a picture that has died. Fresh pages would take longer than the copy."""
        memory = self._spare.pop() if self._spare else None
        if memory is None or len(memory) != size:
            memory = np.empty(size, np.uint8)
        lent = bytes_at(memory.ctypes.data, size, memory)
        weakref.finalize(lent, self._spare.append, memory)
        return lent

    def _release(self) -> None:
        sample, self._sample = self._sample, None
        if sample:
            self._gst.mini_object_unref(sample)

    def _error(self) -> str | None:
        """Returns the pipeline's next error, and discards its other messages, which would pile up."""
        if not (message := self._gst.bus_pop_filtered(self._bus, _ERROR_MESSAGE)):
            return None
        error = POINTER(GError)()
        self._gst.message_parse_error(message, byref(error), None)
        self._gst.mini_object_unref(message)
        return hide_passwords(self._gst.take_message(error))


class GStreamerCamera(StreamCamera):
    kind = "a GStreamer pipeline"
    latency_ms = 150

    @staticmethod
    def emulates(config: CameraConfig) -> bool:
        return bool(re.search(r"\b(videotestsrc|filesrc|multifilesrc|imagefreeze)\b", config.device))

    def _connect(self) -> Reader:
        return GStreamerReader(with_passwords(self.device).removeprefix("gst:"))

"""Receives a camera's frames into a fixed set of buffers, and lends each out without a copy."""

import socket
import threading
from contextlib import suppress
from ctypes import byref, c_int, c_size_t
from pathlib import Path

from edgeinspect.core.errors import CameraError, ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.sources.aravis.library import aravis
from edgeinspect.sources.genicam.buffers import NO_BLOCK_ID, picture_in
from edgeinspect.sources.genicam.gige import SOCKET_BUFFER_KB
from edgeinspect.sources.glib import bytes_at

_FAILURES = {0: None, 2: "packets were lost", 3: "packets were lost", 5: "its size is wrong"}
"""These are keyed by Aravis's buffer status."""
_FIXED_SOCKET_BUFFER = 0


class Stream:
    def __init__(self, device: int, buffers: int, payload_bytes: int, *, gige: bool) -> None:
        self.arv = arv = aravis()
        self.states_layout = hasattr(arv, "buffer_get_image_padding")
        self._popping = threading.Lock()
        self._pushing = threading.RLock()  # A buffer comes back whenever the garbage collector runs.
        self._handle: int | None = arv.device_create_stream(device, None, None)
        if not self._handle:
            raise CameraError("it offers no stream")
        if gige:
            arv.g_object_set(self._handle, b"socket-buffer", _FIXED_SOCKET_BUFFER, None)
            arv.g_object_set(self._handle, b"socket-buffer-size", SOCKET_BUFFER_KB * 1024, None)
            _enlarge_socket_buffer(arv.gv_stream_get_port(self._handle))
        for _ in range(buffers):
            self.push(arv.buffer_new_allocate(payload_bytes))

    def pop(self, timeout_s: float) -> "Buffer | None":
        with self._popping:
            handle = self._handle and self.arv.stream_timeout_pop_buffer(self._handle, round(timeout_s * 1e6))
        return Buffer(self, handle) if handle else None

    def push(self, buffer: int) -> None:
        with self._pushing:
            if self._handle:
                # A frame that loses its first packet would keep the number of the buffer's last one.
                self.arv.buffer_set_frame_id(buffer, NO_BLOCK_ID)
                self.arv.stream_push_buffer(self._handle, buffer)
            else:
                self.arv.g_object_unref(buffer)

    def detach(self) -> int | None:
        """Returns Aravis's stream for the caller to free. Buffers that are still lent out stay valid."""
        with self._popping, self._pushing:
            handle, self._handle = self._handle, None
        return handle


def _enlarge_socket_buffer(port: int) -> None:
    """Aravis does this only once it has read a packet, by when a busy system has dropped part of the first frame."""
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # Most descriptors are no sockets.
            found = socket.socket(fileno=int(descriptor.name))
            try:
                if (found.family, found.type) == (socket.AF_INET, socket.SOCK_DGRAM) and found.getsockname()[1] == port:
                    found.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_KB * 1024)
            finally:
                found.detach()


class Buffer:
    """One received frame. It returns to its stream when the last view of its pixels dies."""

    def __init__(self, stream: Stream, handle: int) -> None:
        self._stream, self._handle, arv = stream, handle, stream.arv
        self.block_id: int = arv.buffer_get_frame_id(handle)
        self.failure = _FAILURES.get(arv.buffer_get_status(handle), "its transfer failed")
        self.taken_s: float = arv.buffer_get_timestamp(handle) / 1e9

    def picture(self, pixel_format: PixelFormat) -> Picture:
        arv, handle, size, padding = self._stream.arv, self._handle, c_size_t(), c_int()
        if self._stream.states_layout:
            address = arv.buffer_get_image_data(handle, byref(size))
            arv.buffer_get_image_padding(handle, byref(padding), byref(c_int()))
        else:
            address = arv.buffer_get_data(handle, byref(size))
        if not address:
            raise ImageError("the camera sent something other than a picture")
        width, height = arv.buffer_get_image_width(handle), arv.buffer_get_image_height(handle)
        return picture_in(bytes_at(address, size.value, self), width, height, padding.value, pixel_format)

    def __del__(self) -> None:
        self._stream.push(self._handle)

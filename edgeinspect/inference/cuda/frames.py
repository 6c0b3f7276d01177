"""Brings raw frames within the GPU's reach, each one once, while the network is busy with an earlier frame."""

import threading
import weakref
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.cuda import Cuda, Memory, Stream

_MOST_STAGED = 3


class GpuFrame(NamedTuple):
    address: int
    row_bytes: int
    copy: Memory | None
    """None if the GPU reads the caller's own array."""
    upload: Stream = None
    """The stream on which the copy may still be on its way."""


class FrameStore:
    """Safe to use from several threads, inside `cuda.current()`."""

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda
        self._stream = cuda.new_stream()
        self._lock = threading.Lock()
        self._free: list[Memory] = []
        self._staged: list[tuple[weakref.ref[np.ndarray], GpuFrame]] = []
        self._pinned: list[tuple[weakref.ref[np.ndarray], int]] = []

    def pinned_array(self, size: int) -> np.ndarray:
        memory = self._cuda.allocate_pinned(size)
        with self._lock:
            self._pinned = [entry for entry in self._pinned if entry[0]() is not None]
            self._pinned.append((weakref.ref(memory.owner), memory.address))
        return memory.owner

    def stage(self, pixels: np.ndarray) -> None:
        """Uploads ahead of `take`. A frame that is never taken gives up its place when its array dies."""
        with self._lock:
            for entry in [entry for entry in self._staged if entry[0]() is None or entry[0]() is pixels]:
                self.release(self._unstaged(entry))
            if len(self._staged) < _MOST_STAGED:
                self._staged.append((weakref.ref(pixels), self._bring(pixels)))

    def take(self, pixels: np.ndarray) -> GpuFrame:
        with self._lock:
            entry = next((entry for entry in self._staged if entry[0]() is pixels), None)
            return self._unstaged(entry) if entry else self._bring(pixels)

    def release(self, frame: GpuFrame) -> None:
        """Frees a frame's memory once the GPU has finished with it."""
        if frame.copy:
            self._free.append(frame.copy)

    def _unstaged(self, entry: tuple[weakref.ref[np.ndarray], GpuFrame]) -> GpuFrame:
        self._staged = [other for other in self._staged if other is not entry]
        return entry[1]

    def _bring(self, pixels: np.ndarray) -> GpuFrame:
        cuda, row_bytes = self._cuda, pixels[0].nbytes
        if cuda.shares_memory and (address := self._mapped_address(pixels)):
            return GpuFrame(address, row_bytes, None)
        copy = self._free.pop() if self._free else None
        if copy is None or copy.size < pixels.nbytes:
            copy = (cuda.allocate_pinned if cuda.shares_memory else cuda.allocate)(pixels.nbytes)
        if cuda.shares_memory:
            copy.owner[: pixels.nbytes].view(pixels.dtype).reshape(pixels.shape)[...] = pixels
            return GpuFrame(copy.address, row_bytes, copy)
        cuda.upload(copy.address, np.ascontiguousarray(pixels), self._stream)
        return GpuFrame(copy.address, row_bytes, copy, self._stream)

    def _mapped_address(self, pixels: np.ndarray) -> int | None:
        if pixels.flags.c_contiguous and pixels.flags.aligned:
            for reference, address in self._pinned:
                array = reference()
                if array is not None and 0 <= (offset := pixels.ctypes.data - array.ctypes.data) < array.nbytes:
                    return address + offset
        return None

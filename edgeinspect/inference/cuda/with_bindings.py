"""CUDA through NVIDIA's cuda-bindings, with graphs."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from edgeinspect.inference.cuda import Kernel, Memory, Stream

_SUCCESS = driver.CUresult.CUDA_SUCCESS


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] != _SUCCESS:
        raise RuntimeError(answer[0].name)
    return answer[-1]


class _Handle:
    """Gives a CUDA object a lifetime."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.event: Any = None
        """A stream has one, with which it follows others."""


class BindingsCuda:
    def __init__(self) -> None:
        ctypes.CDLL("libcuda.so.1")  # Says plainly when the driver is missing.
        _checked(driver.cuInit(0))
        device = _checked(driver.cuDeviceGet(0))
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))

        def attribute(name: str) -> int:
            return _checked(
                driver.cuDeviceGetAttribute(getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            )

        self.name = _checked(driver.cuDeviceGetName(128, device)).partition(b"\0")[0].decode()
        self.compute_capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.shares_memory = bool(attribute("INTEGRATED"))

    @contextmanager
    def current(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, size: int) -> Memory:
        handle = self._owned(_checked(driver.cuMemAlloc(size)), driver.cuMemFree)
        return Memory(int(handle.value), size, handle)

    def allocate_pinned(self, size: int) -> Memory:
        host = int(_checked(driver.cuMemHostAlloc(size, driver.CU_MEMHOSTALLOC_DEVICEMAP)))
        buffer = (ctypes.c_uint8 * size).from_address(host)
        self._free_with(buffer, host, driver.cuMemFreeHost)
        return Memory(int(_checked(driver.cuMemHostGetDevicePointer(host, 0))), size, np.ctypeslib.as_array(buffer))

    def new_stream(self) -> Stream:
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        stream = self._owned(_checked(driver.cuStreamCreate(flags)), driver.cuStreamDestroy)
        stream.event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value))
        self._free_with(stream, stream.event, driver.cuEventDestroy)
        return stream

    def stream_handle(self, stream: Stream) -> int:
        return int(stream.value)

    def upload(self, address: int, array: np.ndarray, stream: Stream) -> None:
        _checked(driver.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, stream.value))

    def download(self, array: np.ndarray, address: int, stream: Stream) -> None:
        _checked(driver.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, stream.value))

    def wait_for(self, stream: Stream) -> None:
        _checked(driver.cuStreamSynchronize(stream.value))

    def follow(self, stream: Stream, leader: Stream) -> None:
        _checked(driver.cuEventRecord(stream.event, leader.value))
        _checked(driver.cuStreamWaitEvent(stream.value, stream.event, 0))

    def load_kernels(self, cubin: bytes, names: Sequence[str]) -> list[Kernel]:
        module = _checked(driver.cuModuleLoadData(cubin))
        return [_checked(driver.cuModuleGetFunction(module, name.encode())) for name in names]

    def launch(
        self, kernel: Kernel, blocks: tuple[int, int], threads: int, arguments: Sequence[int], stream: Stream
    ) -> None:
        values = np.array(arguments, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.int64)
        _checked(driver.cuLaunchKernel(kernel, *blocks, 1, threads, 1, 1, 0, stream.value, pointers.ctypes.data, 0))

    def replayable(self, enqueue: Callable[[], None], stream: Stream) -> Callable[[], None]:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(driver.cuStreamBeginCapture(stream.value, mode))
        try:
            enqueue()
        finally:
            captured = driver.cuStreamEndCapture(stream.value)
        graph = self._owned(_checked(captured), driver.cuGraphDestroy)
        runnable = self._owned(_checked(driver.cuGraphInstantiate(graph.value, 0)), driver.cuGraphExecDestroy)
        return lambda: _checked(driver.cuGraphLaunch(runnable.value, stream.value))

    def _owned(self, value: Any, free: Callable[[Any], Any]) -> _Handle:
        handle = _Handle(value)
        self._free_with(handle, value, free)
        return handle

    def _free_with(self, owner: object, value: Any, free: Callable[[Any], Any]) -> None:
        def release() -> None:
            with self.current():
                free(value)

        weakref.finalize(owner, release).atexit = False

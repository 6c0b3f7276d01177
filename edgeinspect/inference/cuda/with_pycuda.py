"""CUDA through pycuda, which most Jetsons already have. It has no graphs, so each frame queues its kernels anew."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from pycuda import driver

from edgeinspect.inference.cuda import Kernel, Memory, Stream

_NON_BLOCKING = 1


class PyCuda:
    def __init__(self) -> None:
        driver.init()
        device = driver.Device(0)
        self._context = device.retain_primary_context()
        self.name = device.name()
        self.compute_capability = device.compute_capability()
        self.shares_memory = bool(device.get_attribute(driver.device_attribute.INTEGRATED))

    @contextmanager
    def current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            driver.Context.pop()

    def allocate(self, size: int) -> Memory:
        allocation = driver.mem_alloc(size)
        return Memory(int(allocation), size, allocation)

    def allocate_pinned(self, size: int) -> Memory:
        array = driver.pagelocked_empty(size, np.uint8, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        return Memory(int(array.base.get_device_pointer()), size, array)

    def new_stream(self) -> Stream:
        return driver.Stream(_NON_BLOCKING)

    def stream_handle(self, stream: Stream) -> int:
        return stream.handle

    def upload(self, address: int, array: np.ndarray, stream: Stream) -> None:
        driver.memcpy_htod_async(address, array, stream)

    def download(self, array: np.ndarray, address: int, stream: Stream) -> None:
        driver.memcpy_dtoh_async(array, address, stream)

    def wait_for(self, stream: Stream) -> None:
        stream.synchronize()

    def follow(self, stream: Stream, leader: Stream) -> None:
        event = driver.Event(driver.event_flags.DISABLE_TIMING)
        event.record(leader)
        stream.wait_for_event(event)

    def load_kernels(self, cubin: bytes, names: Sequence[str]) -> list[Kernel]:
        module = driver.module_from_buffer(cubin)
        return [module.get_function(name) for name in names]

    def launch(
        self, kernel: Kernel, blocks: tuple[int, int], threads: int, arguments: Sequence[int], stream: Stream
    ) -> None:
        kernel(*map(np.uint64, arguments), grid=blocks, block=(threads, 1, 1), stream=stream)

    def replayable(self, enqueue: Callable[[], None], stream: Stream) -> Callable[[], None]:
        return enqueue

"""The little of CUDA that the TensorRT back end needs, over whichever Python binding is installed."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgeinspect.core.errors import ModelError

ADAPTERS = {"cuda-bindings": "with_bindings:BindingsCuda", "pycuda": "with_pycuda:PyCuda"}
"""Best first: only cuda-bindings has CUDA graphs."""

Stream = Any
Kernel = Any


class Memory(NamedTuple):
    """Memory that kernels can use at `address`. It is freed when `owner` dies."""

    address: int
    size: int
    owner: Any
    """For pinned memory, a uint8 array of it."""


class Cuda(Hashable, Protocol):
    """The first GPU's primary context. Every call but `current` is made inside `with cuda.current()`."""

    name: str
    compute_capability: tuple[int, int]
    shares_memory: bool
    """The GPU and the CPU have the same RAM, as on a Jetson."""

    def current(self) -> AbstractContextManager[None]: ...

    def allocate(self, size: int) -> Memory: ...

    def allocate_pinned(self, size: int) -> Memory:
        """Host memory that is page-locked, and mapped for kernels."""

    def new_stream(self) -> Stream: ...

    def stream_handle(self, stream: Stream) -> int: ...

    def upload(self, address: int, array: np.ndarray, stream: Stream) -> None:
        """Queues a copy. A contiguous array that is not pinned has been read by the time this returns."""

    def download(self, array: np.ndarray, address: int, stream: Stream) -> None: ...

    def wait_for(self, stream: Stream) -> None: ...

    def follow(self, stream: Stream, leader: Stream) -> None:
        """Makes the stream's later work wait, on the GPU, for what is now queued on `leader`."""

    def load_kernels(self, cubin: bytes, names: Sequence[str]) -> list[Kernel]: ...

    def launch(
        self, kernel: Kernel, blocks: tuple[int, int], threads: int, arguments: Sequence[int], stream: Stream
    ) -> None:
        """Every argument is 64 bits wide."""

    def replayable(self, enqueue: Callable[[], None], stream: Stream) -> Callable[[], None]:
        """The cheapest way to queue again, many times, what `enqueue` queues on the stream."""


@cache
def open_cuda(adapter: str | None = None) -> Cuda:
    """Raises ModelError, naming what is missing, unless a GPU answers."""
    problems = []
    for name in [adapter] if adapter else ADAPTERS:
        try:
            return resolve_name(f"{__name__}.{ADAPTERS[name]}")()
        except ModuleNotFoundError:
            problems.append(f"{name} is not installed")
        except Exception as error:
            problems.append(f"{name}: {' '.join(str(error).split())}")
    raise ModelError(
        f"TensorRT needs an NVIDIA GPU, its driver, and cuda-bindings or pycuda ({'; '.join(problems)}). "
        "Install the cuda-bindings of this device's CUDA version, such as: pip install 'cuda-bindings==12.*'"
    )

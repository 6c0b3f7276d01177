"""One pass on the GPU, from a frame to boxes or a map, on its own stream and if possible as CUDA graphs."""

import logging
import math
import struct
from collections import OrderedDict
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.inference.cuda import Cuda, Kernel, Memory
from edgeinspect.inference.cuda.frames import GpuFrame
from edgeinspect.inference.cuda.nvrtc import compile_kernels
from edgeinspect.inference.decode import NOT_FINITE, UNKNOWN_CLASS, HeadSpec, Layout, Thresholds
from edgeinspect.inference.description import Description
from edgeinspect.inference.letterbox import taps_for
from edgeinspect.inference.runner import Job, PassResult

log = logging.getLogger(__name__)

# These mirror kernels.cu.
_JOB = struct.Struct("<4i14q")
_CANDIDATE_FLOATS = 8
_PACKINGS = {"": 0, "p": 1, "Packed": 2}
_ELEMENTS = {"uint8": 0, "float16": 1, "float32": 2}
_FAULT_NOT_FINITE = 1

_THREADS = 128
_MOST_TABLES = 256


class GpuTensor(NamedTuple):
    memory: Memory
    dtype: str
    shape: tuple[int, ...]


class GpuNetwork(Protocol):
    """A network whose input and outputs stay at fixed places in the GPU's memory."""

    input: GpuTensor
    outputs: dict[str, GpuTensor]

    def enqueue(self, stream_handle: int) -> None: ...


def gpu_tensor(cuda: Cuda, dtype: str, shape: tuple[int, ...]) -> GpuTensor:
    return GpuTensor(cuda.allocate(math.prod(shape) * np.dtype(dtype).itemsize), dtype, shape)


@cache
def _kernels(cuda: Cuda) -> list[Kernel]:
    return cuda.load_kernels(compile_kernels(cuda.compute_capability), ["letterbox", "decode", "check_finite"])


class Lane:
    """Each `start` is followed by a `wait`. Its `result` can be read in between."""

    def __init__(self, cuda: Cuda, network: GpuNetwork, description: Description) -> None:
        self._cuda, self.network, self._heads = cuda, network, description.heads
        # A map is small, so it is copied back and decoded on the CPU.
        self._maps = {
            head.output: self._pinned(network.outputs[head.output]) for head in self._heads if description.gives_map
        }
        self._classes = description.classes
        self._stream, self._input_stream = cuda.new_stream(), cuda.new_stream()
        self._tables: OrderedDict[int, tuple[np.ndarray, Memory]] = OrderedDict()
        job_bytes = _JOB.size + 4 * len(self._classes)
        self._job, self._job_on_gpu = cuda.allocate_pinned(job_bytes).owner, cuda.allocate(job_bytes)
        self._min_scores = self._job[_JOB.size :].view(np.float32)
        self._counts = cuda.allocate_pinned(12).owner.view(np.int32)
        self._cells = sum(math.prod(self._grid(head)) for head in self._heads)
        # The kernel writes candidates straight to the host, so nothing else crosses the bus.
        room = 1 if self._maps else self._cells * (1 if self._heads[0].layout is Layout.FINAL else len(self._classes))
        self._found = cuda.allocate_pinned(room * _CANDIDATE_FLOATS * 4)
        self._rows = self._found.owner.view(np.float32).reshape(-1, _CANDIDATE_FLOATS)
        self._anchors = [self._uploaded(np.array(head.anchors or [0], np.float32)) for head in self._heads]
        self._input_on_host = self._pinned(network.input)
        self._replays: list[Callable[[], None]] = []

    def start(self, frame: GpuFrame, job: Job, thresholds: Thresholds) -> None:
        pixel_format, placement = job.picture.pixel_format, job.placement
        rows, columns = taps_for(placement, job.picture, self.network.input.shape[1])
        _JOB.pack_into(
            self._job,
            0,
            *(0, 0, 0, 0),
            *(frame.address, frame.row_bytes, frame.row_bytes * 8 // pixel_format.stored_bits),
            *(placement.window[0] * pixel_format.channels, pixel_format.bits, _PACKINGS[pixel_format.packing]),
            pixel_format.is_yuv,
            *(self._table(rows.table), rows.sets, rows.count),
            *(self._table(columns.table), columns.sets, columns.count),
            self._table(placement.visible),
        )
        self._min_scores[:] = thresholds.scores
        cuda = self._cuda
        if frame.upload is not None:
            cuda.follow(self._stream, frame.upload)
        self._replays = self._replays or [
            self._recorded(self._enqueue_letterbox),
            self._recorded(self._enqueue_network),
        ]
        self._counts[0] = -1  # A pass that never ran must not look like the one before it.
        letterbox, network = self._replays
        letterbox()
        cuda.follow(self._input_stream, self._stream)
        network()
        cuda.download(self._input_on_host, self.network.input.memory.address, self._input_stream)

    def wait(self) -> None:
        self._cuda.wait_for(self._stream)

    def result(self, job: Job) -> PassResult:
        """Waits only for the network's input, so that the CPU can check its appearance while the network runs."""
        self._cuda.wait_for(self._input_stream)
        maps = {name: logits[0] for name, logits in self._maps.items()}
        return PassResult(job, self._input_on_host[0], maps, self._finish)

    def _finish(self) -> Detections | None:
        self.wait()
        count, faults, _ = self._counts.tolist()
        if count < 0:
            raise InferenceError("The GPU gave no result. Restart, and check the kernel's log for GPU errors.")
        if faults:
            raise InferenceError(NOT_FINITE if faults & _FAULT_NOT_FINITE else UNKNOWN_CLASS)
        if self._maps:
            return None
        rows = self._rows[:count]
        # Threads finish in any order. In the CPU's order, equal scores break the same way on both.
        rows = rows[rows.view(np.int64)[:, -1].argsort()]
        capped = self._heads[0].layout is Layout.FINAL and count == self._cells
        best = float(self._counts.view(np.float32)[2])
        return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), self._classes, capped, score=best)

    def read(self, tensor: GpuTensor) -> np.ndarray:
        """A copy of the network's input or of one of its outputs."""
        array = np.empty(tensor.shape, tensor.dtype)
        self._cuda.download(array, tensor.memory.address, self._stream)
        self.wait()
        return array

    @cached_property
    def start_bare_network(self) -> Callable[[], None]:
        return self._recorded(lambda: self.network.enqueue(self._cuda.stream_handle(self._stream)))

    def _recorded(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        # TensorRT finishes setting up in its first run, which a graph cannot capture.
        enqueue()
        self.wait()
        try:
            return self._cuda.replayable(enqueue, self._stream)
        except RuntimeError as error:
            # Shapes that depend on the data, as in NMS, make TensorRT wait for the GPU, which no graph may do.
            log.debug("The engine is launched without a CUDA graph: %s", error)
            return enqueue

    def _enqueue_letterbox(self) -> None:
        cuda, stream, job = self._cuda, self._stream, self._job_on_gpu.address
        letterbox, *_ = _kernels(cuda)
        cuda.upload(job, self._job, stream)
        memory, dtype, (_, channels, height, width) = self.network.input
        arguments = (job, memory.address, _ELEMENTS[dtype], channels, width, height)
        cuda.launch(letterbox, (-(-width // _THREADS), height), _THREADS, arguments, stream)

    def _enqueue_network(self) -> None:
        cuda, stream, job = self._cuda, self._stream, self._job_on_gpu.address
        _, decode, check_finite = _kernels(cuda)
        self.network.enqueue(cuda.stream_handle(stream))
        first_cell = 0
        for head, anchors in zip(self._heads, self._anchors, strict=True):
            output, (groups, rows, columns) = self.network.outputs[head.output], self._grid(head)
            if self._maps:
                cuda.download(self._maps[head.output], output.memory.address, stream)
                continue
            cells = groups * rows * columns
            where = (job, self._found.address, output.memory.address, _ELEMENTS[output.dtype])
            what = (head.layout, len(self._classes), cells, first_cell, rows, columns, head.stride, anchors.address)
            cuda.launch(decode, (-(-cells // _THREADS), 1), _THREADS, (*where, *what), stream)
            first_cell += cells
        for name in self.network.outputs.keys() - {head.output for head in self._heads}:
            memory, dtype, shape = self.network.outputs[name]
            count = math.prod(shape[1:])
            arguments = (job, memory.address, _ELEMENTS[dtype], count)
            cuda.launch(check_finite, (-(-count // _THREADS), 1), _THREADS, arguments, stream)
        cuda.download(self._counts, job, stream)

    def _pinned(self, tensor: GpuTensor) -> np.ndarray:
        return self._cuda.allocate_pinned(tensor.memory.size).owner.view(tensor.dtype).reshape(tensor.shape)

    def _grid(self, head: HeadSpec) -> tuple[int, int, int]:
        """An output's cells as (anchors, rows, columns)."""
        shape = self.network.outputs[head.output].shape
        if len(shape) == 4:
            return len(head.anchors) or 1, shape[2], shape[3]
        return 1, 1, shape[2] if head.layout is Layout.CLASS_ROWS else shape[1]

    def _table(self, array: np.ndarray) -> int:
        """The address of a copy of an array that never changes. The entry keeps the array, and so its id, alive."""
        key = id(array)
        if key not in self._tables:
            self._tables[key] = array, self._uploaded(array)
            if len(self._tables) > _MOST_TABLES:
                self._tables.popitem(last=False)
        self._tables.move_to_end(key)
        return self._tables[key][1].address

    def _uploaded(self, array: np.ndarray) -> Memory:
        memory = self._cuda.allocate(array.nbytes)
        self._cuda.upload(memory.address, array, self._stream)
        return memory

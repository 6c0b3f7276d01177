"""From pictures to tensors: the letterbox and the network, on whichever processor runs them."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from copy import copy
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import EdgeInspectError, ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.inference.backends import (
    BACKENDS,
    ONNX_BACKENDS,
    REFERENCE_BACKEND,
    CpuBackend,
    GpuBackend,
    Session,
    backend_module,
    is_installed,
    usable_cores,
)
from edgeinspect.inference.cross_check import disagreement
from edgeinspect.inference.decode import Thresholds
from edgeinspect.inference.description import Description, Shape, describe, input_shape
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.letterbox.kernel import letterbox_kernel
from edgeinspect.inference.model_file import ModelFile
from edgeinspect.inference.tasks import Task

log = logging.getLogger(__name__)

MAX_THREADS = 8
"""Light networks are too small to gain from more, unless the user asks."""
_BATCH_BYTES = 2**20
"""Beyond this, copying a batch's inputs costs more than taking it step by step gains."""

_Read = TypeVar("_Read")


class Job(NamedTuple):
    """One pass through the network: a whole picture, or one tile of it."""

    picture: Picture
    placement: Placement


class PassResult(NamedTuple):
    """What one job gave. The arrays have no batch axis, and are valid only while it is being read."""

    job: Job
    input: np.ndarray
    outputs: Mapping[str, np.ndarray]
    finish: Callable[[], Detections | None] | None = None
    """On a GPU only the input is ready. This waits for the outputs or, in their place, the candidates before NMS."""

    def decoded(self, task: Task, thresholds: Thresholds) -> Any:
        """What the task keeps of this pass."""
        boxes = self.finish() if self.finish else None
        return task.read(self.outputs, thresholds) if boxes is None else boxes


class Runner(Protocol):
    """Used by one thread at a time."""

    backend: str
    input_shape: Shape
    description: Description
    jobs_at_once: int
    letterbox_s: float
    network_s: float
    """The last call's times."""

    def frame_buffer(self, size: int) -> np.ndarray:
        """Bytes of the kind of memory that frames are fastest to read from."""

    def stage(self, picture: Picture) -> None:
        """Starts on a picture that a later call will name. Unlike the rest, any thread may call it at any time."""

    def run(self, jobs: Sequence[Job], thresholds: Thresholds, read: Callable[[PassResult], _Read]) -> list[_Read]:
        """Returns what `read`, on any thread, makes of each job's result. `thresholds` serve a GPU's own decoding."""

    def raw_outputs(self, job: Job) -> Mapping[str, np.ndarray]:
        """The network's outputs without their batch axis."""

    def run_network(self) -> None:
        """The bare network on whatever its input holds, for benchmarks."""

    def close(self) -> None: ...


def open_runner(model: ModelFile, backend: str | None, threads: int | None) -> Runner:
    if backend:
        backend_module(backend)
    if model.built_for and backend not in (None, model.built_for):
        raise ModelError(
            f"{model.path} was built for {model.built_for}, not {backend}. Name no back end with an engine."
        )
    if not model.built_for and backend not in (None, *ONNX_BACKENDS):
        raise ModelError(f"{backend} runs a built engine. Make one: edgeinspect build {model.path} --backend {backend}")
    if model.built_for:
        module = backend_module(model.built_for)
        if BACKENDS[model.built_for].on_gpu:
            return cast(GpuBackend, module).open_plan(model)
    threads = min(threads or (model.record and model.record.threads) or MAX_THREADS, usable_cores())
    if chosen := backend or model.built_for:
        return CpuRunner(model, chosen, threads)
    fastest, fallback = next(filter(is_installed, ONNX_BACKENDS)), REFERENCE_BACKEND
    # OpenVINO misreads some quantised graphs, and rounding hides the milder cases from any quick check.
    if fastest == fallback or model.quantised_elsewhere:
        return CpuRunner(model, fallback, threads)
    try:
        return CpuRunner(model, fastest, threads)
    except _Unloadable:
        runner = CpuRunner(model, fallback, threads)
        log.warning("%s cannot run %s, so %s does. `--backend %s` says why.", fastest, model.path, fallback, fastest)
        return runner


class _Unloadable(ModelError):
    """One back end cannot run a model, though another might."""


class CpuRunner:
    """One job gets every core. Many jobs get a single-threaded network for each core, which wastes less of them."""

    def __init__(self, model: ModelFile, backend: str, threads: int) -> None:
        self.backend = backend
        self.input_shape = input_shape(model)
        self.letterbox_s = self.network_s = 0.0
        self.jobs_at_once = threads
        self._model, self._threads = model, threads
        self._helpers = ThreadPoolExecutor(max(threads - 1, 1), "inference")
        # Most frames and inputs are 8-bit. That kernel can compile while the network loads, which frees the GIL.
        compiling = self._helpers.submit(letterbox_kernel, 8, "", False)
        self._network, outputs = self._load(threads)
        compiling.result()
        self.description = describe(model, self.input_shape, outputs)
        self._lanes: list[Session] = []
        # An engine was checked when it was built, and a model with samples is checked by its self-test.
        manifest = self.description.manifest
        if backend != REFERENCE_BACKEND and not model.record and not (manifest and manifest.pattern_samples):
            self._check_against_reference()

    def _check_against_reference(self) -> None:
        reference = self._load(self._threads, REFERENCE_BACKEND)[0]
        if cause := disagreement(self._network, reference, self.description.heads, self._model.precision):
            self.close()
            raise _Unloadable(
                f"{self.backend} cannot run {self._model.path} rightly: {cause}. Use the {REFERENCE_BACKEND} back end."
            )

    def _load(self, threads: int, backend: str | None = None) -> tuple[Session, dict[str, Shape]]:
        model, backend = self._model, backend or self.backend
        try:
            network = cast(CpuBackend, backend_module(backend)).load(model, self.input_shape, threads)
            return network, {name: output.shape for name, output in network.run().items()}
        except EdgeInspectError:
            raise
        except Exception as error:
            remedy = f"Rebuild it: {model.record.rebuild_command(model.path)}" if model.record else "Export it again."
            cause = " ".join(str(error).split())
            raise _Unloadable(f"{backend} cannot run {model.path} ({cause}). {remedy}") from error

    def for_lane(self) -> "CpuRunner":
        """Returns a runner with a single-threaded network of its own. It needs no closing."""
        lane = copy(self)
        lane._network, lane._lanes = self._load(1)[0], []
        lane._threads = lane.jobs_at_once = 1
        return lane

    def frame_buffer(self, size: int) -> np.ndarray:
        return np.empty(size, np.uint8)

    def stage(self, picture: Picture) -> None:
        """The letterbox reads a frame where it lies."""

    def run(self, jobs: Sequence[Job], thresholds: Thresholds, read: Callable[[PassResult], _Read]) -> list[_Read]:
        self.letterbox_s = self.network_s = 0.0
        if self._threads == 1 and (size := min(len(jobs), _BATCH_BYTES // self._network.input.nbytes)) > 1:
            batches = (jobs[first : first + size] for first in range(0, len(jobs), size))
            return [read(result) for batch in batches for result in self._step_by_step(batch)]

        def run(network: Session, number: int, threads: int) -> _Read:
            return read(self._run(network, jobs[number], threads))

        # Jobs that would leave some lanes idle at the end go to the network that uses every core.
        in_lanes = len(jobs) - len(jobs) % self._threads if self._threads > 1 else 0
        found = self._in_lanes(in_lanes, run) if in_lanes else []
        return found + [run(self._network, number, self._threads) for number in range(in_lanes, len(jobs))]

    def _step_by_step(self, jobs: Sequence[Job]) -> list[PassResult]:
        """Makes all inputs and then runs them, so that Python's lock is free for other lanes for one long stretch."""
        network, started = self._network, time.perf_counter()
        inputs = np.empty((len(jobs), *network.input.shape[1:]), network.input.dtype)
        for target, job in zip(inputs, jobs, strict=True):
            letterbox_into(target, *job)
        filled, results = time.perf_counter(), []
        for job, planes in zip(jobs, inputs, strict=True):
            network.input[0] = planes
            results.append(PassResult(job, planes, {name: out[0].copy() for name, out in network.run().items()}))
        self.letterbox_s += filled - started
        self.network_s += time.perf_counter() - filled
        return results

    def _in_lanes(self, count: int, run: Callable[[Session, int, int], _Read]) -> list[_Read]:
        self._lanes = self._lanes or [self._load(1)[0] for _ in range(self._threads)]
        found: dict[int, _Read] = {}
        queue = iter(list(range(count)))

        def work(lane: Session) -> None:
            for number in queue:
                found[number] = run(lane, number, 1)

        others = [self._helpers.submit(work, lane) for lane in self._lanes[1:]]
        try:
            work(self._lanes[0])
        finally:
            finished = time.perf_counter()
            wait(others)
        self.network_s += time.perf_counter() - finished
        for other in others:
            other.result()
        return [found[number] for number in range(count)]

    def _run(self, network: Session, job: Job, threads: int) -> PassResult:
        started = time.perf_counter()
        letterbox_into(network.input[0], *job, self._helpers, threads)
        filled = time.perf_counter()
        outputs = network.run()
        if network is self._network or network is self._lanes[0]:  # Stages are those of the calling thread.
            self.letterbox_s += filled - started
            self.network_s += time.perf_counter() - filled
        return PassResult(job, network.input[0], _first_picture(outputs))

    def raw_outputs(self, job: Job) -> Mapping[str, np.ndarray]:
        letterbox_into(self._network.input[0], *job)
        return {name: output.astype(np.float32) for name, output in _first_picture(self._network.run()).items()}

    def run_network(self) -> None:
        self._network.run()

    def close(self) -> None:
        self._helpers.shutdown()


def _first_picture(outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: output[0] for name, output in outputs.items()}

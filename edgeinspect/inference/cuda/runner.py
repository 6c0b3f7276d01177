"""Runs jobs on the GPU. While one lane's network runs, the next frame is uploaded and another lane started."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.inference.cuda import Cuda
from edgeinspect.inference.cuda.frames import FrameStore, GpuFrame
from edgeinspect.inference.cuda.lane import GpuNetwork, Lane
from edgeinspect.inference.decode import Thresholds
from edgeinspect.inference.description import describe
from edgeinspect.inference.model_file import ModelFile
from edgeinspect.inference.runner import Job, PassResult

_Read = TypeVar("_Read")


class GpuRunner:
    """Its `letterbox_s` is the time to queue the upload. The rest of the GPU's work counts in `network_s`."""

    backend = "tensorrt"
    jobs_at_once = 3

    def __init__(self, model: ModelFile, cuda: Cuda, new_network: Callable[[], GpuNetwork]) -> None:
        self._cuda, self._new_network = cuda, new_network
        self.letterbox_s = self.network_s = 0.0
        with cuda.current():
            network = new_network()
            self.input_shape = network.input.shape
            shapes = {name: output.shape for name, output in network.outputs.items()}
            self.description = describe(model, self.input_shape, shapes)
            self._lanes = [Lane(cuda, network, self.description)]
            self._frames = FrameStore(cuda)

    def frame_buffer(self, size: int) -> np.ndarray:
        with self._cuda.current():
            return self._frames.pinned_array(size)

    def stage(self, picture: Picture) -> None:
        with self._cuda.current():
            self._frames.stage(picture.pixels)

    def run(self, jobs: Sequence[Job], thresholds: Thresholds, read: Callable[[PassResult], _Read]) -> list[_Read]:
        started, self.letterbox_s = time.perf_counter(), 0.0
        found: list[_Read] = []
        running: deque[Lane] = deque()
        frames: list[GpuFrame] = []

        def finish_oldest() -> None:
            found.append(read(running[0].result(jobs[len(found)])))
            running.popleft().wait()

        with self._cuda.current():
            while len(self._lanes) < min(len(jobs), self.jobs_at_once):
                self._lanes.append(Lane(self._cuda, self._new_network(), self.description))
            try:
                for number, job in enumerate(jobs):
                    if number == 0 or job.picture is not jobs[number - 1].picture:
                        frames.append(self._take(job.picture))
                    if len(running) == len(self._lanes):
                        finish_oldest()
                    if len(frames) > len(self._lanes):  # No lane can still be reading the oldest.
                        self._frames.release(frames.pop(0))
                    running.append(self._lanes[number % len(self._lanes)])
                    running[-1].start(frames[-1], job, thresholds)
                while running:
                    finish_oldest()
            finally:
                for lane in running:
                    lane.wait()
                for frame in frames:
                    self._frames.release(frame)
        self.network_s = time.perf_counter() - started - self.letterbox_s
        return found

    def _take(self, picture: Picture) -> GpuFrame:
        started = time.perf_counter()
        frame = self._frames.take(picture.pixels)
        self.letterbox_s += time.perf_counter() - started
        return frame

    def raw_outputs(self, job: Job) -> Mapping[str, np.ndarray]:
        classes, lane = self.description.classes, self._lanes[0]
        self.run([job], Thresholds(classes, [1.0] * len(classes)), lambda _: None)
        with self._cuda.current():
            return {name: lane.read(output)[0].astype(np.float32) for name, output in lane.network.outputs.items()}

    def run_network(self) -> None:
        with self._cuda.current():
            self._lanes[0].start_bare_network()
            self._lanes[0].wait()

    def close(self) -> None:
        with self._cuda.current():
            del self._lanes, self._frames, self._new_network

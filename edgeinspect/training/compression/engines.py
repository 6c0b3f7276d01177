"""Times and scores a checkpoint as the engine that it would become on this device."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.building.pictures import choose_pictures
from edgeinspect.building.timing import time_ms
from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation.datasets import Dataset
from edgeinspect.evaluation.metrics import Scores
from edgeinspect.evaluation.runs import run_detector
from edgeinspect.inference.backends import BACKENDS, ONNX_BACKENDS, backend_module, is_installed
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.model_file import ModelFile, open_model
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.export import traced
from edgeinspect.training.networks.network import folded

TIMING_S = 0.6


def engine_kind(backend: str | None = None, precision: str | None = None) -> Candidate:
    """By default the fastest back end that is installed for the CPU, at its fewest bits."""
    backend = backend or next(filter(is_installed, ONNX_BACKENDS))
    offered = backend_module(backend).precisions()
    if precision not in (None, *offered):
        raise ConfigError(f"{backend} does not run {precision} on this device. Choose from: {', '.join(offered)}.")
    return Candidate(backend, precision or offered[0])


class EngineBench:
    def __init__(self, original: Checkpoint, dataset: Dataset, kind: Candidate) -> None:
        self.kind = kind
        with _exported(original) as model, Detector(model.path, backend="onnxruntime") as detector:
            self.chosen = choose_pictures(dataset, detector)
        self._original = self.engine(original, calibration_pictures=1)
        self.original_ms = time_ms([self._original.time_network_ms], 2 * TIMING_S)[0]

    def time_ms(self, checkpoint: Checkpoint) -> float:
        """One pass of the bare network, taking turns with the original: a busy moment must not cause a needless cut."""
        with self.engine(checkpoint, calibration_pictures=1) as detector:
            own_ms, original_ms = time_ms([detector.time_network_ms, self._original.time_network_ms], TIMING_S)
        return self.original_ms * own_ms / original_ms

    def scores(self, checkpoint: Checkpoint) -> Scores:
        chosen = self.chosen
        with self.engine(checkpoint) as detector:
            return run_detector(detector, chosen.pictures).scores(chosen.truths, chosen.classes)

    def engine(self, checkpoint: Checkpoint, calibration_pictures: int | None = None) -> Detector:
        """Its time does not depend on the calibration, so one picture will do for timing."""
        with _exported(checkpoint) as model:
            builder = EngineBuilder(model, self.chosen.calibration_inputs[:calibration_pictures])
            name = f"engine{BACKENDS[self.kind.backend].suffix}"
            return Detector(builder.write(model.path.with_name(name), self.kind))


@contextmanager
def _exported(checkpoint: Checkpoint) -> Iterator[ModelFile]:
    with TemporaryDirectory(prefix="edgeinspect-engine-") as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(traced(folded(checkpoint.network), checkpoint.manifest()).SerializeToString())
        yield open_model(path)

"""Makes an engine for any back end and precision from one model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx

from edgeinspect.building.fp16 import to_fp16
from edgeinspect.building.graphs import simplified
from edgeinspect.building.int8 import STYLES, TensorStatistics, calibrate, to_int8
from edgeinspect.inference.backends import BACKENDS, backend_module
from edgeinspect.inference.description import input_shape, manifest_of
from edgeinspect.inference.engine_file import ONNX_FILE, write_engine
from edgeinspect.inference.model_file import ModelFile


@dataclass(frozen=True)
class Candidate:
    backend: str
    precision: str
    float_layers: tuple[str, ...] = ()
    """These layers are too sensitive for INT8, and stay in floating point."""

    def __str__(self) -> str:
        count = len(self.float_layers)
        return f"{self.backend} {self.precision}" + (f" ({count} layer{'s' * (count > 1)} in float)" if count else "")


def converter_for(backend: str) -> ModuleType:
    """Returns the module whose `engine_files(builder, candidate)` serves a back end that does not run ONNX."""
    return import_module(f"{__package__}.{backend}")


class EngineBuilder:
    """Writes engines from one model. Slow steps that several candidates share are done only once."""

    def __init__(
        self, model: ModelFile, calibration_inputs: Sequence[np.ndarray] = (), timing_cache: Path | None = None
    ) -> None:
        """Each of `calibration_inputs` is uint8 (1, channels, height, width)."""
        self.model = model
        self.shape = input_shape(model)
        self.calibration_inputs = calibration_inputs
        self.timing_cache = timing_cache
        self._cached_files: dict[Candidate, Mapping[str, bytes]] = {}

    @cached_property
    def graph(self) -> onnx.ModelProto:
        return simplified(onnx.load_model_from_string(self.model.files[ONNX_FILE]), self.shape)

    @cached_property
    def _calibration(self) -> TensorStatistics:
        inputs = (np.broadcast_to(tensor, self.shape) for tensor in self.calibration_inputs)
        if self.model.input and self.model.input.dtype != "uint8":
            inputs = (tensor / np.float32(255) for tensor in inputs)
        manifest = manifest_of(self.model)
        return calibrate(self.graph, inputs, manifest.int8_ranges if manifest else None)

    def write(
        self,
        path: Path,
        candidate: Candidate,
        threads: int | None = None,
        data: Path | None = None,
        config: Path | None = None,
    ) -> Path:
        if candidate not in self._cached_files:
            self._cached_files[candidate] = self._files(candidate)
        module = backend_module(candidate.backend)
        record = self.model.engine_record(
            candidate.backend, module.library_version(), module.device_name(), candidate.precision, threads, data
        )
        if config:
            record = record.model_copy(update={"config": str(config.absolute())})
        write_engine(path, record, self._cached_files[candidate])
        return path

    def quantised(self, backend: str, float_layers: Collection[str]) -> onnx.ModelProto:
        return to_int8(self.graph, self._calibration, STYLES[backend], float_layers)

    def onnx_bytes(self, candidate: Candidate, *, half: bool = False) -> bytes:
        """Returns the model as the candidate needs it. With `half`, what is not INT8 becomes FP16."""
        if self.model.precision != "fp32":
            return self.model.files[ONNX_FILE]
        int8 = candidate.precision == "int8"
        graph = self.quantised(candidate.backend, candidate.float_layers) if int8 else self.graph
        return (to_fp16(graph) if half else graph).SerializeToString()

    def _files(self, candidate: Candidate) -> Mapping[str, bytes]:
        if BACKENDS[candidate.backend].runs_onnx:  # These take 16 bits as a setting when they load an engine.
            return {ONNX_FILE: self.onnx_bytes(candidate)}
        return converter_for(candidate.backend).engine_files(self, candidate)

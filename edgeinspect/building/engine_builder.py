"""Makes an engine for any back end and precision from one model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from edgeinspect.building.fp16 import to_fp16
from edgeinspect.building.graphs import simplified
from edgeinspect.building.int8 import STYLES, TensorStatistics, calibrate, to_int8
from edgeinspect.inference.backends import backend_module
from edgeinspect.inference.description import input_shape, manifest_of
from edgeinspect.inference.engine_file import ONNX_FILE, PLAN_FILE, write_engine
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


def precisions_of(backend: str) -> list[str]:
    """Returns the precisions that the back end really computes in on this device."""
    module = backend_module(backend)
    if backend == "tensorrt":
        return ["int8", "fp16", "fp32"]
    if backend == "openvino":
        offered = module.core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return [precision for precision in ("int8", "bf16", "fp16", "fp32") if precision.upper() in offered]
    if backend == "ncnn":
        return ["fp16", "fp32"] if module.has_fp16() else ["fp32"]
    return ["int8", "fp32"]


class EngineBuilder:
    """Writes engines from one model. Slow steps that several candidates share are done only once."""

    def __init__(
        self, model: ModelFile, calibration_inputs: Sequence[np.ndarray] = (), timing_cache: Path | None = None
    ) -> None:
        """Each of `calibration_inputs` is uint8 (1, channels, height, width)."""
        self.model = model
        self._shape = input_shape(model)
        self.calibration_inputs = calibration_inputs
        self._timing_cache = timing_cache
        self._cached_files: dict[Candidate, Mapping[str, bytes]] = {}

    @cached_property
    def graph(self) -> onnx.ModelProto:
        return simplified(onnx.load_model_from_string(self.model.files[ONNX_FILE]), self._shape)

    @cached_property
    def _calibration(self) -> TensorStatistics:
        inputs = (np.broadcast_to(tensor, self._shape) for tensor in self.calibration_inputs)
        if self.model.input and self.model.input.dtype != "uint8":
            inputs = (tensor / np.float32(255) for tensor in inputs)
        manifest = manifest_of(self.model)
        return calibrate(self.graph, inputs, manifest.int8_ranges if manifest else None)

    def write(self, path: Path, candidate: Candidate, threads: int | None = None, data: Path | None = None) -> Path:
        if candidate not in self._cached_files:
            self._cached_files[candidate] = self._files(candidate)
        module = backend_module(candidate.backend)
        record = self.model.engine_record(
            candidate.backend, module.library_version(), module.device_name(), candidate.precision, threads, data
        )
        write_engine(path, record, self._cached_files[candidate])
        return path

    def quantised(self, backend: str, float_layers: Collection[str]) -> onnx.ModelProto:
        return to_int8(self.graph, self._calibration, STYLES[backend], float_layers)

    def _files(self, candidate: Candidate) -> Mapping[str, bytes]:
        if candidate.backend == "ncnn":
            from edgeinspect.building.ncnn import convert

            return convert(self.graph)
        content = self.model.files[ONNX_FILE]
        if self.model.precision == "fp32":
            content = self._in_precision(candidate).SerializeToString()
        if candidate.backend == "tensorrt":
            from edgeinspect.building.tensorrt import build_plan

            return {PLAN_FILE: build_plan(content, self._shape, self._timing_cache)}
        return {ONNX_FILE: content}

    def _in_precision(self, candidate: Candidate) -> onnx.ModelProto:
        int8 = candidate.precision == "int8"
        graph = self.quantised(candidate.backend, candidate.float_layers) if int8 else self.graph
        # The CPU back ends take 16 bits as a setting when they load an engine.
        if candidate.backend != "tensorrt" or candidate.precision == "fp32":
            return graph
        # TensorRT 8 cannot read Q/DQ with FP16 scales.
        if int8 and backend_module("tensorrt").library_version().startswith("8."):
            return graph
        return to_fp16(graph)

"""Opens whatever a user names as a model: an ONNX file, a built engine, or a TensorRT plan made elsewhere."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import MANIFEST_KEY
from edgeinspect.inference.coarse_scores import coarse_step
from edgeinspect.inference.engine_file import (
    ONNX_FILE,
    PLAN_FILE,
    EngineRecord,
    Tensor,
    is_archive,
    is_plan_name,
    plan_build_command,
    read_archive,
    read_plan_record,
)
from edgeinspect.inference.hidden_faults import broken_weights, expose_dropped_values

MAX_MODEL_MB = 2048
"""ONNX's own limit."""
_PLAN_MAGIC = (b"ptrt", b"ftrt")
_QUANTISED_OPERATORS = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}


@dataclass(frozen=True)
class ModelFile:
    path: Path
    sha256: str
    files: Mapping[str, bytes]
    """What a back end loads, by name."""
    metadata: Mapping[str, str]
    precision: str
    input: Tensor | None = None
    """None for a plan made elsewhere, which only TensorRT can read."""
    output_names: tuple[str, ...] = ()
    record: EngineRecord | None = None

    @property
    def built_for(self) -> str | None:
        """The only back end that can run it, if it is an engine."""
        return self.record.backend if self.record else "tensorrt" if PLAN_FILE in self.files else None

    @property
    def quantised_elsewhere(self) -> bool:
        """True for an ONNX file that another tool quantised. ONNX Runtime's quantiser leaves `onnx.infer` in ours."""
        foreign = MANIFEST_KEY not in self.metadata or "onnx.infer" in self.metadata
        return foreign and self.precision == "int8" and not self.built_for

    def engine_record(
        self,
        backend: str,
        library_version: str,
        device: str,
        precision: str,
        threads: int | None = None,
        data: Path | None = None,
    ) -> EngineRecord:
        """The record of an engine built from this ONNX model."""
        if self.built_for or self.input is None:
            raise ModelError(f"{self.path} is already an engine. Build from the ONNX model.")
        return EngineRecord(
            backend=backend,
            library_version=library_version,
            device=device,
            precision=precision,
            threads=threads,
            model=str(self.path.absolute()),
            model_sha256=self.sha256,
            metadata=dict(self.metadata),
            input=self.input,
            output_names=self.output_names,
            data=str(data.absolute()) if data else None,
        )


def open_model(path: Path) -> ModelFile:
    try:
        if path.stat().st_size > MAX_MODEL_MB * 2**20:
            raise ModelError(f"{path} is over {MAX_MODEL_MB} MB, the limit for a model. Is it the right file?")
        content = path.read_bytes()
    except OSError as error:
        remedy = "Name an ONNX file or an engine."
        if isinstance(error, FileNotFoundError) and is_plan_name(path):
            remedy = f"A plan is built on the device that runs it: {plan_build_command(path)}"
        raise ModelError(f"Cannot read the model {path}: {error.strerror}. {remedy}") from error
    sha256 = hashlib.sha256(content).hexdigest()
    if is_archive(content):
        return _engine(path, sha256, *read_archive(path, content))
    header, plan = _split_ultralytics_header(content)
    if header is not None:
        return ModelFile(path, sha256, {PLAN_FILE: plan}, header, _exported_precision(header))
    record = read_plan_record(path, sha256)
    if record:
        return _engine(path, sha256, record, {PLAN_FILE: content})
    if content.startswith(_PLAN_MAGIC) or path.suffix.lower() in (".plan", ".trt"):
        return ModelFile(path, sha256, {PLAN_FILE: content}, {}, "unknown")
    try:
        return _onnx(path, sha256, content)
    except ModelError:
        raise
    except Exception as error:  # Damage can show in any field, and as any type of error.
        cause = " ".join(str(error).split())
        raise ModelError(f"{path} is not a whole ONNX model or engine ({cause}). Copy or export it again.") from error


def _engine(path: Path, sha256: str, record: EngineRecord, files: Mapping[str, bytes]) -> ModelFile:
    return ModelFile(path, sha256, files, record.metadata, record.precision, record.input, record.output_names, record)


def _split_ultralytics_header(content: bytes) -> tuple[dict[str, str] | None, bytes]:
    """Ultralytics puts a length, then that much JSON, before the plan."""
    end = 4 + int.from_bytes(content[:4], "little")
    if end >= len(content) or content[4:5] != b"{":
        return None, content
    try:
        return {key: str(value) for key, value in json.loads(content[4:end]).items()}, content[end:]
    except (ValueError, RecursionError):
        return None, content


def _exported_precision(header: Mapping[str, str]) -> str:
    arguments = header.get("args", "")
    if "'int8': True" in arguments or "'quantize': 8" in arguments:
        return "int8"
    if "'half': True" in arguments or "'quantize': 16" in arguments:
        return "fp16"
    return "fp32" if arguments else "unknown"


@cache
def _onnx_schema() -> Any:
    """Loads only ONNX's protobuf classes. `import onnx` would add almost half to the time to the first verdict."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return import_module("onnx")
    schema = module_from_spec(spec)
    spec.loader.exec_module(schema)
    return schema


def _onnx(path: Path, sha256: str, content: bytes) -> ModelFile:
    onnx = _onnx_schema()
    model = onnx.ModelProto.FromString(content)
    graph = model.graph
    if any(weights.data_location == onnx.TensorProto.EXTERNAL for weights in graph.initializer):
        import_module("onnx").load_external_data_for_model(model, str(path.parent))
        content = model.SerializeToString()
        sha256 = hashlib.sha256(content).hexdigest()
    if broken := broken_weights(graph):
        raise ModelError(f"{path} is broken: its weights '{broken}' are not finite. Train or export it again.")
    if expose_dropped_values(graph):
        content = model.SerializeToString()
    weight_types = {weights.name: weights.data_type for weights in graph.initializer}
    inputs = [tensor for tensor in graph.input if tensor.name not in weight_types]
    if len(inputs) != 1 or not inputs[0].type.tensor_type.elem_type:
        raise ModelError(f"{path} is not a detector: it takes {len(inputs)} inputs, where one picture is expected.")
    kind = inputs[0].type.tensor_type
    dtype = onnx.TensorProto.DataType.Name(kind.elem_type).lower()
    dtype = "float32" if dtype == "float" else dtype
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    precision = "fp32"
    if any(node.op_type in _QUANTISED_OPERATORS for node in graph.node):
        precision = "int8"
        # Our own models give logits, which a coarse step does not harm.
        if MANIFEST_KEY not in metadata and (step := coarse_step(graph)):
            raise ModelError(
                f"{path} rounds its scores to steps of {step:.2g}, so it would miss defects. Quantise it again with "
                "its last layers left in float, or give the FP32 model to `edgeinspect build`."
            )
    elif any(n.op_type == "Conv" and weight_types.get(n.input[1]) == onnx.TensorProto.FLOAT16 for n in graph.node):
        precision = "fp16"
    return ModelFile(
        path,
        sha256,
        {ONNX_FILE: content},
        metadata,
        precision,
        Tensor(name=inputs[0].name, dtype=dtype, shape=tuple(side.dim_value or -1 for side in kind.shape.dim)),
        tuple(output.name for output in graph.output),
    )

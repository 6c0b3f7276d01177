"""Reads and simplifies ONNX graphs for the passes that change their precision."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from edgeinspect.inference.backends import usable_cores
from edgeinspect.inference.backends.onnxruntime import onnxruntime  # with its telemetry off

PER_CHANNEL_OPSET = 13


def cpu_session(model: ModelProto, options: onnxruntime.SessionOptions | None = None) -> onnxruntime.InferenceSession:
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.log_severity_level = 3
    # With it, ONNX Runtime 1.18 overwrites some inner tensors that are asked for as outputs.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def simplified(model: ModelProto, input_shape: tuple[int, ...] | None = None) -> ModelProto:
    """Returns a copy with constants and BatchNorms folded. Weights stored as FP16 become plain FP32 tensors."""
    model = with_opset(model, PER_CHANNEL_OPSET)
    for dimension, length in zip(Graph(model).input.type.tensor_type.shape.dim, input_shape or (), strict=False):
        dimension.dim_value = length
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        # The basic level writes standard operators only.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder) / "folded.onnx")
        cpu_session(model, options)
        model.graph.CopyFrom(onnx.load(options.optimized_model_filepath).graph)
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model)


def with_opset(model: ModelProto, oldest: int) -> ModelProto:
    """Returns a copy whose opset version is `oldest` or newer."""
    copy = deepcopy(model)
    if next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")) < oldest:
        copy = onnx.version_converter.convert_version(copy, oldest)
        copy.ir_version = max(copy.ir_version, onnx.helper.find_min_ir_version_for(copy.opset_import, True))
    return copy


class Graph:
    """Looks up a model's nodes and tensors. A node is named by its first output, since node names are optional."""

    def __init__(self, model: ModelProto) -> None:
        self.proto = model.graph
        self.nodes = list(model.graph.node)
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.input = next(value for value in model.graph.input if value.name not in self.constants)
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)
        values = (*model.graph.input, *model.graph.value_info, *model.graph.output)
        self._types = {value.name: value.type.tensor_type for value in values}

    def shape(self, name: str) -> tuple[int, ...]:
        """Returns the tensor's shape, or an empty tuple when it is unknown."""
        return tuple(side.dim_value for side in self._types[name].shape.dim) if name in self._types else ()

    def element_type(self, name: str) -> int:
        if name in self.constants:
            return self.constants[name].data_type
        return self._types[name].elem_type if name in self._types else TensorProto.UNDEFINED

    def array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.constants[name])

    def add_constant(self, name: str, value: np.ndarray) -> str:
        if name not in self.constants:
            self.proto.initializer.append(numpy_helper.from_array(value, name))
            self.constants[name] = self.proto.initializer[-1]
        return name

    def upstream(self, tensors: Iterable[str]) -> set[str]:
        """Returns these tensors and all tensors that they are computed from."""
        needed = set(tensors)
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input, node.output)
        return needed

    def rewrite(self, nodes: list[NodeProto]) -> None:
        """Replaces the graph's nodes and drops those that no output needs. Look-ups are out of date afterwards."""
        self.nodes = nodes
        needed = self.upstream(output.name for output in self.proto.output)
        tidy = onnx.helper.make_graph(
            [node for node in nodes if node.output[0] in needed],
            self.proto.name,
            [self.input],
            self.proto.output,
            [tensor for tensor in self.proto.initializer if tensor.name in needed],
        )
        self.proto.CopyFrom(tidy)


def pixel_tensors(graph: Graph) -> dict[str, float]:
    """Finds the tensors that are the input's pixels times a constant, and returns the value of white in each."""
    eight_bit = graph.element_type(graph.input.name) == TensorProto.UINT8
    whites = {graph.input.name: 255.0 if eight_bit else 1.0}
    for node in graph.nodes:
        if node.input and node.input[0] in whites:
            if node.op_type == "Cast":
                whites[node.output[0]] = whites[node.input[0]]
            elif node.op_type in ("Mul", "Div") and node.input[1] in graph.constants:
                factor = graph.array(node.input[1])
                if factor.size == 1 and factor.item() > 0:
                    power = 1 if node.op_type == "Mul" else -1
                    whites[node.output[0]] = whites[node.input[0]] * factor.item() ** power
    return whites

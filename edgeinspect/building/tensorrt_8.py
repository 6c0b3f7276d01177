"""What TensorRT 8 needs besides the graph. It chooses each layer's precision itself, and its parser has gaps."""

from types import ModuleType
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto
from onnx.helper import get_attribute_value, make_node

from edgeinspect.building.graphs import Graph


def readable(onnx_bytes: bytes, version: str) -> bytes:
    """Returns the model with simpler operators in place of those that this version lacks or misreads."""
    model = _with_types(onnx_bytes)
    graph, nodes = Graph(model), []
    for node in graph.nodes:
        if node.op_type == "LayerNormalization" and version.startswith("8.5."):
            nodes += _norm_written_out(node, graph)
        elif node.op_type == "Clip" and any(graph.element_type(name) == TensorProto.FLOAT16 for name in node.input[1:]):
            nodes += _clip_written_out(node)
        else:
            nodes.append(node)
    if nodes == graph.nodes:
        return onnx_bytes
    graph.rewrite(nodes)
    return model.SerializeToString()


def _clip_written_out(clip: NodeProto) -> list[NodeProto]:
    """The parser would take the bits of its FP16 bounds for FP32 numbers."""
    values, nodes = clip.input[0], []
    for operator, bound in zip(("Max", "Min"), clip.input[1:], strict=False):
        if bound:
            nodes.append(make_node(operator, [values, bound], [values := f"{clip.output[0]}/{operator}"]))
    nodes[-1].output[0] = clip.output[0]
    return nodes


def _norm_written_out(norm: NodeProto, graph: Graph) -> list[NodeProto]:
    """It computes in FP32, because a transformer's squared activations overflow FP16."""
    settings = {each.name: get_attribute_value(each) for each in norm.attribute}
    (values, scale, *shift), result = norm.input, norm.output[0]
    first_axis = settings.get("axis", -1)
    axes = list(range(first_axis, 0 if first_axis < 0 else len(graph.shape(values))))
    nodes: list[NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(make_node(operator, inputs, [f"{result}/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    wide = add("Cast", values, to=TensorProto.FLOAT)
    centred = add("Sub", wide, add("ReduceMean", wide, axes=axes))
    variance = add("ReduceMean", add("Mul", centred, centred), axes=axes)
    epsilon = graph.add_constant(f"{result}/epsilon", np.array(settings.get("epsilon", 1e-5), np.float32))
    normalised = add("Div", centred, add("Sqrt", add("Add", variance, epsilon)))
    scaled = add("Mul", add("Cast", normalised, to=graph.element_type(scale)), scale)
    if any(shift):
        add("Add", scaled, *shift)
    nodes[-1].output[0] = result
    return nodes


def configure(tensorrt: ModuleType, network: Any, config: Any, onnx_bytes: bytes) -> None:
    """Allows the graph's lower precisions, and holds in FP32 what the graph has in FP32."""
    layers = [network.get_layer(number) for number in range(network.num_layers)]
    if any(layer.type == tensorrt.LayerType.QUANTIZE for layer in layers):
        config.set_flag(tensorrt.BuilderFlag.INT8)
    if any(layer.get_output(0).dtype == tensorrt.float16 for layer in layers):
        config.set_flag(tensorrt.BuilderFlag.FP16)
        config.set_flag(tensorrt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        in_fp32 = fp32_results(onnx_bytes)
        for layer in layers:
            if layer.get_output(0).name in in_fp32:
                layer.precision = tensorrt.float32
                layer.set_output_type(0, tensorrt.float32)
    # As later versions do by default, leave out cuDNN and cuBLAS, which cost a Jetson much of its memory.
    sources = tensorrt.TacticSource
    config.set_tactic_sources(1 << int(sources.EDGE_MASK_CONVOLUTIONS) | 1 << int(sources.JIT_CONVOLUTIONS))


def fp32_results(onnx_bytes: bytes) -> set[str]:
    """Returns the names of the tensors that the graph computes in FP32. TensorRT's parser keeps these names."""
    graph = Graph(_with_types(onnx_bytes))
    results = (node.output[0] for node in graph.nodes if node.op_type not in ("Cast", "Constant"))
    return {name for name in results if graph.element_type(name) == TensorProto.FLOAT}


def _with_types(onnx_bytes: bytes) -> onnx.ModelProto:
    return onnx.shape_inference.infer_shapes(onnx.load_model_from_string(onnx_bytes))

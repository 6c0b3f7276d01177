"""Writes FP16 into an ONNX graph. TensorRT 11 has no flag for it, and takes each tensor's type from the file."""

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto
from onnx.helper import make_node

from edgeinspect.building.graphs import Graph, with_opset

FP16_SCALES_OPSET = 19
FP16_MAX = float(np.finfo(np.float16).max)


def to_fp16(model: ModelProto) -> ModelProto:
    """Converts a simplified or a quantised model to FP16. Its input and outputs keep their types.

    What follows the last convolutions or transformer blocks stays FP32: that is where other people's models decode
    boxes, and above 512 an FP16 number moves in steps of half a pixel.
    """
    quantised = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    model = onnx.shape_inference.infer_shapes(with_opset(model, FP16_SCALES_OPSET) if quantised else model)
    graph = Graph(model)
    body = graph.upstream(node.output[0] for node in graph.nodes if node.op_type in ("Conv", "LayerNormalization"))
    nodes: list[NodeProto] = []
    fp16_names: dict[str, str] = {}

    def as_fp16(name: str) -> str:
        if name not in fp16_names:
            fp16_names[name] = f"{name}/fp16"
            if name in graph.constants:
                graph.add_constant(fp16_names[name], np.clip(graph.array(name), -FP16_MAX, FP16_MAX).astype(np.float16))
            else:
                nodes.append(make_node("Cast", [name], [fp16_names[name]], to=TensorProto.FLOAT16))
        return fp16_names[name]

    for node in graph.nodes:
        if node.output[0] not in body or node.op_type in ("Constant", "ConstantOfShape", "Range"):
            nodes.append(node)
            continue
        # Resize's scales must stay FP32.
        for index, name in enumerate(node.input[:1] if node.op_type == "Resize" else node.input):
            if graph.element_type(name) == TensorProto.FLOAT:
                node.input[index] = as_fp16(name)
        nodes.append(node)
        for index, name in enumerate(node.output):
            if graph.element_type(name) == TensorProto.FLOAT:
                node.output[index] = fp16_names[name] = f"{name}/fp16"
                # Each result is offered in FP32 too, and `rewrite` drops the casts that nothing reads.
                nodes.append(make_node("Cast", [fp16_names[name]], [name], to=TensorProto.FLOAT))
                if node.op_type == "Cast":
                    next(attribute for attribute in node.attribute if attribute.name == "to").i = TensorProto.FLOAT16
    graph.rewrite(nodes)
    return model

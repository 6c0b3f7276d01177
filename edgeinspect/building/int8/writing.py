"""Writes the Q/DQ nodes."""

import platform
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass

import cv2
import numpy as np
from onnx import ModelProto, NodeProto, TensorProto
from onnx.helper import make_attribute, make_node

from edgeinspect.building.graphs import Graph, pixel_tensors
from edgeinspect.building.int8.calibration import TensorStatistics
from edgeinspect.building.int8.placement import DATA_MOVEMENT, LAYERS, place, quantisable_layers

SMALLEST_SCALE = 1e-6
"""The smallest scale is still above zero as an FP16 number."""
_VNNI_FEATURES = (23, 28)  # OpenCV's numbers for AVX-512 VNNI and AVX-VNNI


@dataclass(frozen=True)
class Style:
    """A style is the form of Q/DQ that a back end turns into integer kernels."""

    symmetric: bool = False
    """Activations are int8 with zero point 0, instead of uint8 over the tensor's own range."""
    between_all: bool = False
    """Every operator gets Q/DQ and biases are int32, for a back end that matches operators one by one."""
    after_data_movement: bool = True
    """Q/DQ is repeated after Concat and the like, for a back end that does not carry the scale through them."""
    on_cpu: bool = True


STYLES = {
    "tensorrt": Style(symmetric=True, on_cpu=False),
    "openvino": Style(after_data_movement=False),
    "onnxruntime": Style(between_all=True),
}


def to_int8(
    model: ModelProto, statistics: TensorStatistics, style: Style, keep_float: Collection[str] = ()
) -> ModelProto:
    """Returns a copy of a simplified model whose layers are INT8, except those in `keep_float`."""
    layers = set(quantisable_layers(model)) - set(keep_float)
    model = deepcopy(model)
    _Writer(Graph(model), statistics, style, layers).write()
    return model


def largest_weight(style: Style) -> int:
    """Returns the largest INT8 weight. x86 without VNNI adds pairs of products in 16 bits, where 127 overflows."""
    overflows = (
        style.on_cpu and platform.machine() == "x86_64" and not any(map(cv2.checkHardwareSupport, _VNNI_FEATURES))
    )
    return 63 if overflows else 127


class _Writer:
    def __init__(self, graph: Graph, statistics: TensorStatistics, style: Style, layers: set[str]) -> None:
        self.graph = graph
        self.statistics = statistics
        self.style = style
        self.layers = layers
        self.placement = place(graph, layers, style.between_all)
        self.pixels = pixel_tensors(graph) if graph.element_type(graph.input.name) == TensorProto.UINT8 else {}
        self.nodes: list[NodeProto] = []
        self.rounded: dict[str, str] = {}

    def write(self) -> None:
        for node in self.graph.nodes:
            if node.output[0] in self.layers:
                self._quantise_weights(node)
            if self._reads_rounded(node):
                node.input[:] = [self._rounded(name) for name in node.input]
            self.nodes.append(node)
        self.graph.rewrite(self.nodes)

    def _reads_rounded(self, node: NodeProto) -> bool:
        if node.op_type in LAYERS:
            return node.output[0] in self.layers
        return node.op_type not in DATA_MOVEMENT or not self.placement.moved.isdisjoint(node.output)

    def _scale_and_zero(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = zip(*(self.statistics.ranges[member] for member in self.placement.group_of[name]), strict=True)
        low, high = min(*lows, 0), max(*highs, 0)
        if self.style.symmetric:
            return np.array(max(max(-low, high) / 127, SMALLEST_SCALE), np.float32), np.array(0, np.int8)
        scale = max((high - low) / 255, SMALLEST_SCALE)
        return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)

    def _rounded(self, name: str) -> str:
        """Returns the name of the tensor after its Q and DQ nodes, and adds those nodes where they are needed."""
        if name not in self.placement.group_of or (name in self.placement.moved and not self.style.after_data_movement):
            return name
        if name not in self.rounded:
            scale, zero = self._scale_and_zero(name)
            grid = [self.graph.add_constant(f"{name}/scale", scale), self.graph.add_constant(f"{name}/zero", zero)]
            integers = f"{name}/q"
            if name in self.pixels and not self.style.symmetric and len(self.placement.group_of[name]) == 1:
                integers = self.graph.input.name
            else:
                self.nodes.append(make_node("QuantizeLinear", [name, *grid], [integers]))
            self.rounded[name] = f"{name}/dq"
            self.nodes.append(make_node("DequantizeLinear", [integers, *grid], [self.rounded[name]]))
        return self.rounded[name]

    def _quantise_weights(self, layer: NodeProto) -> None:
        name = layer.output[0]
        weights = self.graph.array(layer.input[1])
        stored_shape = weights.shape
        if layer.op_type == "Gemm":  # With its weights transposed, it is a convolution of one cell.
            weights, stored_shape = weights.T[..., None, None], stored_shape[::-1]
            del layer.attribute[:]
            layer.attribute.append(make_attribute("transB", 1))
        scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / largest_weight(self.style), SMALLEST_SCALE)
        bias = self.graph.array(layer.input[2]) if len(layer.input) > 2 else np.zeros(len(weights), np.float32)
        input_scale = self._scale_and_zero(layer.input[0])[0]
        # A dead channel's weights are so small that its bias would overflow the 32-bit sum.
        scales = np.maximum(scales, np.abs(bias) / input_scale / 2**30).astype(np.float32)
        integers = np.rint(weights / scales[:, None, None, None])
        rounded = integers * scales[:, None, None, None]
        bias = bias - self._mean_response(rounded - weights, layer.input[0])
        if self.style.on_cpu:
            weights_name = self._dequantised(f"{name}/weights", integers.astype(np.int8).reshape(stored_shape), scales)
        else:
            weights_name = self._dequantised(
                f"{name}/weights", rounded.astype(np.float32).reshape(stored_shape), scales
            )
        if self.style.between_all:
            bias_scales = scales * input_scale
            bias_name = self._dequantised(f"{name}/bias", np.rint(bias / bias_scales).astype(np.int32), bias_scales)
        else:
            bias_name = self.graph.add_constant(f"{name}/bias", bias.astype(np.float32))
        layer.input[1:] = [weights_name, bias_name]

    def _mean_response(self, weights: np.ndarray, input_name: str) -> np.ndarray:
        """Returns what these weights add to each output on average. Bias correction subtracts it."""
        means = self.statistics.channel_means[input_name].reshape(-1, weights.shape[1])
        return (weights.sum(axis=(2, 3)) * np.repeat(means, len(weights) // len(means), axis=0)).sum(axis=1)

    def _dequantised(self, name: str, values: np.ndarray, scales: np.ndarray) -> str:
        """Adds a DQ node with a scale for each channel. Floats get a Q first: TensorRT 8 reads no other weights."""
        as_float = values.dtype == np.float32
        zeros = np.zeros(len(scales), np.int8 if as_float else values.dtype)
        grid = [self.graph.add_constant(f"{name}/scale", scales), self.graph.add_constant(f"{name}/zero", zeros)]
        integers = self.graph.add_constant(name, values)
        if as_float:
            integers = f"{name}/q"
            self.nodes.append(make_node("QuantizeLinear", [name, *grid], [integers], axis=0))
        self.nodes.append(make_node("DequantizeLinear", [integers, *grid], [f"{name}/dq"], axis=0))
        return f"{name}/dq"

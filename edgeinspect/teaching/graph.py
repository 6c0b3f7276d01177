"""Writes an ONNX graph one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeinspect.inference.backends.onnxruntime import onnxruntime

INPUT = "images"
_OPSET = 17
_IR_VERSION = 8


class GraphWriter:
    """A graph whose first input is a uint8 picture. Tensors are known by their names."""

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        self.channels = channels
        self.width, self.height = size
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self.pixels = self.picture_input(INPUT)
        self.witnesses: dict[str, str] = {}
        """Inner tensors that a finished model also gives out, by name, so that `build` can check an engine by them."""

    def add(self, operator: str, *inputs: str | np.ndarray | float | list, **attributes: Any) -> str:
        """Adds a node and returns its output. Arrays and numbers become float constants, and lists integer ones."""
        name = f"{operator}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def linear(self, rows: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """`weight` is (inputs, outputs)."""
        return self.add("Add", self.add("MatMul", rows, weight), bias)

    def as_rows(self, planes: str, width: int) -> str:
        """Turns (1, width, rows, columns) into (1, cells, width)."""
        return self.add("Reshape", self.add("Transpose", planes, perm=[0, 2, 3, 1]), [1, -1, width])

    def as_planes(self, rows: str, grid: tuple[int, int]) -> str:
        """Turns (1, cells, width) into (1, width, rows, columns)."""
        return self.add("Transpose", self.add("Reshape", rows, [1, *grid, -1]), perm=[0, 3, 1, 2])

    def squared_length(self, rows: str) -> str:
        return self.add("ReduceSum", self.add("Mul", rows, rows), [-1])

    def highest(self, values: str, count: int) -> tuple[str, str]:
        """Returns the highest values along the last axis, and their places."""
        name = self.add("TopK", values, [count], axis=-1)
        self._nodes[-1].output.append(f"{name}_places")
        return name, f"{name}_places"

    def look_at(self, pixels: str, size: tuple[int, int]) -> None:
        """Puts another picture in the input's place, for the backbones that are added from now on."""
        self.pixels, (self.width, self.height) = pixels, size

    def picture_input(self, name: str) -> str:
        """Adds a uint8 input, and returns it as floats."""
        shape = [1, self.channels, self.height, self.width]
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.UINT8, shape))
        return self.add("Cast", name, to=TensorProto.FLOAT)

    def integer_input(self, name: str, shape: Sequence[int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        return name

    def model(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        """`outputs` gives the tensor behind each output's name."""
        named = [helper.make_node("Identity", [tensor], [name], name) for name, tensor in outputs.items()]
        graph = helper.make_graph(
            self._nodes + named,
            "taught",
            self._inputs,
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        return onnx.shape_inference.infer_shapes(model)

    def session(self, outputs: Mapping[str, str]) -> "onnxruntime.InferenceSession":
        """Returns a session that takes one core for each call."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        return onnxruntime.InferenceSession(self.model(outputs).SerializeToString(), options, ["CPUExecutionProvider"])

    def _constant(self, value: np.ndarray | float | Sequence[int]) -> str:
        array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

"""Stands in for JetPack's TensorRT. A plan is an ONNX graph, which ONNX's own slow reference code runs."""

import ctypes
import os
from enum import IntEnum
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

__version__ = os.environ.get("STAND_IN_TENSORRT_VERSION", "10.3.0")
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])
BuilderFlag = IntEnum("BuilderFlag", ["TF32"])
TensorIOMode = IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])
_DataType = IntEnum("DataType", {"FLOAT": 4, "HALF": 2, "UINT8": 1})
_HEADER = f"ftrt {__version__}\n".encode()


class ILogger:
    ERROR = 1


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        return Mock()

    def create_builder_config(self):
        return Mock(get_timing_cache=lambda: Mock(serialize=lambda: b"timings"))

    def build_serialized_network(self, network, config):
        return _HEADER + network.content


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, content):
        self._network.content = content
        self._network.get_input = lambda _: SimpleNamespace(shape=())
        return True


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, plan):
        if plan.startswith(_HEADER):
            return ICudaEngine(onnx.load_model_from_string(plan.removeprefix(_HEADER)))
        return self._logger.log(ILogger.ERROR, "The engine plan file is not compatible with this version of TensorRT")


class ICudaEngine:
    def __init__(self, model):
        self.evaluator, (picture,) = ReferenceEvaluator(model), model.graph.input
        kind = picture.type.tensor_type
        blank = np.zeros(
            [side.dim_value for side in kind.shape.dim], onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        )
        outputs = self.evaluator.run(None, {picture.name: blank})
        self.tensors = {picture.name: blank, **dict(zip(self.evaluator.output_names, outputs, strict=True))}
        self.num_io_tensors = len(self.tensors)
        self.shapes_depend_on_data = any(node.op_type in ("NonMaxSuppression", "NonZero") for node in model.graph.node)

    def get_tensor_name(self, number):
        return list(self.tensors)[number]

    def get_tensor_dtype(self, name):
        return _DataType(self.tensors[name].itemsize)

    def get_tensor_mode(self, name):
        return TensorIOMode.OUTPUT if name in self.evaluator.output_names else TensorIOMode.INPUT

    def get_tensor_shape(self, name):
        return self.tensors[name].shape

    def create_execution_context(self):
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._arrays, self._results = engine, {}, {}
        self.get_tensor_shape = engine.get_tensor_shape

    def set_input_shape(self, name, shape):
        assert shape == self.get_tensor_shape(name)

    def set_tensor_address(self, name, address):
        like = self._engine.tensors[name]
        self._arrays[name] = np.ndarray(like.shape, like.dtype, (ctypes.c_char * like.nbytes).from_address(address))

    def execute_async_v3(self, stream):
        from cuda.bindings import driver

        return driver.queue(stream, self._execute, synchronises=self._engine.shapes_depend_on_data)

    def _execute(self):
        picture, *outputs = self._arrays
        key = self._arrays[picture].tobytes()  # Timing repeats one picture, and the reference code is slow.
        if key not in self._results:
            self._results[key] = self._engine.evaluator.run(outputs, {picture: self._arrays[picture]})
        for name, result in zip(outputs, self._results[key], strict=True):
            self._arrays[name][...] = result

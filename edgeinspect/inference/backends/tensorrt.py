"""TensorRT, through the name-based calls that versions 8.5, 10 and 11 share."""

from functools import partial

import tensorrt

from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends.tensorrt_log import logger_for
from edgeinspect.inference.cuda import Cuda, open_cuda
from edgeinspect.inference.cuda.lane import gpu_tensor
from edgeinspect.inference.cuda.runner import GpuRunner
from edgeinspect.inference.description import input_shape
from edgeinspect.inference.engine_file import PLAN_FILE, Tensor, unloadable_plan_message
from edgeinspect.inference.model_file import ModelFile

# TensorRT 8.5's own `nptype` fails with current NumPy.
_DTYPES = {"UINT8": "uint8", "HALF": "float16", "FLOAT": "float32"}


def precisions() -> list[str]:
    return ["int8", "fp16", "fp32"]


def library_version() -> str:
    return tensorrt.__version__


def device_name() -> str:
    cuda = open_cuda()
    return "{} (sm_{}{})".format(cuda.name, *cuda.compute_capability)


def open_plan(model: ModelFile, cuda: Cuda | None = None) -> GpuRunner:
    cuda, logger = cuda or open_cuda(), logger_for(tensorrt)
    with cuda.current():
        runtime = tensorrt.Runtime(logger)
        engine = runtime.deserialize_cuda_engine(model.files[PLAN_FILE])
    if engine is None:
        here = f"TensorRT {library_version()} on {device_name()}"
        raise ModelError(unloadable_plan_message(model.path, model.record, here, logger.take_errors()))
    return GpuRunner(model, cuda, partial(_Execution, model, cuda, runtime, engine))


class _Execution:
    """One execution context with its own buffers. Several share an engine's weights."""

    def __init__(self, model: ModelFile, cuda: Cuda, runtime: tensorrt.Runtime, engine: tensorrt.ICudaEngine) -> None:
        self._context = context = engine.create_execution_context()
        self._must_outlive_context = runtime, engine
        if context is None:
            raise ModelError(f"TensorRT cannot start {model.path}: {logger_for(tensorrt).take_errors()}")
        names = [engine.get_tensor_name(number) for number in range(engine.num_io_tensors)]
        dtypes = {name: _DTYPES.get(engine.get_tensor_dtype(name).name, "other") for name in names}
        inputs = [name for name in names if engine.get_tensor_mode(name) == tensorrt.TensorIOMode.INPUT]
        if len(inputs) != 1 or not all(dtypes[name].startswith("float") for name in names if name not in inputs):
            raise ModelError(
                f"{model.path} is not a detector that takes one picture and gives floats: it has {dtypes}."
            )
        (picture,) = inputs
        declared = Tensor(name=picture, dtype=dtypes[picture], shape=tuple(engine.get_tensor_shape(picture)))
        shape = input_shape(model, declared)
        context.set_input_shape(picture, shape)
        shapes = {name: tuple(context.get_tensor_shape(name)) for name in names}
        if min(min(sides, default=1) for sides in shapes.values()) < 1:
            raise ModelError(f"{model.path} has no fixed shapes for input {list(shape)}. Use `edgeinspect build`.")
        self.outputs = {name: gpu_tensor(cuda, dtypes[name], shapes[name]) for name in names}
        for name, tensor in self.outputs.items():
            context.set_tensor_address(name, tensor.memory.address)
        self.input = self.outputs.pop(picture)

    def enqueue(self, stream_handle: int) -> None:
        if not self._context.execute_async_v3(stream_handle):
            raise RuntimeError(logger_for(tensorrt).take_errors())

"""Builds a TensorRT plan. Precision comes from the ONNX graph's own types, the only way that TensorRT 11 takes it."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import cast

from edgeinspect.building import tensorrt_8
from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import backend_module
from edgeinspect.inference.backends.tensorrt_log import logger_for
from edgeinspect.inference.cuda import open_cuda
from edgeinspect.inference.engine_file import PLAN_FILE
from edgeinspect.system.atomic_files import replacing


def engine_files(builder: EngineBuilder, candidate: Candidate) -> dict[str, bytes]:
    # TensorRT 8 cannot read Q/DQ with FP16 scales.
    version_8 = backend_module(candidate.backend).library_version().startswith("8.")
    half = candidate.precision == "fp16" or (candidate.precision == "int8" and not version_8)
    return {PLAN_FILE: build_plan(builder.onnx_bytes(candidate, half=half), builder.shape, builder.timing_cache)}


def build_plan(
    onnx_bytes: bytes, shape: tuple[int, ...], timing_cache: Path | None = None, tensorrt: ModuleType | None = None
) -> bytes:
    """Builds a plan for this GPU, with its input fixed to `shape`. `timing_cache` is read if it fits, then updated.

    `tensorrt` is another library with the same API, such as TensorRT-RTX, which builds without a GPU.
    """
    gpu: AbstractContextManager[None] = nullcontext()
    if tensorrt is None:
        tensorrt, gpu = cast(ModuleType, backend_module("tensorrt")).tensorrt, open_cuda().current()
    with gpu:
        return _build(tensorrt, onnx_bytes, shape, timing_cache)


def _build(tensorrt: ModuleType, onnx_bytes: bytes, shape: tuple[int, ...], timing_cache: Path | None) -> bytes:
    logger = logger_for(tensorrt)
    builder = tensorrt.Builder(logger)
    flags = tensorrt.NetworkDefinitionCreationFlag
    strongly_typed = not tensorrt.__version__.startswith("8.")
    flag = getattr(flags, "STRONGLY_TYPED" if strongly_typed else "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if flag is None else 1 << int(flag))
    parser = tensorrt.OnnxParser(network, logger)
    if not strongly_typed:
        onnx_bytes = tensorrt_8.readable(onnx_bytes, tensorrt.__version__)
    if not parser.parse(onnx_bytes):
        logger.take_errors()
        problems = "; ".join(str(parser.get_error(number)) for number in range(parser.num_errors))
        raise ModelError(f"TensorRT {tensorrt.__version__} cannot read this model: {problems}")
    if tuple(network.get_input(0).shape) != shape:
        network.get_input(0).shape = shape

    config = builder.create_builder_config()
    if hasattr(tensorrt.BuilderFlag, "TF32"):
        config.clear_flag(tensorrt.BuilderFlag.TF32)  # FP32 means FP32.
    if not strongly_typed:
        tensorrt_8.configure(tensorrt, network, config, onnx_bytes)
    if timing_cache:
        saved = config.create_timing_cache(timing_cache.read_bytes()) if timing_cache.is_file() else None
        # A cache from another GPU or version is refused, and starts afresh.
        if saved is None or not config.set_timing_cache(saved, False):
            saved = config.create_timing_cache(b"")
            config.set_timing_cache(saved, False)
    logger.take_errors()
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ModelError(f"TensorRT {tensorrt.__version__} cannot build this model: {logger.take_errors()}")
    if timing_cache:
        with replacing(timing_cache) as scratch:
            scratch.write_bytes(bytes(config.get_timing_cache().serialize()))
    return bytes(plan)

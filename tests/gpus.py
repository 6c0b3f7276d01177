"""What the tests of the GPU path need, and the reasons to skip them."""

import pytest

from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import backend_module
from edgeinspect.inference.cuda import nvrtc, open_cuda
from edgeinspect.inference.description import input_shape
from edgeinspect.inference.engine_file import PLAN_FILE, write_engine
from edgeinspect.inference.model_file import open_model


def _or_skip(get, *arguments):
    try:
        return get(*arguments)
    except ModelError as error:
        pytest.skip(str(error).partition(". ")[0])


def need_nvrtc():
    _or_skip(nvrtc.library)


def need_cuda(adapter=None):
    return _or_skip(open_cuda, adapter)


def need_tensorrt():
    need_cuda()
    return _or_skip(backend_module, "tensorrt")


def plan_of(onnx_path, timing_cache=None):
    """Builds a plan beside an ONNX model, once."""
    from edgeinspect.building.tensorrt import build_plan

    backend, path = need_tensorrt(), onnx_path.with_suffix(".plan")
    if not path.exists():
        model = open_model(onnx_path)
        record = model.engine_record("tensorrt", backend.library_version(), backend.device_name(), model.precision)
        write_engine(path, record, {PLAN_FILE: build_plan(onnx_path.read_bytes(), input_shape(model), timing_cache)})
    return path

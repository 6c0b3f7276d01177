"""Back ends: tensor in, tensors out. Each module here is named after its library and imported only once chosen."""

import os
import platform
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Protocol

import numpy as np

from edgeinspect.core.errors import ModelError, did_you_mean

BACKENDS = ("tensorrt", "openvino", "ncnn", "onnxruntime")
ONNX_BACKENDS = ("openvino", "onnxruntime")
"""Those that run an ONNX file as it is, fastest first. The others need `edgeinspect build`."""


class Network(Protocol):
    """A loaded model, used by one thread at a time.

    A CPU back end's module has `load(model: ModelFile, shape, threads: int) -> Network`. Every back end's module has
    `library_version()` and `device_name()`.
    """

    input: np.ndarray
    """The reused (batch, channels, height, width) buffer: uint8 takes 0 to 255, and floats take 0 to 1."""

    def run(self) -> Mapping[str, np.ndarray]:
        """The outputs by name, each with its batch axis. They are valid until the next call."""


def is_installed(backend: str) -> bool:
    return find_spec(backend) is not None


def backend_module(backend: str) -> ModuleType:
    if backend not in BACKENDS:
        raise ModelError(f"Unknown back end '{backend}'. {did_you_mean(backend, BACKENDS)}")
    try:
        return import_module(f"{__name__}.{backend}")
    except ImportError as error:
        remedy = f"In the edgeinspect checkout, run: pip install '.[{backend}]'"
        if backend == "tensorrt":
            remedy = "Install TensorRT (on a Jetson: apt install python3-libnvinfer); see docs/tensorrt.md."
        raise ModelError(f"The {backend} back end cannot start: {error}. {remedy}") from error


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor_name() -> str:
    """With its 8-bit dot-product instructions, on which an INT8 engine's results depend."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = (line.partition(":") for line in (cpuinfo.read_text().splitlines() if cpuinfo.exists() else []))
    fields = {key.strip(): value.strip() for key, _, value in lines}
    name = fields.get("Model") or fields.get("model name") or platform.machine()
    features = (fields.get("flags") or fields.get("Features", "")).split()
    dot_products = [each for each in ("avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm") if each in features]
    return f"{name} ({', '.join(dot_products)})" if dot_products else name

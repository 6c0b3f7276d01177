"""Back ends: tensor in, tensors out. Each module here is named after its library and imported only once chosen."""

import os
import platform
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

import numpy as np

from edgeinspect.core.errors import ModelError, did_you_mean

if TYPE_CHECKING:
    from edgeinspect.inference.model_file import ModelFile
    from edgeinspect.inference.runner import Runner


class BackendInfo(NamedTuple):
    """What is known of a back end without importing its library."""

    runs_onnx: bool = True
    """False if it runs only engines, which a module of the same name in `building` converts."""
    on_gpu: bool = False
    reads_lower_precision: bool = True
    """It takes a model that is already FP16 or INT8."""
    may_crash: bool = False
    """A wrongly converted engine ends the process, so a new one is first tried in another."""
    suffix: str = ".engine"
    how_to_install: str = "In the edgeinspect checkout, run: pip install '.[{name}]'"


BACKENDS = {
    "tensorrt": BackendInfo(
        runs_onnx=False,
        on_gpu=True,
        suffix=".plan",
        how_to_install="Install TensorRT (on a Jetson: apt install python3-libnvinfer); see docs/tensorrt.md.",
    ),
    "openvino": BackendInfo(),
    "ncnn": BackendInfo(runs_onnx=False, reads_lower_precision=False, may_crash=True),
    "onnxruntime": BackendInfo(),
}
"""Fastest first. A new back end is one line here, and a module of that name that is a CpuBackend or a GpuBackend."""
ONNX_BACKENDS = tuple(name for name, info in BACKENDS.items() if info.runs_onnx)
REFERENCE_BACKEND = "onnxruntime"
"""It is always installed, and the others are checked against it."""


class Session(Protocol):
    """A loaded model, used by one thread at a time."""

    input: np.ndarray
    """The reused (batch, channels, height, width) buffer: uint8 takes 0 to 255, and floats take 0 to 1."""

    def run(self) -> Mapping[str, np.ndarray]:
        """The outputs by name, each with its batch axis. They are valid until the next call."""


class Backend(Protocol):
    """The functions of a back end's module."""

    def library_version(self) -> str: ...

    def device_name(self) -> str: ...

    def precisions(self) -> list[str]:
        """The precisions that it really computes in on this device, fewest bits first."""


class CpuBackend(Backend, Protocol):
    def load(self, model: "ModelFile", shape: tuple[int, ...], threads: int) -> Session: ...


class GpuBackend(Backend, Protocol):
    def open_plan(self, model: "ModelFile") -> "Runner":
        """A GPU back end brings its own runner, which keeps the letterbox and decoding on the device."""


def is_installed(backend: str) -> bool:
    return find_spec(backend) is not None


def backend_module(backend: str) -> Backend:
    if backend not in BACKENDS:
        raise ModelError(f"Unknown back end '{backend}'. {did_you_mean(backend, BACKENDS)}")
    try:
        return cast(Backend, import_module(f"{__name__}.{backend}"))
    except ImportError as error:
        remedy = BACKENDS[backend].how_to_install.format(name=backend)
        raise ModelError(f"The {backend} back end cannot start: {error}. {remedy}") from error


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor_name() -> str:
    """Names the processor and its 8-bit dot-product instructions, on which an INT8 engine's results depend."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = (line.partition(":") for line in (cpuinfo.read_text().splitlines() if cpuinfo.exists() else []))
    fields = {key.strip(): value.strip() for key, _, value in lines}
    name = fields.get("Model") or fields.get("model name") or platform.machine()
    features = (fields.get("flags") or fields.get("Features", "")).split()
    dot_products = [each for each in ("avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm") if each in features]
    return f"{name} ({', '.join(dot_products)})" if dot_products else name

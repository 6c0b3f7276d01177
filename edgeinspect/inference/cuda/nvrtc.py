"""Compiles the kernels for the GPU at hand with NVRTC, which JetPack and the CUDA toolkit include."""

import ctypes
import ctypes.util
import sys
from functools import cache
from pathlib import Path

from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import PAD_GREY

KERNELS = Path(__file__).with_name("kernels.cu")
DEFINITIONS = (f"-DPAD_GREY={PAD_GREY}",)


@cache
def compile_kernels(compute_capability: tuple[int, int]) -> bytes:
    """Machine code, which unlike PTX loads with any driver of the same CUDA major version."""
    nvrtc, program = library(), ctypes.c_void_p()
    architecture = "sm_{}{}".format(*compute_capability)
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *DEFINITIONS)]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), KERNELS.read_bytes(), KERNELS.name.encode(), 0, None, None)

    def fetched(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, content)
        return content.raw

    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
            log = fetched("ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
            raise ModelError(f"NVRTC cannot compile for {architecture}: {log} Install the CUDA version of this GPU.")
        return fetched("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@cache
def library() -> ctypes.CDLL:
    """The system's comes before a wheel's: it matches the driver, and on a Jetson it knows the GPU."""
    toolkit = sorted(Path("/usr/local/cuda/lib64").glob("libnvrtc.so*"))
    wheels = [found for folder in sys.path for found in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc.so*"))]
    for candidate in [*toolkit, ctypes.util.find_library("nvrtc"), *wheels]:
        if candidate:
            return ctypes.CDLL(str(candidate))
    raise ModelError(
        "NVRTC (libnvrtc.so) is missing. Install JetPack's or the CUDA toolkit's cuda-nvrtc package, "
        "or: pip install nvidia-cuda-nvrtc"
    )

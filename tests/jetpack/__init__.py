"""Stand-ins for a Jetson's TensorRT and CUDA driver, for commands that run in processes of their own.

They follow NVIDIA's documented calls and failures, and compute on the CPU. They test our side of those calls only.
"""

import shutil
from pathlib import Path

from tests.inference.cuda.simulated import compile_for_the_cpu


def install_gpu_stand_ins(folder, *compiler):
    """Returns the environment variables under which a process finds them."""
    shutil.copytree(Path(__file__).with_name("packages"), folder, dirs_exist_ok=True)
    compile_for_the_cpu(folder / "libcuda.so.1", *compiler)
    return {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}

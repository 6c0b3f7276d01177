"""ONNX Runtime up to at least 1.23 aborts the whole process on an ARM board whose power mode has cores switched off."""

import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

from edgeinspect.core.errors import ModelError
from edgeinspect.system.nvpmodel import all_cores_remedy, offline_cores

# Versions 1.21 and later abort when imported, and earlier ones in their first session, so the trial makes one.
_TRIAL = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import onnxruntime
onnxruntime.disable_telemetry_events()
onnxruntime.InferenceSession(sys.stdin.buffer.read(), providers=["CPUExecutionProvider"])
"""


def check_onnxruntime_starts(root: Path = Path("/")) -> None:
    """Raises ModelError where importing ONNX Runtime would end this process. `root` stands for `/`."""
    if platform.machine() == "aarch64" and (cores := offline_cores(root)) and _aborts_in_a_child():
        raise ModelError(
            f"ONNX Runtime crashes on this board while {cores} of its cores are switched off. Building an engine and "
            f"running an ONNX file need it; a plan that is already built does not. {all_cores_remedy(root)}"
        )


@cache
def _aborts_in_a_child() -> bool:
    from onnx.parser import parse_model

    model = parse_model('<ir_version: 8, opset_import: ["" : 13]> trial (float[1] x) => (float[1] y) { y = Relu(x) }')
    done = subprocess.run([sys.executable, "-c", _TRIAL], input=model.SerializeToString(), capture_output=True)
    return done.returncode < 0

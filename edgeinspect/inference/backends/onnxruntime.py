"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping

import numpy as np

from edgeinspect.inference.backends import processor_name
from edgeinspect.inference.backends.offline_cores import check_onnxruntime_starts
from edgeinspect.inference.engine_file import ONNX_FILE
from edgeinspect.inference.model_file import ModelFile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
check_onnxruntime_starts()
import onnxruntime  # noqa: E402

onnxruntime.disable_telemetry_events()
device_name = processor_name


def precisions() -> list[str]:
    return ["int8", "fp32"]


def library_version() -> str:
    return onnxruntime.__version__


class OnnxRuntimeSession:
    def __init__(self, model: ModelFile, shape: tuple[int, ...], threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Its threads spin between a run's layers, but not after it: that would starve grabbing and the letterbox.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model.files[ONNX_FILE], options, ["CPUExecutionProvider"])
        (declared,) = self._session.get_inputs()
        dtype = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16}.get(declared.type, np.float32)
        self.input = np.zeros(shape, dtype)
        self._feed = {declared.name: self.input}
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self) -> Mapping[str, np.ndarray]:
        return dict(zip(self._names, self._session.run(self._names, self._feed), strict=True))


load = OnnxRuntimeSession

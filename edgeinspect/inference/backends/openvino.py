"""OpenVINO on the CPU."""

import sys
from collections.abc import Mapping
from functools import cache

import numpy as np

from edgeinspect.inference.backends import processor_name
from edgeinspect.inference.engine_file import ONNX_FILE
from edgeinspect.inference.model_file import ModelFile

# Importing OpenVINO sends telemetry, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

device_name = processor_name
core = cache(openvino.Core)


def precisions() -> list[str]:
    offered = core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision in ("int8", "bf16", "fp16", "fp32") if precision.upper() in offered]


def library_version() -> str:
    return openvino.__version__.partition("-")[0]


class OpenVinoSession:
    def __init__(self, model: ModelFile, shape: tuple[int, ...], threads: int) -> None:
        graph = core().read_model(model.files[ONNX_FILE])
        graph.reshape(list(shape))
        _flatten_channels_last(graph)
        # Left alone, OpenVINO lowers the precision wherever the processor can. Only a checked engine may do that.
        hint = {"bf16": "bf16", "fp16": "f16"}.get(model.precision, "f32") if model.record else "f32"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": hint,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        self._request = core().compile_model(_taking_bytes(graph), "CPU", settings).create_infer_request()
        self.input = self._request.get_input_tensor().data
        self.input[...] = 0
        self._names = model.output_names

    def run(self) -> Mapping[str, np.ndarray]:
        return dict(zip(self._names, self._request.infer(share_outputs=True).to_tuple(), strict=True))


def _taking_bytes(graph: openvino.Model) -> openvino.Model:
    """The graph with an 8-bit input, which is a quarter of the memory traffic."""
    if graph.input().get_element_type() == openvino.Type.u8:
        return graph
    steps = openvino.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    return steps.build()


def _flatten_channels_last(graph: openvino.Model) -> None:
    """YOLO's heads flatten each map. Left alone, OpenVINO first reorders it, with a kernel seven times slower."""
    ops = openvino.opset13
    for node in graph.get_ops():
        if node.get_type_name() != "Reshape":
            continue
        before, after = node.get_input_partial_shape(0), node.get_output_partial_shape(0)
        if before.is_static and after.is_static and len(before) == 4:
            batch, channels, height, width = before.to_shape()
            if list(after.to_shape()) == [batch, channels, height * width]:
                cells = ops.reshape(ops.transpose(node.input_value(0), [0, 2, 3, 1]), [batch, -1, channels], False)
                node.output(0).replace(ops.transpose(cells, [0, 2, 1]).output(0))


load = OpenVinoSession

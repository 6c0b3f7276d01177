from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from edgeinspect.building.fp16 import to_fp16
from edgeinspect.building.graphs import Graph, cpu_session, simplified
from edgeinspect.building.int8 import STYLES, calibrate, quantisable_layers, to_int8
from tests.building.networks import SHAPE, mixed_network

ROUNDING_ERROR = 0.1
"""Of an output's spread. Seven random layers gather about half of it."""


@pytest.fixture(scope="module", params=[np.uint8, np.float32])
def prepared(request):
    pixels = np.random.default_rng(0).integers(0, 256, (9, *SHAPE), np.uint8)
    inputs = list(pixels if request.param == np.uint8 else pixels / np.float32(255))
    model = simplified(mixed_network(request.param))
    return model, calibrate(model, inputs[1:]), inputs[0]


def as_written(model, tensor):
    """Without the fusions that a back end would make."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return cpu_session(model, options).run(None, {"images": tensor})


def error(outputs, model, tensor):
    pairs = zip(outputs, as_written(model, tensor), strict=True)
    return max(np.sqrt(np.square(given - expected).mean()) / expected.std() for given, expected in pairs)


def convolutions(model):
    graph = Graph(onnx.shape_inference.infer_shapes(model))
    return graph, [node for node in graph.nodes if node.op_type == "Conv"]


@pytest.mark.parametrize("backend", STYLES)
def test_int8_rounds_the_outputs_and_no_more(prepared, backend):
    model, calibration, tensor = prepared
    quantised = to_int8(model, calibration, STYLES[backend])
    onnx.checker.check_model(quantised, full_check=True)
    assert 0.001 < error(as_written(quantised, tensor), model, tensor) < ROUNDING_ERROR


def test_calibration_gives_the_same_ranges_every_time():
    model = simplified(mixed_network())
    inputs = list(np.random.default_rng(0).integers(0, 256, (8, *SHAPE), np.uint8))
    first, *others = (calibrate(model, inputs).ranges for _ in range(10))
    assert all(ranges == first for ranges in others)


def test_tensorrts_form_is_symmetric_per_channel_with_float_biases(prepared):
    model, calibration, _ = prepared
    graph, convs = convolutions(to_int8(model, calibration, STYLES["tensorrt"]))
    zeros = [graph.array(node.input[2]) for node in graph.nodes if node.op_type.endswith("uantizeLinear")]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert all(graph.array(conv.input[2]).dtype == np.float32 for conv in convs)
    scales = [graph.array(graph.producer[c.input[1]].input[1]) for c in convs if c.input[1] in graph.producer]
    assert sorted(map(len, scales)) == [6, 6, 16, 16, 16, 16], "all but the attention gate"


def test_onnx_runtime_fuses_its_form_into_integer_kernels(prepared, tmp_path):
    model, calibration, tensor = prepared
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    outputs = cpu_session(to_int8(model, calibration, STYLES["onnxruntime"]), options).run(None, {"images": tensor})
    assert Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)["QLinearConv"] == 4, (
        "all but the two heads"
    )
    assert error(outputs, model, tensor) < ROUNDING_ERROR


def test_openvino_fuses_its_form_into_integer_kernels(prepared):
    core = pytest.importorskip("edgeinspect.inference.backends.openvino").core()
    if "INT8" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        pytest.skip("OpenVINO has no INT8 on this processor")
    model, calibration, tensor = prepared
    content = to_int8(model, calibration, STYLES["openvino"]).SerializeToString()
    compiled = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    layers = [operation.get_rt_info() for operation in compiled.get_runtime_model().get_ops()]
    kinds = [info["runtimePrecision"].astype(str) for info in layers if "Convolution" in info["layerType"].astype(str)]
    assert kinds.count("u8") == len(quantisable_layers(model))
    assert error(compiled(tensor).to_tuple(), model, tensor) < ROUNDING_ERROR


def test_layers_kept_in_float_read_unrounded_values(prepared):
    model, calibration, tensor = prepared
    layers = quantisable_layers(model)
    graph, _ = convolutions(to_int8(model, calibration, STYLES["openvino"], layers[1:2]))
    kept = graph.producer[layers[1]]
    assert kept.input[1] in graph.constants and graph.producer[kept.input[0]].op_type == "Relu"
    assert error(as_written(to_int8(model, calibration, STYLES["openvino"], layers), tensor), model, tensor) == 0


def test_ranges_from_quantisation_aware_training_are_kept(prepared):
    model, _, tensor = prepared
    conv = Graph(model).producer[quantisable_layers(model)[3]]
    calibration = calibrate(model, [tensor], {conv.input[1]: (0.0, 0.51)})
    graph, _ = convolutions(to_int8(model, calibration, STYLES["onnxruntime"]))
    assert graph.array(f"{conv.input[0]}/scale") == pytest.approx(0.002)


@pytest.mark.parametrize("int8", [False, True])
def test_fp16_covers_every_convolution_and_keeps_the_types_at_each_end(prepared, int8):
    model, calibration, tensor = prepared
    half = to_fp16(to_int8(model, calibration, STYLES["tensorrt"]) if int8 else model)
    onnx.checker.check_model(half, full_check=True)
    graph, convs = convolutions(half)
    assert {graph.element_type(name) for conv in convs for name in conv.input} == {TensorProto.FLOAT16}
    assert graph.element_type(graph.producer["boxes"].input[0]) == TensorProto.FLOAT, "decoding stays FP32"
    assert half.graph.input == model.graph.input
    outputs = ReferenceEvaluator(half).run(None, {"images": tensor})
    assert {output.dtype.name for output in outputs} == {"float32"}
    assert error(outputs, model, tensor) < (ROUNDING_ERROR if int8 else 0.005)

"""What TensorRT 8 is given. ONNX Runtime stands in for it here, and the `gpu` tests use the real one."""

import numpy as np
import onnx
import pytest

from edgeinspect.building.fp16 import to_fp16
from edgeinspect.building.graphs import cpu_session
from edgeinspect.building.tensorrt_8 import fp32_results, readable
from edgeinspect.teaching.graph import INPUT, GraphWriter


@pytest.fixture
def transformer():
    """Its activations reach 2,550, whose square is no FP16 number."""
    graph, random = GraphWriter(1, (16, 8)), np.random.default_rng(0)
    large = graph.add("Mul", graph.pixels, 10.0)
    rows = graph.add("LayerNormalization", large, random.uniform(1, 2, 16), random.normal(size=16), epsilon=1e-6)
    whole = graph.add("LayerNormalization", graph.add("Mul", rows, rows), np.ones((8, 16)), axis=2)
    return graph.model({"lengths": graph.squared_length(graph.add("Relu", whole))})


@pytest.mark.parametrize("half", [False, True])
def test_version_8_5_gets_layer_norms_written_out(transformer, half):
    given = (to_fp16(transformer) if half else transformer).SerializeToString()
    written = onnx.load_model_from_string(readable(given, "8.5.2.2"))
    onnx.checker.check_model(written, full_check=True)
    assert "LayerNormalization" not in {node.op_type for node in written.graph.node}
    pixels = {INPUT: np.random.default_rng(1).integers(0, 256, (1, 1, 8, 16), np.uint8)}
    lengths, expected = (cpu_session(model).run(None, pixels)[0] for model in (written, transformer))
    np.testing.assert_allclose(lengths, expected, rtol=0.01 if half else 1e-4)
    assert readable(given, "8.6.2") == given


def test_norms_and_what_follows_the_network_are_held_in_fp32(transformer):
    written = readable(to_fp16(transformer).SerializeToString(), "8.5.2.2")
    held = fp32_results(written)
    nodes = onnx.load_model_from_string(written).graph.node
    assert all(node.output[0] in held for node in nodes if node.op_type in ("ReduceMean", "Sqrt", "ReduceSum"))
    assert not any(name.endswith("/fp16") for name in held)


@pytest.mark.parametrize("bounds", [(30.0,), ("", 200.0), (30.0, 200.0)])
def test_no_clip_keeps_fp16_bounds(bounds):
    graph = GraphWriter(1, (16, 16))
    model = graph.model({"same": graph.add("Conv", graph.add("Clip", graph.pixels, *bounds), np.ones((1, 1, 1, 1)))})
    assert readable(model.SerializeToString(), "8.5.2.2") == model.SerializeToString()
    written = onnx.load_model_from_string(readable(to_fp16(model).SerializeToString(), "8.5.2.2"))
    assert "Clip" not in {node.op_type for node in written.graph.node}
    pixels = {INPUT: np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)}
    np.testing.assert_array_equal(*(cpu_session(each).run(None, pixels)[0] for each in (written, model)))

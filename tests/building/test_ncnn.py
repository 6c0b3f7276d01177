from dataclasses import replace

import numpy as np
import onnx
import pytest

from edgeinspect.building.build import build_engine
from edgeinspect.building.graphs import cpu_session, simplified
from edgeinspect.inference.backends import is_installed
from edgeinspect.inference.model_file import open_model
from tests.building.networks import SHAPE, mixed_network
from tests.tiny_models import blob_model

if not (is_installed("ncnn") and is_installed("pnnx")):
    pytest.skip("needs ncnn and pnnx", allow_module_level=True)

from edgeinspect.building import ncnn as converter
from edgeinspect.inference.backends import ncnn


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_ncnn_gives_the_models_outputs(tmp_path, dtype):
    model = mixed_network(dtype)
    onnx.save(model, tmp_path / "mixed.onnx")
    network = ncnn.load(
        replace(open_model(tmp_path / "mixed.onnx"), files=converter.convert(simplified(model))), SHAPE, 1
    )
    pixels = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    network.input[...] = pixels / 255

    outputs = network.run()

    expected = cpu_session(model).run(None, {"images": pixels if dtype == np.uint8 else network.input})
    for name, values in zip(("boxes", "logits"), expected, strict=True):
        np.testing.assert_allclose(outputs[name], values, atol=1e-3 * values.std())


def test_a_network_that_ncnn_cannot_run_is_reported(tmp_path):
    model = onnx.load(blob_model(tmp_path / "odd.onnx", samples=False))
    next(node for node in model.graph.node if node.op_type == "Floor").op_type = "Hardmax"
    onnx.save(model, tmp_path / "odd.onnx")
    build = build_engine(tmp_path / "odd.onnx", tmp_path, backend="ncnn")
    assert build.engine is None and "could not" in build.trials[0].judgement.failure


def test_a_missing_converter_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(converter, "find_spec", lambda name: None)
    build = build_engine(blob_model(tmp_path / "blobs.onnx"), tmp_path, backend="ncnn")
    assert build.engine is None and "pip install --no-deps pnnx" in build.trials[0].judgement.failure

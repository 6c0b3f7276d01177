"""Other people's models are run rightly, or refused."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper

from edgeinspect import Detector
from edgeinspect.core.errors import InferenceError, ModelError
from edgeinspect.inference.backends import backend_module, is_installed
from tests.tiny_models import TinyGraph, blob_model, brightness_model, constant_model, part

NAMES = {"names": "{0: 'a', 1: 'b', 2: 'c'}"}
needs_openvino = pytest.mark.skipif(not is_installed("openvino"), reason="OpenVINO is not installed")


def quantised_model(path, *, boxes=None, scores=None, table=None, sigmoid=True):
    """One box that scores 0.9, with each part of the output rounded to the given step."""
    graph = TinyGraph()

    def rounded(name, step):
        if step is None:
            return name
        return graph("DequantizeLinear", graph("QuantizeLinear", name, step, np.uint8(0)), step, np.uint8(0))

    def head(*biases):
        cells = graph("Conv", "images", np.full((len(biases), 3, 8, 8), 1e-6), list(biases), strides=[8, 8])
        return graph("Reshape", cells, np.array([1, len(biases), 64]))

    score = graph("Sigmoid", head(2.2)) if sigmoid else head(0.9)
    joined = graph("Concat", rounded(head(20.0, 30, 10, 10), boxes), rounded(score, scores), axis=1)
    graph("Identity", rounded(joined, table), output="output0")
    model = graph.model(np.float32, (1, 3, 64, 64), {"output0": (np.float32, (1, 5, 64))})
    helper.set_model_props(model, {"names": "['dent']"})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("sigmoid", [True, False])
@pytest.mark.parametrize("steps", [{"table": 2.5}, {"table": 0.3}, {"boxes": 2.5, "scores": 2.5}])
def test_an_output_too_coarse_to_hold_a_score_is_refused(tmp_path, steps, sigmoid):
    with pytest.raises(ModelError, match="rounds its scores"):
        Detector(quantised_model(tmp_path / "a.onnx", sigmoid=sigmoid, **steps))


def test_a_quantised_model_with_fine_scores_runs_on_the_reference(tmp_path):
    detector = Detector(quantised_model(tmp_path / "a.onnx", boxes=2.5, scores=1 / 255))
    assert detector.backend == "onnxruntime"
    assert detector.detect(part()).scores.tolist() == pytest.approx([0.9], abs=0.01)


@pytest.mark.parametrize("names", [{}, {"names": "['a']", "end2end": "False"}, {"names": "['a', 'b', 'c']"}])
@pytest.mark.parametrize(("size", "rows"), [((64, 64), 84), ((128, 256), 672), ((128, 128), 340)])
def test_a_yolox_layout_is_not_read_as_yolov5(tmp_path, names, size, rows):
    table = np.zeros((1, rows, 6 if "end2end" in names else 8), np.float32)
    with pytest.raises(ModelError, match="YOLOX"):
        Detector(constant_model(tmp_path / "a.onnx", {"out": table}, names, shape=(1, 3, *size)), backend="onnxruntime")


@pytest.mark.parametrize("column", [(0.5, 0.5, 0.25, 0.125, 0, 0.9, 0), (32, 32, 16, 8, -9, 4, -9)])
def test_boxes_in_fractions_or_scores_in_logits_are_a_fault(tmp_path, column):
    table = np.zeros((1, 7, 84), np.float32)
    table[0, :, 3] = column
    detector = Detector(constant_model(tmp_path / "a.onnx", {"out": table}, NAMES), backend="onnxruntime")
    with pytest.raises(InferenceError, match="not in pixels"):
        detector.detect(part(size=(400, 200)))


def test_a_table_with_no_room_for_a_box_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no room for a box"):
        Detector(
            constant_model(tmp_path / "a.onnx", {"out": np.zeros((1, 7, 0), np.float32)}, NAMES), backend="onnxruntime"
        )


@needs_openvino
@pytest.mark.parametrize("make", [brightness_model, lambda path: blob_model(path, samples=False)])
def test_a_back_end_that_gives_other_results_is_not_trusted(tmp_path, monkeypatch, caplog, make):
    model = make(tmp_path / "a.onnx")
    assert Detector(model).backend == "openvino"
    network = backend_module("openvino").load
    run = network.run
    monkeypatch.setattr(network, "run", lambda self: {name: output * 0.2 for name, output in run(self).items()})
    assert Detector(model).backend == "onnxruntime"
    assert "openvino cannot run" in caplog.text
    with pytest.raises(ModelError, match="differ from ONNX Runtime's"):
        Detector(model, backend="openvino")


def test_the_reported_models(shared):
    folder = shared / "faults/int8-onnx-on-openvino"
    for name in ("fp32.onnx", "int8.onnx"):
        assert "dent" in Detector(folder / name).detect(cv2.imread(str(folder / "bad.png"))).labels
    with pytest.raises(ModelError, match="YOLOX"):
        Detector(shared / "faults/yolox-layout/names-added.onnx")

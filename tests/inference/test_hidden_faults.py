"""A broken network must never look like a clean part."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from edgeinspect import Detector
from edgeinspect.building.build import build_engine
from edgeinspect.core.errors import InferenceError, ModelError
from edgeinspect.inference.backends import ONNX_BACKENDS, is_installed
from edgeinspect.inference.description import describe
from edgeinspect.inference.engine_file import ONNX_FILE
from edgeinspect.inference.model_file import open_model
from tests.tiny_models import brightness_model, selecting_model, ultralytics_engine


@pytest.mark.parametrize("built", [False, True], ids=["model", "engine"])
@pytest.mark.parametrize("backend", list(filter(is_installed, ONNX_BACKENDS)))
@pytest.mark.parametrize("selector", ["NonMaxSuppression", "TopK"])
def test_a_graph_that_picks_its_own_boxes_cannot_drop_nan(tmp_path, selector, backend, built):
    path = selecting_model(tmp_path / "m.onnx", selector)
    if built:
        path = build_engine(path, tmp_path, backend=backend, precision="fp32", threads=1).engine
    frame = np.zeros((64, 64), np.uint8)
    with Detector(path, backend=backend) as detector:
        assert len(detector.detect(frame)) == 0
        assert detector.detect(frame + 204).to_json() == [{"label": "a", "score": 0.8, "xyxy": [10, 24, 30, 36]}]
        frame[40, 9] = 255
        with pytest.raises(InferenceError, match="not finite"):
            detector.detect(frame)


def test_the_watch_is_valid_onnx_and_is_added_once(tmp_path):
    once = open_model(selecting_model(tmp_path / "m.onnx", "TopK")).files[ONNX_FILE]
    onnx.checker.check_model(once, full_check=True)
    (tmp_path / "again.onnx").write_bytes(once)
    assert open_model(tmp_path / "again.onnx").files[ONNX_FILE] == once


def test_a_plan_from_elsewhere_that_includes_nms_is_refused(tmp_path):
    def described(**metadata):
        path = ultralytics_engine(tmp_path / "best.engine", {"names": {"0": "dent"}, **metadata})
        return describe(open_model(path), (1, 3, 64, 64), {"output0": (1, 300, 6)})

    assert described(end2end=True).classes == ("dent",)
    with pytest.raises(ModelError, match=r"includes NMS.*edgeinspect build"):
        described(args={"nms": True})


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(tmp_path, value):
    model = onnx.load(brightness_model(tmp_path / "m.onnx"))
    weights = numpy_helper.to_array(model.graph.initializer[0]).copy()
    weights[2, 1, 3, 3] = value
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(weights, "weights0"))
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(ModelError, match="'weights0' are not finite"):
        Detector(tmp_path / "m.onnx")

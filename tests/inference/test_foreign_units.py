import numpy as np
import pytest

from edgeinspect import Detector
from edgeinspect.core.errors import InferenceError, ModelError
from tests.tiny_models import constant_model, part

NAMES = {"names": "{0: 'a', 1: 'b', 2: 'c'}"}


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

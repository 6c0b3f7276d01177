import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.heat_maps import explain
from edgeinspect.training.explain import GradCam
from tests.tiny_models import RED, part

# Wider than the input, so that the letterbox has to be undone.
TWO_BLOBS = Picture(part((8, 24, 48, 64), (76, 40, 116, 80, RED), size=(128, 96)), PIXEL_FORMATS["BGR8"])


def test_the_heat_lies_on_the_class_that_is_asked_for(trained):
    for name, (left, top, right, bottom) in {"dent": (8, 24, 48, 64), "rust": (76, 40, 116, 80)}.items():
        explanation = explain(TWO_BLOBS, GradCam(trained, name))
        y, x = np.unravel_index(explanation.heat.argmax(), (96, 128))
        assert left <= x < right
        assert top <= y < bottom
        assert explanation.heat.max() == 1
        assert {explanation.detections.classes[i] for i in explanation.detections.class_ids} == {name}


def test_with_nothing_found_the_map_is_blank(trained):
    explanation = explain(TWO_BLOBS, GradCam(trained, min_score=1))
    assert not len(explanation.detections)
    assert not explanation.heat.any()

from pathlib import Path

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.training.estimates import estimate

BOX = np.array([[10, 10, 30, 30]], np.float32)


def shot(bad, score, found_at=BOX):
    image = LabelledImage(Path("part.png"), (64, 64), BOX[: int(bad)], np.zeros(int(bad), int))
    return image, Detections(found_at, np.array([score], np.float32), np.zeros(1, int), ("dent",), score=score)


def parts(shots, random, gap=2):
    return [[shot(bad, 1 / (1 + np.exp(-random.normal(gap * bad - 1))))] * shots for bad in [True, False] * 15]


def test_more_shots_of_the_same_parts_do_not_tighten_any_bound():
    once, often = (estimate(parts(shots, np.random.default_rng(0)), ["dent"], with_threshold=True) for shots in (1, 6))
    assert (once.auroc, once.escapes, once.false_rejects) == (often.auroc, often.escapes, often.false_rejects)
    assert abs(once.map50.lower_95 - often.map50.lower_95) < 0.02 and once.map50.lower_95 < once.map50.value


def test_the_auroc_bound_holds_as_often_as_it_says():
    random, true_auroc = np.random.default_rng(1), 0.9214  # Of two bell curves that lie two deviations apart.
    unboxed = LabelledImage(Path("part.png"), (64, 64), BOX[:0], np.zeros(0, int), unboxed_class="dent")
    bounds = []
    for _ in range(200):
        drawn = [[(unboxed if image.bad else image, found)] for ((image, found),) in parts(1, random)]
        bounds.append(estimate(drawn, ["dent"], with_threshold=False).auroc.lower_95)
    assert np.mean(np.array(bounds) <= true_auroc) >= 0.95 and np.median(bounds) > 0.7


def test_a_box_detector_that_misses_the_boxes_is_not_usable():
    assert "mAP50 0.00" in estimate([[shot(True, 0.9, BOX + 25)]] * 5, ["dent"], with_threshold=False).unusable
    assert not estimate([[shot(True, 0.9)]] * 5, ["dent"], with_threshold=False).unusable

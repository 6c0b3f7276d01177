from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.metrics import score

CLASSES = ("dent", "gouge", "rust")


def truth(*rows):
    rows = np.array(rows, np.float32).reshape(-1, 5)
    return SimpleNamespace(xyxy=rows[:, :4], class_ids=rows[:, 4].astype(int))


def found(*rows):
    rows = np.array(sorted(rows, key=lambda row: -row[5]), np.float32).reshape(-1, 6)
    return Detections(rows[:, :4], rows[:, 5], rows[:, 4].astype(int), CLASSES)


def random_image(rng):
    corners = rng.integers(0, 60, (rng.integers(0, 6), 2))
    boxes = [(*corner, *(corner + rng.integers(20, 40, 2)), rng.integers(3)) for corner in corners]
    guesses = [
        (*(np.array(box[:4]) + rng.integers(-5, 6, 4)), box[4] if rng.random() < 0.8 else rng.integers(3), rng.random())
        for box in boxes
        for _ in range(rng.integers(0, 4))
    ]
    return found(*guesses, (0, 0, 30, 30, rng.integers(3), rng.random() / 2)), truth(*boxes)


def coco_of(images):
    rows = [
        {
            "image_id": image_id,
            "category_id": int(image.class_ids[row]),
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "iscrowd": 0,
            "score": float(image.scores[row]) if hasattr(image, "scores") else 1,
        }
        for image_id, image in enumerate(images)
        for row, (left, top, right, bottom) in enumerate(image.xyxy.tolist())
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(images))],
        "categories": [{"id": class_id} for class_id in range(3)],
        "annotations": [{"id": number, **row} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    detections, truths = zip(*(random_image(rng) for _ in range(40)), strict=True)
    reference = COCOeval(coco_of(truths), coco_of(detections), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    scores = score(detections, truths, CLASSES)

    assert 0.1 < scores.map50 < 0.9
    assert (scores.map50_95, scores.map50) == pytest.approx(reference.stats[:2], abs=1e-9)


def test_precision_and_recall_are_read_at_each_class_threshold():
    labels = truth((0, 0, 10, 10, 0), (20, 20, 30, 30, 0), (0, 0, 10, 10, 1))
    guesses = found((0, 0, 10, 10, 0, 0.9), (0, 0, 10, 10, 0, 0.8), (20, 20, 30, 30, 0, 0.3), (0, 0, 10, 10, 1, 0.3))

    dent, gouge, rust = score([guesses], [labels], CLASSES, [0.5, 0.2, 0.2]).classes

    assert (dent.precision, dent.recall, dent.false_alarms) == (0.5, 0.5, 1)
    assert (gouge.precision, gouge.recall) == (1, 1)
    assert rust.to_json()["map50"] is None


def test_the_best_threshold_parts_hits_from_false_alarms():
    guesses = found((0, 0, 10, 10, 0, 0.7), (50, 50, 60, 60, 0, 0.3))
    scores = score([guesses], [truth((0, 0, 10, 10, 0))], CLASSES)
    assert scores.classes[0].best_min_score == pytest.approx(0.5)
    assert scores.map50 == 1, "classes without labels stay out of the mean"


def test_finding_nothing_scores_zero():
    scores = score([found(), found()], [truth((0, 0, 10, 10, 0)), truth()], CLASSES)
    assert (scores.map50, scores.precision, scores.recall) == (0, 0, 0)

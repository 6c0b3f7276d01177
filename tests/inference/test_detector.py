import subprocess
import sys
import weakref

import cv2
import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.errors import ConfigError, ImageError, InferenceError, ModelError
from edgeinspect.inference.backends import is_installed, usable_cores
from tests.tiny_models import RED, blob_model, part


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "blob.onnx", ("dent", "rust"), min_scores={"rust": 0.5})


@pytest.fixture
def detector(model):
    with Detector(model, backend="onnxruntime") as detector:
        yield detector


def test_importing_the_package_loads_no_back_end():
    code = (
        "import sys, edgeinspect; print({'onnxruntime', 'openvino', 'tensorrt', 'cv2', 'llvmlite'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_boxes_are_pixels_of_the_frame_whatever_its_shape(detector):
    for size, box in [((256, 64), [200, 20, 240, 40]), ((64, 256), [8, 180, 40, 220]), ((32, 20), [4, 6, 14, 12])]:
        picture = part(box, size=size)
        for frame in (picture, picture[..., 0], picture[..., :1]):
            np.testing.assert_allclose(detector.detect(frame).xyxy, [box], atol=0.6)


def test_thresholds_are_the_models_own_until_set(detector):
    picture = part((10, 10, 30, 30), (80, 80, 100, 100, RED))
    assert detector.min_scores == {"dent": 0.25, "rust": 0.5} and len(detector.detect(picture)) == 2
    detector.min_scores = {"dent": 0.99}
    assert detector.min_scores == {"dent": 0.99, "rust": 0.5} and detector.detect(picture).labels == ["rust"]
    detector.min_scores = 0.99
    assert len(detector.detect(picture)) == 0
    assert detector.self_test(), "the self-test runs at the model's own thresholds"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_score": {"dnet": 0.5}}, ConfigError, "Did you mean 'dent'"),
        ({"min_score": 25}, ConfigError, "between 0 and 1"),
        ({"iou": float("nan")}, ConfigError, "between 0 and 1"),
        ({"threads": 0}, ConfigError, "at least 1"),
        ({"backend": "onnx"}, ModelError, "Unknown back end"),
        ({"backend": "tensorrt"}, ModelError, "edgeinspect build" if is_installed("tensorrt") else "cannot start"),
    ],
)
def test_wrong_options_are_explained(model, options, error, message):
    with pytest.raises(error, match=message):
        Detector(model, **options)


@pytest.mark.parametrize(
    ("frame", "pixel_format"),
    [
        (None, None),
        (np.zeros((0, 9, 3), np.uint8), None),
        (np.zeros((9, 9, 3), np.float32), None),
        (np.zeros((9, 9), np.uint16), None),
        (np.zeros((9, 9, 3), np.uint8), "BayerRG8"),
        (np.zeros((9, 10), np.uint8), "Mono12p"),
        (np.zeros((9, 9), np.uint8), "Bayer"),
    ],
)
def test_a_frame_that_does_not_fit_its_format_is_an_image_error(detector, frame, pixel_format):
    with pytest.raises(ImageError):
        detector.detect(frame, pixel_format)


def test_there_are_never_more_threads_than_cores(model):
    with Detector(model, backend="onnxruntime", threads=usable_cores() + 3) as detector:
        assert detector._runner.jobs_at_once == usable_cores()


def test_a_frame_is_let_go_at_once(detector):
    """A camera gets its buffer back only when the last reference dies."""
    frame = part((100, 100, 400, 400), size=(1600, 1200))
    reference = weakref.ref(frame)
    detector.detect(frame)
    del frame
    assert reference() is None


def test_a_failing_or_closed_back_end_is_an_inference_error(detector, monkeypatch):
    monkeypatch.setattr(detector._runner._network, "run", lambda: 1 / 0)
    with pytest.raises(InferenceError, match="onnxruntime failed"):
        detector.detect(part())
    detector.close()
    with pytest.raises(InferenceError, match="closed"):
        detector.detect(part())


def test_the_default_back_end_gives_way_on_a_model_that_it_cannot_run(model, tmp_path, caplog):
    graph = onnx.load(model)
    graph.graph.node[-1].output[0] = "boxes"
    graph.graph.node.append(onnx.helper.make_node("Optional", ["boxes"], ["maybe"]))
    graph.graph.node.append(onnx.helper.make_node("OptionalGetElement", ["maybe"], ["level0"]))
    onnx.save(graph, tmp_path / "odd.onnx")
    assert Detector(tmp_path / "odd.onnx").backend == "onnxruntime"
    if is_installed("openvino"):
        assert "openvino cannot run" in caplog.text
        with pytest.raises(ModelError, match="openvino cannot run"):
            Detector(tmp_path / "odd.onnx", backend="openvino")


@pytest.mark.parametrize("crop", [np.s_[:, :], np.s_[:130], np.s_[:, :121]], ids=["square", "wide", "tall"])
def test_an_ultralytics_export_gives_the_boxes_of_the_usual_recipe(shared, crop):
    """OpenCV's resize, grey padding and plain NMS. benchmarks/detector.py compares with Ultralytics itself."""
    import onnxruntime

    path = shared / "peer-models/neu-yolo11n.onnx"
    detector, session, total = Detector(path, threads=1), onnxruntime.InferenceSession(path), 0
    for file in sorted((shared / "data/neu-det/val/images").iterdir())[::18]:
        picture = cv2.imread(str(file))[crop]
        height, width = (round(side * 1.12) for side in picture.shape[:2])
        top, left = (224 - height) // 2, (224 - width) // 2
        canvas = np.full((224, 224, 3), 114, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(picture, (width, height))
        rows = session.run(None, {"images": cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)})[0][0].T
        kept = []
        for row in sorted(rows[rows[:, 4:].max(axis=1) > 0.25], key=lambda row: -row[4:].max()):
            box = (np.r_[row[:2] - row[2:4] / 2, row[:2] + row[2:4] / 2][None] - (left, top) * 2) / 1.12
            if all(kind != row[4:].argmax() or iou_matrix(box, other) <= 0.45 for other, kind in kept):
                kept.append((box, row[4:].argmax()))
        found = detector.detect(picture)
        assert found.class_ids.tolist() == [kind for _, kind in kept]
        for ours, (box, _) in zip(found.xyxy, kept, strict=True):
            np.testing.assert_allclose(ours, np.clip(box[0], 0, picture.shape[1::-1] * 2), atol=0.6)
        total += len(kept)
    assert total >= 8

"""The models that users have, and the files that are not models."""

import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.core.errors import InferenceError, ModelError
from edgeinspect.core.manifest import MANIFEST_KEY, Level, Manifest, ModelInput
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.nms import detections_from
from tests.tiny_models import blob_model, constant_model, part, ultralytics_engine

THREE = {"names": "{0: 'dent', 1: 'Rost (grün)', 2: 'scratch'}"}
ONE = {"names": "{0: 'dent'}"}
FOUND = [{"label": "Rost (grün)", "score": 0.75, "xyxy": [20.0, 48.0, 60.0, 72.0]}]
ANCHOR_GRID = 3 * (64 + 16 + 4)


def table(shape, row, transposed=False):
    rows = np.zeros(shape, np.float32)
    rows[3], rows[5] = row, row
    return np.ascontiguousarray(rows.T if transposed else rows)[None]


YOLOV8 = table((77, 7), (20, 30, 20, 12, 0.2, 0.75, 0), transposed=True)
YOLOV5 = table((91, 8), (20, 30, 20, 12, 0.9375, 0.26, 0.8, 0))
YOLO26 = np.array([[[10, 24, 30, 36, 0.75, 1], [0, 0, 9, 9, 0.1, 2], [0] * 6]], np.float32)


@pytest.fixture
def load(tmp_path):
    def load(output, metadata, *, backend="onnxruntime", min_score=None, **options):
        outputs = output if isinstance(output, dict) else {"output0": output}
        return Detector(
            constant_model(tmp_path / "m.onnx", outputs, metadata, **options), backend=backend, min_score=min_score
        )

    return load


@pytest.mark.parametrize("backend", ["onnxruntime", None])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("output", "more"), [(YOLOV8, {}), (YOLOV5, {}), (YOLO26, {"end2end": "True"})], ids=["v8", "v5", "26"]
)
def test_each_layout_at_each_precision(load, output, more, dtype, backend):
    (found,) = load(output.astype(dtype), THREE | more, dtype=dtype, backend=backend).detect(part()).to_json()
    assert found == FOUND[0] | {"score": pytest.approx(0.75, abs=1e-3)}


def test_early_yolov5_with_its_levels_as_further_outputs(load):
    assert (
        load({"output": YOLOV5, "350": np.zeros((1, 3, 8, 8, 8), np.float32)}, THREE).detect(part()).to_json() == FOUND
    )


@pytest.mark.parametrize(("more", "size"), [({"imgsz": "[64, 96]"}, (96, 64)), ({}, (640, 640))])
def test_a_dynamic_model_runs_at_the_size_that_it_names(load, more, size, caplog):
    detector = load(YOLOV8, THREE | more, shape=("batch", 3, "height", "width"))
    assert detector.input_size == size and len(detector.detect(part(size=size))) == 1
    assert ("gets 640x640" in caplog.text) == (not more)


def test_a_fixed_batch_and_a_grey_input(load):
    assert load(np.concatenate([YOLOV8, 0 * YOLOV8]), THREE, shape=(2, 1, 64, 64)).detect(part()).to_json() == FOUND


@pytest.mark.parametrize("names", ['["a", "b", "c"]', '{"2": "c", "0": "a", "1": "b"}', "('a', 'b', 'c')"])
def test_class_names_as_exporters_write_them(load, names):
    assert load(YOLOV8, {"names": names}).classes == ("a", "b", "c")


def test_six_columns_with_one_class_are_told_apart_or_refused(load):
    row = (10, 24, 30, 36, 0.75, 0)
    assert load(table((300, 6), row), ONE | {"end2end": "True"}).detect(part()).xyxy.tolist() == [[20, 48, 60, 72]] * 2
    assert len(load(table((300, 6), row), ONE | {"args": "{'nms': True}"}).detect(part())) == 2
    assert load(table((ANCHOR_GRID, 6), (20, 30, 20, 12, 0.75, 1)), ONE).detect(part()).xyxy.tolist() == [
        [20, 48, 60, 72]
    ]
    with pytest.raises(ModelError, match=r"ambiguous.*end2end"):
        load(table((300, 6), row), ONE)


def test_a_full_table_of_final_boxes_is_a_cap(load):
    assert load(YOLO26[:, :2], THREE, min_score=0.05).detect(part()).capped
    assert not load(YOLO26[:, :2], THREE).detect(part()).capped


def test_a_class_without_a_name_is_a_fault(load):
    with pytest.raises(InferenceError, match="does not name"):
        load(YOLO26 * np.float32([1, 1, 1, 1, 1, 3]), THREE).detect(part())


def test_a_cell_counts_for_every_class_that_passes(load):
    assert load(YOLOV8, THREE, min_score=0.1).detect(part()).labels == ["Rost (grün)", "dent"]
    assert load(YOLOV8, THREE, min_score={"Rost (grün)": 0.8, "dent": 0.1}).detect(part()).labels == ["dent"]
    assert load(YOLOV8, THREE, min_score=0.75).detect(part()).to_json() == FOUND


def test_a_box_wholly_in_the_padding_is_not_on_the_part(load):
    assert len(load(YOLOV8 * [[1], [0.2], [1], [1], [1], [1], [1]], THREE).detect(part(size=(128, 32)))) == 0


@pytest.mark.parametrize(
    ("output", "metadata", "options", "message"),
    [
        (YOLOV8, {}, {}, "does not name its classes"),
        (YOLOV8, {"names": "{0: 'a', 2: 'b'}"}, {}, "does not name its classes"),
        (YOLOV8, ONE, {}, "no known layout"),
        (np.zeros((1, 300, 7), np.float32), THREE, {}, "no known layout"),
        (YOLOV8, THREE | {"task": "pose"}, {}, "task is 'pose'"),
        (np.zeros((1, 3), np.float32), THREE, {}, "not a YOLO detector"),
        ({"a": YOLOV8, "masks": np.zeros((1, 32, 16, 16), np.float32)}, THREE, {}, "not a YOLO detector"),
        (YOLOV8, THREE, {"shape": (1, 64, 64, 3)}, "channels first"),
        (YOLOV8, THREE, {"shape": (1, 100)}, "does not take"),
        (YOLOV8, {MANIFEST_KEY: '{"format_version": 2}'}, {}, "newer edgeinspect"),
        (YOLOV8, {MANIFEST_KEY: "{"}, {}, "damaged manifest"),
    ],
)
def test_what_is_not_clear_gets_a_message(load, output, metadata, options, message):
    with pytest.raises(ModelError, match=message):
        load(output, metadata, **options)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"version https://git-lfs\n"])
def test_a_file_that_is_no_model(tmp_path, damage):
    path = blob_model(tmp_path / "m.onnx", samples=False)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=r"m\.onnx is not a"):
        Detector(path)


def test_weights_in_a_file_of_their_own_count_in_the_checksum(tmp_path):
    path, checksums = tmp_path / "m.onnx", set()
    for output in (0 * YOLOV8, YOLOV8):
        (tmp_path / "weights").unlink(missing_ok=True)
        model = onnx.load(constant_model(path, {"output0": output}, THREE))
        onnx.save(model, path, save_as_external_data=True, location="weights")
        checksums.add(open_model(path).sha256)
    assert len(checksums) == 2 and Detector(path).detect(part()).to_json() == FOUND


def test_an_ultralytics_header_is_split_from_its_plan(tmp_path):
    model = open_model(ultralytics_engine(tmp_path / "best.engine", {"names": {"0": "dent"}, "args": {"half": True}}))
    assert (model.built_for, model.precision, *model.files.values()) == ("tensorrt", "fp16", b"ftrt...")


def test_our_anchor_head_decodes_as_yolov5_does():
    level = Level(output="p3", stride=8, anchors=((10, 13), (16, 30)))
    size = ModelInput(width=32, height=16, channels=3)
    manifest = Manifest(architecture="x", classes=("a", "b"), input=size, head="anchors", levels=(level,))
    logits = np.full((2, 7, 2, 4), -9, np.float32)
    logits[1, :, 1, 2] = 0, np.log(3), 0, np.log(3), np.log(4), -9, np.log(3)
    found = detections_from({"p3": logits.reshape(14, 2, 4)}, manifest)
    # Centre (2.5, 2) cells; size 1 and 2.25 anchors; score 0.8 x 0.75.
    np.testing.assert_allclose(found.xyxy, [[20 - 8, 16 - 33.75, 20 + 8, 16 + 33.75]], atol=1e-3)
    assert (found.labels, found.scores[0]) == (["b"], pytest.approx(0.6))

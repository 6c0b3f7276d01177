"""However a model file is damaged, it gives a detector with sound thresholds, or a message."""

import json
import zipfile
from contextlib import suppress

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeinspect import Detector, EdgeInspectError
from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import MANIFEST_KEY
from edgeinspect.inference.description import describe, input_shape
from edgeinspect.inference.model_file import MAX_MODEL_MB, open_model
from tests.damage import JSON_VALUES, with_a_value_replaced
from tests.tiny_models import blob_model, brightness_model, part, ultralytics_engine

HEADER = {"names": {"0": "a", "1": "b"}, "imgsz": [64, 64], "task": "detect", "args": {"nms": False}, "channels": 3}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("models") / "m.onnx", min_scores={"dent": 0.4})


@pytest.fixture(scope="module")
def engine(model):
    small = open_model(brightness_model(model.with_name("small.onnx")))
    return EngineBuilder(small).write(model.with_suffix(".engine"), Candidate("onnxruntime", "fp32"))


def with_manifest(model, change):
    graph, path = onnx.load(model), model.with_name("changed.onnx")
    manifest = change(json.loads(graph.metadata_props[0].value))
    onnx.helper.set_model_props(graph, {MANIFEST_KEY: json.dumps(manifest)})
    onnx.save(graph, path)
    return path


def check_runs_or_explains(path):
    with suppress(EdgeInspectError), Detector(path, backend="onnxruntime", threads=1) as detector:
        assert all(0 <= fraction <= 1 for fraction in (detector.iou, *detector.min_scores.values()))
        detector.self_test()
        detector.detect(part())


@given(st.data(), JSON_VALUES)
def test_a_manifest_with_any_value_replaced(model, data, value):
    check_runs_or_explains(with_manifest(model, lambda manifest: with_a_value_replaced(manifest, data, value)))


@pytest.mark.parametrize("change", [{"min_scores": {"dent": 25}}, {"iou": -1}])
def test_a_threshold_that_is_no_fraction_is_refused(model, change):
    with pytest.raises(ModelError, match="damaged manifest"):
        Detector(with_manifest(model, lambda manifest: manifest | change))


@given(st.data(), JSON_VALUES)
def test_an_engines_record_with_any_value_replaced(engine, data, value):
    with zipfile.ZipFile(engine) as sound, zipfile.ZipFile(path := engine.with_name("changed.engine"), "w") as changed:
        record = with_a_value_replaced(json.loads(sound.read("record.json")), data, value)
        changed.writestr("record.json", json.dumps(record))
        changed.writestr("model.onnx", sound.read("model.onnx"))
    check_runs_or_explains(path)


@settings(max_examples=300)
@given(st.data(), JSON_VALUES)
def test_a_plans_header_with_any_value_replaced(model, data, value):
    path = ultralytics_engine(model.with_name("theirs.engine"), with_a_value_replaced(HEADER, data, value))
    with suppress(ModelError):
        plan = open_model(path)
        declared = open_model(model).input.model_copy(update={"shape": (-1,) * 4})
        assert len(describe(plan, input_shape(plan, declared), {"output0": (1, 6, 84)}).classes) == 2


@pytest.mark.parametrize("name", ["small.onnx", "m.engine"])
def test_any_bit_of_a_files_structure_flipped(engine, name):
    """The ends hold all but the weights."""
    sound, path = engine.with_name(name).read_bytes(), engine.with_name("flipped")
    for place in (*range(300), *range(-300, 0)):
        damaged = bytearray(sound)
        damaged[place] ^= 128 if place % 2 else 1
        path.write_bytes(damaged)
        with suppress(ModelError):
            assert input_shape(open_model(path))


def test_an_archive_that_swells_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.engine", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("record.json", bytes(10**6))
    with pytest.raises(ModelError, match="never compressed"):
        open_model(tmp_path / "m.engine")


def test_a_header_nested_without_end_and_a_file_past_the_limit_are_refused(tmp_path):
    header, path = b'{"a":' * 100_000, tmp_path / "m.engine"
    path.write_bytes(len(header).to_bytes(4, "little") + header + b"ftrt")
    with pytest.raises(ModelError, match="not a whole"):
        open_model(path)
    with path.open("wb") as file:
        file.truncate((MAX_MODEL_MB + 1) * 2**20)
    with pytest.raises(ModelError, match="the limit"):
        open_model(path)

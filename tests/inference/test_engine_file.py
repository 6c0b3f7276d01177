import json
import zipfile
from pathlib import Path

import pytest

from edgeinspect import Detector
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.backends import backend_module
from edgeinspect.inference.engine_file import ONNX_FILE, PLAN_FILE, unloadable_plan_message, write_engine
from edgeinspect.inference.model_file import open_model
from tests.tiny_models import blob_model, part


@pytest.fixture
def source(tmp_path):
    return open_model(blob_model(tmp_path / "my model.onnx"))


def engine_of(source, **changes):
    module, path = backend_module("onnxruntime"), source.path.with_suffix(".engine")
    record = source.engine_record("onnxruntime", module.library_version(), module.device_name(), "fp32", 1)
    write_engine(path, record.model_copy(update=changes), {ONNX_FILE: source.files[ONNX_FILE]})
    return path


def test_an_engine_stands_alone(source, caplog):
    path = engine_of(source)
    source.path.unlink()
    detector = Detector(path)
    assert (
        detector.backend == "onnxruntime" and detector.self_test() and len(detector.detect(part((9, 9, 30, 30)))) == 1
    )
    assert not caplog.text


def test_a_stale_engine_says_what_changed_and_how_to_rebuild(source, caplog):
    path = engine_of(source, library_version="0.9", device="Cortex-A53")
    blob_model(source.path, ("nick",))
    Detector(path)
    assert "has changed since" in caplog.text and "onnxruntime 0.9 on Cortex-A53, and this is" in caplog.text
    assert f"edgeinspect build '{source.path}' -o '{path}' --backend onnxruntime --precision fp32" in caplog.text


def test_an_int8_engine_from_another_processor_is_refused(source):
    assert Detector(engine_of(source, precision="int8", library_version="0.9")).precision == "int8"
    with pytest.raises(ModelError, match=r"on Xeon, and this is.*edgeinspect build"):
        Detector(engine_of(source, precision="int8", device="Xeon"))


def test_an_engine_runs_on_its_own_back_end_only(source):
    with pytest.raises(ModelError, match="built for openvino, not onnxruntime"):
        Detector(engine_of(source, backend="openvino"), backend="onnxruntime")


def test_a_newer_cut_or_altered_engine_is_refused(source):
    with pytest.raises(ModelError, match="newer edgeinspect"):
        Detector(engine_of(source, format_version=2))
    path = engine_of(source)
    whole = path.read_bytes()
    for damaged in (whole[:-200], whole[:-2000] + bytes([whole[-2000] ^ 1]) + whole[-1999:]):
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match="damaged"):
            Detector(path)


def test_a_checkpoint_is_told_from_an_engine(tmp_path):
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", "")
    with pytest.raises(ModelError, match="Export a checkpoint to ONNX"):
        Detector(tmp_path / "best.pt")


def test_a_plan_is_stored_bare_and_survives_a_failed_rebuild(source, tmp_path, monkeypatch):
    path, replace = tmp_path / "m.plan", Path.replace
    for version in ("8", "9", "10"):
        write_engine(path, source.engine_record("tensorrt", version, "Orin", "fp16"), {PLAN_FILE: version.encode()})
    assert path.read_bytes() == b"10" and len(json.loads(path.with_name("m.plan.json").read_text())) == 2

    monkeypatch.setattr(Path, "replace", lambda self, target: 1 / 0 if target == path else replace(self, target))
    with pytest.raises(ZeroDivisionError):
        write_engine(path, source.engine_record("tensorrt", "11", "Thor", "fp16"), {PLAN_FILE: b"11"})
    plan = open_model(path)
    assert (plan.record.library_version, plan.metadata) == ("10", source.metadata)
    message = unloadable_plan_message(path, plan.record, "TensorRT 11 on Thor", "wrong version")
    assert "TensorRT 10 on Orin, and this is TensorRT 11 on Thor" in message and "edgeinspect build" in message

    path.write_bytes(b"another plan")
    assert open_model(path).record is None

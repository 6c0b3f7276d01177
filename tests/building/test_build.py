import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.building import engine_builder, guard, search, sensitivity
from edgeinspect.building.build import build_engine
from edgeinspect.building.engine_builder import Candidate
from edgeinspect.building.pictures import choose_pictures
from edgeinspect.building.timing import paced_p99_ms
from edgeinspect.core.errors import DataError, EdgeInspectError, ModelError
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.inference.backends import is_installed
from edgeinspect.inference.engine_file import ONNX_FILE
from edgeinspect.inference.learn_appearance import store_appearance
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.inference.model_file import open_model
from edgeinspect.system.images import read_picture
from tests.building.networks import layered_blob_model, write_parts
from tests.tiny_models import RED, blob_model, constant_model, part

build_int8 = partial(build_engine, backend="onnxruntime", precision="int8", threads=1)


@pytest.fixture(autouse=True)
def quick_timing(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "paced_p99_ms", partial(paced_p99_ms, seconds_each=0.004))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(tmp_path):
    return layered_blob_model(tmp_path / "blobs.onnx", demonstration=True, min_scores={"rust": 0.6})


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"))


def check_detects(engine):
    with Detector(engine) as detector:
        assert detector.self_test()
        found = detector.detect(part((40, 20, 64, 44, RED)))
    assert found.labels == ["rust"]
    assert found.xyxy[0] == pytest.approx([40, 20, 64, 44], abs=2)
    return detector


def test_the_command_keeps_the_fastest_that_holds_and_other_commands_take_it(cli, model, parts, tmp_path):
    done = cli("build", model, "--data", parts, "--threads", 1, "--json")

    result = json.loads(done.stdout)
    tried = {(row["backend"], row["precision"]) for row in result["candidates"]}
    assert tried >= {("onnxruntime", "int8"), ("onnxruntime", "fp32")}
    assert {backend for backend, _ in tried} >= set(filter(is_installed, ("openvino", "ncnn")))
    rivals = [row["latency_ms"] for row in result["candidates"] if row["holds_accuracy"] is not False]
    assert result["latency_ms"] == min(rivals) and result["map50"] == result["model_map50"] == 1
    assert "kept" in done.stderr
    assert [str(path) for path in (tmp_path / "engines").iterdir()] == [result["engine"]]
    detector = check_detects(result["engine"])
    assert (detector.backend, detector.precision) == (result["backend"], result["precision"])
    assert detector.manifest.demonstration and detector.min_scores["rust"] == 0.6
    assert json.loads(cli("eval", result["engine"], "--data", parts, "--no-charts", "--json").stdout)["map50"] == 1


def test_an_int8_engine_knows_the_pictures_that_its_model_knows(model, parts):
    store_appearance(model, [as_sent(part(seed=seed), "BGR8") for seed in range(10)])
    with Detector(build_int8(model, data=parts).engine) as engine:
        assert engine.precision == "int8" and engine.detect(part(seed=50)).unfamiliar is None
        assert "too dark" in engine.detect(part(seed=50) // 3).unfamiliar


def test_building_needs_no_torch(model, parts):
    script = "import sys; sys.modules['torch'] = None; from edgeinspect.cli.main import main; main()"
    words = ["build", model, "--data", parts, "--backend", "onnxruntime", "--precision", "int8", "--threads", "1"]
    assert subprocess.run([sys.executable, "-c", script, *words], capture_output=True).returncode == 0


def test_with_no_data_there_is_no_int8(model):
    build = build_engine(model, backend="onnxruntime")
    assert [trial.candidate.precision for trial in build.trials] == ["fp32"]
    assert check_detects(build.engine).record.threads == build.kept.threads


@pytest.mark.parametrize("labelled", [True, False])
def test_the_one_sensitive_layer_is_found_and_left_in_float(tmp_path, labelled):
    model = layered_blob_model(tmp_path / "touchy.onnx", outlier=3000)
    data = write_parts(tmp_path / "data", labelled=labelled)

    build = build_int8(model, data=data)

    (whole,) = (trial for trial in build.trials if trial is not build.kept)
    assert ("mAP50" if labelled else "agrees on only") in whole.judgement.failure
    assert build.kept.candidate == Candidate("onnxruntime", "int8", ("layer2",))
    assert check_detects(build.engine).precision == "int8"


def test_a_large_model_with_one_sensitive_layer_is_still_rescued(tmp_path, parts, monkeypatch):
    monkeypatch.setattr(sensitivity, "LARGE_BYTES", 0)
    build = build_int8(layered_blob_model(tmp_path / "touchy.onnx", outlier=3000), data=parts)
    assert build.kept.candidate.float_layers == ("layer2",)


@pytest.mark.parametrize(("large_bytes", "tried"), [(0, [0, 4]), (1e9, [0, 1, 2, 4])])
def test_a_large_model_whose_error_is_spread_gets_one_try(model, parts, monkeypatch, large_bytes, tried):
    monkeypatch.setattr(sensitivity, "LARGE_BYTES", large_bytes)
    monkeypatch.setattr(sensitivity, "_errors", lambda *_: [0.02, 0.04, 0.03, 0.04, 0.03])
    monkeypatch.setattr(guard, "MAX_MAP50_LOSS", -1)
    build = build_int8(model, data=parts)
    assert build.kept is None and sorted(len(trial.candidate.float_layers) for trial in build.trials) == tried


def test_pictures_in_which_nothing_is_found_cannot_vouch_for_int8(model, tmp_path):
    good_parts = write_parts(tmp_path / "good", bad=False)
    assert build_engine(model, backend="onnxruntime", data=good_parts).kept.candidate.precision == "fp32"
    with pytest.raises(DataError, match="Add some of bad parts"):
        build_int8(model, data=good_parts)


@pytest.mark.parametrize(("fault", "objection"), [("blind", "deviate"), ("nan", "not finite")])
def test_a_bad_conversion_leaves_the_previous_engine_in_service(model, tmp_path, monkeypatch, fault, objection):
    engine = build_engine(model, backend="onnxruntime").engine
    broken = blob_model(tmp_path / "broken.onnx", ("dent", "rust"), fault=fault)
    monkeypatch.setattr(engine_builder, "simplified", lambda *_: onnx.load(broken))

    build = build_engine(model, backend="onnxruntime")

    assert build.engine is None and objection in build.trials[0].judgement.failure
    assert list(engine.parent.iterdir()) == [engine]
    check_detects(engine)


def test_an_engine_that_fails_only_the_self_test_is_refused(model, tmp_path, monkeypatch):
    # Blind to dents, which its known-bad sample shows and these pictures do not.
    data = write_parts(tmp_path / "data")
    for path in (data / "images").iterdir():
        if int(path.stem[4:]) % 3 == 0:
            path.unlink()
    broken = onnx.load(model)
    biases = next(tensor for tensor in broken.graph.initializer if list(tensor.dims) == [2])
    biases.raw_data = np.float32([-1, -90]).tobytes()
    monkeypatch.setattr(engine_builder, "simplified", lambda *_: broken)

    (trial,) = build_engine(model, backend="onnxruntime", precision="fp32", data=data).trials

    assert trial.judgement.map50 == 1 and "misses 'dent'" in trial.judgement.failure


def test_a_model_that_fails_its_own_self_test_is_refused(tmp_path):
    with pytest.raises(ModelError, match="self-test"):
        build_engine(blob_model(tmp_path / "blind.onnx", fault="blind"))


def test_calibration_sees_the_runtimes_letterbox_and_none_of_the_judging_pictures(model, tmp_path):
    dataset = load_dataset(write_parts(tmp_path / "data", size=(160, 96)))
    with Detector(model, backend="onnxruntime") as detector:
        chosen = choose_pictures(dataset, detector)

    inputs = {letterbox(read_picture(image.path), (64, 64))[0].tobytes(): image.path for image in dataset.images}
    calibrated = {inputs[tensor.tobytes()] for tensor in chosen.calibration_inputs}
    judged = [inputs[letterbox(picture, (64, 64))[0].tobytes()] for picture in chosen.pictures]
    assert judged == [truth.path for truth in chosen.truths]
    assert (len(calibrated), len(judged)) == (6, 12) and calibrated.isdisjoint(judged)


def test_a_tiled_model_is_calibrated_and_judged_on_tiles(tmp_path):
    model = layered_blob_model(tmp_path / "tiled.onnx", tiled=True)
    build = build_int8(model, data=write_parts(tmp_path / "data", count=9, size=(256, 192)))
    assert build.kept.judgement.map50 == 1 and not build.kept.candidate.float_layers


def test_someone_elses_model_with_an_open_size_is_built(tmp_path):
    table = np.float32([[[32], [32], [20], [20], [0.9], [0.1]]]).repeat(9, axis=2)
    metadata = {"names": "{0: 'dent', 1: 'rust'}", "imgsz": "[64, 96]"}
    model = constant_model(
        tmp_path / "theirs.onnx", {"output0": table}, metadata, shape=("batch", 3, "height", "width")
    )
    with Detector(build_engine(model, backend="onnxruntime").engine) as detector:
        assert detector.input_size == (96, 64) and detector.detect(part()).labels == ["dent"]


def test_someone_elses_model_whose_faint_scores_all_become_zero_is_refused(tmp_path, monkeypatch):
    def scoring(score):
        table = np.float32([[[32], [32], [20], [20], [score], [score]]]).repeat(9, axis=2)
        return constant_model(tmp_path / f"{score}.onnx", {"output0": table}, {"names": "['dent', 'rust']"})

    monkeypatch.setattr(engine_builder, "simplified", lambda *_: onnx.load(scoring(0)))
    assert build_engine(scoring(0.0005), backend="onnxruntime").engine is None


def test_a_model_that_is_int8_already_is_taken_as_it_is(model, parts, tmp_path):
    quantised = tmp_path / "quantised.onnx"
    quantised.write_bytes(open_model(build_int8(model, data=parts).engine).files[ONNX_FILE])
    assert check_detects(build_engine(quantised, backend="onnxruntime").engine).precision == "int8"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "Add --data"),
        ({"precision": "int4"}, "Did you mean 'int8'"),
        ({"backend": "openvno"}, "Did you mean 'openvino'"),
        ({"backend": "onnxruntime", "precision": "fp16"}, "The choices are onnxruntime: fp32"),
        ({"backend": "onnxruntime", "output": "blobs.plan"}, "is a TensorRT engine"),
        ({"output": "blobs.onnx"}, "must not replace"),
        ({"data": "nowhere"}, "does not exist"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(model, tmp_path, options, message):
    options = {key: tmp_path / value if key in ("output", "data") else value for key, value in options.items()}
    with pytest.raises(EdgeInspectError, match=message):
        build_engine(model, **options)
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.skipif(is_installed("tensorrt"), reason="needs a machine without TensorRT")
def test_a_plan_without_tensorrt_is_an_error_and_no_fall_back(model, tmp_path):
    with pytest.raises(ModelError, match="Install TensorRT"):
        build_engine(model, tmp_path / "blobs.plan")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["neu-small", "neu-yolo11n"])
def test_real_models_keep_their_accuracy_in_int8(shared, cli, name):
    model, data = shared / "peer-models" / f"{name}.onnx", shared / "data/neu-det"
    engine = build_engine(model, data=data, precision="int8").engine
    before, after = (json.loads(cli("eval", path, "--data", data, "--json").stdout) for path in (model, engine))
    assert after["engine_precision"] == "int8" and after["map50"] >= before["map50"] - 0.01 > 0.69


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["openvino", "ncnn", "onnxruntime"])
@pytest.mark.parametrize(
    "shipped", sorted(Path(__file__).parents[2].glob("engines/*.onnx")), ids=lambda path: path.stem
)
def test_every_shipped_model_builds_for_every_cpu_back_end(shipped, backend):
    if not is_installed(backend):
        pytest.skip(f"needs {backend}")
    build = build_engine(shipped, backend=backend, threads=1)
    assert build.engine, build.trials

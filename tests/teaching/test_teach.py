import json
import os
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.building.build import build_engine
from edgeinspect.building.guard import ScoreGuard
from edgeinspect.building.pictures import choose_pictures
from edgeinspect.building.tensorrt import build_plan
from edgeinspect.core.errors import ConfigError, DataError, InferenceError
from edgeinspect.evaluation.datasets import load_dataset, load_folders
from edgeinspect.teaching.drawn_defects import with_defects
from edgeinspect.teaching.features import InputPlan
from edgeinspect.teaching.inputs import Reader
from edgeinspect.teaching.planning import MOST_CELLS, plan_input
from tests.building.test_tensorrt import graph_at
from tests.teaching.parts import SCRATCH_LENGTH, plate, write_plates


def found_in(model, fault, seeds=range(500, 504), gain=1.0):
    with Detector(model) as detector:
        return [detector.detect(cv2.convertScaleAbs(plate(seed, fault)[0], alpha=gain)) for seed in seeds]


@pytest.mark.parametrize("gain", [1.0, 0.9])
def test_new_good_parts_pass(from_good, gain):
    found = found_in(from_good.model, None, range(500, 540), gain)
    assert sum(bool(len(each) or each.unfamiliar) for each in found) <= 2
    assert all(0 < each.score < 1 for each in found)


@pytest.mark.parametrize("fault", ["scratch", "stain", "missing", "moved"])
def test_good_pictures_alone_find_marks_and_faults_of_arrangement(from_good, fault):
    assert all(each.score >= 0.5 and len(each) for each in found_in(from_good.model, fault))


def test_a_part_that_has_a_right_way_up_is_not_flipped(from_good):
    assert from_good.flips == ()
    with Detector(from_good.model) as detector:
        assert len(detector.detect(plate(500)[0][:, ::-1].copy()))


def test_an_outline_follows_its_scratch(from_good):
    (found,) = found_in(from_good.model, "scratch", [500])
    outline = found.outlines[0].astype(np.float32)
    width, length = sorted(cv2.minAreaRect(outline)[1])
    assert SCRATCH_LENGTH * 0.9 < length < SCRATCH_LENGTH * 1.5
    assert width < length / 2
    rows, columns = plate(500, "scratch")[1].nonzero()
    assert cv2.pointPolygonTest(outline, (columns.mean(), rows.mean()), False) > 0


def test_subfolders_name_the_classes(with_bad):
    assert with_bad.classes == ("scratch", "stain", "defect")
    for fault in ("scratch", "stain"):
        assert {each.labels[0] for each in found_in(with_bad.model, fault)} == {fault}
    assert (with_bad.expected.escapes.wrong, with_bad.expected.escapes.parts, with_bad.problem) == (0, 8, None)


@pytest.mark.parametrize("fault", ["rust", "missing", "moved"])
def test_a_kind_that_it_was_never_shown_is_still_found(with_bad, fault):
    assert all(len(each) for each in found_in(with_bad.model, fault))


def test_the_model_scores_new_pictures_as_teaching_said(with_bad):
    for fault, held_out in ((None, with_bad.good), ("scratch", dict(list(with_bad.bad.items())[:4]))):
        scores = [each.score for each in found_in(with_bad.model, fault, range(500, 520))]
        assert np.median(scores) == pytest.approx(np.median(list(held_out.values())), abs=0.08)


def test_the_default_model_from_five_pictures_runs(cli, tmp_path, backbones):
    write_plates(tmp_path / "good", range(5))
    taught = cli("teach", "--good", "good", "-o", "plate.onnx", "--json")
    assert taught.returncode == 0, taught.stderr
    report = json.loads(taught.stdout)
    assert report["usable"]
    assert (report["good_parts"], report["escape_rate"]) == (5, None)
    assert "Add other good parts" in taught.stderr
    write_plates(write_plates(tmp_path / "new", [500]), [501], "scratch")
    good, bad = map(json.loads, cli("run", "new", "--model", "plate.onnx", "--json").stdout.splitlines()[:2])
    assert (good["verdict"], bad["verdict"]) == ("accept", "scrap")
    assert good["views"][0]["score"] < 0.5 < bad["views"][0]["score"]
    assert len(bad["views"][0]["detections"][0]["outline"]) >= 3


def test_the_default_model_in_tiles_scores_new_pictures_as_teaching_said(job, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeinspect.teaching.teach.plan_input", lambda *_: InputPlan(3, (12, 12), (2, 1)))
    report = teach_from_folders(job / "good", tmp_path / "tiled.onnx", bad=job / "bad")
    for fault, held_out in ((None, report.good), ("scratch", dict(list(report.bad.items())[:4]))):
        found = found_in(report.model, fault, range(500, 512))
        assert np.median([each.score for each in found]) == pytest.approx(np.median([*held_out.values()]), abs=0.08)
    assert {each.labels[0] for each in found} == {"scratch"}


def test_an_int8_engine_gives_the_same_scores(job, with_bad, tmp_path):
    built = build_engine(with_bad.model, tmp_path, backend="onnxruntime", precision="int8", data=job, threads=1)
    assert "scores" in built.judged_by and built.engine, [trial.judgement for trial in built.trials]
    for fault in (None, "scratch"):
        scores = ([each.score for each in found_in(model, fault)] for model in (built.engine, with_bad.model))
        assert next(scores) == pytest.approx(next(scores), abs=0.04)


def test_an_engine_that_shifts_the_scores_is_refused(job, with_bad, tmp_path):
    model = onnx.load(with_bad.model)
    threshold = model.graph.initializer[-2]
    threshold.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(threshold) + np.float32(1), threshold.name)
    )
    onnx.save(model, tmp_path / "shifted.onnx")
    with Detector(with_bad.model) as reference, Detector(tmp_path / "shifted.onnx") as shifted:
        guard = ScoreGuard(reference, choose_pictures(load_dataset(job), reference))
        assert guard.judge(reference).failure is None
        assert "shifts the scores by -0.0" in guard.judge(shifted).failure


def test_an_engine_that_draws_good_and_bad_scores_together_is_refused():
    def scoring(*scores):
        found = [SimpleNamespace(score=score) for score in scores]
        return SimpleNamespace(detect_many=lambda _: found, min_scores={"defect": 0.5})

    guard = ScoreGuard(scoring(0.3, 0.4, 0.55, 0.6), SimpleNamespace(pictures=[None] * 4))
    assert guard.judge(scoring(0.31, 0.41, 0.54, 0.59)).failure is None
    assert "bad parts' scores by 0.060" in guard.judge(scoring(0.36, 0.46, 0.49, 0.54)).failure


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_builds_a_taught_model(with_bad, precision):
    rtx = pytest.importorskip("tensorrt_rtx_bindings", reason="needs the extra cuda-check")
    assert len(build_plan(*graph_at(with_bad.model, precision), tensorrt=rtx)) > 10_000


def test_the_other_commands_take_a_taught_model(cli, job, with_bad, tmp_path):
    write_plates(tmp_path / "good", range(500, 503))
    write_plates(tmp_path / "bad", range(510, 513), "stain")
    validated = cli("validate", "--good", "good", "--bad", "bad", "--model", with_bad.model, "--json")
    assert json.loads(validated.stdout)["escapes"] == 0
    assert cli("explain", with_bad.model, "bad/510.png", "-o", "heat").returncode == 0
    assert list((tmp_path / "heat").iterdir())


def test_a_bad_part_among_the_good_is_named_and_not_learnt_and_masks_are_used(job, tmp_path):
    good = write_plates(shutil.copytree(job / "good", tmp_path / "good"), [77], "missing")
    report = teach_from_folders(good, tmp_path / "m.onnx", bad=job / "bad", masks=job / "masks", fast=True)
    assert report.suspect_good[0].name == "77.png"
    assert "77.png" in str(report)
    assert [path.name for path in report.left_out] == ["77.png"]
    assert all(len(each) for fault in ("scratch", "missing") for each in found_in(report.model, fault, [77, 500]))


@pytest.mark.parametrize("channels", [1, 3])
def test_defects_are_drawn_on_the_part_and_in_the_cells_named(channels):
    planes = np.full((channels, 320, 480), 200, np.uint8)
    planes[:, 100:292, 40:232] = plate(0)[0].transpose(2, 0, 1)[:channels]
    drawn, cells = with_defects(planes, np.random.default_rng(channels))
    changed = np.abs(drawn.astype(int) - planes).reshape(channels, 20, 16, 30, 16).max(axis=(0, 2, 4)) > 10
    assert len(cells) >= 4 and changed.ravel()[cells].all()
    assert changed.mean() < 0.1 and not changed[:, 20:].any()


def test_a_model_that_cannot_tell_bad_from_good_says_so(job, tmp_path):
    bad = write_plates(tmp_path / "bad", range(300, 308))
    report = teach_from_folders(job / "good", tmp_path / "m.onnx", bad=bad, fast=True)
    assert not report.to_json()["usable"]
    assert "NOT USABLE" in str(report)
    with Detector(report.model) as detector:
        assert "does not tell" in detector.manifest.unusable


def test_a_broken_backbone_never_looks_like_a_good_part(from_good, tmp_path):
    model = onnx.load(from_good.model)
    kernel = [tensor for tensor in model.graph.initializer if len(tensor.dims) == 4][-1]
    kernel.CopyFrom(onnx.numpy_helper.from_array(np.full(kernel.dims, 3e38, np.float32), kernel.name))
    onnx.save(model, tmp_path / "broken.onnx")
    with pytest.raises(InferenceError, match="not finite"):
        found_in(tmp_path / "broken.onnx", None)


def test_bad_input_and_cancelling_keep_the_earlier_model(job, tmp_path):
    model = tmp_path / "out/m.onnx"
    model.parent.mkdir()
    model.write_text("earlier")
    with pytest.raises(DataError, match="5 good pictures or more, and 4"):
        teach_from_folders(write_plates(tmp_path / "few", range(4)), model)
    for number in range(5):
        cv2.imwrite(str(tmp_path / f"few/{number}.png"), np.zeros((50, 50), np.uint8))
    with pytest.raises(DataError, match="blank"):
        teach_from_folders(tmp_path / "few", model)
    with pytest.raises(ConfigError, match="ONNX file"):
        teach_from_folders(job / "good", tmp_path)

    def cancel(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        teach_from_folders(job / "good", model, fast=True, progress=cancel)
    assert [path.read_text() for path in model.parent.iterdir()] == ["earlier"]


def test_backbones_are_carried_in_a_folder_and_checked(cli, job, tmp_path):
    assert cli("teach", "--download", "-o", "carried").returncode == 0
    offline = os.environ | {"EDGEINSPECT_BACKBONES": "carried", "HF_HOME": "empty", "HF_HUB_OFFLINE": "1"}
    assert cli("teach", "--download", env=offline).returncode == 0
    (tmp_path / "carried/mobilenet_v3.safetensors").write_bytes(b"cut off")
    refused = cli("teach", "--good", job / "good", "--fast", "-o", "m.onnx", env=offline)
    assert (refused.returncode, "is not the published" in refused.stderr) == (2, True)
    del offline["EDGEINSPECT_BACKBONES"]
    assert "teach --download -o FOLDER" in cli("teach", "--download", env=offline).stderr


def planned(folder, size, defect=None):
    for name in ("good", "bad", "masks"):
        (folder / name).mkdir()
        pixels = np.full(size[::-1], 0 if name == "masks" else 100, np.uint8)
        pixels[-20:] //= 2
        pixels[: defect or 0, : defect or 0] = 255 if name == "masks" else 50 * (name == "bad")
        cv2.imwrite(str(folder / name / "1.png"), pixels)
    images = load_folders(folder / "good", *([folder / "bad", folder / "masks"] if defect else [])).images
    return plan_input(*([each for each in images if each.bad == bad] for bad in (False, True)), Reader(), fast=False)


@pytest.mark.parametrize(
    ("size", "defect", "expected"),
    [((500, 500), None, (384, 384)), ((2000, 2000), None, (512, 512)), ((2000, 2000), 20, (800, 800))],
)
def test_the_resolution_follows_the_pictures_and_their_defects(tmp_path, size, defect, expected):
    plan = planned(tmp_path, size, defect)
    assert (plan.size, plan.channels) == (expected, 1)
    assert (plan.tiles != (1, 1)) == bool(defect)


def test_a_strip_is_tiled_and_not_shrunk_to_a_sliver(tmp_path):
    plan = planned(tmp_path, (200, 5000))
    assert plan.size[0] == 160
    assert plan.tiles[0] > 1
    assert plan.cells <= MOST_CELLS


def write_turned(folder, seeds, fault=None):
    """Lays plates at any angle on a dark belt. The first seed of a hundred lies straight."""
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        matrix = cv2.getRotationMatrix2D((96, 96), seed % 100 * 47, 1) + np.array([[0, 0, 64], [0, 0, 64]])
        turned = cv2.warpAffine(plate(seed, fault)[0], matrix, (320, 320), borderValue=(20, 20, 20))
        cv2.imwrite(str(folder / f"{seed}.png"), turned)


def test_a_model_is_taught_and_run_on_the_aligned_part(cli, tmp_path, backbones):
    write_turned(tmp_path / "good", range(14))
    cv2.imwrite(str(tmp_path / "good/empty.png"), np.full((320, 320, 3), 20, np.uint8))
    (tmp_path / "good/cut.png").write_bytes((tmp_path / "good/0.png").read_bytes()[:900])
    (tmp_path / "c.yaml").write_text("model: m.onnx\nlocate: {picture: good/0.png}\nregion: {crop: [60, 60, 260, 260]}")
    taught = cli("teach", "--good", "good", "--config", "c.yaml", "--fast", "-o", "m.onnx")
    assert "from 14 of 16 good" in taught.stderr
    assert "empty.png is left out" in taught.stderr
    write_turned(tmp_path / "new", [520])
    write_turned(tmp_path / "new", [521], "stain")
    parts = map(json.loads, cli("run", "new", "--config", "c.yaml", "--json").stdout.splitlines()[:2])
    assert [part["verdict"] for part in parts] == ["accept", "scrap"]
    assert "taught on aligned parts" in cli("run", "new", "--model", "m.onnx").stderr


def test_copies_of_one_picture_prove_nothing(tmp_path, backbones):
    good = write_plates(tmp_path / "good", [0])
    for number in range(1, 5):
        shutil.copy(good / "0.png", good / f"{number}.png")
    report = teach_from_folders(good, tmp_path / "m.onnx", fast=True)
    assert (report.good_parts, report.to_json()["false_reject_rate_upper_95"]) == (1, 1.0)
    assert "Add other good parts" in str(report)

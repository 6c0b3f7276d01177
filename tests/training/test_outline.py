import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from edgeinspect.app.training import export_model, train_model
from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import placements
from edgeinspect.station.line_guard import check_fit_for_line
from edgeinspect.training.checkpoints import load_checkpoint
from edgeinspect.training.explain import explainer_for
from edgeinspect.training.history import Hooks
from edgeinspect.training.maps import trainer as map_trainer
from edgeinspect.training.maps.folds import plan_stages
from edgeinspect.training.networks.heads import ACROSS, DOWN, MapHead
from edgeinspect.training.trainer import resume
from tests.tiny_models import part

SIZE = (96, 96)

pytestmark = pytest.mark.usefixtures("backbones")


def scratched(start, end, seed):
    picture, mask = part(size=SIZE, seed=seed), np.zeros(SIZE, np.uint8)
    picture[cv2.line(mask, start, end, 255, 4) > 0] = 60
    return picture, mask


def write_job(folder, good=12, bad=9, masks=True, seed=0):
    random = np.random.default_rng(seed)
    for name in ("good", "bad", "masks")[: 2 + masks]:
        (folder / name).mkdir(parents=True)
    for number in range(good):
        cv2.imwrite(str(folder / f"good/g{seed}-{number}.png"), part(size=SIZE, seed=[seed, 0, number]))
    for number in range(bad):
        centre, angle = random.integers(35, 61, 2), number * 1.3
        half = (np.array([np.cos(angle), np.sin(angle)]) * random.uniform(15, 30)).astype(int)
        picture, mask = scratched((centre - half).tolist(), (centre + half).tolist(), [seed, 1, number])
        cv2.imwrite(str(folder / f"bad/b{seed}-{number}.png"), picture)
        if masks:
            cv2.imwrite(str(folder / f"masks/b{seed}-{number}.png"), mask)
    return folder


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def trained(job, tmp_path_factory, backbones):
    result = train_model([job], output=tmp_path_factory.mktemp("run"), epochs=30, device="cpu")
    return result, export_model(result.best, result.best.with_name("model.onnx"))


def test_the_defaults_learn_the_verdict_and_the_outline(trained):
    result, exported = trained
    assert result.estimate.auroc.value == 1 > result.estimate.auroc.lower_95
    assert (result.estimate.escapes.parts, result.estimate.false_rejects.parts) == (9, 12)
    assert "Next: edgeinspect run" in str(exported)
    with Detector(exported.path, backend="onnxruntime") as detector:
        assert detector.self_test()
        good = detector.detect(part(size=SIZE, seed=99))
        assert not len(good) and good.unfamiliar is None
        (outline,) = detector.detect(scratched((20, 20), (70, 70), 98)[0]).outlines
    width, length = sorted(cv2.minAreaRect(outline)[1])
    assert length == pytest.approx(75, abs=9) and width < 15


def test_an_exported_model_is_fine_tuned_and_scored_on_new_parts_alone(trained, job, tmp_path):
    new = write_job(shutil.copytree(job, tmp_path / "grown") / "more", good=4, bad=3, seed=1)
    result = train_model([new.parent], weights=trained[1].path, output=tmp_path / "run", epochs=2, device="cpu")
    assert result.estimate.parts == 7 and result.estimate.auroc.value == 1


def test_the_last_checkpoint_has_the_threshold_too(trained):
    assert load_checkpoint(trained[0].last).judgement == load_checkpoint(trained[0].best).judgement


def test_a_checkpoint_is_explained_by_its_own_map(trained):
    explainer = explainer_for(trained[0].best, None, None)
    picture = Picture(scratched((20, 20), (70, 70), 97)[0], PIXEL_FORMATS["BGR8"])
    heat, _ = explainer(picture, placements(SIZE, SIZE)[0])
    assert heat[45, 45] > 0.5 > heat[10, 80]


def test_a_model_that_is_not_usable_drives_no_line(trained):
    failed = trained[1].manifest.model_copy(update={"unusable": "it passes 9 of 10 bad parts"})
    info, line = (
        SimpleNamespace(demonstration=False, knows_its_parts=True),
        SimpleNamespace(has_outputs=True, simulation=False),
    )
    check_fit_for_line(info, [trained[1].manifest], line, self_tested=True, simulated=False)
    with pytest.raises(ConfigError, match="not usable: it passes 9"):
        check_fit_for_line(info, [failed], line, self_tested=True, simulated=False)


def test_folds_score_each_part_once_and_never_one_that_they_learn_from(job):
    dataset = load_dataset(job).with_unboxed()
    *folds, last = plan_stages(dataset, "")
    assert sorted(image.path for fold in folds for part in fold.scored_on for image in part) == sorted(
        image.path for image in dataset.images
    )
    assert all(part not in fold.learns_from for fold in folds for part in fold.scored_on)
    assert len(last.learns_from) == 21 and not last.scored_on
    (only,) = plan_stages(dataset, marks_of(dataset.images))
    assert not only.scored_on


def test_a_val_split_on_disk_is_never_learnt_from_even_through_a_copy(tmp_path):
    write_job(tmp_path / "train")
    write_job(tmp_path / "val", good=2, bad=2, seed=1)
    shutil.copy(tmp_path / "val/good/g1-0.png", tmp_path / "train/good/g1-again.png")
    stages = plan_stages(load_dataset(tmp_path).with_whole_parts().with_unboxed(), "")
    assert not any("1-" in image.path.name for stage in stages for part in stage.learns_from for image in part)
    assert len(stages[-1].scored_on) == 4


def test_a_resumed_run_ends_with_the_same_weights(job, tmp_path, monkeypatch):
    def stop(epoch):
        if epoch.number == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(map_trainer, "SAVE_EVERY_S", 0)
    options = {"epochs": 2, "size": 64, "batch": 11, "device": "cpu"}
    whole = train_model([job], output=tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train_model([job], Hooks(on_epoch=stop), output=tmp_path / "cut", **options)
    weights = [load_checkpoint(run.best).network.state_dict() for run in (whole, resume(tmp_path / "cut"))]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_model_that_cannot_tell_bad_from_good_is_called_not_usable(cli, tmp_path):
    write_job(tmp_path / "parts", bad=0, masks=False, good=24)
    for path in sorted((tmp_path / "parts/good").iterdir())[::2]:
        path.rename(tmp_path / "parts/bad" / path.name)
    done = cli("train", "--data", "parts", "--epochs", 1, "--size", 64, "--json")
    said = " ".join(done.stderr.split())
    assert json.loads(done.stdout)["usable"] is False
    assert "not usable" in said and "edgeinspect teach" in said and "Next:" not in said
    (tmp_path / "edgeinspect.yaml").write_text("model: runs/fast/model.onnx\n")
    doctor = cli("doctor")
    assert doctor.returncode and "not usable" in " ".join((doctor.stdout + doctor.stderr).split())


def test_too_few_bad_parts_are_refused_with_a_way_out(tmp_path):
    with pytest.raises(DataError, match=r"12 and 2 to train on.*edgeinspect teach"):
        train_model([write_job(tmp_path / "few", bad=2)], output=tmp_path / "run")


def test_a_box_detectors_option_is_refused_by_name(job):
    with pytest.raises(ConfigError, match="mosaic is for box detectors"):
        train_model([job], architecture="outline", changes=["mosaic=1"])


def test_large_frames_are_learnt_in_tiles(job, trained, tmp_path):
    new = write_job(tmp_path / "new", good=3, bad=3, seed=2)
    result = train_model([new], weights=trained[0].best, tiled=True, size=64, epochs=3, output=tmp_path / "run")
    exported = export_model(result.best, tmp_path / "model.onnx", mirrors=True)
    assert exported.manifest.input.tiled and result.estimate.auroc.value == 1


def test_a_model_from_boxes_alone_gives_no_outlines(blobs, tmp_path):
    result = train_model([blobs], output=tmp_path, epochs=1, batch=24, device="cpu")
    manifest = load_checkpoint(result.best).manifest()
    assert (manifest.head, manifest.outlines) == ("map", False)


@pytest.mark.parametrize("mirror", [(ACROSS,), (DOWN,), (ACROSS, DOWN)])
def test_a_mirrored_output_is_the_mirrored_map(mirror):
    head, output = MapHead([8], [4], 2), torch.randn(1, 6, 4, 6)
    for mirrored, plain in zip(head.split(head.mirrored(output, mirror)), head.split(output), strict=True):
        assert torch.equal(mirrored, plain.flip(mirror))


def test_neither_a_gap_nor_the_threshold_nor_doubt_between_classes_changes_a_region():
    logits = torch.full((1, 1, 32, 32), -8.0)
    logits[..., 10, 4:28] = torch.linspace(1, 9, 24).roll(3)
    whole = logits > 0
    logits[..., 10, 14:17] = -8
    quarters = torch.nn.functional.pixel_unshuffle(logits, 2)
    classes = torch.tensor([0.3, 0.0]).view(1, 2, 1, 1).expand(1, 2, 16, 16)
    (one,) = MapHead([8], [4], 1).finished([torch.cat((quarters, classes[:, :1]), 1)])
    (two,) = MapHead([8], [4], 2).finished([torch.cat((quarters, classes), 1)])
    assert torch.equal(one > -1, whole) and torch.equal(one > 2, whole)
    assert torch.equal(two[:, :1], one) and two[:, 1].max() < 0


def test_the_val_parts_that_chose_the_threshold_prove_nothing(tmp_path, cli):
    write_job(tmp_path / "job/train", good=4, bad=4, masks=False)
    write_job(tmp_path / "job/val", good=3, bad=3, masks=False, seed=1)
    result = train_model([tmp_path / "job"], output=tmp_path / "run", epochs=1, device="cpu")
    model = export_model(result.best, tmp_path / "model.onnx").path
    done = cli("validate", "--data", tmp_path / "job", "--model", model, "--report", tmp_path / "report.html", "--json")
    assert any("chosen on these very pictures" in caution for caution in json.loads(done.stdout)["cautions"])

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.training import pictures
from edgeinspect.training.checkpoints import Judgement, load_checkpoint
from edgeinspect.training.schedule import Schedule
from edgeinspect.training.settings import Settings, paper_hyperparameters
from edgeinspect.training.trainer import Hooks, resume, train
from tests.tiny_models import BLUE, DARK
from tests.training.blob_data import write_blobs


@pytest.fixture
def settings(blobs, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeinspect.training.trainer.write_curves", lambda *_: None)
    return Settings(data=blobs, output=tmp_path / "run", architecture="fast-n", epochs=1, batch=8, device="cpu")


class Killed(Exception):
    pass


def test_a_short_run_learns_and_leaves_its_files(blob_run):
    assert blob_run.best_epoch.map50 > 0.9
    assert load_checkpoint(blob_run.best).figures["map50"] == blob_run.best_epoch.map50
    assert {path.name for path in blob_run.best.parent.iterdir()} >= {"best.pt", "last.pt", "history.csv", "curves.png"}


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_a_resumed_run_ends_bit_for_bit_like_an_unbroken_one(settings, blob_run, tmp_path, fine_tuned):
    start = load_checkpoint(blob_run.last) if fine_tuned else None
    kind = {"teacher": blob_run.best.parent} if fine_tuned else {"architecture": "gldd-n"}
    settings = settings.changed(**kind, epochs=3, batch=16)
    unbroken = train(settings.changed(output=tmp_path / "unbroken"), start)

    def kill(progress):
        if progress > 0.5:
            raise Killed

    with pytest.raises(Killed):
        train(settings, start, Hooks(on_step=kill))
    resumed = resume(settings.output)
    ends = [load_checkpoint(result.last).resume["optimiser"] for result in (unbroken, resumed)]
    torch.testing.assert_close(*ends, atol=0, rtol=0)
    assert [epoch.box_loss for epoch in resumed.history] == [epoch.box_loss for epoch in unbroken.history]


def test_resuming_on_changed_data_is_refused(settings, tmp_path):
    data = write_blobs(tmp_path / "data", 8, 4)
    train(settings.changed(data=data))
    write_blobs(data, 4, 0, seed=1)
    with pytest.raises(DataError, match="changed since"):
        resume(settings.output)


def test_a_run_is_never_overwritten(settings, blob_run):
    with pytest.raises(ConfigError, match="--resume"):
        train(settings.changed(output=blob_run.best.parent))


def test_the_schedule_fills_what_is_left_of_the_time(settings, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    schedule, seen = Schedule(settings.changed(epochs=None, time_s=10), 5, spent_s=2), []
    for _ in range(5):
        now[0] += 2
        schedule.tick()
        seen.append(schedule.progress)
    assert seen == pytest.approx([0.25, 0.5, 0.75, 1, 1])


def test_fine_tuning_keeps_known_classes_and_adds_new_ones(settings, blob_run, tmp_path):
    data = write_blobs(tmp_path / "data", 16, 12, classes=("stain", "dent"), colours=(BLUE, DARK))
    gentle = settings.hyperparameters.changed(learning_rate=1e-5)
    result = train(settings.changed(data=data, hyperparameters=gentle), load_checkpoint(blob_run.best))
    assert load_checkpoint(result.best).network.classes == ("dent", "rust", "stain")
    assert result.best_epoch.map50 > 0.3


def test_further_data_joins_the_training_split(settings, tmp_path):
    more = write_blobs(tmp_path / "more", 16, 0, classes=("stain",), colours=(BLUE,), seed=1)
    result = train(settings.changed(more_data=[more]))
    assert result.history[0].images == 64
    assert load_checkpoint(result.best).more_data == (more,)
    assert load_checkpoint(result.best).network.classes == ("dent", "rust", "stain")


def test_a_student_learns_from_its_teacher_alone(settings, blob_run):
    no_labels = settings.hyperparameters.changed(box_gain=0, class_gain=0)
    result = train(settings.changed(teacher=blob_run.best, epochs=15, hyperparameters=no_labels))
    assert result.best_epoch.map50 > 0.3


def test_a_teacher_of_another_family_is_refused(settings, blob_run):
    with pytest.raises(ConfigError, match="heads differ"):
        train(settings.changed(architecture="gldd-n", teacher=blob_run.best))


def test_the_hook_decides_the_gradients(settings, blob_run):
    def freeze(network):
        for parameter in network.parameters():
            parameter.grad.zero_()

    start, no_decay = load_checkpoint(blob_run.best), settings.hyperparameters.changed(weight_decay=0)
    result = train(settings.changed(hyperparameters=no_decay), start, Hooks(after_backward=freeze))
    torch.testing.assert_close(
        list(load_checkpoint(result.best).network.parameters()), list(start.network.parameters())
    )


def test_the_papers_recipe_lowers_its_loss(settings):
    result = train(settings.changed(architecture="gldd-n", epochs=10, hyperparameters=paper_hyperparameters("gldd")))
    assert result.history[-1].box_loss < result.history[0].box_loss


def test_large_grey_frames_train_on_crops_and_are_scored_in_tiles(settings, tmp_path):
    data = write_blobs(tmp_path / "data", 32, 8, size=(200, 130), classes=("dent",), colours=(DARK,))
    result = train(settings.changed(data=data, tiled=True, size=64, epochs=25))
    model_input = load_checkpoint(result.best).input
    assert (model_input.width, model_input.height, model_input.channels, model_input.tiled) == (64, 64, 1, True)
    assert result.best_epoch.map50 > 0.7


def test_pictures_that_do_not_fit_in_memory_are_held_in_turn(settings, blob_run, monkeypatch):
    monkeypatch.setattr(pictures, "memory_bytes", lambda _: 20 * 64 * 64 * 3 / pictures.MEMORY_SHARE)
    result = train(settings.changed(epochs=2), load_checkpoint(blob_run.best))
    assert result.history[-1].images == 96
    assert result.history[-1].box_loss < blob_run.history[0].box_loss * 0.75


def test_data_without_defects_is_refused(settings, tmp_path):
    with pytest.raises(DataError, match=r"val split .* no labelled defect"):
        train(settings.changed(data=write_blobs(tmp_path / "data", 8, 1)))


def test_two_ranks_share_one_run(blobs, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    words = ["train", "fast-n", "--data", str(blobs), "--epochs=15", "--time=1h", "--batch=4", "--device=cpu"]
    command = [*launch, "-m", "edgeinspect", *words, "--no-export", "--json"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["map50"] > 0.7
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["fast-n"]
    assert load_checkpoint(tmp_path / "runs/fast-n/last.pt").resume["history"][0]["images"] == 48


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch with CUDA")
def test_the_replayed_step_learns_on_a_gpu(settings, blob_run):
    result = train(settings.changed(device="cuda", epochs=25, teacher=blob_run.best))
    assert result.best_epoch.map50 > 0.9


def test_both_checkpoints_of_an_unusable_run_say_so(settings):
    result = train(settings)
    assert result.unusable
    assert {load_checkpoint(path).judgement.unusable for path in (result.best, result.last)} == {result.unusable}


def test_a_run_that_scores_nothing_keeps_the_mark_of_an_unusable_model(blob_run, blobs, settings):
    """`compress` tunes in such runs."""
    start = replace(load_checkpoint(blob_run.best), judgement=Judgement(unusable="it finds few defects"))
    result = train(settings, start, dataset=load_dataset(blobs))
    assert {load_checkpoint(path).judgement.unusable for path in (result.best, result.last)} == {"it finds few defects"}

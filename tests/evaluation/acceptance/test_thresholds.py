from pathlib import Path

import numpy as np
import pytest

from edgeinspect import Detector
from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.acceptance.threshold_search import Scored, choose, wrong_when_held_out
from edgeinspect.evaluation.acceptance.thresholds import tune_thresholds, write_min_scores
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.datasets.picture_marks import marks_of
from tests.evaluation.acceptance.known import command, save, save_labelled
from tests.stations import BAD
from tests.tiny_models import blob_model


def drawn(random, bad_parts, good_parts, good_logit=-3.0):
    """Three classes, of which the second scores low on everything and the third high."""
    count = bad_parts + good_parts
    bad = np.arange(count) < bad_parts
    labelled = np.eye(3, dtype=bool)[random.integers(0, 3, count)] & bad[:, None]
    logits = random.normal(np.where(labelled, 1, good_logit), 0.8) + np.array([0, -1, 1])
    return Scored((1 / (1 + np.exp(-logits))).astype(np.float32), np.arange(count), bad, labelled)


def rates(scored, thresholds):
    wrong = scored.wrong(thresholds)
    return wrong[scored.bad].mean(), wrong[~scored.bad].mean()


def test_own_thresholds_reject_fewer_good_parts_than_a_common_one():
    random = np.random.default_rng(0)
    sample, line = drawn(random, 600, 600), drawn(random, 20_000, 20_000)
    escapes, false_rejects = rates(line, choose(sample, 0.02))
    common = np.quantile(line.best[line.bad].max(axis=1), 0.02)
    assert escapes <= 0.02
    assert false_rejects < rates(line, np.full(3, common))[1] / 4


def test_few_bad_parts_get_a_margin():
    random = np.random.default_rng(1)
    line, samples = drawn(random, 5000, 5000), [drawn(random, 15, 40) for _ in range(60)]
    at_weakest = [np.full(3, sample.best[sample.bad].max(axis=1).min()) for sample in samples]
    assert np.mean([rates(line, thresholds)[0] for thresholds in at_weakest]) > 0.05
    assert np.mean([rates(line, choose(sample, 0.02))[0] for sample in samples]) < 0.025


def test_a_stricter_limit_trades_false_rejects_for_escapes():
    sample = drawn(np.random.default_rng(2), 500, 500, good_logit=-2)
    strict, lax = (rates(sample, choose(sample, allowed)) for allowed in (0.01, 0.1))
    assert strict[0] <= 0.01 < lax[0] <= 0.1
    assert strict[1] > lax[1]


def test_a_class_with_no_bad_part_is_not_switched_off():
    best = np.array([[0.9, 0]] * 10 + [[0, 0.9]] * 3 + [[0, 0]] * 30, np.float32)
    bad = np.arange(len(best)) < 10
    first, second = choose(Scored(best, np.arange(len(best)), bad, np.c_[bad, np.zeros_like(bad)]), 0.02)
    assert max(first, second) < 0.9


def test_repeats_neither_weigh_more_nor_vouch_for_each_other():
    sample = drawn(np.random.default_rng(3), 12, 12, good_logit=-5)
    sample.best[0] = (0.06, 0, 0)
    repeated = sample[np.repeat(np.arange(24), 6)]
    assert choose(repeated, 0.02) == pytest.approx(choose(sample, 0.02))
    assert not repeated.wrong(choose(repeated, 0.02))[:6].any()
    assert wrong_when_held_out(repeated, 0.02)[:6].all()


@pytest.fixture
def data():
    save_labelled(Path("data"), {"learnt": ([BAD], [BAD])}, "train")
    return save_labelled(Path("data"), {f"p{n}": ([BAD] * (n % 2), [BAD] * (n % 2)) for n in range(10)})


def test_thresholds_go_into_the_model_whose_self_test_still_passes(data):
    path = blob_model("model.onnx", min_scores={"dent": 0.99})
    choice = tune_thresholds(path, load_dataset(data))
    detector = Detector(path, backend="onnxruntime")
    assert detector.min_scores == choice.min_scores
    assert 0.05 < choice.min_scores["dent"] < 0.8
    assert detector.self_test()
    limits = "--max-escape-rate", "90%", "--max-false-reject-rate", "90%"
    _, report = command("validate", "--data", data, "--model", path, *limits)
    assert report["outcome"] == "not proven" and "chosen on these very pictures" in report["cautions"][0]


def test_a_sample_that_new_thresholds_would_fail_is_dropped(model):
    write_min_scores(model, {"dent": 0.99}, Path("strict.onnx"))
    detector = Detector("strict.onnx", backend="onnxruntime")
    assert [sample.expected for sample in detector.manifest.picture_samples] == [()]
    assert detector.self_test()


def test_data_without_good_parts_leaves_the_model_alone(model):
    before = model.read_bytes()
    data = save_labelled(Path("data"), {f"p{n}": ([BAD], [BAD]) for n in range(20)})
    assert tune_thresholds(model, load_dataset(data)) is None
    assert model.read_bytes() == before


def test_the_command_writes_only_where_it_is_told(model, data):
    before = model.read_bytes()
    report = command(
        "thresholds", model, "--data", data, "--max-escape-rate", "3%", "-o", "new.onnx", "--chart", "c.svg"
    )[1]
    assert (report["escapes"], report["bad_parts"], report["max_escape_rate"]) == (0, 5, 0.03)
    assert len(report["trade_off"]) == 6
    assert Detector("new.onnx", backend="onnxruntime").min_scores == report["min_scores"]
    assert "false rejects" in Path("c.svg").read_text()
    assert model.read_bytes() == before


@pytest.mark.parametrize(("good", "bad", "words"), [("gg", "bx", "2 good and 1 bad"), ("xx", "xx", "picture is black")])
def test_too_few_usable_parts_are_refused(model, good, bad, words):
    folders = [save(Path(name), a=kinds[0], b=kinds[1]) for name, kinds in (("good", good), ("bad", bad))]
    with pytest.raises(DataError, match=words):
        command("thresholds", model, "--good", folders[0], "--bad", folders[1])


def test_pictures_that_the_model_learnt_from_neither_choose_nor_are_counted(data):
    dataset = load_dataset(data)
    learnt = [image for image in dataset.splits["val"] if image.bad][:2]
    choice = tune_thresholds(blob_model("model.onnx", trained_pictures=marks_of(learnt)), dataset)
    assert (choice.escapes.parts, choice.false_rejects.parts) == (3, 5)
    assert tune_thresholds(blob_model("all.onnx", trained_pictures=marks_of(dataset.images)), dataset) is None

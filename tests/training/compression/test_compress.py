import json

import pytest

from edgeinspect import Detector
from edgeinspect.core.errors import ConfigError
from edgeinspect.training.checkpoints import load_checkpoint
from edgeinspect.training.compression import engines
from edgeinspect.training.compression.compress import Goal, compress
from edgeinspect.training.compression.engines import EngineBench, engine_kind
from edgeinspect.training.networks.network import Network, count_gflops, count_parameters
from tests.tiny_models import RED, part

ORT_INT8 = engine_kind("onnxruntime")


def test_the_command_leaves_a_smaller_model_that_works_and_is_still_a_demonstration(cli, trained, tmp_path):
    options = ["--parameters=0.5", "--qat", "--stages=1", "--epochs=10", "--backend=onnxruntime"]
    done = cli("compress", trained.parent, *options, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert [point["name"] for point in report["points"]] == ["original", "pruned-1", "qat"]
    assert report["kept"]["parameters"] <= report["points"][0]["parameters"] / 2
    assert report["kept"]["map50"] > 0.8
    assert count_parameters(load_checkpoint(tmp_path / report["checkpoint"]).network) == report["kept"]["parameters"]
    assert (tmp_path / "runs/fast-n-compressed/tradeoff.png").stat().st_size > 1000
    with Detector(tmp_path / report["model"], backend="onnxruntime") as detector:
        assert detector.manifest.demonstration
        assert detector.detect(part((20, 20, 40, 40, RED), size=(64, 64))).class_ids[0] == 1


@pytest.fixture
def steady_clock(monkeypatch):
    """An engine takes half a millisecond, and as much again for the work of the unpruned network."""

    def time_ms(bench, checkpoint):
        return 0.5 + 0.5 * count_gflops(checkpoint.network) / count_gflops(Network("fast-n", ["a", "b"]))

    monkeypatch.setattr(engines, "time_ms", lambda runs, seconds: [1.0])
    monkeypatch.setattr(EngineBench, "time_ms", time_ms)


@pytest.mark.usefixtures("steady_clock")
def test_each_stage_is_faster_and_the_last_meets_the_speed_up(trained, tuner):
    report = compress(trained, load_checkpoint(trained), Goal(speed_up=1.5, stages=2), ORT_INT8, tuner)
    original, halfway, last = (point.network_ms for point in report.points)
    assert original > halfway > last
    assert 1.5 <= original / last < 1.8
    assert report.reached_goal


@pytest.mark.usefixtures("steady_clock")
@pytest.mark.parametrize(
    ("goal", "precision", "message"),
    [
        (Goal(target_ms=0.4), "int8", "cannot reach 0.40 ms"),
        (Goal(speed_up=2, method="slimm"), "int8", "Did you mean 'slim'"),
        (Goal(qat=True), "fp32", "INT8"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(goal, precision, message, trained, tuner):
    with pytest.raises(ConfigError, match=message):
        compress(trained, load_checkpoint(trained), goal, engine_kind("onnxruntime", precision), tuner)
    assert not tuner.settings.output.exists()


def test_an_earlier_run_is_never_overwritten(trained, tuner):
    tuner.settings.output.mkdir()
    (tuner.settings.output / "best.pt").write_text("mine")
    with pytest.raises(ConfigError, match="not empty"):
        compress(trained, load_checkpoint(trained), Goal(qat=True), ORT_INT8, tuner)


@pytest.mark.parametrize("options", [["--speed-up=0.5"], ["--parameters=50"], ["--target-ms=2", "--speed-up=2"]])
def test_a_senseless_goal_is_named(cli, options):
    done = cli("compress", "best.pt", *options)
    assert done.returncode == 2
    assert options[0].split("=")[0] in done.stderr

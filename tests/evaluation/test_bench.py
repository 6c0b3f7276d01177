import json
import time
from pathlib import Path

import numpy as np
import pytest

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ImageError, ModelError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, unpack
from edgeinspect.evaluation.bench import Workload, arrivals, bench
from edgeinspect.evaluation.bench_frames import as_sent
from tests.tiny_models import blob_model, noise

QUICK = ("--frame", "320x240", "--seconds", "0.1", "--backend", "onnxruntime")


@pytest.fixture
def model(tmp_path):
    return blob_model(tmp_path / "blob.onnx")


def test_json_has_the_figures(cli, model):
    done = cli("bench", model, *QUICK, "--pixel-format", "BayerGB12p", "--json")
    report = json.loads(done.stdout)
    assert (report["backend"], report["precision"], report["missed_deadlines"]) == ("onnxruntime", "fp32", None)
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"] <= report["latency_ms"]["max"]
    assert set(report["stages_ms"]) == {"check", "letterbox", "network", "decode", "rules"}
    assert report["fps"] > 0 and report["peak_memory_mib"] > 10 and "kind" in report["energy"]
    assert "p99" in done.stderr


def test_several_models_are_compared_without_the_stations_rules(cli, model, tmp_path):
    (tmp_path / "edgeinspect.yaml").write_text("min_score: {crack: 0.5}\nenergy: {sensor: none, declared_w: 7}\n")
    done = cli("bench", model, blob_model(tmp_path / "wide.onnx", size=(96, 64)), *QUICK, "--json")
    reports = json.loads(done.stdout)
    assert [report["input_size"] for report in reports] == [[64, 64], [96, 64]]
    assert reports[0]["energy"]["kind"] == "estimated" and "1.00x" in done.stderr


@pytest.mark.parametrize(
    "options", [("--frame", "big"), ("--frame", "99999x99999"), ("--pixel-format", "Bayer8"), ("--image", "blob.onnx")]
)
def test_a_wrong_option_is_one_message(cli, model, options):
    done = cli("bench", model, *options)
    assert done.returncode == 2 and options[1] in done.stderr and "Traceback" not in done.stderr


def test_frames_that_cannot_be_kept_up_with_are_missed(model):
    workload = Workload((320, 240), "Mono8", seconds=0.1, rate_hz=50_000, deadline_ms=0.02)
    result = bench(RecipeConfig(model=model, backend="onnxruntime"), workload, EnergyConfig(sensor="none"))
    assert result.frames < result.missed_deadlines == 5000


def test_every_paced_frame_is_delivered_or_counted_and_none_comes_early():
    frames = 0
    for number, (arrived_at, dropped) in enumerate(arrivals(0.1, 200)):
        assert arrived_at <= time.perf_counter()
        frames += 1 + dropped
        time.sleep(0.03 if number == 0 else 0)
    assert frames == 20 and number < 19


def test_a_frame_that_was_not_inspected_is_not_timed(model):
    with pytest.raises(ModelError, match="not inspected"):
        config = RecipeConfig(model=model, backend="onnxruntime", region={"crop": (0, 0, 900, 900)})
        bench(config, Workload((320, 240), "Mono8", 0.1), EnergyConfig(sensor="none"))


def test_packed_frames_unpack_to_the_plain_ones():
    for name in ("Mono10p", "RGB12p", "BayerRG12Packed", "Mono10Packed"):
        packed, plain = (
            as_sent(noise(12, 6), name),
            as_sent(noise(12, 6), name.removesuffix(PIXEL_FORMATS[name].packing)),
        )
        np.testing.assert_array_equal(unpack(packed.pixels, packed.pixel_format), plain.pixels)
    with pytest.raises(ImageError, match="multiple of 4"):
        as_sent(noise(13, 6), "Mono10p")


def test_a_model_is_timed_on_frames_that_are_unlike_its_parts(cli):
    timed = cli("bench", Path(__file__).parents[2] / "engines/bamboo-fast.onnx", "--seconds", "0.3", "--json")
    assert timed.returncode == 0, timed.stderr
    assert json.loads(timed.stdout)["backend"]

from datetime import datetime

import cv2
import numpy as np
import pytest

from edgeinspect.config.acceptance import Baseline
from edgeinspect.config.loading import load_config
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import PictureStats, Verdict, View
from edgeinspect.decision.drift import DriftTest, picture_ranges, reject_rate_range, score_range
from edgeinspect.decision.picture_checks import measure
from edgeinspect.station.drift import DriftWatch
from edgeinspect.station.station import Station
from edgeinspect.system.images import find_images, read_picture
from tests.evaluation.acceptance.known import command
from tests.stations import Heard, running, save_parts, wait_until
from tests.tiny_models import blob_model, part

USUAL = PictureStats(120, 30, 8, 0)


def baseline(cameras, score=None, reject_rate=None):
    ranges = {name: picture_ranges([[one] for one in stats]) for name, stats in cameras.items()}
    reject_rate = reject_rate or reject_rate_range(0, at_most=0.02)
    return Baseline(
        recipe=1, model_sha256="", recorded=datetime.now(), cameras=ranges, score=score, reject_rate=reject_rate
    )


def view(stats=USUAL, score=None, camera=None):
    scores = np.array([score] if score else [], np.float32)
    found = Detections(np.zeros((len(scores), 4), np.float32), scores, np.zeros(len(scores), np.int64), ("dent",))
    return View("", found, camera=camera, stats=stats)


def fired(test, views):
    """The measures that left their range at any time."""
    measures = set()
    for one in views:
        if test.add(Verdict.SCRAP if len(one.detections) else Verdict.ACCEPT, [one]):
            measures |= {drift.measure for drift in test.drifts}
    return measures


def lit(random, count, spread, lamp=1.0):
    return [PictureStats(120 * gain, 30 * gain, 8 * gain, 0) for gain in lamp * random.lognormal(0, spread, count)]


@pytest.mark.parametrize("spread", [0.005, 0.05, 0.2])
def test_a_dimmed_lamp_fires_and_a_steady_one_does_not(spread):
    random = np.random.default_rng(0)
    for _ in range(3):
        test = DriftTest(baseline({"any": lit(random, 100, spread)}))
        assert not fired(test, map(view, lit(random, 5000, spread)))
        assert fired(test, map(view, lit(random, 300, spread, lamp=0.8))) == {"brightness"}
        fired(test, map(view, lit(random, 600, spread)))
        assert not test.drifts


def test_one_black_picture_is_no_drift():
    assert not fired(DriftTest(baseline({"any": [USUAL]})), [view(PictureStats(0, 0, 0, 0)), view()])


def test_each_camera_has_its_own_range():
    dark = PictureStats(60, 15, 4, 0)
    test = DriftTest(baseline({"top": [USUAL], "side": [dark]}))
    assert not fired(test, [view(camera="top"), view(dark, camera="side")] * 50)
    fired(test, [view(dark, camera="top"), view(dark, camera="side")] * 50)
    assert [(drift.measure, drift.camera) for drift in test.drifts] == [("brightness", "top")]


@pytest.mark.parametrize(
    ("usual", "rate", "score", "measures"),
    [
        (0.02, 0.02, 0.8, set()),
        (0.02, 0.06, 0.8, {"reject_rate"}),
        (0.02, 0.0, 0.8, {"reject_rate"}),
        (None, 0.0, 0.8, set()),
        (0.02, 0.02, 0.6, {"score"}),
    ],
)
def test_scores_and_the_reject_rate_are_watched(usual, rate, score, measures):
    random = np.random.default_rng(1)
    scores = score_range(random.normal(0.8, 0.05, 50).tolist(), [])
    test = DriftTest(baseline({"any": [USUAL]}, scores, usual and reject_rate_range(usual)))
    good = view()
    line = (view(score=random.normal(score, 0.05)) if bad else good for bad in random.random(20_000) < rate)
    assert fired(test, line) == measures


def test_real_tiles_fire_when_dimmed_or_blurred_and_not_otherwise(shared):
    """The tiles were shot at six exposures, so their brightness varies fourfold before any drift."""

    def stats(split, change=lambda pixels: pixels):
        paths = [path for path in find_images(shared / "data/magnetic-tile/images" / split) if "free" in path.name]
        greys = [change(read_picture(path).to_bgr()[..., 0].copy()) for path in paths]
        return [measure(Picture(grey, PIXEL_FORMATS["Mono8"])) for grey in greys]

    def drawn(all_stats, count):
        return [view(all_stats[index]) for index in np.random.default_rng(0).integers(len(all_stats), size=count)]

    accepted = baseline({"any": stats("train")})
    assert not fired(DriftTest(accepted), drawn(stats("val"), 20_000))
    assert fired(DriftTest(accepted), drawn(stats("val", lambda grey: cv2.multiply(grey, 0.8)), 500)) == {"brightness"}
    assert fired(DriftTest(accepted), drawn(stats("val", lambda grey: cv2.blur(grey, (5, 5))), 500)) == {"sharpness"}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model("first.onnx")
    blob_model("second.onnx", ("dent", "rust"))
    (tmp_path / "edgeinspect.yaml").write_text(
        "backend: onnxruntime\nacceptance: {baseline: baseline.yaml}\n"
        "camera: {emulator_images: good, trigger: software}\n"
        "recipes: [{number: 1, model: first.onnx}, {number: 2, model: second.onnx}]\n"
    )
    command("validate", "--good", save_parts(tmp_path / "good", "g" * 8), "--bad", save_parts(tmp_path / "bad", "bb"))
    return load_config()


def test_a_station_warns_of_a_dim_lamp_runs_on_and_clears_the_warning(config, tmp_path):
    (tmp_path / "line").mkdir()
    for number, lamp in enumerate([1] * 40 + [0.8] * 20 + [1] * 40):
        cv2.imwrite(f"line/{number}.png", (part(seed=100 + number) * lamp).astype(np.uint8))
    station, heard = Station(config, [tmp_path / "line"]), Heard()
    warned = []
    heard.on_result = lambda result: warned.append(bool(station.status().faults))
    station.run([DriftWatch(lambda: station.recipe), heard])
    assert 40 < warned.index(True) < 52
    assert (warned[59], warned[-1], station.status().counts[Verdict.ACCEPT]) == (True, False, 100)
    (event,) = (event for event in heard.events if event.kind == "fault")
    assert event.message.startswith("Brightness at basler0 has fallen below its range at acceptance")


def test_the_watch_follows_the_recipe_and_says_when_it_has_no_baseline(config, test_triggers):
    watch = DriftWatch(lambda: watch._station.recipe)
    with running(config, listeners=[watch]) as (station, _):
        assert not station.status().faults
        station.request_recipe(2).result(30)
        (fault,) = wait_until(lambda: station.status().faults)
        assert "no baseline for recipe 2" in fault.message
        assert station.status().ready
        station.request_previous_recipe().result(30)
        wait_until(lambda: not station.status().faults)


@pytest.mark.parametrize(("text", "words"), [("version: 2\nmore: 1", "needs an upgrade"), ("baselines: [", "line 1")])
def test_a_baseline_that_cannot_be_read_is_a_warning(config, tmp_path, text, words):
    (tmp_path / "baseline.yaml").write_text(text)
    station = Station(config, [tmp_path / "good"])
    station.run([DriftWatch(lambda: station.recipe)])
    (fault,) = station.status().faults
    assert (words in fault.message, fault.stops_line) == (True, False)

import shutil

import pytest

from edgeinspect.config.loading import load_config
from edgeinspect.core.errors import ConfigError, EdgeInspectError, ModelError
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.station import Station
from tests.stations import running, save_parts, wait_until
from tests.tiny_models import blob_model

HARMLESS = [{"name": "dents pass", "class": "dent", "verdict": "accept"}]
CAMERA = {"trigger": "software", "exposure_us": 100}
PATIENT = {"frame_timeout_ms": 20_000}


def next_result(station, heard):
    count = len(heard.results)
    assert station.trigger()
    return heard.wait_for(count + 1)


@pytest.mark.usefixtures("test_triggers")
def test_a_change_over_takes_the_rules_and_camera_settings_and_can_be_undone(configure):
    recipes = [{"number": 1}, {"number": 2, "name": "lenient", "rules": HARMLESS, "camera": {"exposure_us": 300}}]
    with running(configure("b", CAMERA, part=PATIENT, recipes=recipes)) as (station, heard):
        first = next_result(station, heard)
        with station._recipes._lock:  # Or the change could be over already.
            change = station.request_recipe(2)
            assert not station.status().ready
        assert change.result(60).name == "lenient"
        second = next_result(station, heard)
        assert station.feed.cameras[0].get_feature("ExposureTime") == 300
        station.request_previous_recipe().result(60)
        third = next_result(station, heard)
    assert heard.verdicts == "sas"
    assert [result.recipe.number for result in (first, second, third)] == [1, 2, 1]
    assert first.recipe.checksum == third.recipe.checksum != second.recipe.checksum


@pytest.mark.usefixtures("test_triggers")
def test_a_recipe_that_fails_leaves_the_old_one_running(configure, tmp_path):
    broken = {
        "missing.onnx": {"model": tmp_path / "missing.onnx"},
        "self-test": {"model": blob_model(tmp_path / "blind.onnx", fault="blind")},
        "known-bad": {"rules": HARMLESS, "self_test": {"bad": save_parts(tmp_path / "bad", "b")}},
        "no class 'crack'": {"min_score": {"crack": 0.5}},
        "refuses ExposureTime": {"camera": {"exposure_us": 1}},
    }
    recipes = [{"number": 1}, *({"number": number, **keys} for number, keys in enumerate(broken.values(), 2))]
    with running(configure("b", CAMERA, part=PATIENT, recipes=recipes)) as (station, heard):
        for number, message in enumerate([*broken, "no recipe 7"], 2):
            with pytest.raises(EdgeInspectError, match=message):
                station.request_recipe(number).result(60)
            wait_until(lambda: station.status().ready)
            assert next_result(station, heard).recipe.number == 1
    assert heard.verdicts == "s" * 6


def test_a_change_over_on_a_running_camera_loses_no_part_and_mixes_no_recipes(configure):
    recipes = [{"number": 1}, {"number": 2, "rules": HARMLESS}]
    with running(configure("b", {"rate_hz": 50}, recipes=recipes)) as (station, heard):
        heard.wait_for(3)
        station.request_recipe(2).result(60)
        wait_until(lambda: "a" in heard.verdicts)
    assert [int(r.views[0].source.split("#")[1]) for r in heard.results] == [r.part for r in heard.results]
    judged = {(result.recipe.number, result.verdict.value) for result in heard.results if result.fully_seen}
    assert judged == {(1, "scrap"), (2, "accept")}


def test_a_reload_takes_new_rules_but_nothing_that_needs_a_restart(configure):
    with running(configure("b")) as (station, heard):
        with pytest.raises(ConfigError, match="Changes to name need a restart"):
            station.reload(lambda: configure("b", station="other", rules=HARMLESS)).result(60)
        assert "a" not in heard.verdicts
        station.reload(lambda: configure("b", rules=HARMLESS)).result(60)
        wait_until(lambda: "a" in heard.verdicts)


def test_the_checksum_follows_what_can_change_a_verdict_and_nothing_else(configure, model, tmp_path):
    def checksum(**keys):
        return Recipe(configure(**keys).recipe()).info.checksum

    (tmp_path / "limits.yaml").write_text("cameras: {any: {min_brightness: 5}}")
    reference = {"picture": {"reference": tmp_path / "limits.yaml"}}
    changed = [{}, {"iou": 0.3}, {"min_score": 0.5}, {"rules": HARMLESS}, {"camera": {"gain_db": 1}}, reference]
    sums = [checksum(**keys) for keys in changed]
    (tmp_path / "limits.yaml").write_text("cameras: {any: {min_brightness: 6}}")
    assert len({*sums, checksum(**reference)}) == len(changed) + 1
    assert checksum(name="renamed", number=9, model=shutil.copy(model, tmp_path)) == sums[0]


def test_a_misspelt_class_is_refused_at_start_by_its_line(model, tmp_path):
    (tmp_path / "a.yaml").write_text(f"model: {model}\nbackend: onnxruntime\nrules:\n  - name: a\n    class: dnet\n")
    with pytest.raises(ConfigError, match=r"a.yaml, line 5: rules.class: the model has no class 'dnet'. Did you"):
        Station(load_config(tmp_path / "a.yaml"), [tmp_path])


def test_a_known_good_part_that_is_rejected_stops_the_start(configure, tmp_path):
    with pytest.raises(ModelError, match=r"known-good .*part2.png is judged scrap"):
        Station(configure(self_test={"good": save_parts(tmp_path / "good", "gb")}), [tmp_path])

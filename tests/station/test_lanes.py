import threading
import time
from functools import partial

import pytest

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.status import Listener
from edgeinspect.evaluation.acceptance import trial
from edgeinspect.evaluation.acceptance.known_parts import KnownPart
from edgeinspect.station import file_feed, lanes
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.station import Station
from tests.stations import Heard, run_to_the_end, save_parts

PATTERN = "ggbgxbbg" * 12
VERDICTS = PATTERN.translate(str.maketrans("gbx", "asu"))


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return save_parts(tmp_path_factory.mktemp("parts"), PATTERN)


@pytest.fixture(autouse=True)
def inspectors(monkeypatch):
    """The recipe objects that have inspected, each with the threads that used it. There seem to be three cores."""
    monkeypatch.setattr(lanes, "usable_cores", lambda: 3)
    used, inspect = {}, Recipe.inspect

    def noting(recipe, frames, **options):
        used.setdefault(recipe, set()).add(threading.current_thread())
        return inspect(recipe, frames, **options)

    monkeypatch.setattr(Recipe, "inspect", noting)
    return used


class After(Listener):
    def __init__(self, part, act):
        self.part, self.act = part, act

    def on_result(self, result):
        if result.part == self.part:
            self.act()


def findings(heard):
    return [(result.part, result.reason, [view.to_json() for view in result.views]) for result in heard.results]


def test_lanes_give_the_same_results_in_the_same_order(configure, parts, inspectors):
    in_lanes = run_to_the_end(configure(threads=3), [parts])
    assert len(inspectors) > 1
    assert all(len(threads) == 1 for threads in inspectors.values())
    assert in_lanes.verdicts == VERDICTS
    assert findings(in_lanes) == findings(run_to_the_end(configure(threads=1), [parts]))


def test_lanes_stop_at_the_number_of_parts_asked_for(configure, parts):
    assert run_to_the_end(configure(threads=3), [parts], max_parts=70).verdicts == VERDICTS[:70]


def test_a_part_that_breaks_its_lane_is_uninspected_and_the_rest_go_on(configure, parts, monkeypatch):
    read = Recipe.read_part
    monkeypatch.setattr(Recipe, "read_part", lambda recipe, files: files[0].stem != "part2" and read(recipe, files))
    heard = run_to_the_end(configure(threads=3), [parts])
    assert heard.verdicts == "au" + VERDICTS[2:]
    assert heard.results[1].views[0].source.endswith("part2.png")


def test_stopped_lanes_finish_the_parts_in_hand(configure, parts):
    station, heard = Station(configure(threads=3), [parts]), Heard()

    def stop():
        station.stop()
        station.feed.ask_to_stop()

    station.run([After(10, stop), heard])
    assert 10 <= len(heard.verdicts) < 20
    assert VERDICTS.startswith(heard.verdicts)


def test_lanes_follow_a_change_of_recipe(configure, parts):
    config = configure(threads=3, recipes=[{"number": 1}, {"number": 2, "region": {"crop": [80, 0, 128, 96]}}])
    station, heard = Station(config, [parts]), Heard()
    station.run([After(10, partial(station.request_recipe, 2)), heard])
    changed_at = [result.recipe.number for result in heard.results].index(2)
    alone = run_to_the_end(configure(region={"crop": [80, 0, 128, 96]}), [parts]).verdicts
    assert alone != VERDICTS
    assert heard.verdicts == VERDICTS[:changed_at] + alone[changed_at:]


@pytest.mark.parametrize(("deadline_ms", "timed"), [(None, 8), (500, len(PATTERN))])
def test_a_trial_times_only_parts_that_ran_alone(configure, parts, monkeypatch, deadline_ms, timed):
    monkeypatch.setattr(trial, "MOST_TIMED_PARTS", 8)
    known = [KnownPart(str(n), False, ((parts / f"part{n + 1}.png",),)) for n in range(len(PATTERN))]
    recipe = Recipe(configure(threads=3, part={"deadline_ms": deadline_ms}).recipe())
    shots = [part.shots[0] for part in trial.run_trial(recipe, known, EnergyConfig())[0]]
    assert "".join(shot.decision.verdict.value[0] for shot in shots) == VERDICTS
    assert sum(shot.latency_ms is not None for shot in shots) == timed


@pytest.fixture
def batches(monkeypatch):
    """The number of frames in each call of `inspect`. Lanes take eight parts at once, from the first."""
    monkeypatch.setattr(lanes.BatchSize, "parts", property(lambda _: 8, lambda *_: None), raising=False)
    sizes, inspect = [], Recipe.inspect

    def counting(recipe, frames, **options):
        sizes.append(len(frames))
        return inspect(recipe, frames, **options)

    monkeypatch.setattr(Recipe, "inspect", counting)
    return sizes


@pytest.mark.parametrize("grouping", [{}, {"files": {"group_by": "name"}, "part": {"views": 2}}])
def test_a_batch_gives_each_part_what_it_would_get_alone(configure, parts, batches, tmp_path, grouping):
    (folder := tmp_path / "views").mkdir()
    for number in range(141):  # The last part lacks a view.
        (folder / f"part{number // 2}_{number % 2}.png").symlink_to(parts / f"part{number % 96 + 1}.png")
    together = run_to_the_end(configure(threads=3, **grouping), [folder])
    assert max(batches) >= 8
    assert set(together.verdicts) == set("asu")
    assert findings(together) == findings(run_to_the_end(configure(threads=1, **grouping), [folder]))


def test_a_batch_is_cut_to_the_number_of_parts_asked_for(configure, parts, batches):
    assert run_to_the_end(configure(threads=3), [parts], max_parts=67).verdicts == VERDICTS[:67]
    assert sum(batches) == 67


def test_a_part_that_breaks_a_batch_spares_the_others(configure, parts, batches, monkeypatch):
    checked = Recipe._checked
    monkeypatch.setattr(Recipe, "_checked", lambda *given: 1 / ("part2." not in given[1].source) and checked(*given))
    assert run_to_the_end(configure(threads=3), [parts]).verdicts == "au" + VERDICTS[2:]


def test_pictures_that_overfill_a_batch_do_not_pile_up(configure, parts, batches, monkeypatch):
    monkeypatch.setattr(file_feed, "BATCH_BYTES", 1)
    station, heard, held = Station(configure(threads=3), [parts]), Heard(), []
    read = Recipe.read_part

    def reading(recipe, files):
        held.append(len(held) - len(heard.results))
        return read(recipe, files)

    monkeypatch.setattr(Recipe, "read_part", reading)
    station.run([heard])
    assert heard.verdicts == VERDICTS
    assert max(held) <= 4


def test_a_part_in_a_batch_reports_its_own_share_of_the_time(configure, parts, batches, monkeypatch):
    checked = Recipe._checked
    monkeypatch.setattr(Recipe, "_checked", lambda *given: time.sleep(0.005) or checked(*given))
    for result in run_to_the_end(configure(threads=3), [parts]).results:
        assert 5 <= result.stages_ms["check"] <= sum(result.stages_ms.values()) <= result.latency_ms


@pytest.mark.parametrize(
    ("seconds", "pixel_bytes", "expected"),
    [(0.003, 120_000, 16), (0.011, 120_000, 5), (0.2, 120_000, 1), (0.003, 5_000_000, 1), (0.0001, 0, 1)],
)
def test_only_small_quick_parts_are_batched_and_not_at_first(seconds, pixel_bytes, expected):
    size, sizes = lanes.BatchSize(), []
    for _ in range(100):
        sizes.append(size.parts)
        size.learn(size.parts, seconds * size.parts, pixel_bytes * size.parts)
    assert sizes[:16] == [1] * 16 and sizes[-1] == expected

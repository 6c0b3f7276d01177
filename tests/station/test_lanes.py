import threading
from functools import partial

import pytest

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.status import Listener
from edgeinspect.evaluation.acceptance import trial
from edgeinspect.evaluation.acceptance.known_parts import KnownPart
from edgeinspect.station import lanes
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

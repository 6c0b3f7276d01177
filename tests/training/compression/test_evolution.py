import csv
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.training.evolution import search
from edgeinspect.training.evolution.genetics import BOUNDS, finished_trials, genes_of
from edgeinspect.training.history import Epoch
from edgeinspect.training.settings import Hyperparameters, Settings, paper_hyperparameters


@pytest.fixture
def open_search(blobs, tmp_path, monkeypatch):
    """Searches whose trials are scored by a formula: the best learning rate is four times the default."""

    def by_formula(settings, dataset):
        score = 1 / (1 + np.log(settings.hyperparameters.learning_rate / 4 / Hyperparameters().learning_rate) ** 2)
        return SimpleNamespace(best_epoch=Epoch(1, 1, 1, 1, 0, 0, score, score))

    monkeypatch.setattr(search, "train", by_formula)
    monkeypatch.setattr(search.Search, "write_report", lambda self: None)
    dataset = load_dataset(blobs)

    def opened(folder="a", url=None, epochs=1):
        return search.Search(Settings(data=blobs, output=tmp_path / folder, epochs=epochs), dataset, url)

    return opened


def test_it_starts_from_the_recipe_and_climbs_within_the_bounds(open_search):
    trials = list(open_search().run(40))
    assert trials[0].params["learning_rate"] == Hyperparameters().learning_rate
    assert trials[0].value < 0.4
    assert max(trial.value for trial in trials) > 0.95
    assert all(BOUNDS[name][0] <= value <= BOUNDS[name][1] for trial in trials for name, value in trial.params.items())


def test_a_resumed_search_is_the_same_as_an_unbroken_one(open_search):
    first = list(open_search().run(3))
    resumed = first + list(open_search().run(6))
    assert [trial.params for trial in resumed] == [trial.params for trial in open_search("b").run(6)]


def test_a_killed_trial_does_not_count(open_search):
    open_search().study.ask()
    assert [trial.number for trial in open_search().run(2)] == [1, 2]


@pytest.mark.parametrize("through", ["folder", "database"])
def test_two_machines_share_the_trials(through, open_search, tmp_path):
    url = f"sqlite:///{tmp_path}/shared.db" if through == "database" else None
    machines = [open_search(f"{name}/search" if url else "search", url) for name in "ab"]
    for machine in machines:
        next(machine.run(8))
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda machine: list(machine.run(8)), machines))
    trials = finished_trials(machines[0].study)
    assert len({json.dumps(trial.params) for trial in trials}) == len(trials) in (8, 9)


def test_trials_that_cannot_be_compared_are_refused(open_search):
    list(open_search().run(1))
    with pytest.raises(ConfigError, match="epochs 1, not 2"):
        open_search(epochs=2)


def test_a_newer_study_and_a_wrong_url_are_refused(open_search):
    open_search().study.set_user_attr("format_version", 2)
    with pytest.raises(ConfigError, match="newer"):
        open_search()
    with pytest.raises(ConfigError, match="cannot be opened"):
        open_search(url="shared.db")


def test_only_values_that_matter_evolve():
    ours, papers = genes_of(Hyperparameters(), False, ["hue"]), genes_of(paper_hyperparameters("lfpd"), True)
    assert not {"anchor_ratio", "objectness_gain", "hue"} & ours.keys()
    assert {"anchor_ratio", "objectness_gain", "hue"} <= papers.keys()
    assert not {"mixup", "alignment_power"} & papers.keys()


def test_the_command_trains_and_names_the_best(cli, blobs, tmp_path):
    done = cli(
        "evolve", "fast-n", "--data", blobs, "--data", blobs, "--trials=2", "--epochs=2", "--set=hue=0", "--json"
    )
    assert done.returncode == 0, done.stderr
    best = json.loads(done.stdout)
    rows = list(csv.DictReader((tmp_path / "runs/evolve-fast-n/trials.csv").read_text().splitlines()))
    assert best["fitness"] == max(float(row["fitness"]) for row in rows)
    assert len(rows) == best["command"].count(f"--data={blobs}") == 2
    assert "copy of a held-out image" in done.stderr
    options = [word.removeprefix("--set=") for word in best["command"] if word.startswith("--set=")]
    assert Hyperparameters().with_options(options) == Hyperparameters(hue=0, **best["hyperparameters"])

"""Runs trials until a study has enough. The study is all the state, so a search resumes and is shared through it."""

import csv
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation import charts
from edgeinspect.evaluation.datasets import Dataset
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.images import make_report_folder
from edgeinspect.training.evolution.genetics import BOUNDS, GeneticSampler, finished_trials, genes_of
from edgeinspect.training.networks.architectures import find_architecture
from edgeinspect.training.settings import OUTLINE, Settings
from edgeinspect.training.trainer import train

FORMAT_VERSION = 1
JOURNAL = "study.jsonl"


class Search:
    def __init__(
        self, settings: Settings, dataset: Dataset, storage_url: str | None = None, fixed: Collection[str] = ()
    ) -> None:
        """`settings` describes one trial, and its output is the search's folder. `fixed` genes do not evolve."""
        self._settings, self._dataset = settings, dataset
        if settings.architecture == OUTLINE:
            raise ConfigError("`evolve` searches the hyperparameters of box detectors. Name one, such as fast.")
        has_anchors = find_architecture(settings.architecture).head == "anchors"
        self._genes = genes_of(settings.hyperparameters, has_anchors, fixed)
        make_report_folder(settings.output)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            storage=_storage(settings.output, storage_url),
            study_name=settings.output.resolve().name if storage_url else "evolve",
            direction="maximize",
            sampler=GeneticSampler(self._genes, settings.seed),
            load_if_exists=True,
        )
        self._check_comparable()

    def run(self, trials: int) -> Iterator[FrozenTrial]:
        """Yields each trial that this process finishes, until all processes together have finished `trials`."""
        while len(finished_trials(self.study)) < trials:
            trial = self.study.ask()
            genes = {name: trial.suggest_float(name, *BOUNDS[name]) for name in self._genes}
            with TemporaryDirectory(prefix="edgeinspect-trial-") as folder:
                hyperparameters = self._settings.hyperparameters.changed(**genes)
                settings = self._settings.changed(output=Path(folder), hyperparameters=hyperparameters)
                best = train(settings, dataset=self._dataset).best_epoch
            trial.set_user_attr("map50", best.map50)
            trial.set_user_attr("map50_95", best.map50_95)
            finished = self.study.tell(trial, best.fitness)
            self.write_report()
            yield finished

    def write_report(self) -> None:
        trials = finished_trials(self.study)
        with replacing(self._settings.output / "trials.csv") as scratch, scratch.open("w", newline="") as file:
            table = csv.DictWriter(file, ["trial", "fitness", "map50", "map50_95", *self._genes])
            table.writeheader()
            table.writerows({"trial": t.number, "fitness": t.value, **t.user_attrs, **t.params} for t in trials)
        numbers, fitness = [trial.number for trial in trials], [trial.values[0] for trial in trials]
        series = {"each trial": (numbers, fitness), "best so far": (numbers, list(accumulate(fitness, max)))}
        plot = charts.Plot("Evolution", "trial", "mean of mAP50 and mAP50-95", series, points=True)
        charts.save(self._settings.output / "evolution.png", plot)

    def _check_comparable(self) -> None:
        """A fitness means nothing beside one from other pictures or another schedule."""
        trial = self._settings.model_dump(mode="json", exclude={"data", "output", "device", "hyperparameters"})
        ours = {
            **trial,
            **self._settings.hyperparameters.model_dump(mode="json"),
            "data": self._dataset.description,
            "genes": list(self._genes),
        }
        stored = self.study.user_attrs
        if stored.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ConfigError("This search was begun by a newer edgeinspect. Upgrade edgeinspect to continue it.")
        if "setup" not in stored or not finished_trials(self.study):
            self.study.set_user_attr("format_version", FORMAT_VERSION)
            self.study.set_user_attr("setup", ours)
        elif name := next((name for name, value in stored["setup"].items() if ours.get(name) != value), None):
            raise ConfigError(
                f"This search was begun with {name} {stored['setup'][name]}, not {ours.get(name)}. "
                "Give the same options to continue it, or another --output to begin a new one."
            )


def _storage(folder: Path, url: str | None) -> optuna.storages.BaseStorage:
    if url is None:
        return optuna.storages.JournalStorage(JournalFileBackend(str(folder / JOURNAL)))
    try:
        return optuna.storages.RDBStorage(url)
    except (SQLAlchemyError, ImportError, ValueError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise ConfigError(
            f"The --storage database cannot be opened: {cause}. Give a URL such as postgresql://user@host/name, "
            "and install its driver."
        ) from error

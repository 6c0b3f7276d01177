"""What a run reports as it goes, and the table and curves that it leaves."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from edgeinspect.evaluation import charts
from edgeinspect.system.atomic_files import replacing
from edgeinspect.training.estimates import Estimate
from edgeinspect.training.networks.network import Network

SAVE_EVERY_S = 60
# An earlier epoch is kept only if the run then fell below this share of its fitness.
COLLAPSE_SHARE = 0.7


@dataclass(frozen=True)
class Epoch:
    number: int
    progress: float
    """The share of the schedule that is done."""
    seconds: float
    """Since the run began."""
    images: int
    """Trained on so far, by all processes."""
    box_loss: float
    score_loss: float
    map50: float | None = None
    map50_95: float | None = None
    stage: str = ""
    """Of an `outline` run, whose `box_loss` is that of its outlines."""

    @property
    def fitness(self) -> float:
        """Finding a defect counts as much as outlining it."""
        return -1.0 if self.map50 is None or self.map50_95 is None else (self.map50 + self.map50_95) / 2


@dataclass(frozen=True)
class Hooks:
    """Each may raise to stop the run."""

    after_backward: Callable[[Network], None] | None = None
    """May change the parameters' `grad` in place, as pruning penalties do."""
    on_step: Callable[[float], None] | None = None
    """Gets the share of the schedule that is done."""
    on_epoch: Callable[[Epoch], None] | None = None


@dataclass(frozen=True)
class TrainingResult:
    """The files are complete in the first process of a torchrun group."""

    best: Path
    last: Path
    history: list[Epoch]
    estimate: Estimate | None = None
    unusable: str = ""
    """Why the model is not usable, if it is not."""

    @property
    def best_epoch(self) -> Epoch:
        return best_epoch(self.history)


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    """The latest, unless the run collapsed. Picking the highest of ten close figures would only flatter it."""
    highest = max(epoch.fitness for epoch in history)
    return next(epoch for epoch in reversed(history) if epoch.fitness >= min(highest, COLLAPSE_SHARE * highest))


def write_table(history: Sequence[Epoch], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Epoch)])
        writer.writeheader()
        for row in map(asdict, history):
            writer.writerow(
                {name: round(value, 5) if isinstance(value, float) else value for name, value in row.items()}
            )


def write_curves(history: Sequence[Epoch], path: Path) -> None:
    def series(name: str) -> tuple[list[int], list[float]]:
        known = [epoch for epoch in history if getattr(epoch, name) is not None]
        return [epoch.number for epoch in known], [getattr(epoch, name) for epoch in known]

    losses = {"box": series("box_loss"), "score": series("score_loss")}
    accuracy = {"mAP50": series("map50"), "mAP50-95": series("map50_95")}
    plots = [charts.Plot("Training loss", "epoch", "loss", losses)]
    if accuracy["mAP50"][0]:
        plots.append(charts.Plot("Validation", "epoch", "mAP", accuracy, points=True, y_range=(0, 1)))
    charts.save(path, *plots)

"""What a run reports as it goes, and the table and curves that it leaves."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from edgeinspect.evaluation import charts
from edgeinspect.system.atomic_files import replacing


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

    @property
    def fitness(self) -> float:
        """Chooses the best checkpoint. Finding a defect counts as much as outlining it."""
        return -1.0 if self.map50 is None or self.map50_95 is None else (self.map50 + self.map50_95) / 2


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    """The latest of equals."""
    return max(reversed(history), key=lambda epoch: epoch.fitness)


def write_table(history: Sequence[Epoch], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Epoch)])
        writer.writeheader()
        writer.writerows({name: value and round(value, 5) for name, value in asdict(row).items()} for row in history)


def write_curves(history: Sequence[Epoch], path: Path) -> None:
    def series(name: str) -> tuple[list[int], list[float]]:
        known = [epoch for epoch in history if getattr(epoch, name) is not None]
        return [epoch.number for epoch in known], [getattr(epoch, name) for epoch in known]

    losses = {"box": series("box_loss"), "score": series("score_loss")}
    accuracy = {"mAP50": series("map50"), "mAP50-95": series("map50_95")}
    charts.save(
        path,
        charts.Plot("Training loss", "epoch", "loss", losses),
        charts.Plot("Validation", "epoch", "mAP", accuracy, points=True, y_range=(0, 1)),
    )

"""What each stage of a compression gained and cost."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgeinspect.evaluation import charts
from edgeinspect.system.atomic_files import replacing


@dataclass(frozen=True)
class Point:
    name: str
    checkpoint: str
    parameters: int
    gflops: float
    network_ms: float
    map50: float
    map50_95: float


@dataclass(frozen=True)
class Report:
    engine: str
    """The back end and precision that every time and score is from."""
    points: Sequence[Point]
    """The original first."""
    kept: Point
    reached_goal: bool

    def to_json(self) -> dict[str, Any]:
        return {"format_version": 1, **asdict(self)}

    def write(self, folder: Path) -> None:
        with replacing(folder / "compression.json") as scratch:
            scratch.write_text(json.dumps(self.to_json(), indent=1))
        times_ms = [point.network_ms for point in self.points]
        series = {
            "mAP50": (times_ms, [point.map50 for point in self.points]),
            "mAP50-95": (times_ms, [point.map50_95 for point in self.points]),
            "kept": ([self.kept.network_ms], [self.kept.map50]),
        }
        title, x_range = f"Accuracy against time, {self.engine}", (0, 1.1 * max(times_ms))
        charts.save(folder / "tradeoff.png", charts.Plot(title, "network, ms", "val mAP", series, True, x_range))

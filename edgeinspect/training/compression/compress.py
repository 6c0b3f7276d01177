"""From a checkpoint and a goal to a folder of smaller checkpoints, each measured as an engine."""

import logging
import shutil
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from edgeinspect.building.engine_builder import Candidate
from edgeinspect.building.int8 import STYLES
from edgeinspect.core.errors import ConfigError, DataError
from edgeinspect.system.images import make_report_folder
from edgeinspect.training.checkpoints import BEST, Checkpoint, save_checkpoint
from edgeinspect.training.compression.engines import EngineBench
from edgeinspect.training.compression.methods import METHODS, method_named
from edgeinspect.training.compression.quantisation import tuned_for_int8
from edgeinspect.training.compression.report import Point, Report
from edgeinspect.training.compression.stages import Gauge, Milliseconds, Parameters, pruned_in_stages
from edgeinspect.training.compression.tuning import Tuner
from edgeinspect.training.networks.network import count_gflops, count_parameters

QAT_SHARE = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Goal:
    """At most one of the three limits. With none, nothing is pruned."""

    target_ms: float | None = None
    speed_up: float | None = None
    parameter_share: float | None = None
    method: str = "group-norm"
    stages: int = 3
    qat: bool = False

    @property
    def prunes(self) -> bool:
        return bool(self.target_ms or self.speed_up or self.parameter_share)


def compress(source: Path, original: Checkpoint, goal: Goal, kind: Candidate, tuner: Tuner) -> Report:
    """`original` is what `source` holds. The tuner's output folder gets every stage, and the result as best.pt."""
    method = method_named(goal.method)
    _check(original, goal, kind, tuner)
    folder, bench = tuner.settings.output, EngineBench(original, tuner.dataset, kind)
    points = [_point("original", source, original, bench, bench.original_ms)]
    gauge, limits = _plan(original, points[0], goal, bench)
    make_report_folder(folder)

    def record(name: str, checkpoint: Checkpoint, time_ms: float) -> Point:
        save_checkpoint(checkpoint, folder / f"{name}.pt")
        points.append(_point(name, folder / f"{name}.pt", checkpoint, bench, time_ms))
        return points[-1]

    checkpoint, kept, reached = original, points[0], True
    pruning_share = 1 - QAT_SHARE * goal.qat if limits else 0
    if limits:
        stages = pruned_in_stages(original, method, gauge, limits, tuner, pruning_share)
        for number, (checkpoint, reading) in enumerate(stages, 1):
            time_ms = reading if isinstance(gauge, Milliseconds) else bench.time_ms(checkpoint)
            kept, reached = record(f"pruned-{number}", checkpoint, time_ms), reading <= limits[-1]
    if goal.qat:
        inputs = bench.chosen.calibration_inputs
        tuned = tuned_for_int8(checkpoint, inputs, STYLES[kind.backend], tuner, 1 - pruning_share)
        kept = max(record("qat", tuned, kept.network_ms), kept, key=lambda point: point.map50 + point.map50_95)
    shutil.copyfile(kept.checkpoint, folder / BEST)
    report = Report(str(kind), points, kept, reached)
    report.write(folder)
    return report


def _check(original: Checkpoint, goal: Goal, kind: Candidate, tuner: Tuner) -> None:
    folder, classes = tuner.settings.output, original.network.classes
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty. Choose another folder with --output.")
    if goal.qat and kind.precision != "int8":
        raise ConfigError(f"--qat prepares a model for INT8, and this is {kind}. Choose a back end that runs INT8.")
    if unknown := tuner.dataset.for_classes(classes).classes[len(classes) :]:
        raise DataError(
            f"The model has no class {', '.join(unknown)}. Teach it first, with: edgeinspect train --weights"
        )


def _plan(original: Checkpoint, start: Point, goal: Goal, bench: EngineBench) -> tuple[Gauge, list[float]]:
    """What to measure, and its limit for each stage. A goal out of reach is refused before any training."""
    gauge: Gauge = Parameters() if goal.parameter_share else Milliseconds(bench.time_ms)
    if goal.parameter_share:
        now, limit, unit = float(start.parameters), goal.parameter_share * start.parameters, "{:,.0f} parameters"
    else:
        now, limit, unit = start.network_ms, goal.target_ms or start.network_ms / (goal.speed_up or 1), "{:.2f} ms"
    if now <= limit:
        if goal.prunes:
            log.info("The network takes %s already, so nothing is pruned.", unit.format(now))
        return gauge, []
    narrowest = replace(original, network=deepcopy(original.network))
    Parameters().prune(narrowest, METHODS["l1"], 0)
    if (least := gauge.read(narrowest)) > limit:
        raise ConfigError(
            f"Pruning cannot reach {unit.format(limit)}: at its narrowest, {original.network.architecture} takes "
            f"{unit.format(least)} ({bench.kind}). Ask for less, or train `fast-n` or a smaller --size."
        )
    return gauge, [now * (limit / now) ** (stage / goal.stages) for stage in range(1, goal.stages)] + [limit]


def _point(name: str, path: Path, checkpoint: Checkpoint, bench: EngineBench, time_ms: float) -> Point:
    network, scores = checkpoint.network, bench.scores(checkpoint)
    gflops = count_gflops(network, checkpoint.input.width, checkpoint.input.height)
    log.info("%s: %.2f ms, val mAP50 %.3f (%s)", name, time_ms, scores.map50, bench.kind)
    return Point(name, str(path), count_parameters(network), gflops, time_ms, scores.map50, scores.map50_95)

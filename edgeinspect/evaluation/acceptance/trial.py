"""Runs known parts through a recipe, and keeps what became of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.evaluation.acceptance.known_parts import KnownPart, Shot
from edgeinspect.records.energy import EnergyMeter, EnergyReport
from edgeinspect.station.lanes import in_lanes
from edgeinspect.station.recipe import Recipe

MOST_TIMED_PARTS = 200


@dataclass(frozen=True)
class JudgedShot:
    files: Shot
    views: tuple[View, ...]
    """The views are kept without their pictures."""
    decision: Decision
    latency_ms: float | None
    """This is None for a shot that was not timed."""


@dataclass(frozen=True)
class JudgedPart:
    """A part that was shot several times is as wrong as its worst shot."""

    known: KnownPart
    shots: tuple[JudgedShot, ...]

    @property
    def wrong_shots(self) -> list[JudgedShot]:
        return [shot for shot in self.shots if (shot.decision.verdict is Verdict.ACCEPT) == self.known.bad]

    @property
    def wrong(self) -> bool:
        """Returns True for an escape or a false reject."""
        return bool(self.wrong_shots)

    @property
    def inspected(self) -> bool:
        return any(shot.decision.verdict is not Verdict.UNINSPECTED for shot in self.shots)

    @property
    def consistent(self) -> bool:
        return len({(shot.decision.verdict, shot.decision.route) for shot in self.shots}) == 1


def run_trial(
    recipe: Recipe, parts: Sequence[KnownPart], energy: EnergyConfig, advance: Callable[[], object] = lambda: None
) -> tuple[list[JudgedPart], EnergyReport]:
    """Latency and energy come from parts that are judged one at a time, as on the line.

    Those are spread evenly over a large sample, and the rest get a core each. Under a deadline, every part is timed.
    """
    count = len(parts) if recipe.config.part.deadline_ms else min(len(parts), MOST_TIMED_PARTS)
    meter = EnergyMeter(energy)
    meter.start()
    judged = {}
    try:
        for index in (step * len(parts) // count for step in range(count)):
            judged[index] = _judged_part(recipe, parts[index], timed=True)
            advance()
    finally:
        meter.close()
    report = meter.report(sum(len(part.shots) for part in judged.values()))
    rest = [index for index in range(len(parts)) if index not in judged]
    for index, part in zip(rest, in_lanes(recipe, _judged_part, (parts[index] for index in rest)), strict=True):
        judged[index] = part
        advance()
    return [judged[index] for index in range(len(parts))], report


def _judged_part(recipe: Recipe, part: KnownPart, *, timed: bool = False) -> JudgedPart:
    return JudgedPart(part, tuple(_judged(recipe, shot, timed) for shot in part.shots))


def _judged(recipe: Recipe, files: Shot, timed: bool) -> JudgedShot:
    frames, fault = recipe.read_part(files)
    started = perf_counter()
    views = recipe.inspect(frames)
    decision = recipe.decide(views, fault)
    latency_ms = (perf_counter() - started) * 1000 if timed else None
    return JudgedShot(files, tuple(replace(view, picture=None) for view in views), decision, latency_ms)

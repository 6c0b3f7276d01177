"""Runs known parts through a recipe, and keeps what became of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

from edgeinspect.config.energy import EnergyConfig
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.evaluation.acceptance.known_parts import KnownPart, Shot
from edgeinspect.records.energy import EnergyMeter, EnergyReport
from edgeinspect.station.recipe import Recipe


@dataclass(frozen=True)
class JudgedShot:
    files: Shot
    views: tuple[View, ...]
    """The views are kept without their pictures."""
    decision: Decision
    latency_ms: float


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
    """Judges one part at a time. Reading ahead would slow the network, and so misstate its latency."""
    meter = EnergyMeter(energy)
    meter.start()
    judged = []
    try:
        for part in parts:
            judged.append(JudgedPart(part, tuple(_judged(recipe, shot) for shot in part.shots)))
            advance()
    finally:
        meter.close()
    return judged, meter.report(sum(len(part.shots) for part in parts))


def _judged(recipe: Recipe, files: Shot) -> JudgedShot:
    frames, fault = recipe.read_part(files)
    started = perf_counter()
    views = recipe.inspect(frames)
    decision = recipe.decide(views, fault)
    latency_ms = (perf_counter() - started) * 1000
    return JudgedShot(files, tuple(replace(view, picture=None) for view in views), decision, latency_ms)

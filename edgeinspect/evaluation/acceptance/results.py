"""Sums up a trial on known parts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from edgeinspect.core.verdicts import Verdict
from edgeinspect.evaluation.acceptance.bounds import Rate
from edgeinspect.evaluation.acceptance.known_parts import sample_sha256
from edgeinspect.evaluation.acceptance.limits import Check, Outcome, overall
from edgeinspect.evaluation.acceptance.repeatability import MeasureStudy, study_measure
from edgeinspect.evaluation.acceptance.trial import JudgedPart, JudgedShot
from edgeinspect.records.energy import EnergyReport
from edgeinspect.records.latency import LatencyStats
from edgeinspect.station.recipe import Recipe

SIZE_STEPS_PX = (8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class Results:
    station: str
    recipe: Recipe
    source: str
    """This tells people where the known parts came from."""
    parts: Sequence[JudgedPart]
    energy: EnergyReport
    time: datetime
    learnt_from: bool
    """This is True if the model was trained on any of the pictures."""

    @cached_property
    def good(self) -> list[JudgedPart]:
        return [part for part in self.parts if not part.known.bad]

    @cached_property
    def bad(self) -> list[JudgedPart]:
        """Returns the bad parts that were inspected. The others did not escape, but prove nothing about detection."""
        return [part for part in self.parts if part.known.bad and part.inspected]

    @cached_property
    def uninspected_bad(self) -> list[JudgedPart]:
        return [part for part in self.parts if part.known.bad and not part.inspected]

    @cached_property
    def shots(self) -> list[JudgedShot]:
        return [shot for part in self.parts for shot in part.shots]

    @cached_property
    def checks(self) -> list[Check]:
        limits, unseen = self.recipe.config.acceptance, not (self.learnt_from or self.chose_thresholds)
        return [
            Check("escapes", "bad", _rate(self.bad), limits.max_escape_rate, unseen, _copies(self.bad)),
            Check("false rejects", "good", _rate(self.good), limits.max_false_reject_rate, unseen, _copies(self.good)),
        ]

    @property
    def outcome(self) -> Outcome | None:
        return overall(self.checks)

    @property
    def stamp(self) -> str | None:
        """Returns the outcome as people are shown it. One limit alone never gives a plain pass."""
        unlimited = [check.name for check in self.checks if check.limit is None]
        return f"incomplete: no limit on {unlimited[0]}" if unlimited and self.outcome == "pass" else self.outcome

    @cached_property
    def sample_sha256(self) -> str:
        return sample_sha256([part.known for part in self.parts])

    @property
    def chose_thresholds(self) -> bool:
        """Returns whether a model's thresholds were chosen on these pictures."""
        return any(manifest.thresholds_chosen_on == self.sample_sha256 for manifest in self.recipe.manifests)

    def verdict_counts(self, bad: bool) -> dict[str, int]:
        """Counts the shots of the bad parts, or of the good ones, by verdict."""
        counts = Counter(shot.decision.verdict for part in self.parts if part.known.bad == bad for shot in part.shots)
        return {verdict.value: counts[verdict] for verdict in Verdict}

    def escapes_by_class(self) -> dict[str, Rate]:
        """Returns each class's escape rate. A part with defects of two classes counts under both."""
        classes = sorted({name for part in self.bad for name in part.known.classes})
        return {name: _rate([part for part in self.bad if name in part.known.classes]) for name in classes}

    def escapes_by_size(self) -> dict[str, Rate]:
        """Returns the escape rates by the longer side of each part's largest defect."""
        by_step = defaultdict(list)
        for part in self.bad:
            if (side := part.known.defect_px) is not None:
                by_step[sum(side >= step for step in SIZE_STEPS_PX)].append(part)
        return {_size_name(step): _rate(parts) for step, parts in sorted(by_step.items())}

    def false_rejects_by_cause(self) -> dict[str, int]:
        """Counts the false rejects by the classes that were found on them, and by the values that were wrong."""
        return dict(Counter(cause for part in self.good for cause in _causes(part.wrong_shots)).most_common())

    @cached_property
    def repeated(self) -> list[JudgedPart]:
        return [part for part in self.parts if len(part.shots) > 1]

    @property
    def inconsistent(self) -> Rate:
        """Returns the rate of parts whose verdicts or routes differ, among those that were shot several times."""
        return Rate(sum(not part.consistent for part in self.repeated), len(self.repeated))

    @cached_property
    def measures(self) -> list[MeasureStudy]:
        return [study_measure(info, self.parts) for info in self.recipe.info.values if not info.is_text]

    @cached_property
    def latency_ms(self) -> dict[str, float] | None:
        stats = LatencyStats()
        for shot in self.shots:
            if shot.latency_ms is not None and shot.decision.verdict is not Verdict.UNINSPECTED:
                stats.add(shot.latency_ms)
        return stats.summary() if stats.count else None

    def to_json(self) -> dict[str, Any]:
        escapes, false_rejects = self.checks
        return {
            "outcome": self.outcome,
            **escapes.rate.to_json("escape", "bad_parts"),
            **false_rejects.rate.to_json("false_reject", "good_parts"),
            "uninspected_bad_parts": len(self.uninspected_bad),
            "limits": {"escape_rate": escapes.to_json(), "false_reject_rate": false_rejects.to_json()},
            "shots": {"good": self.verdict_counts(bad=False), "bad": self.verdict_counts(bad=True)},
            "by_class": {name: rate.to_json("escape", "bad_parts") for name, rate in self.escapes_by_class().items()},
            "by_size": {name: rate.to_json("escape", "bad_parts") for name, rate in self.escapes_by_size().items()},
            "false_rejects_by_cause": self.false_rejects_by_cause(),
            "repeatability": self.inconsistent.to_json("disagreement", "repeated_parts"),
            "measures": {study.info.name: study.to_json() for study in self.measures},
            "wrong_parts": [_wrong_json(part) for part in self.parts if part.wrong],
            "latency_ms": self.latency_ms,
            "energy": self.energy.to_json(),
            "station": self.station,
            "recipe": {**asdict(self.recipe.info), "min_scores": self.recipe.min_scores},
            "sample_sha256": self.sample_sha256,
            "time": self.time.isoformat(timespec="seconds"),
        }


def _rate(parts: Sequence[JudgedPart]) -> Rate:
    return Rate(sum(part.wrong for part in parts), len(parts))


def _copies(parts: Sequence[JudgedPart]) -> int:
    return len(parts) - len({part.known.file_sha256s for part in parts})


def _size_name(step: int) -> str:
    if step == len(SIZE_STEPS_PX):
        return f"{SIZE_STEPS_PX[-1]} px and over"
    return f"{SIZE_STEPS_PX[step - 1]} to {SIZE_STEPS_PX[step]} px" if step else f"under {SIZE_STEPS_PX[0]} px"


def _causes(shots: Iterable[JudgedShot]) -> list[str]:
    causes = set()
    for shot in shots:
        found = {label for view in shot.views for label in view.detections.labels}
        found |= {name for view in shot.views for name in view.values if f"{name}: " in shot.decision.reason}
        causes |= {Verdict.UNINSPECTED.value} if shot.decision.verdict is Verdict.UNINSPECTED else found
    return sorted(causes)


def _wrong_json(part: JudgedPart) -> dict[str, Any]:
    shots = [{**asdict(shot.decision), "views": [view.to_json() for view in shot.views]} for shot in part.wrong_shots]
    return {"part": part.known.name, "kind": "escape" if part.known.bad else "false reject", "shots": shots}

"""What `teach` says at its end: what to expect, which pictures look wrong, and what to add."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeinspect.teaching.features import InputPlan
from edgeinspect.teaching.model import THRESHOLD
from edgeinspect.teaching.threshold import Expectation

_ENOUGH_GOOD, _ENOUGH_BAD = 30, 10
_LEAST_AUROC = 0.8
_NAMED = 5


@dataclass(frozen=True)
class Report:
    model: Path
    plan: InputPlan
    flips: tuple[str, ...]
    classes: tuple[str, ...]
    given: tuple[int, int]
    """How many good and bad pictures there were. `good` and `bad` hold those that were learnt from."""
    good: dict[Path, float]
    bad: dict[Path, float]
    """Each picture's score, from a model that did not learn from it."""
    left_out: tuple[Path, ...]
    """These good pictures are so unlike the rest that they were not learnt as good."""
    good_parts: int
    expected: Expectation
    finds_blots: bool
    fast: bool

    @property
    def suspect_good(self) -> list[Path]:
        return sorted((path for path in self.good if self.good[path] >= THRESHOLD), key=lambda path: -self.good[path])

    @property
    def missed_bad(self) -> list[Path]:
        return sorted((path for path in self.bad if self.bad[path] < THRESHOLD), key=self.bad.__getitem__)

    @property
    def problem(self) -> str | None:
        """Why the model cannot do the job, or None."""
        escapes, area = self.expected.escapes, self.expected.auroc
        if not self.finds_blots:
            return (
                "it misses a plain blot drawn on a good picture, so the good pictures differ too much among themselves"
            )
        if area is not None and escapes.parts >= 3 and (area < _LEAST_AUROC or escapes.wrong > 0.6 * escapes.parts):
            return f"it does not tell these bad parts from the good ones: {escapes.wrong} of {escapes.parts} escape"
        return None

    @property
    def advice(self) -> list[str]:
        steps = []
        if self.problem or self.missed_bad:
            steps.append("Make the defects plainer: light them better, move closer, or crop to where they occur.")
            if len(self.flips) > 2 and not self.plan.straightening:
                steps.append("If the parts lie at any angle, add `locate` to a config, and teach with --config.")
            if self.fast:
                steps.append("Teach without --fast, which finds fainter defects.")
        if self.suspect_good:
            steps.append("Look at the good pictures named above. Move any that are bad, and add more like the others.")
        if self.good_parts < _ENOUGH_GOOD:
            steps.append(f"Add other good parts: {self.good_parts} show too little of how they vary. About 50 do well.")
        if not self.bad:
            steps.append("Add bad parts with --bad, even a few. Without them nothing measures the escapes.")
        elif self.missed_bad or len(self.bad) < _ENOUGH_BAD:
            steps.append("Add bad parts, above all of the kinds that it misses.")
        return [*steps, f"Prove it on other parts: edgeinspect validate --good DIR --bad DIR --model {self.model}"]

    def to_json(self) -> dict[str, Any]:
        return {
            "model": str(self.model.absolute()),
            "usable": self.problem is None,
            "problem": self.problem,
            "threshold": THRESHOLD,
            "classes": list(self.classes),
            "input_size": list(self.plan.size),
            "tiles": self.plan.tiles[0] * self.plan.tiles[1],
            "straightens": self.plan.straightening is not None,
            "flips": list(self.flips),
            **self.expected.false_rejects.to_json("false_reject", "good_parts"),
            **self.expected.escapes.to_json("escape", "bad_parts"),
            "auroc": self.expected.auroc,
            "suspect_good": list(map(str, self.suspect_good)),
            "left_out": list(map(str, self.left_out)),
            "missed_bad": list(map(str, self.missed_bad)),
            "scores": {str(path): round(score, 4) for path, score in (self.good | self.bad).items()},
            "advice": self.advice,
        }

    def __str__(self) -> str:
        width, height = self.plan.size
        used = [f"{len(some)} of {given}" if len(some) < given else str(given) for some, given in self._counts()]
        lines = [
            f"Taught {self.model} from {used[0]} good and {used[1]} bad pictures, "
            f"at {width}x{height}. It rejects a score of {THRESHOLD} or more.",
            *(
                ["The parts lie any way round, so it turns each one straight, and ignores the background."]
                if self.plan.straightening
                else []
            ),
            "Each part was judged by a model and a threshold that had not seen it (bounds are at 95%):",
            f"  Good parts rejected: {self.expected.false_rejects}",
            f"  Bad parts accepted: {self.expected.escapes if self.bad else 'unknown'}",
        ]
        named = {
            "Good pictures that look wrong": self.suspect_good,
            "So wrong that they were not learnt as good": self.left_out,
            "Missed": self.missed_bad,
        }
        for title, paths in named.items():
            if paths:
                more = f", and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
                lines.append(f"{title}: {', '.join(map(str, paths[:_NAMED]))}{more}")
        if self.problem:
            lines.append(f"This model is NOT USABLE: {self.problem}.")
        return "\n".join([*lines, "Next:", *(f"  {step}" for step in self.advice)])

    def _counts(self) -> list[tuple[dict[Path, float], int]]:
        return list(zip((self.good, self.bad), self.given, strict=True))

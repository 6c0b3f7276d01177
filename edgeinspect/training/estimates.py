"""How good a trained model is, on parts that it did not learn from. Every bound counts parts, not pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.evaluation.acceptance.bounds import RISK, Rate
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import score
from edgeinspect.teaching.threshold import auroc, choose_threshold, expectation

RESAMPLES = 100
LEAST_PARTS = 3
"""Of each kind, for a threshold and an estimate."""
ESCAPE_COST = 2.0
"""Where good and bad parts overlap, a share of escapes weighs as much as this many times that share of rejects."""
LEAST_SPREAD = 0.3
# A model that does worse than these is not usable.
LEAST_MAP50, LEAST_AUROC, MOST_WRONG_SHARE = 0.25, 0.8, 0.5

HeldOutPart = Sequence[tuple[LabelledImage, Detections]]
"""The shots of one part, each with what was found in it by a model that did not learn from the part."""


@dataclass(frozen=True)
class Figure:
    value: float
    lower_95: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (at least {np.floor(self.lower_95 * 1000) / 1000:.3f})"


@dataclass(frozen=True)
class Estimate:
    """A figure is None where the parts cannot give it."""

    parts: int
    map50: Figure | None = None
    map50_95: float | None = None
    auroc: Figure | None = None
    threshold: float | None = None
    escapes: Rate | None = None
    false_rejects: Rate | None = None

    @property
    def unusable(self) -> str:
        """Why the model is not usable, or nothing. Boxes decide only where no verdict could be scored."""
        if self.auroc and self.auroc.value < LEAST_AUROC:
            return f"it hardly tells bad parts from good (AUROC {self.auroc.value:.2f})"
        if self.escapes and self.false_rejects:
            return too_many_wrong(self.escapes, self.false_rejects)
        if self.map50 and self.map50.value < LEAST_MAP50:
            return f"it finds few of the labelled defects (mAP50 {self.map50.value:.2f})"
        return ""

    def to_json(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"held_out_parts": self.parts, "map50_95": self.map50_95, "threshold": self.threshold}
        for name, figure in (("map50", self.map50), ("auroc", self.auroc)):
            figures |= {name: figure and figure.value, f"{name}_lower_95": figure and figure.lower_95}
        if self.escapes and self.false_rejects:
            figures |= self.escapes.to_json("escape", "bad_parts")
            figures |= self.false_rejects.to_json("false_reject", "good_parts")
        return figures

    def __str__(self) -> str:
        named = {"AUROC": self.auroc, "escapes": self.escapes, "false rejects": self.false_rejects, "mAP50": self.map50}
        lines = [f"  {name}: {figure}" for name, figure in named.items() if figure]
        if not lines:
            return "Too few parts are new to this model to say how good it is. Run `edgeinspect validate` on others."
        return "\n".join([f"On {self.parts} parts that it did not learn from, with 95% bounds:", *lines])


def too_many_wrong(escapes: Rate, false_rejects: Rate) -> str:
    """Why a model with these rates is not usable, or nothing."""
    if (escapes.seen or 0) + (false_rejects.seen or 0) < MOST_WRONG_SHARE:
        return ""
    return (
        f"it passes {escapes.wrong} of {escapes.parts} bad parts "
        f"and rejects {false_rejects.wrong} of {false_rejects.parts} good ones"
    )


def estimate(parts: Sequence[HeldOutPart], classes: Sequence[str], *, with_threshold: bool) -> Estimate:
    """A part is wrong if any of its shots is, at a threshold that was chosen without that part."""
    figures: dict[str, Any] = {}
    boxed = [part for part in parts if not any(image.unboxed_class for image, _ in part)]
    if any(len(image.xyxy) for part in boxed for image, _ in part):

        def box_scores(drawn: Sequence[HeldOutPart]) -> Any:
            images, found = zip(*(shot for part in drawn for shot in part), strict=True)
            return score(found, images, classes)

        figures["map50"] = _with_bound(lambda drawn: box_scores(drawn).map50, boxed)
        figures["map50_95"] = box_scores(boxed).map50_95
    good, bad = _logits(parts, bad=False), _logits(parts, bad=True)
    if min(len(good), len(bad)) >= LEAST_PARTS:
        area = auroc(np.concatenate(good), np.concatenate(bad))
        figures["auroc"] = Figure(area, _auroc_bound(area, len(good), len(bad)))
        if with_threshold:
            worst = np.array([shots.max() for shots in good]), np.array([shots.min() for shots in bad])
            expected = expectation(*worst, LEAST_SPREAD, ESCAPE_COST)
            logit = choose_threshold(*worst, LEAST_SPREAD, ESCAPE_COST)
            figures["threshold"] = round(float(np.clip(1 / (1 + np.exp(-logit)), 0.01, 0.99)), 3)
            figures |= {"escapes": expected.escapes, "false_rejects": expected.false_rejects}
    return Estimate(len(parts), **figures)


def _logits(parts: Sequence[HeldOutPart], *, bad: bool) -> list[np.ndarray]:
    """For each part that has shots of this kind, the logit of each such shot's highest score."""
    by_part = [
        [found.score or found.scores.max(initial=0) for image, found in part if image.bad == bad] for part in parts
    ]
    bounded = [np.clip(np.array(scores, float), 1e-3, 1 - 1e-7) for scores in by_part if scores]
    return [np.log(scores / (1 - scores)) for scores in bounded]


def _with_bound(figure: Callable[[Sequence[HeldOutPart]], float], parts: Sequence[HeldOutPart]) -> Figure:
    """The bound is the bootstrap's, over whole parts."""
    draws = np.random.default_rng(0).integers(len(parts), size=(RESAMPLES, len(parts)))
    value = figure(parts)
    return Figure(value, min(value, float(np.quantile([figure([parts[at] for at in row]) for row in draws], RISK))))


def _auroc_bound(area: float, good: int, bad: int) -> float:
    """Newcombe's score bound on Hanley and McNeil's variance. Unlike a bootstrap, it leaves room below a perfect 1."""
    true = np.linspace(0, area, 1001)
    pairs = ((good + bad) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + pairs) / (good * bad)
    return float(true[area - true <= 1.645 * np.sqrt(variance) + 1e-12].min())

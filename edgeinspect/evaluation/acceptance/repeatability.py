"""Works out how much each measure scatters when one part is shot several times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.verdicts import View
from edgeinspect.evaluation.acceptance.trial import JudgedPart

MOST_SHARE_OF_TOLERANCE = 0.3
"""By the usual rule of gauge studies, a gauge that takes up more of a tolerance than this cannot check it."""


@dataclass(frozen=True)
class MeasureStudy:
    info: ValueInfo
    readings: list[float]
    missed: int
    """In this many views there was nothing to measure."""
    repeats: list[list[float]]
    """Each list has the readings of one view of one part, where it has several."""

    @property
    def repeatability(self) -> float | None:
        """Returns the standard deviation from shot to shot, pooled over the parts."""
        weights = [len(readings) - 1 for readings in self.repeats]
        squares = sum(weight * variance(readings) for weight, readings in zip(weights, self.repeats, strict=True))
        return math.sqrt(squares / sum(weights)) if weights else None

    @property
    def share_of_tolerance(self) -> float | None:
        """Returns six of those standard deviations, over the span between the two limits."""
        if self.repeatability is None or self.info.low is None or self.info.high is None:
            return None
        return 6 * self.repeatability / (self.info.high - self.info.low)

    def __str__(self) -> str:
        if not self.readings:
            return "never measured"
        least, most = map(self.info.in_words, (min(self.readings), max(self.readings)))
        if self.repeatability is None:
            return f"{least} to {most}; its repeatability needs parts that were shot several times"
        text = f"{least} to {most}; repeatability {self.repeatability:.2g} {self.info.unit}".rstrip()
        share = self.share_of_tolerance
        return text if share is None else f"{text}, which takes up {share:.0%} of the tolerance"

    def to_json(self) -> dict[str, Any]:
        return {
            "unit": self.info.unit,
            "readings": len(self.readings),
            "missed": self.missed,
            "min": min(self.readings, default=None),
            "mean": fmean(self.readings) if self.readings else None,
            "max": max(self.readings, default=None),
            "repeatability": self.repeatability,
            "share_of_tolerance": self.share_of_tolerance,
        }


def study_measure(info: ValueInfo, parts: Sequence[JudgedPart]) -> MeasureStudy:
    tried = [[view.values[info.name] for view in views if info.name in view.values] for views in _same_views(parts)]
    groups = [[value for value in values if isinstance(value, float)] for values in tried]
    readings = [value for group in groups for value in group]
    missed = sum(map(len, tried)) - len(readings)
    return MeasureStudy(info, readings, missed, [group for group in groups if len(group) > 1])


def _same_views(parts: Sequence[JudgedPart]) -> Iterator[list[View]]:
    """Views of a part from different sides are no repeats of each other."""
    for part in parts:
        for index in range(max(len(shot.views) for shot in part.shots)):
            yield [shot.views[index] for shot in part.shots if index < len(shot.views)]

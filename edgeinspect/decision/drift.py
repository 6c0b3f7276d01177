"""Whether the line still looks as it did at acceptance: running means, each held to a range."""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import fmean, pstdev
from typing import NamedTuple

from edgeinspect.config.acceptance import Baseline, PictureRanges, Range
from edgeinspect.config.picture import ANY_CAMERA
from edgeinspect.core.verdicts import PictureStats, Verdict, View

# Smaller changes are no drift, however steady the sample was. The first two are shares of the usual value.
BRIGHTNESS_TOLERANCE, SHARPNESS_TOLERANCE, SCORE_TOLERANCE = 0.1, 0.2, 0.1
_SHORTEST_WINDOW, _LONGEST_WINDOW = 20, 300
# Standard errors. The running mean is tested at every part, and the sample's mean is drawn only once.
_OF_RUNNING_MEAN, _OF_SAMPLE = 4.5, 3.0
_CLEARS_WITHIN = 0.7
"""A mean that left its range must come this much of the way back in, or its warning would flicker."""


class Drift(NamedTuple):
    measure: str
    camera: str | None
    mean: float
    allowed: Range


class DriftTest:
    def __init__(self, baseline: Baseline) -> None:
        self._cameras = {
            name: (
                _Mean("brightness", name, ranges.brightness, clips=True),
                _Mean("sharpness", name, ranges.sharpness, clips=True),
            )
            for name, ranges in baseline.cameras.items()
        }
        only = next(iter(self._cameras.values())) if len(self._cameras) == 1 else None
        self._unlisted_camera = self._cameras.get(ANY_CAMERA, only)
        self._score = baseline.score and _Mean("score", None, baseline.score)
        self._reject_rate = _Mean("reject_rate", None, baseline.reject_rate)

    def add(self, verdict: Verdict, views: Sequence[View]) -> bool:
        """Takes one part. Returns whether a measure left its range, or came back."""
        changed = False
        for view in views:
            if view.stats and (means := self._cameras.get(view.camera or ANY_CAMERA, self._unlisted_camera)):
                changed |= means[0].add(view.stats.brightness) | means[1].add(_relative_sharpness(view.stats))
        if verdict is not Verdict.UNINSPECTED:
            changed |= self._reject_rate.add(verdict is not Verdict.ACCEPT)
            if self._score and (best := best_score(views)):
                changed |= self._score.add(best)
        return changed

    @property
    def drifts(self) -> list[Drift]:
        means = [*(mean for pair in self._cameras.values() for mean in pair), self._score, self._reject_rate]
        return [Drift(mean.measure, mean.camera, mean.value, mean.allowed) for mean in means if mean and mean.out]


class _Mean:
    """Exponentially weighted, starting from the usual value. With `clips`, one wild picture cannot move it out."""

    def __init__(self, measure: str, camera: str | None, allowed: Range, *, clips: bool = False) -> None:
        self.measure, self.camera, self.allowed = measure, camera, allowed
        self.value, self.out = allowed.usual, False
        self._weight = 2 / (allowed.window + 1)
        self._outer, self._inner = (allowed.low, allowed.high), _scaled(allowed, _CLEARS_WITHIN)
        self._least, self._most = _scaled(allowed, math.sqrt(allowed.window)) if clips else (-math.inf, math.inf)

    def add(self, value: float) -> bool:
        self.value += self._weight * (min(max(value, self._least), self._most) - self.value)
        low, high = self._inner if self.out else self._outer
        was_out, self.out = self.out, not low <= self.value <= high
        return self.out != was_out


def best_score(views: Sequence[View]) -> float:
    """0 if nothing was found."""
    return max([float(view.detections.scores.max()) for view in views if len(view.detections)], default=0.0)


def picture_ranges(good_parts: Sequence[Sequence[PictureStats]]) -> PictureRanges:
    """From each part's pictures by one camera."""
    brightness = [[stats.brightness for stats in part] for part in good_parts]
    sharpness = [[_relative_sharpness(stats) for stats in part] for part in good_parts]
    return PictureRanges(
        brightness=_range_of(brightness, BRIGHTNESS_TOLERANCE * fmean(chain(*brightness))),
        sharpness=_range_of(sharpness, SHARPNESS_TOLERANCE * fmean(chain(*sharpness))),
    )


def score_range(on_bad_parts: Sequence[float], on_good_parts: Sequence[float]) -> Range | None:
    """It spans the scores of defects and of false alarms, since the line may mix the two in any proportion."""
    if not on_bad_parts:
        return None
    defects = _range_of([[score] for score in on_bad_parts], SCORE_TOLERANCE)
    means = [defects.usual, *([fmean(on_good_parts)] if on_good_parts else [])]
    room = defects.high - defects.usual
    return _rounded(min(means) - room, fmean(means), min(max(means) + room, 1), defects.window)


def reject_rate_range(usual: float, at_most: float | None = None) -> Range:
    """With `at_most` the rate is that of a sample, whose bad parts were picked. Then a lower one is no drift."""
    rate = at_most or usual
    window = round(min(max(40 / rate, 200), 100_000))
    room = max(rate / 2, (_OF_RUNNING_MEAN + 1) * math.sqrt(rate * (1 - rate) / window))
    return _rounded(0 if at_most else usual - room, usual, min(rate + room, 1), window)


def _range_of(parts: Sequence[Sequence[float]], tolerance: float) -> Range:
    """The more the values vary, the longer the window, and past the longest the wider the range."""
    usual, deviation = fmean(chain(*parts)), pstdev([*chain(*parts)])
    error_of_usual = pstdev([fmean(part) for part in parts]) / math.sqrt(len(parts))
    window = math.ceil((1.5 * _OF_RUNNING_MEAN * deviation / tolerance) ** 2) if tolerance else 0
    window = min(max(window, _SHORTEST_WINDOW), _LONGEST_WINDOW)
    noise = math.hypot(_OF_RUNNING_MEAN * deviation / math.sqrt(window), _OF_SAMPLE * error_of_usual)
    return _rounded(usual - max(tolerance, noise), usual, usual + max(tolerance, noise), window)


def _rounded(low: float, usual: float, high: float, window: int) -> Range:
    low, usual, high = (float(f"{value:.4g}") for value in (max(low, 0), usual, high))
    return Range(low=low, usual=usual, high=high, window=window)


def _scaled(allowed: Range, factor: float) -> tuple[float, float]:
    """An end that no mean can pass, 0 or 1, stays open."""
    low, high = (allowed.usual + factor * (end - allowed.usual) for end in (allowed.low, allowed.high))
    return min(low, 0) if allowed.low == 0 else low, max(high, 1) if allowed.high == 1 else high


def _relative_sharpness(stats: PictureStats) -> float:
    return 100 * stats.sharpness / max(stats.brightness, 1)

"""Chooses a threshold from the scores of pictures that a model did not learn from, and says what to expect of it."""

from dataclasses import dataclass

import numpy as np

from edgeinspect.evaluation.acceptance.bounds import Rate

FALSE_REJECT_AIM = 0.03
_MOST_SPREADS = 6.0
"""A few bad parts among the good ones must not lift the threshold over every defect."""


@dataclass(frozen=True)
class Expectation:
    """Each part is judged by a threshold that was chosen without it."""

    false_rejects: Rate
    escapes: Rate
    auroc: float | None


def centre_and_spread(scores: np.ndarray) -> tuple[float, float]:
    """Returns the median and a standard deviation that a few stray scores do not move."""
    low, middle, high = np.percentile(scores, [16, 50, 84]).tolist()
    return middle, max((high - low) / 2, 1e-6)


def choose_threshold(good: np.ndarray, bad: np.ndarray, least_spread: float = 0.0, escape_cost: float = 0.0) -> float:
    """Returns a threshold that about FALSE_REJECT_AIM of new good parts reach. Scores are logits, or as unbounded.

    With an `escape_cost` it is lowered to where the false reject rate plus that many times the escape rate is least.
    """
    centre, spread = centre_and_spread(good)
    spread = max(spread, least_spread)
    ranked = np.sort(np.minimum(good, centre + _MOST_SPREADS * spread))
    # A new part is as likely to fall into any of the gaps between the ranked scores.
    seen = float(np.interp((1 - FALSE_REJECT_AIM) * (len(good) + 1), np.arange(1, len(good) + 1), ranked))
    # Few scores show little of the tail, so the limit is no lower than a bell curve would put it.
    threshold = max(seen, centre + spread * (1.9 + 12 / len(good)))
    # Where every bad part is far off, good parts get more room: a little, since new defects may be fainter.
    threshold += float(np.clip((bad.min() - threshold) / 2, 0, spread)) if len(bad) else 0
    if not (escape_cost and len(bad)):
        return threshold
    candidates = np.linspace(threshold, centre, 50)
    # One new bad part in len(bad) + 1 scores below all that were seen. Fewer do so the nearer they come to the good.
    fainter = np.clip((candidates - centre) / max(bad.min() - centre, spread), 0, 1) ** 2
    escapes = (len(bad) * _share_below(bad, candidates) + fainter) / (len(bad) + 1)
    cost = escape_cost * escapes - _share_below(good, candidates)
    return float(candidates[cost.argmin()])


def _share_below(scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each score is blurred by Silverman's bandwidth, so that a limit keeps a margin from the few that were seen."""
    blur = 0.5 * centre_and_spread(scores)[1] * len(scores) ** -0.2
    return (0.5 + 0.5 * np.tanh((limits[:, None] - scores) / (2 * blur))).mean(axis=1)


def expectation(good: np.ndarray, bad: np.ndarray, least_spread: float = 0.0, escape_cost: float = 0.0) -> Expectation:
    """Takes one score for each part."""
    judged = good if len(good) > 1 else good[:0]  # A single part leaves none to choose its threshold.
    rejected = sum(
        score >= choose_threshold(np.delete(good, at), bad, least_spread, escape_cost)
        for at, score in enumerate(judged)
    )
    escaped = sum(
        score < choose_threshold(good, np.delete(bad, at), least_spread, escape_cost) for at, score in enumerate(bad)
    )
    area = auroc(good, bad) if len(bad) else None
    return Expectation(Rate(int(rejected), len(judged)), Rate(int(escaped), len(bad)), area)


def auroc(good: np.ndarray, bad: np.ndarray) -> float:
    """Returns the chance that a bad picture scores above a good one. A tie counts half."""
    return float((np.sign(np.subtract.outer(bad, good)).mean() + 1) / 2)

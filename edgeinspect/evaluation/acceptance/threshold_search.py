"""Chooses each class's threshold from parts' scores. It works on arrays alone.

A threshold set exactly at the weakest bad part lets the next weak one through. So each score is blurred, the more
the fewer parts there are, and the search runs on the blurred rates. That leaves a margin, and finds the middle of a
gap between good and bad.
"""

from dataclasses import dataclass

import numpy as np

LOWEST_SCORE = 0.005
"""Fainter detections are not looked at."""
CANDIDATES = (1 / (1 + np.exp(-np.arange(-4.0, 3.0, 0.05)))).round(3)
FOLDS = 5
# What an escape rate may cost, in false reject rates. The top stops the chase of a defect that the model cannot see.
_ESCAPE_COSTS = (0.05, 30.0)
_MIN_BLUR = 0.15
_MIN_PARTS_FOR_OWN_THRESHOLD = 3


@dataclass(frozen=True)
class Scored:
    """Holds one row for each shot. A part may have several shots."""

    best: np.ndarray
    """This is (shots, classes), with the best score of each class, or 0."""
    part: np.ndarray
    """This gives the number of each shot's part."""
    bad: np.ndarray
    """This is True for each shot of a bad part."""
    labelled: np.ndarray
    """This is (shots, classes), and True where the part is known to have a defect of that class."""

    def __getitem__(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.best[chosen], self.part[chosen], self.bad[chosen], self.labelled[chosen])

    def count_parts(self, shots: np.ndarray) -> int:
        return len(np.unique(self.part[shots]))

    def wrong(self, thresholds: np.ndarray) -> np.ndarray:
        """Returns which shots would escape, or be rejected falsely."""
        return (self.best >= thresholds.astype(np.float32)).any(axis=1) != self.bad


def choose(scored: Scored, max_escape_rate: float) -> np.ndarray:
    """Returns the thresholds with the fewest false rejects at this escape rate. It needs a good part and a bad one."""
    search = _ThresholdSearch(scored)
    low, high = _ESCAPE_COSTS
    for _ in range(10):
        cost = (low * high) ** 0.5
        low, high = (low, cost) if search.escape_rate(search.best_at(cost)) <= max_escape_rate else (cost, high)
    return CANDIDATES[search.best_at(high)]


def wrong_when_held_out(scored: Scored, max_escape_rate: float) -> np.ndarray:
    """Cross-validates: each part is judged by thresholds chosen without it. It needs two good parts and two bad."""
    parts, first_shots, part_of_shot = np.unique(scored.part, return_index=True, return_inverse=True)
    kinds = np.where(scored.bad, 1 + scored.labelled.argmax(axis=1), 0)[first_shots]
    # Dealt out like cards, kind by kind, so that each fold has its share of each.
    dealt = np.lexsort((np.random.default_rng(0).random(len(parts)), kinds))
    folds = (np.argsort(dealt) % FOLDS)[part_of_shot]
    wrong = np.zeros(len(folds), bool)
    for fold in np.unique(folds):
        wrong[folds == fold] = scored[folds == fold].wrong(choose(scored[folds != fold], max_escape_rate))
    return wrong


class _ThresholdSearch:
    """Thresholds are indices into CANDIDATES here."""

    def __init__(self, scored: Scored) -> None:
        logits, candidates = _logit(scored.best), _logit(CANDIDATES)
        self._escape_weights, self._reject_weights = _weights(scored, scored.bad), _weights(scored, ~scored.bad)
        blur = np.where(scored.bad, _blur(scored, scored.bad), _blur(scored, ~scored.bad)).astype(np.float32)
        self._passes = 0.5 + 0.5 * np.tanh((candidates - logits.T[:, :, None]) / (2 * blur[:, None]))
        """This is (classes, shots, candidates): the chance that a shot like this one stays under that threshold."""
        self._passes_all = self._passes.prod(axis=0)
        # To stray one logit from the common threshold, a class must save as much as one good part.
        self._offset_cost = np.square(candidates[:, None] - candidates) / scored.count_parts(~scored.bad)
        counts = [scored.count_parts(has_class) for has_class in scored.labelled.T]
        self._free_classes = np.flatnonzero(np.array(counts) >= _MIN_PARTS_FOR_OWN_THRESHOLD)

    def escape_rate(self, chosen: np.ndarray) -> float:
        """Returns the higher of the blurred and the counted escape rate."""
        passes = self._passes_at(chosen)
        return max(float(self._escape_weights @ shots) for shots in (passes.prod(axis=0), (passes > 0.5).all(axis=0)))

    def best_at(self, escape_cost: float) -> np.ndarray:
        """Finds one threshold for all classes, and then adjusts each class in turn."""
        pass_costs = escape_cost * self._escape_weights - self._reject_weights
        common = _middle_of_minimum(pass_costs @ self._passes_all)
        chosen = np.full(len(self._passes), common)
        for index in np.tile(self._free_classes, 2):
            passes_others = np.delete(self._passes_at(chosen), index, axis=0).prod(axis=0)
            chosen[index] = np.argmin((pass_costs * passes_others) @ self._passes[index] + self._offset_cost[common])
        return chosen

    def _passes_at(self, chosen: np.ndarray) -> np.ndarray:
        return self._passes[np.arange(len(chosen)), :, chosen]


def _logit(scores: np.ndarray) -> np.ndarray:
    bounded = scores.clip(LOWEST_SCORE / 5, 0.999)
    return np.log(bounded / (1 - bounded)).astype(np.float32)


def _weights(scored: Scored, shots: np.ndarray) -> np.ndarray:
    """Returns weights that sum to 1 over these shots. Each part counts once, however often it was shot."""
    return (shots / np.bincount(scored.part)[scored.part] / scored.count_parts(shots)).astype(np.float32)


def _blur(scored: Scored, shots: np.ndarray) -> float:
    """Returns Silverman's bandwidth, as a logistic kernel's scale. A few parts are taken to vary by about a logit."""
    parts = scored.count_parts(shots)
    variance = (parts * float(_logit(scored.best[shots].max(axis=1)).var()) + 3) / (parts + 2)
    return max(_MIN_BLUR, 0.5 * min(variance**0.5, 1.5) * parts**-0.2)


def _middle_of_minimum(costs: np.ndarray) -> int:
    least = np.flatnonzero(costs <= costs.min() + 1e-5)
    return int(least[len(least) // 2])

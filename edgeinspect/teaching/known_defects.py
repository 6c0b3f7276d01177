"""What the bad pictures add: one direction in feature space that raises cells like their defects.

Nobody need say where a defect is. Each bad picture must have some high cell, and no good picture may have one.
"""

from dataclasses import dataclass

import numpy as np

_HIGHEST, _OTHERS = 64, 32
"""The cells of each picture that take part: its most unusual, and some of the rest."""
_DEFECT_CELLS, _HARD_CELLS = 4, 16
_DECAY = 0.6
_STEPS, _RATE, _MOMENTUM = 80, 0.01, 0.85
_DISCRIMINANT_SHARE, _DRAWN_SHARE = 0.35, 0.4


@dataclass(frozen=True)
class Bags:
    """Some cells of each picture."""

    features: np.ndarray
    """(pictures, cells, width), whitened."""
    scores: np.ndarray
    """(pictures, cells): how unusual each is. Very low for those outside a bad picture's mask."""
    bad: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Bags":
        return Bags(self.features[chosen], self.scores[chosen], self.bad[chosen])

    def highest(self, direction: np.ndarray, count: int) -> np.ndarray:
        """Returns the features of each picture's highest cells, as (pictures, count, width)."""
        order = np.argsort(-(self.scores + self.features @ direction), axis=1)[:, :count]
        return np.take_along_axis(self.features, order[..., None], axis=1)


def choose_cells(scores: np.ndarray) -> np.ndarray:
    """Takes (pictures, cells), and returns the numbers of the cells that make each picture's bag."""
    order = np.argsort(-scores, axis=1)
    rest = np.linspace(_HIGHEST, scores.shape[1] - 1, _OTHERS).astype(int)
    return np.concatenate([order[:, :_HIGHEST], order[:, rest]], axis=1)


def fit_direction(bags: Bags, drawn: np.ndarray) -> np.ndarray:
    """Returns the weights whose product with a cell's features is added to its score.

    `drawn` holds the features of any drawn defects, as (cells, width).
    """
    direction = np.zeros(bags.features.shape[2], np.float32)
    if len(drawn):
        hard = bags.features[~bags.bad, :_HARD_CELLS].reshape(-1, len(direction))
        gap = drawn.mean(axis=0) - hard.mean(axis=0)
        direction += _DRAWN_SHARE * gap / ((hard @ gap).std() + 1e-6)
    if count := int(bags.bad.sum()):
        # The two err differently: the first fits the hardest pictures, and the second the typical ones.
        direction += (_multiple_instance(bags) + _DISCRIMINANT_SHARE * _discriminant(bags)) * min(1.0, (count + 1) / 6)
    return direction


def class_directions(bags: Bags, direction: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Returns a unit column for each class, towards its defects. `members` says which pictures show each."""
    defects = bags.highest(direction, _DEFECT_CELLS).mean(axis=1)
    defects /= np.linalg.norm(defects, axis=1, keepdims=True) + 1e-6
    means = np.array([defects[chosen].mean(axis=0) for chosen in members]).T
    return means / (np.linalg.norm(means, axis=0) + 1e-6)


def _multiple_instance(bags: Bags) -> np.ndarray:
    """Logistic regression on a soft maximum over each picture's cells."""
    signs = np.where(bags.bad, 1, -1).astype(np.float32)
    shares = (0.5 / np.where(bags.bad, bags.bad.sum(), (~bags.bad).sum())).astype(np.float32)
    cells = bags.features.reshape(-1, bags.features.shape[2])
    weights, velocity = np.zeros((2, cells.shape[1]), np.float32)
    boundary = 0.0
    for _ in range(_STEPS):
        scores = bags.scores + (cells @ weights).reshape(bags.scores.shape)
        peaks = scores.max(axis=1, keepdims=True)
        attention = np.exp(np.maximum(scores - peaks, -20))
        totals = attention.sum(axis=1, keepdims=True)
        margins = signs * ((peaks + np.log(totals))[:, 0] - boundary)
        slopes = -signs * shares / (1 + np.exp(np.minimum(margins, 20)))
        gradient = (slopes[:, None] * attention / totals).ravel() @ cells + _DECAY * weights
        velocity = _MOMENTUM * velocity - _RATE * gradient
        weights = weights + velocity
        boundary += 4 * float(slopes.sum())
    return weights


def _discriminant(bags: Bags) -> np.ndarray:
    """Fisher's direction from the good pictures' highest cells to the bad ones', chosen twice over."""
    width = bags.features.shape[2]
    good, bad, direction = bags[~bags.bad], bags[bags.bad], np.zeros(width, np.float32)
    for _ in range(2):
        hard = good.highest(direction, _HARD_CELLS).reshape(-1, width)
        centred = hard - hard.mean(axis=0)
        covariance = centred.T @ centred / len(hard)
        covariance += np.eye(width, dtype=np.float32) * (np.trace(covariance) / width + 1e-6)
        gap = bad.highest(direction, _DEFECT_CELLS).mean(axis=(0, 1)) - hard.mean(axis=0)
        direction = np.linalg.solve(covariance, gap)
        direction /= (centred @ direction).std() + 1e-6
    return direction

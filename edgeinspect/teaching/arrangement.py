"""What belongs at each place of the picture, and in the picture as a whole.

A part that is missing or misplaced is made of cells that are all normal somewhere, so the memory does not find it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edgeinspect.teaching.features import DEEPEST_WIDTH
from edgeinspect.teaching.graph import GraphWriter
from edgeinspect.teaching.memory import whitening_of

_DEPTH = 32
_PLACE_SHRINKAGE, _WHOLE_SHRINKAGE = 0.1, 0.3


@dataclass(frozen=True)
class Arrangement:
    """A Gaussian for each place's deepest features, and one for the picture's mean features."""

    grid: tuple[int, int]
    projection: np.ndarray
    """(width, depth)"""
    place_means: np.ndarray
    """(cells, depth)"""
    place_whitening: np.ndarray
    """(cells, depth, depth)"""
    whole_mean: np.ndarray
    whole_whitening: np.ndarray
    fixed_share: float
    """The share of the features' variance that their place explains: near 1 for parts in a fixture."""

    def distances(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns (pictures, cells) for the places, and (pictures,) for the whole."""
        offsets = (_projected(features, self.projection, self.grid) - self.place_means).swapaxes(0, 1)
        whole = (features.mean(axis=1, dtype=np.float32) - self.whole_mean) @ self.whole_whitening
        return np.linalg.norm(offsets @ self.place_whitening, axis=2).T, np.linalg.norm(whole, axis=1)

    def add_to(self, graph: GraphWriter, features: str) -> tuple[str, str]:
        """Returns the same as (1, cells, 1) and (1, 1, 1)."""
        planes = graph.as_planes(graph.add("MatMul", features, self.projection), self.grid)
        planes = graph.add("AveragePool", planes, kernel_shape=[3, 3], pads=[1] * 4)
        offsets = graph.add("Sub", graph.as_rows(planes, _DEPTH), self.place_means)
        places = graph.add("MatMul", graph.add("Reshape", offsets, [-1, 1, _DEPTH]), self.place_whitening)
        whole = graph.add("Sub", graph.add("ReduceMean", features, axes=[1]), self.whole_mean)
        return (
            _length(graph, graph.add("Reshape", places, [1, -1, _DEPTH])),
            _length(graph, graph.add("MatMul", whole, self.whole_whitening)),
        )


def fit_arrangement(
    features: np.ndarray, folds: np.ndarray, originals: int, grid: tuple[int, int]
) -> tuple[Arrangement, np.ndarray, np.ndarray]:
    """Returns it with the distances of the first `originals` pictures from one fitted without their fold."""
    deepest = features[:: len(features) // 40 + 1, :, -DEEPEST_WIDTH:].reshape(-1, DEEPEST_WIDTH)
    projection = np.zeros((features.shape[2], _DEPTH), np.float32)
    projection[-DEEPEST_WIDTH:] = whitening_of(np.cov(deepest.T), 1.0)[:, :_DEPTH]
    projected, wholes = _projected(features, projection, grid), features.mean(axis=1, dtype=np.float32)

    def fitted(chosen: np.ndarray) -> Arrangement:
        means = projected[chosen].mean(axis=0)
        offsets = (projected[chosen] - means).swapaxes(0, 1)
        covariances = offsets.swapaxes(1, 2) @ offsets / chosen.sum()
        shared = covariances.mean(axis=0)
        covariances += _PLACE_SHRINKAGE * (shared + np.eye(_DEPTH) * (np.trace(shared) / _DEPTH + 1e-6))
        whitening = np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2)
        spread = features[::8, ::4].std(axis=(0, 1), dtype=np.float32) + 1e-3
        whole = whitening_of(np.cov((wholes[chosen] / spread).T), _WHOLE_SHRINKAGE) / spread[:, None]
        share = 1 - np.trace(shared) / (np.trace(shared) + means.var(axis=0).sum() + 1e-9)
        return Arrangement(grid, projection, means, whitening, wholes[chosen].mean(axis=0), whole, float(share))

    places, whole = np.zeros((originals, features.shape[1]), np.float32), np.zeros(originals, np.float32)
    for fold in np.unique(folds):
        probes = np.flatnonzero(folds[:originals] == fold)
        places[probes], whole[probes] = fitted(folds != fold).distances(features[probes])
    return fitted(folds >= 0), places, whole


def _projected(features: np.ndarray, projection: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Each cell is averaged with its neighbours, so that a part may lie a little aside."""

    def summed(planes: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(planes, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)

    counts = summed(np.ones(grid, np.float32))[..., None]
    smoothed = [summed((cells.astype(np.float32) @ projection).reshape(*grid, -1)) / counts for cells in features]
    return np.array(smoothed, np.float32).reshape(*features.shape[:2], _DEPTH)


def _length(graph: GraphWriter, rows: str) -> str:
    # The squares of a far picture's distances would overflow an FP16 engine.
    return graph.add("Mul", graph.add("Sqrt", graph.squared_length(graph.add("Mul", rows, 1 / 64))), 64.0)

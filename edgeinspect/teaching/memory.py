"""A memory of what good cells look like, wherever they lie. A cell's score is its distance to the nearest one."""

from dataclasses import dataclass

import numpy as np

from edgeinspect.teaching.graph import GraphWriter

_MOST_CELLS, _PROTOTYPES = 30_000, 1024
_SHRINKAGE = 0.1
_SKETCH_WIDTH = 64
_CHOSEN_AT_ONCE = 32
_BLOCK = 2048


@dataclass(frozen=True)
class Memory:
    mean: np.ndarray
    whitening: np.ndarray
    prototypes: np.ndarray
    """(count, width), whitened."""

    def whitened(self, features: np.ndarray) -> np.ndarray:
        return (features.astype(np.float32) - self.mean) @ self.whitening

    def distances(self, pictures: np.ndarray) -> np.ndarray:
        """Takes (pictures, cells, width), and returns (pictures, cells)."""
        found = [_nearest(self.whitened(cells), self.prototypes)[0] for cells in pictures]
        return np.array(found, np.float32).reshape(pictures.shape[:2])

    def add_to(self, graph: GraphWriter, features: str) -> tuple[str, str]:
        """Returns the distances as (1, cells, 1), and the whitened features."""
        # Squared lengths near 1 are within the range of FP16 engines.
        unit = self.mean.size**-0.5
        whitened = graph.linear(features, self.whitening, -self.mean @ self.whitening)
        scaled, prototypes = graph.add("Mul", whitened, unit), self.prototypes * unit
        closeness = graph.linear(whitened, 2 * unit * prototypes.T, -np.square(prototypes).sum(axis=1))
        squared = graph.add("Sub", graph.squared_length(scaled), graph.add("ReduceMax", closeness, axes=[-1]))
        # Rounding can take a tiny square below zero. Abs keeps a NaN, which Relu might hide.
        return graph.add("Mul", graph.add("Sqrt", graph.add("Abs", squared)), 1 / unit), whitened


def fit_memory(
    features: np.ndarray, folds: np.ndarray, originals: int, size: int = _PROTOTYPES
) -> tuple[Memory, np.ndarray]:
    """Returns the memory, and the distances of the first `originals` pictures from a memory without their fold.

    `features` is (pictures, cells, width), and `folds` has each picture's.
    """
    random = np.random.default_rng(0)
    count, cells, width = features.shape
    chosen = np.sort(random.choice(count * cells, min(count * cells, _MOST_CELLS), replace=False))
    points, fold_of = features.reshape(-1, width)[chosen].astype(np.float32), folds[chosen // cells]
    mean = points.mean(axis=0)
    points -= mean
    scatters = {fold: (own := points[fold_of == fold]).T @ own for fold in np.unique(folds).tolist()}
    scatter = np.sum(list(scatters.values()), axis=0)
    whitening = whitening_of(scatter / len(points), _SHRINKAGE)
    whitened = points @ whitening
    seeds = _farthest_points(whitened, min(size, len(points) // 4), random)
    cluster_of = _nearest(whitened, whitened[seeds])[1]
    held_out = np.zeros((originals, cells), np.float32)
    for fold, own in scatters.items():
        rest, probes = fold_of != fold, np.flatnonzero(folds[:originals] == fold)
        without = whitening_of((scatter - own) / rest.sum(), _SHRINKAGE)
        memory = Memory(mean, without, _cluster_means(points[rest], cluster_of[rest]) @ without)
        held_out[probes] = memory.distances(features[probes])
    return Memory(mean, whitening, _cluster_means(whitened, cluster_of)), held_out


def whitening_of(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """The columns run from the direction that varies most. `shrinkage` keeps noise in the rest from growing."""
    variances, directions = np.linalg.eigh(covariance.astype(np.float64))
    scaled = directions / np.sqrt(variances.clip(0) + shrinkage * variances.mean() + 1e-8)
    return np.ascontiguousarray(scaled[:, ::-1], np.float32)


def _nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each point's distance to the nearest of the others, and which that is."""
    halves = np.square(others).sum(axis=1) / 2
    best, numbers = np.empty(len(points), np.float32), np.empty(len(points), np.intp)
    for first in range(0, len(points), _BLOCK):
        block = slice(first, first + _BLOCK)
        closeness = points[block] @ others.T
        closeness -= halves
        numbers[block] = closeness.argmax(axis=1)
        best[block] = closeness[np.arange(len(closeness)), numbers[block]]
    return np.sqrt(np.abs(np.einsum("ij,ij->i", points, points) - 2 * best)), numbers


def _farthest_points(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Chooses points that cover the rare kinds of cell as well as the common ones, a batch at a time."""
    sketch = points @ random.standard_normal((points.shape[1], _SKETCH_WIDTH), np.float32)
    chosen: list[int] = []
    new = random.choice(len(points), _CHOSEN_AT_ONCE).tolist()
    gaps = np.full(len(points), np.inf, np.float32)
    while len(chosen := chosen + new) < count:
        gaps = np.minimum(gaps, _nearest(sketch, sketch[new])[0])
        farthest = np.argsort(-gaps)[: 6 * _CHOSEN_AT_ONCE]
        candidates, left, new = sketch[farthest], gaps[farthest], []
        for _ in range(_CHOSEN_AT_ONCE):
            new.append(farthest[best := left.argmax()])
            left = np.minimum(left, np.linalg.norm(candidates - candidates[best], axis=1))
    return np.array(chosen)


def _cluster_means(points: np.ndarray, cluster_of: np.ndarray) -> np.ndarray:
    order = np.argsort(cluster_of, kind="stable")
    starts = np.unique(cluster_of[order], return_index=True)[1]
    return np.array([points[members].mean(axis=0) for members in np.split(order, starts[1:])])

"""Joins the memories, the arrangement and the known defects into one score for each cell.

Scores are in spreads: 0 is a typical good picture's score, and 1 is how much good pictures' scores vary.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edgeinspect.teaching.arrangement import Arrangement, fit_arrangement
from edgeinspect.teaching.features import InputPlan, add_large_features, add_small_features
from edgeinspect.teaching.focus import add_on_grid, on_grid
from edgeinspect.teaching.graph import GraphWriter
from edgeinspect.teaching.known_defects import Bags, choose_cells, class_directions, fit_direction
from edgeinspect.teaching.memory import Memory, fit_memory
from edgeinspect.teaching.threshold import auroc, centre_and_spread

FOLDS = 5
_TOP_CELLS = 4
"""A picture's score is the mean of this many of its highest cells."""
_USUAL_SPREAD, _USUAL_SPREAD_PICTURES = 0.08, 4
"""As a share of the score. It counts as this many pictures, since a few say little about their spread."""
_UNKNOWN_DEFECT_HANDICAP = 2.0
"""A cell that is this much more unusual counts, however unlike the known defects it is."""
_WHOLE_HANDICAP = 2.5
_MEDIAN_SHARE = 0.5
"""This share of a picture's median distance is taken off its cells', since another batch or light raises them all."""
_LEAST_CLASS_COSINE = 0.2
_LEAST_GAIN = 0.03
_HALO_SHARE = 0.4
_OUTSIDE_MASK = -1e4


@dataclass(frozen=True)
class Examples:
    """The features of good or of bad pictures."""

    features: list[np.ndarray]
    """(pictures, cells, width) for each tensor, the small backbone's first. Changed copies follow the originals."""
    chosen: np.ndarray
    """(pictures, cells): the numbers of the cells that the large backbone's tensors hold."""
    folds: np.ndarray
    """Each picture's fold, which its copies and the other shots of its part share."""
    originals: int
    first_memory: tuple[Memory, np.ndarray] | None = None
    """What `fit_memory` gave for the first tensor, if that has been run."""

    def without(self, numbers: np.ndarray) -> "Examples":
        """Leaves out these originals and their copies."""
        kept = ~np.isin(np.arange(len(self.folds)) % self.originals, numbers)
        features = [tensor[kept[: len(tensor)]] for tensor in self.features]
        return Examples(
            features, self.chosen[kept[: len(self.chosen)]], self.folds[kept], self.originals - len(numbers)
        )


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.centre) / self.spread

    def add_to(self, graph: GraphWriter, scores: str) -> str:
        return graph.add("Mul", graph.add("Sub", scores, self.centre), 1 / self.spread)

    def less(self, spreads: float) -> "Scale":
        return Scale(self.centre + spreads * self.spread, self.spread)


@dataclass(frozen=True)
class Scorer:
    memories: list[Memory]
    memory_scales: list[Scale]
    sum_scale: Scale
    arrangement: Arrangement
    place_scale: Scale
    whole_scale: Scale
    direction: np.ndarray | None
    """Over all the memories' whitened features. None without bad pictures or drawn defects."""
    defect_scale: Scale
    classes: np.ndarray | None
    """A direction for each named class."""

    def add_to(self, graph: GraphWriter, plan: InputPlan) -> str:
        """Returns (1, classes, rows, columns), whose highest value is the picture's score."""
        small = add_small_features(graph)
        total, whitened = self._add_memories(graph, plan, small)
        places, whole = self.arrangement.add_to(graph, small)
        cells = graph.add("Max", self.sum_scale.add_to(graph, total), self.place_scale.add_to(graph, places))
        whole = self.whole_scale.add_to(graph, whole)
        if self.direction is not None:
            joined = graph.add("Concat", *whitened, axis=-1)
            raised = graph.add("Add", cells, graph.add("MatMul", joined, self.direction[:, None]))
            lowered = graph.add("Sub", cells, _UNKNOWN_DEFECT_HANDICAP)
            cells = graph.add("Max", self.defect_scale.add_to(graph, raised), lowered)
        top = graph.add("ReduceMean", graph.highest(graph.add("Reshape", cells, [1, 1, -1]), _TOP_CELLS)[0], axes=[-1])
        # The whole picture's score has no place of its own, so it lifts the most unusual cells.
        lift = graph.add("Relu", graph.add("Sub", whole, top))
        # A maximum can pass over a NaN, and a broken network would then seem to see a good part.
        lift = graph.add("Add", lift, graph.add("Mul", graph.add("ReduceMean", total, axes=[1]), 1e-6))
        planes = _without_halos(graph, graph.as_planes(cells, self.arrangement.grid))
        planes = graph.add("Add", graph.add("Min", planes, top), lift)
        return planes if self.classes is None else graph.add("Sub", planes, self._class_gaps(graph, joined))

    def _add_memories(self, graph: GraphWriter, plan: InputPlan, small: str) -> tuple[str, list[str]]:
        """Returns the sum of the memories' scores as (1, cells, 1), and each one's whitened features."""

        def median_of(distances: str, count: int) -> str:
            upper_half = graph.highest(graph.add("Reshape", distances, [1, 1, -1]), count // 2)[0]
            return graph.add("ReduceMin", upper_half, axes=[-1])

        def scores(scale: Scale, distances: str, median: str) -> str:
            return scale.add_to(graph, graph.add("Sub", distances, graph.add("Mul", median, _MEDIAN_SHARE)))

        distances, *whitened = self.memories[0].add_to(graph, small)
        total = scores(self.memory_scales[0], distances, median_of(distances, plan.cells))
        if len(self.memories) == 1:
            return total, whitened
        chosen = plan.focus.add_to(graph, distances)
        tensors = add_large_features(graph, plan, chosen)
        # On a test pattern the other scores can drown this backbone's, and hide that it was wrongly compiled.
        graph.witnesses["mean_features"] = graph.add("ReduceMean", tensors[-1], axes=[1])
        for memory, scale, tensor in zip(self.memories[1:], self.memory_scales[1:], tensors, strict=True):
            distances, features = memory.add_to(graph, tensor)
            median = median_of(distances, math.prod(plan.focus.shape))
            laid = add_on_grid(graph, distances, chosen, median, plan.cells, 1)
            total = graph.add("Add", total, scores(scale, laid, median))
            whitened.append(add_on_grid(graph, features, chosen, np.zeros(1), plan.cells, len(memory.mean)))
        return total, whitened

    def _class_gaps(self, graph: GraphWriter, whitened: str) -> str:
        """Zero for the class that each cell is most like, and large for the others. The last class is the unknown."""
        assert self.classes is not None
        length = graph.add("Sqrt", graph.squared_length(graph.add("Mul", whitened, _LEAST_CLASS_COSINE)))
        likeness = graph.add("Concat", graph.add("MatMul", whitened, self.classes), length, axis=-1)
        planes = graph.as_planes(likeness, self.arrangement.grid)
        planes = graph.add("AveragePool", planes, kernel_shape=[3, 3], pads=[1] * 4)
        gaps = graph.add("Sub", graph.add("ReduceMax", planes, axes=[1]), planes)
        return graph.add("Mul", gaps, 20.0)


def fit_scorer(
    good: Examples,
    bad: Examples,
    drawn: Sequence[np.ndarray],
    grid: tuple[int, int],
    masks: np.ndarray | None = None,
    class_members: Sequence[np.ndarray] = (),
) -> tuple[Scorer, np.ndarray]:
    """Returns the scorer, and the good and then the bad pictures' scores from scorers that did not learn from them.

    `drawn` has each tensor's features of any drawn defects, as (cells, width). `masks` is (bad pictures, cells), true
    where a defect may be. `class_members` marks each class's bad pictures.
    """
    count = good.originals
    memories: list[Memory] = []
    memory_scales, total = [], np.zeros((count + bad.originals, grid[0] * grid[1]), np.float32)
    chosen = [*good.chosen[:count], *bad.chosen]
    for of_good, of_bad in zip(good.features, bad.features, strict=True):
        is_small = not memories
        memory, held_out = (is_small and good.first_memory) or fit_memory(of_good, good.folds[: len(of_good)], count)
        memories.append(memory)
        distances = np.concatenate([held_out, memory.distances(of_bad)])
        medians = np.sort(distances, axis=1)[:, -(distances.shape[1] // 2), None]
        if not is_small:  # A cell that the large backbone did not see counts as a middling one.
            rows = zip(distances, chosen, medians, strict=True)
            distances = np.array([on_grid(*row, total.shape[1]) for row in rows])
        levelled = distances - _MEDIAN_SHARE * medians
        usual_spread = _USUAL_SPREAD * float(np.median(picture_scores(held_out)))
        memory_scales.append(_scale(picture_scores(levelled[:count]), usual_spread))
        total += memory_scales[-1](levelled)
    sum_scale = _scale(picture_scores(total[:count]), usual_spread=0.8 * len(memories))
    arrangement, *held_out_distances = fit_arrangement(good.features[0], good.folds, count, grid)
    places, whole = map(np.concatenate, zip(held_out_distances, arrangement.distances(bad.features[0]), strict=True))
    place_scale, whole_scale = _arrangement_scales(arrangement, sum_scale(total), places, whole, count)
    cells = np.maximum(sum_scale(total), place_scale(places))
    direction, classes, defect_scale = None, None, Scale(0, 1)
    if bad.originals or len(drawn[0]):
        direction, classes, raises = _learn_defects(memories, good, bad, drawn, cells, masks, class_members)
        defect_scale = _scale(picture_scores((cells + raises)[:count]), usual_spread=1.5)
        cells = np.maximum(defect_scale(cells + raises), cells - _UNKNOWN_DEFECT_HANDICAP)
    scorer = Scorer(
        memories, memory_scales, sum_scale, arrangement, place_scale, whole_scale, direction, defect_scale, classes
    )
    return scorer, np.maximum(picture_scores(cells), whole_scale(whole))


def _arrangement_scales(
    arrangement: Arrangement, cells: np.ndarray, places: np.ndarray, whole: np.ndarray, count: int
) -> tuple[Scale, Scale]:
    """Returns the scales of the places' and the whole's distances. The first `count` pictures are the good ones."""
    place_scale, whole_scale = _distance_scale(picture_scores(places[:count])), _distance_scale(whole[:count])
    # Where parts lie anyhow, a place's score is mostly noise, so it must stand out further before it counts.
    usual = float(np.interp(arrangement.fixed_share, (0.4, 0.65), (4.0, 1.0))), _WHOLE_HANDICAP
    choices = [(place_scale.less(one), whole_scale.less(other)) for one, other in (usual, (0, usual[1]), (0, 0))]
    if len(cells) < count + 3:
        return choices[0]

    def separation(scales: tuple[Scale, Scale]) -> float:
        scores = np.maximum(picture_scores(np.maximum(cells, scales[0](places))), scales[1](whole))
        return auroc(scores[:count], scores[count:])

    # Bad pictures can show that the faults are of arrangement.
    best = max(choices, key=separation)
    return best if separation(best) >= separation(choices[0]) + _LEAST_GAIN else choices[0]


def _learn_defects(
    memories: Sequence[Memory],
    good: Examples,
    bad: Examples,
    drawn: Sequence[np.ndarray],
    cells: np.ndarray,
    masks: np.ndarray | None,
    class_members: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Returns the direction, the classes, and what a direction fitted without each picture adds to its cells."""
    pictures = [(examples, number) for examples in (good, bad) for number in range(examples.originals)]

    def each_whitened(tensors: Iterable[np.ndarray]) -> list[np.ndarray]:
        return [memory.whitened(tensor) for memory, tensor in zip(memories, tensors, strict=True)]

    def whitened(picture: int) -> np.ndarray:
        examples, number = pictures[picture]
        small, *large = each_whitened(tensor[number] for tensor in examples.features)
        return np.hstack([small, *(on_grid(each, examples.chosen[number], 0, len(small)) for each in large)])

    scores = cells.copy()
    if masks is not None and len(masks):
        scores[good.originals :][~masks] = _OUTSIDE_MASK
    chosen = choose_cells(scores)
    is_bad = np.arange(len(pictures)) >= good.originals
    features = np.array([whitened(picture)[numbers] for picture, numbers in enumerate(chosen)])
    bags = Bags(features, np.take_along_axis(scores, chosen, axis=1), is_bad)
    folds = np.concatenate([good.folds[: good.originals], bad.folds])
    of_drawn = np.hstack(each_whitened(drawn))
    directions = np.array([fit_direction(bags[folds != fold], of_drawn) for fold in range(FOLDS)])
    raises = np.array([whitened(picture) @ directions[fold] for picture, fold in enumerate(folds)])
    direction = directions.mean(axis=0)
    return direction, class_directions(bags[is_bad], direction, list(class_members)) if class_members else None, raises


def _without_halos(graph: GraphWriter, planes: str) -> str:
    """Lowers the cells that are high only because a far higher one is near, so that outlines fit their defects."""
    near = graph.add("MaxPool", planes, kernel_shape=[5, 5], pads=[2] * 4)
    short = graph.add("Relu", graph.add("Sub", graph.add("Mul", near, _HALO_SHARE), planes))
    return graph.add("Sub", planes, graph.add("Min", graph.add("Mul", short, 4.0), graph.add("Relu", planes)))


def picture_scores(cells: np.ndarray) -> np.ndarray:
    """Takes (pictures, cells)."""
    return np.sort(cells, axis=1)[:, -_TOP_CELLS:].mean(axis=1)


def _distance_scale(distances: np.ndarray) -> Scale:
    return _scale(distances, _USUAL_SPREAD * float(np.median(distances)))


def _scale(scores: np.ndarray, usual_spread: float) -> Scale:
    centre, spread = centre_and_spread(scores)
    variance = np.average([spread**2, usual_spread**2], weights=[len(scores), _USUAL_SPREAD_PICTURES])
    return Scale(centre, float(np.sqrt(variance)) + 1e-6)

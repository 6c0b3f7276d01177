"""Runs the backbones on the pictures, on changed copies of the good ones, and on drawn defects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgeinspect.core.sampling import evenly
from edgeinspect.teaching.drawn_defects import DRAWN_PICTURES, with_defects
from edgeinspect.teaching.features import LARGE, SMALL, Extractor, InputPlan
from edgeinspect.teaching.inputs import changed_copies
from edgeinspect.teaching.limits import MOST_GOOD_CELLS
from edgeinspect.teaching.memory import fit_memory
from edgeinspect.teaching.planning import harmless_flips
from edgeinspect.teaching.scorer import Examples

_PASSES = {SMALL: 150, LARGE: 40}
"""Changed copies make the good pictures up to this many."""
_ENOUGH_BAD = 3
"""With fewer bad pictures, the large backbone also learns from drawn defects. The small one gains nothing by them."""


@dataclass(frozen=True)
class Lesson:
    good: Examples
    bad: Examples
    drawn: list[np.ndarray]
    """Each tensor's features of any drawn defects, as (cells, width)."""
    flips: list[int]
    """The good pictures' copies have these."""


def lesson_from(
    inputs: np.ndarray,
    good_folds: np.ndarray,
    bad_folds: np.ndarray,
    plan: InputPlan,
    fast: bool,
    progress: Callable[[float], object],
) -> Lesson:
    """`inputs` has the good pictures and then the bad ones."""

    def steps(first: float, last: float, count: int) -> Callable[[], object]:
        return partial(next, map(progress, np.linspace(first, last, count).tolist()))

    count, extract_small = len(good_folds), Extractor(SMALL, plan)
    flips = harmless_flips(inputs[:count], good_folds, extract_small, plan)
    budget = min(1.0, MOST_GOOD_CELLS / plan.cells / _PASSES[SMALL])
    passes = {backbone: max(count, round(most * budget)) for backbone, most in _PASSES.items()}
    good = [*inputs[:count], *changed_copies(inputs[:count], passes[SMALL] - count, flips)]
    folds, random = np.resize(good_folds, len(good)), np.random.default_rng(0)
    draws = 0 if fast or len(bad_folds) >= _ENOUGH_BAD else DRAWN_PICTURES
    drawings = [with_defects(planes, random) for planes in evenly(good[:count], draws)]
    others = [*(planes for planes, _ in drawings), *inputs[count:]]
    of_bad, of_good = slice(len(drawings), len(others)), slice(len(others), None)

    (small,) = extract_small([*others, *good], steps(0.05, 0.75 if fast else 0.2, len(others) + len(good)))
    memory, held_out = fit_memory(small[of_good], folds, count if fast else passes[LARGE])
    large: list[np.ndarray] = []
    chosen = np.zeros((len(others) + count, 0), np.int64)
    if not fast:
        chosen = plan.focus.chosen(np.concatenate([memory.distances(small[: len(others)]), held_out]))
        large = Extractor(LARGE, plan)([*others, *good[: passes[LARGE]]], steps(0.2, 0.75, len(chosen)), chosen)
    chosen = chosen.reshape(len(chosen), -1)
    marked = np.zeros((len(drawings), plan.cells), bool)
    for number, (_, cells) in enumerate(drawings):
        marked[number, cells] = True
    pictures, places = np.take_along_axis(marked, chosen[: len(drawings)], axis=1).nonzero()
    tensors = [small, *large]
    return Lesson(
        Examples([each[of_good] for each in tensors], chosen[of_good], folds, count, (memory, held_out[:count])),
        Examples([each[of_bad] for each in tensors], chosen[of_bad], bad_folds, len(bad_folds)),
        [small[pictures, chosen[pictures, places]], *(each[pictures, places] for each in large)],
        flips,
    )

"""Chooses the resolution, the tiles and the flips from the pictures themselves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from edgeinspect.core.errors import DataError
from edgeinspect.core.sampling import evenly
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.teaching.arrangement import fit_arrangement
from edgeinspect.teaching.features import SMALL, STRIDE, Extractor, InputPlan
from edgeinspect.teaching.inputs import FLIPS, Reader, flipped, read_views
from edgeinspect.teaching.limits import USUAL_CELLS
from edgeinspect.teaching.loose_parts import LoosePart, Probes
from edgeinspect.teaching.memory import fit_memory
from edgeinspect.teaching.scorer import FOLDS, picture_scores
from edgeinspect.teaching.threshold import auroc

MOST_CELLS = 4096
_FAST_CELLS = 324
_MOST_SHRINKING, _MORE_CELLS = 3, 16 / 9
"""A picture that would shrink more than this gets more cells."""
_LEAST_SIDE_CELLS = 10
_MOST_TILE_CELLS = 1100
_LEAST_DEFECT_PX = 8
_TRIAL_GOOD, _TRIAL_BAD, _TRIAL_STEP = 20, 10, 2.6
_TRIAL_GAIN = 0.1
"""In AUROC. A trial on so few pictures must gain this much to be believed."""
_FLIP_PROBES, _PROBED_GOOD = 5, 16


def plan_input(good: Sequence[LabelledImage], bad: Sequence[LabelledImage], reader: Reader, fast: bool) -> InputPlan:
    sizes, blank, probes = [], True, Probes()
    channels: Literal[1, 3] = 1
    for image in evenly(good, _PROBED_GOOD) + evenly(bad, _TRIAL_BAD):
        picture = reader.crop(image)
        if not image.bad:
            probes.add(picture)
        sizes.append(picture.size)
        samples = picture.to_bgr()[::4, ::4]
        channels = 3 if np.ptp(samples, axis=2).any() else channels
        blank = blank and not np.ptp(samples, axis=(0, 1)).any()
    if blank:
        raise DataError("The pictures are blank. Check the lamp, the lens cap and the exposure, and take them again.")
    loose = probes.loose_part()
    width, height = loose.size if loose else np.median(sizes, axis=0).tolist()
    full = width * height / STRIDE**2
    cells: float = _FAST_CELLS if fast else USUAL_CELLS
    cells *= _MORE_CELLS if full > USUAL_CELLS * _MOST_SHRINKING**2 else 1
    narrow = _LEAST_SIDE_CELLS**2 * max(width / height, height / width)
    cells = max(cells, min(max(narrow, full * _scale_for_defects(bad, reader) ** 2), full, MOST_CELLS))
    plan = _plan(channels, width / height, cells, loose)
    if len(bad) < 3 or min(full, MOST_CELLS) < 2 * cells:
        return plan
    # The bad pictures may show defects too fine for this size. The small backbone finds that out cheaply.
    good, bad = evenly(good, _TRIAL_GOOD), evenly(bad, _TRIAL_BAD)
    best = _trial(good, bad, reader, plan)
    while best < 1 - _TRIAL_GAIN and min(full, MOST_CELLS) >= 1.5 * cells:
        cells = min(cells * _TRIAL_STEP, full, MOST_CELLS)
        finer = _plan(channels, width / height, cells, loose)
        if (found := _trial(good, bad, reader, finer)) >= best + _TRIAL_GAIN:
            plan, best = finer, found
    return plan


def harmless_flips(inputs: np.ndarray, folds: np.ndarray, extract: Extractor, plan: InputPlan) -> list[int]:
    """Returns the flips after which good pictures are still arranged like good pictures.

    Any other would teach that a part the wrong way round is good.
    """
    inputs, folds = inputs[:50], folds[:50]
    (features,) = extract(list(inputs))
    probes = np.flatnonzero(folds == folds[0])[:_FLIP_PROBES]
    if (rest := folds != folds[0]).sum() < 2:
        return []
    arrangement = fit_arrangement(features[rest], folds[rest], 0, plan.grid)[0]

    def distance(probed: np.ndarray) -> np.ndarray:
        return picture_scores(arrangement.distances(probed)[0])

    usual = distance(features[probes])
    flips = [flip for flip in FLIPS if flip < 4 or plan.grid[0] == plan.grid[1]]
    moved = {flip: distance(extract([flipped(inputs[probe], flip) for probe in probes])[0]) for flip in flips}
    return [flip for flip, found in moved.items() if np.median(found / (usual + 1e-6)) < 1.15]


def _plan(channels: Literal[1, 3], aspect: float, cells: float, loose: LoosePart | None) -> InputPlan:
    rows = min(max(round(math.sqrt(cells / aspect)), 4), 256)
    columns = min(max(round(rows * aspect), 4), 512)
    down = across = 1
    while rows * columns > _MOST_TILE_CELLS * down * across:
        down, across = (down + 1, across) if rows / down > columns / across else (down, across + 1)
    plan = InputPlan(channels, (rows - rows % down, columns - columns % across), (down, across))
    return replace(plan, straightening=loose.straightening(plan.view_size, MOST_CELLS * STRIDE**2)) if loose else plan


def _scale_for_defects(bad: Sequence[LabelledImage], reader: Reader) -> float:
    """Returns the least scale at which the smaller marked defects still show, or 0 if none is marked."""
    areas = [np.count_nonzero(reader.defects(image)) for image in evenly([each for each in bad if len(each.xyxy)], 20)]
    areas = [area for area in areas if area]
    return _LEAST_DEFECT_PX / math.sqrt(np.percentile(areas, 25)) if areas else 0.0


def _trial(good: Sequence[LabelledImage], bad: Sequence[LabelledImage], reader: Reader, plan: InputPlan) -> float:
    (features,) = Extractor(SMALL, plan)(list(read_views([*good, *bad], reader, plan)))
    memory, held_out = fit_memory(features[: len(good)], np.arange(len(good)) % FOLDS, len(good), 512)
    return auroc(picture_scores(held_out), picture_scores(memory.distances(features[len(good) :])))

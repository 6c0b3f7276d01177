"""Which parts each stage of a run learns from, and which it is scored on.

A few bad parts are too precious to set aside, and too few to tell how good a model is. So the run first trains one
model for each fold, without that fold's parts. Their mean weights then start the last stage, which learns from all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets import Dataset, LabelledImage, part_groups
from edgeinspect.evaluation.datasets.picture_marks import marked
from edgeinspect.training.estimates import LEAST_PARTS

FOLDS = 3
ENOUGH_PARTS = 20
"""Of each kind, for a val split to do without folds."""

Part = Sequence[LabelledImage]


@dataclass(frozen=True)
class Stage:
    name: str
    learns_from: Sequence[Part]
    scored_on: Sequence[Part]
    length: float
    """Compared with the last stage."""


def plan_stages(dataset: Dataset, trained_pictures: str) -> list[Stage]:
    """A val split on disk is never learnt from. Parts that the starting weights have learnt from are never scored."""
    train, val = (part_groups(dataset.splits[split]) for split in ("train", "val"))
    seen = marked(trained_pictures, [image for part in (*train, *val) for image in part])

    def new(parts: Sequence[Part]) -> list[Part]:
        return [part for part in parts if seen.isdisjoint(part)]

    val_is_enough = min(count_good_and_bad(new(val))) >= ENOUGH_PARTS
    if not val_is_enough and not {"train", "val"} <= dataset.given.keys():
        train, val = train + val, []
    good, bad = count_good_and_bad(train)
    if min(good, bad) < LEAST_PARTS:
        remedy = "Add some" if good < LEAST_PARTS else "Add some, or learn from the good ones with `edgeinspect teach`"
        raise DataError(
            f"Training needs at least {LEAST_PARTS} good parts and {LEAST_PARTS} bad ones, and {dataset.root} has "
            f"{good} and {bad} to train on. Shots of one part count once. {remedy}."
        )
    last = Stage("all parts", train, new(val), 1)
    if val_is_enough or min(count_good_and_bad(new([*train, *val]))) < LEAST_PARTS or not new(train):
        return [last]
    # Dealt out like cards, kind by kind, so that each fold has its share of each.
    dealt = sorted(new(train), key=lambda part: (_kind(part, dataset), part[0].path.name))
    folds = [dealt[number::FOLDS] for number in range(FOLDS)]
    stages = [
        Stage(f"fold {number} of {FOLDS}", [part for part in train if part not in fold], fold, 1 / FOLDS)
        for number, fold in enumerate(folds, 1)
    ]
    return [*(stage for stage in stages if stage.scored_on and min(count_good_and_bad(stage.learns_from))), last]


def count_good_and_bad(parts: Sequence[Part]) -> tuple[int, int]:
    bad = sum(any(image.bad for image in part) for part in parts)
    return len(parts) - bad, bad


def _kind(part: Part, dataset: Dataset) -> list[int]:
    return sorted({class_id for image in part for class_id in dataset.class_ids_of(image)})

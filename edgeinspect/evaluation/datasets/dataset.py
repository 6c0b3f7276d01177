"""Holds a data set once it is read."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from edgeinspect.core.errors import DataError, did_you_mean
from edgeinspect.evaluation.datasets.class_names import plain, similar_pairs
from edgeinspect.evaluation.datasets.findings import EXAMPLES_SHOWN, AuditFinding, Notes, group_notes, shortened
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT, LabelledImage
from edgeinspect.evaluation.datasets.splitting import SPLIT_NAMES, duplicate_groups, hold_out, part_groups

UNSPLIT = "unsplit"


@dataclass(frozen=True)
class Dataset:
    root: Path
    formats: tuple[str, ...]
    classes: tuple[str, ...]
    given: dict[str, list[LabelledImage]]
    """These are the splits as they are on disk. Images in none are under UNSPLIT."""
    notes: Notes
    grown_from: str = ""
    """This is the description of the set that `with_more` added to."""
    unboxed: dict[str, list[LabelledImage]] = field(default_factory=dict)
    """These bad pictures have no boxes. They are kept apart, so that code that counts boxes never calls them good."""

    def with_unboxed(self) -> "Dataset":
        """Returns the set with the bad pictures that lack boxes among its images, for code that asks `image.bad`."""
        if not self.unboxed:
            return self
        names = [image.unboxed_class for images in self.unboxed.values() for image in images if image.unboxed_class]
        classes = {plain(name): name for name in self.classes}
        more = {plain(name): name for name in names if plain(name) not in classes}
        given = {split: images + self.unboxed.get(split, []) for split, images in self.given.items()}
        return replace(self, classes=(*self.classes, *more.values()), given=given, unboxed={})

    def with_whole_parts(self) -> "Dataset":
        """The set with no part on both sides of a split: its shots join the split that is held out most strictly."""
        whole = self.with_unboxed()
        if len(self.given) == 1:
            return self
        # A val split that was not given is made later, of whole parts.
        kept = {"val": "val" if "val" in self.given else "train"}
        split_of = {image: kept.get(split, split) for split, images in whole.splits.items() for image in images}
        moved: dict[LabelledImage, str] = {}
        for part in part_groups(whole.images):
            strictest = max((split_of[image] for image in part), key=("train", "val", "test").index)
            moved |= {image: strictest for image in part if split_of[image] != strictest}
        if not moved:
            return self
        notes = [("repeats_across_splits", f"{image.path.name} to {split}") for image, split in moved.items()]
        split_of |= moved
        if "val" in self.given and 2 * len(moved) > len(
            whole.splits["train"]
        ):  # Val mostly repeats train, so both are split afresh.
            train, val = hold_out([image for image, split in split_of.items() if split != "test"])
            split_of |= dict.fromkeys(train, "train") | dict.fromkeys(val, "val")
            notes = [("repeats_across_splits", "train and val are split afresh")]
        given: dict[str, list[LabelledImage]] = {kept.get(split, split): [] for split in whole.splits}
        unboxed: dict[str, list[LabelledImage]] = {}
        boxed = set(self.images)
        for image, split in split_of.items():
            (given if image in boxed else unboxed).setdefault(split, []).append(image)
        return replace(self, given=given, unboxed=unboxed, notes=self.notes + notes)

    def class_ids_of(self, image: LabelledImage) -> list[int]:
        """Returns the classes of a picture's defects, with or without boxes."""
        if image.unboxed_class:
            return [[*map(plain, self.classes)].index(plain(image.unboxed_class))]
        return sorted(set(image.class_ids.tolist()))

    @property
    def images(self) -> list[LabelledImage]:
        return [image for images in self.given.values() for image in images]

    @property
    def labelled(self) -> bool:
        return any(len(image.xyxy) for image in self.images)

    @cached_property
    def splits(self) -> dict[str, list[LabelledImage]]:
        """Returns train and val, and test where there is one. What is not split on disk is split here."""
        if self.unboxed:
            whole = self.with_unboxed().splits
            return {split: [image for image in images if not image.unboxed_class] for split, images in whole.items()}
        if len(self.given) == 1:
            return dict(zip(("train", "val"), hold_out(self.images), strict=True))
        splits = dict(self.given)
        loose = splits.pop(UNSPLIT, [])
        if "val" not in splits:
            loose = splits.pop("train", []) + loose
        train, val = hold_out(loose)
        return {**splits, "train": splits.get("train", []) + train, "val": splits.get("val", []) + val}

    def split_to_score(self, trained_on: str = "") -> str:
        """Returns the split to score a model on: all of a folder without splits, unless the model trained on it."""
        if len(self.given) == 1:
            return "val" if self.description in trained_on else "all"
        return "test" if "val" not in self.given and "test" in self.given else "val"

    def select(self, split: str | None = None) -> list[LabelledImage]:
        """Returns the images of train, val, test or all. The default is `split_to_score`."""
        name = SPLIT_NAMES.get(split.lower(), split) if split else self.split_to_score()
        if name == "all" or list(self.given) == [name]:
            return self.images
        if not self.splits.get(name):
            present = [name for name, images in self.splits.items() if images]
            raise DataError(f"{self.root} has no images in a split '{name}'. {did_you_mean(name, [*present, 'all'])}")
        return self.splits[name]

    def for_classes(self, classes: Sequence[str]) -> "Dataset":
        """Returns the set renumbered, by name, to a model's classes. Those that the model lacks come after them."""
        if set(map(plain, classes)).isdisjoint(map(plain, self.classes)):
            if _numbered(self.classes) and len(self.classes) <= len(classes):
                return replace(self, classes=tuple(classes))
            if _numbered(classes) and len(self.classes) == len(classes):
                return replace(self, classes=tuple(classes))
            if self.labelled and self.classes != (UNNAMED_DEFECT,):
                raise DataError(
                    f"The model and {self.root} have no class in common. "
                    f"The model has: {shortened(', '.join(classes))}. "
                    f"The labels have: {shortened(', '.join(self.classes))}. "
                    "Rename the labels' classes, or choose other data."
                )
        return self._renumbered(classes)

    def with_more(self, other: "Dataset") -> "Dataset":
        """Adds another set's images to train, except copies of held-out ones, so that scores stay comparable."""
        more = other._renumbered(self.classes)
        splits = self.with_unboxed().splits
        held = {image for split, images in splits.items() if split != "train" for image in images}
        added = more.with_unboxed().images
        leaks = {image for group in duplicate_groups([*held, *added]) if held.intersection(group) for image in group}
        train = self.splits["train"] + [image for image in more.images if image not in leaks]
        notes = [("left_out", f"{image.path} is a copy of a held-out image") for image in more.images if image in leaks]
        formats = tuple(dict.fromkeys(self.formats + more.formats))
        given = {**self.splits, "train": train}
        apart = {image for each in (self, more) for images in each.unboxed.values() for image in images} - (
            leaks - held
        )
        whole = {**splits, "train": splits["train"] + added}
        unboxed = {
            split: found for split, images in whole.items() if (found := [image for image in images if image in apart])
        }
        notes = self.notes + more.notes + notes
        return Dataset(self.root, formats, more.classes, given, notes, self.description, unboxed)

    def _renumbered(self, classes: Sequence[str]) -> "Dataset":
        known = set(map(plain, classes))
        merged = (*classes, *(name for name in self.classes if plain(name) not in known))
        index_of = {plain(name): index for index, name in enumerate(merged)}
        new_ids = np.array([index_of[plain(name)] for name in self.classes], np.int64)
        given = {
            split: [replace(image, class_ids=new_ids[image.class_ids]) for image in images]
            for split, images in self.given.items()
        }
        return replace(self, classes=merged, given=given)

    @cached_property
    def description(self) -> str:
        """Describes the set for a model's manifest. The text does not depend on where the images are stored."""
        names = sorted(os.fsencode(image.path.name) for image in self.with_unboxed().images)
        own = f"{len(names)} images with fingerprint {hashlib.sha256(b'/'.join(names)).hexdigest()[:8]}"
        return f"{own}, grown from {self.grown_from}" if self.grown_from else own

    @cached_property
    def findings(self) -> list[AuditFinding]:
        notes = list(self.notes)
        notes += [("similar_classes", f"{first!r} and {second!r}") for first, second in similar_pairs(self.classes)]
        trained = {class_id for image in self.splits["train"] for class_id in self.class_ids_of(image)}
        notes += [("unused_classes", name) for index, name in enumerate(self.classes) if index not in trained]
        split_of = {image: split for split, images in self.splits.items() for image in images}
        for group in duplicate_groups(self.images):
            if len(group) > 1:
                kind = "duplicates_across_splits" if len({split_of[image] for image in group}) > 1 else "duplicates"
                # One of each split comes first, since only a few are named.
                named = dict.fromkeys([*{split_of[image]: image for image in group[::-1]}.values(), *group])
                shown = sorted(os.path.relpath(image.path, self.root) for image in list(named)[:EXAMPLES_SHOWN])
                more = len(group) - len(shown)
                notes.append((kind, " = ".join(shown) + (f" = {more} more" if more else "")))
        return group_notes(notes)

    def report(self) -> str:
        """Returns a text that says what was found, and what is wrong with it."""
        lines = [
            f"{self.root}: {' and '.join(self.formats) or 'no'} labels; classes: {shortened(', '.join(self.classes))}"
        ]
        whole = self.with_unboxed().splits
        for split in sorted(whole, key=("train", "val", "test").index):
            images = whole[split]
            boxes, good = sum(len(image.xyxy) for image in images), sum(not image.bad for image in images)
            unboxed = sum(image.unboxed_class is not None for image in images)
            lines.append(
                f"  {split}: {len(images)} images, {boxes} boxes, {good} good parts"
                + (f", {unboxed} bad parts without boxes" if unboxed else "")
            )
        if len(self.given) == 1 or "val" not in self.given:
            lines.append("  No val split was given, so about a fifth of the images are held out, chosen by file name.")
        return "\n".join([*lines, *(f"  ! {finding}" for finding in self.findings)])


def _numbered(classes: Sequence[str]) -> bool:
    """Returns whether the classes are only numbers, so that only their order can match them."""
    return bool(classes) and all(plain(name) in (str(index), f"class{index}") for index, name in enumerate(classes))

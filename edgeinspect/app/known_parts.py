"""Finds the parts whose true verdict is known, for validating a recipe and choosing its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation.acceptance.known_parts import KnownPart, labelled_parts, parts_in_folders
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.datasets.picture_marks import marked_files
from edgeinspect.station.recipe import Recipe


@dataclass(frozen=True)
class Sample:
    parts: list[KnownPart]
    source: str
    cautions: list[str]
    learnt_from: bool = False
    """This is True if the model was trained on any of the pictures."""


@dataclass(frozen=True)
class KnownParts:
    """Names either folders of good and bad pictures, or a data set and one of its splits."""

    good: Sequence[Path] | None = None
    bad: Sequence[Path] | None = None
    data: Path | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        if bool(self.good or self.bad) == bool(self.data):
            raise ConfigError("Name the known parts either with --good DIR and --bad DIR, or with --data DIR.")
        if self.split and not self.data:
            raise ConfigError("--split is for --data. Leave it out.")

    def load(self, recipe: Recipe, *, prefer_test: bool = False) -> Sample:
        recipe.check_grouping()
        grouping = recipe.config.files, recipe.config.acceptance.repeats
        if self.data is None:
            good, bad = self.good or (), self.bad or ()
            folders = [f"{path} ({kind})" for kind, paths in (("good", good), ("bad", bad)) for path in paths]
            return _sample(parts_in_folders(good, bad, *grouping), " and ".join(folders), [], recipe)
        dataset = load_dataset(self.data).with_unboxed()
        trained_on = " ".join(manifest.trained_on for manifest in recipe.manifests)
        use_test = prefer_test and "test" in dataset.given
        split = self.split or ("test" if use_test else dataset.split_to_score(trained_on))
        images = dataset.select(split)
        cautions = [f"In the data set: {finding}" for finding in dataset.findings if finding.kind != "unused_classes"]
        same_set = dataset.description in trained_on and not set(images).isdisjoint(dataset.splits["train"])
        parts = labelled_parts(images, dataset.classes, *grouping)
        return _sample(parts, f"{self.data} ({split})", cautions, recipe, same_set=same_set)


def _sample(
    parts: list[KnownPart], source: str, cautions: list[str], recipe: Recipe, *, same_set: bool = False
) -> Sample:
    """`same_set` decides whether the model learnt from these parts, if it has no checksums of its pictures."""
    marks = "".join(manifest.trained_pictures for manifest in recipe.manifests)
    learnt = marked_files(marks, (path for part in parts for shot in part.shots for path in shot))
    if not (learnt if marks else same_set):
        return Sample(parts, source, cautions)
    which = f"{len(learnt)} of these pictures, such as {learnt[0]}" if learnt else "some of these pictures"
    caution = f"The model was trained on {which}, so the figures flatter it. Use other parts."
    return Sample(parts, source, [*cautions, caution], learnt_from=True)

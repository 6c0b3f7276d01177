"""The options by which `validate` and `thresholds` are told of known parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.evaluation.acceptance.known_parts import KnownPart
    from edgeinspect.station.recipe import Recipe

GoodOption = Annotated[list[Path] | None, Option("--good", metavar="DIR", help="Pictures of good parts.")]
BadOption = Annotated[
    list[Path] | None, Option("--bad", metavar="DIR", help="Pictures of bad parts, if you like in a folder a class.")
]
DataOption = Annotated[Path | None, Option("--data", help="Labelled pictures instead. One with no box is good.")]
SplitOption = Annotated[str | None, Option("--split", help="Of --data: train, val, test or all.")]
RepeatsOption = Annotated[
    str | None, Option("--repeats", metavar="folder|name|PATTERN", help="Which shots show the same part again.")
]
EscapeRateOption = Annotated[
    str | None, Option("--max-escape-rate", metavar="RATE", help="The share of bad parts that may pass, such as 2%.")
]


@dataclass(frozen=True)
class Sample:
    parts: "list[KnownPart]"
    source: str
    cautions: list[str]


def check_sources(
    good: Sequence[Path] | None, bad: Sequence[Path] | None, data: Path | None, split: str | None
) -> None:
    if bool(good or bad) == bool(data):
        raise ConfigError("Name the known parts either with --good DIR and --bad DIR, or with --data DIR.")
    if split and not data:
        raise ConfigError("--split is for --data. Leave it out.")


def load_sample(
    recipe: "Recipe",
    good: Sequence[Path] | None,
    bad: Sequence[Path] | None,
    data: Path | None,
    split: str | None,
    *,
    prefer_test: bool = False,
) -> Sample:
    from edgeinspect.evaluation.acceptance.known_parts import labelled_parts, parts_in_folders
    from edgeinspect.evaluation.datasets import load_dataset

    recipe.check_grouping()
    grouping = recipe.config.files, recipe.config.acceptance.repeats
    if data is None:
        folders = [f"{path} ({kind})" for kind, paths in (("good", good), ("bad", bad)) for path in paths or ()]
        return Sample(parts_in_folders(good or (), bad or (), *grouping), " and ".join(folders), [])
    dataset = load_dataset(data).with_unboxed()
    trained_on = recipe.detector.manifest.trained_on if recipe.detector.manifest else ""
    split = split or ("test" if prefer_test and "test" in dataset.given else dataset.split_to_score(trained_on))
    images = dataset.select(split)
    cautions = [f"In the data set: {finding}" for finding in dataset.findings if finding.kind != "unused_classes"]
    if dataset.description in trained_on and not set(images).isdisjoint(dataset.splits["train"]):
        cautions.append("The model was trained on some of these pictures, so the figures flatter it.")
    return Sample(labelled_parts(images, dataset.classes, *grouping), f"{data} ({split})", cautions)

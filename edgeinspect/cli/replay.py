"""edgeinspect replay"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import (
    BackendOption,
    ConfigOption,
    IouOption,
    JsonOption,
    MinScoreOption,
    ModelOption,
    RecipeOption,
    TileOption,
)
from edgeinspect.cli.progress import progress_bar
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.core.verdicts import Decision, PartResult
    from edgeinspect.evaluation.acceptance.replay import ReplayCounts, ReplayedPart


def command(
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    folder: Annotated[Path | None, typer.Option(help="The records' folder. Default: the config's.")] = None,
    stored_recipe: Annotated[
        str | None, typer.Option(help="Whose parts: a recipe's name, number or checksum. Default: this one's number.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="2027-01-31, '2027-01-31 14:30', or an age such as 8h.")] = None,
    until: Annotated[str | None, typer.Option(help="As --since. A date includes its whole day.")] = None,
    reviewed: Annotated[bool, typer.Option("--reviewed", help="Only parts that have been reviewed.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save each flip's pictures, old beside new.")] = None,
    backend: BackendOption = None,
    min_score: MinScoreOption = None,
    iou: IouOption = None,
    tile: TileOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run stored parts through a new model or new rules, and show each verdict that flips."""
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.replay import replay_records
    from edgeinspect.evaluation.acceptance.flip_pictures import save_flip
    from edgeinspect.records.query import Query, parse_time

    loaded = config_with(config, recipe, model=model, backend=backend, min_score=min_score, iou=iou, tile=tile)
    folder = folder or (loaded.records.folder if loaded.records else None)
    if folder is None:
        raise ConfigError("The config has no 'records:' section. Name the station's config, or give --folder.")
    query = Query(
        recipe=stored_recipe or str(loaded.start_recipe),
        since=parse_time(since),
        until=parse_time(until, end=True),
        review="any" if reviewed else None,
    )
    flips = []

    def show(part: "ReplayedPart") -> None:
        if as_json:
            flips.append(part.to_json())
        else:
            print(_in_words(part))
        if save:
            save_flip(part, save)

    with progress_bar("Replaying") as progress:
        info, tally = replay_records(loaded, folder, query, show, progress)
    console.print(f"Replayed through recipe {info.number} ({info.name}), {info.checksum[:8]}, with {info.model}.")
    _summarise(tally)
    if as_json:
        print_json({"recipe_checksum": info.checksum, **tally.to_json(), "flips": flips})


def _in_words(part: "ReplayedPart") -> str:
    from edgeinspect.records.console import printable

    def outcome(judged: "Decision | PartResult") -> str:
        return f"{judged.verdict}{f' [{judged.route}]' if judged.route else ''} ({judged.reason})"

    old = part.stored.result
    source = old.views[0].source if old.views else ""
    review = f"  {part.against_review}, by its review" if part.against_review else ""
    return printable(f"{old.part:>6}  {source}  {outcome(old)} -> {outcome(part.decision)}{review}")


def _summarise(tally: "ReplayCounts") -> None:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.items())

    flips = f"{tally.changes.total()} of {tally.replayed} verdicts flip"
    console.print(f"{flips}: {listed(tally.changes)}." if tally.changes else f"{flips}.", style="bold")
    if tally.reviewed:
        console.print(f"Of the reviewed parts: {listed(tally.reviewed)}.")
    if tally.from_detections:
        console.print(f"{tally.from_detections} had no pictures, and were judged from what the journal holds.")
    if tally.left_out:
        console.print(
            f"! {tally.left_out.total()} more ({listed(tally.left_out)}) could not be replayed: this change needs "
            "their pictures, which are not kept. records.accepted_every and records.pictures_gb keep more.",
            style="yellow",
        )

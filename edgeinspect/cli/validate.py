"""edgeinspect validate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.known_parts import (
    BadOption,
    DataOption,
    EscapeRateOption,
    GoodOption,
    RepeatsOption,
    SplitOption,
)
from edgeinspect.cli.options import (
    BackendOption,
    ConfigOption,
    GroupByOption,
    IouOption,
    JsonOption,
    MinScoreOption,
    ModelOption,
    PixelFormatOption,
    RecipeOption,
    TileOption,
    ViewsOption,
)
from edgeinspect.cli.progress import progress_bar
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.config.acceptance import Baseline
    from edgeinspect.evaluation.acceptance.results import Results

_STYLES = {"pass": "bold green", "not proven": "bold yellow", "fail": "bold red"}


def command(
    good: GoodOption = None,
    bad: BadOption = None,
    data: DataOption = None,
    split: SplitOption = None,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
    model: ModelOption = None,
    max_escape_rate: EscapeRateOption = None,
    max_false_reject_rate: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of good parts that may be rejected, such as 5%.")
    ] = None,
    group_by: GroupByOption = None,
    views: ViewsOption = None,
    repeats: RepeatsOption = None,
    report: Annotated[
        Path | None, typer.Option("--report", "--output", "-o", help="Default: acceptance-DATE-TIME.html.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Record the ranges for drift here. Default: the config's.")
    ] = None,
    backend: BackendOption = None,
    min_score: MinScoreOption = None,
    iou: IouOption = None,
    tile: TileOption = None,
    pixel_format: PixelFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a recipe on known parts, and write a report of its escapes and false rejects, fit to sign.

    Exits 1 when a limit is failed or not proven.
    """
    from edgeinspect.app.known_parts import KnownParts
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.validation import validate

    known = KnownParts(good, bad, data, split)
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"The report's name must end in .html, and {report} does not.")
    loaded = config_with(
        config,
        recipe,
        model=model,
        backend=backend,
        min_score=min_score,
        iou=iou,
        tile=tile,
        views=views,
        group_by=group_by,
        pixel_format=pixel_format,
        acceptance__max_escape_rate=max_escape_rate,
        acceptance__max_false_reject_rate=max_false_reject_rate,
        acceptance__repeats=repeats,
        acceptance__baseline=baseline,
    )
    with progress_bar("Inspecting") as progress:
        validation = validate(loaded, known, progress)
    results, cautions = validation.results, validation.cautions
    _show(results, cautions)
    report = report or Path(f"acceptance-{results.time:%Y%m%d-%H%M%S}.html")
    ranges = validation.save(report)
    if baseline := loaded.recipe().acceptance.baseline:
        _show_baseline(ranges, baseline)
    console.print(f"Report: {report}")
    if as_json:
        written = {"report": str(report), "baseline": ranges and str(baseline)}
        print_json({**results.to_json(), "cautions": cautions, **written})
    raise typer.Exit(0 if results.outcome in (None, "pass") else 1)


def _show(results: "Results", cautions: list[str]) -> None:
    from edgeinspect.records.console import printable

    info = results.recipe.info
    model = f"{info.model} on {info.backend}" if info.classes else "no model"
    console.print(printable(f"Recipe {info.number} ({info.name}), {info.checksum[:8]}: {model}"))
    console.print(printable(f"{len(results.parts)} parts in {len(results.shots)} shots, from {results.source}"))
    for check in results.checks:
        console.print(f"{check.name.capitalize() + ':':<15}{check.rate}. {check.explanation}".rstrip())
    if results.repeated:
        console.print(f"Repeats differ: {results.inconsistent}.")
    for study in results.measures:
        console.print(printable(f"{study.info.name}: {study}."))
    console.print('"At most" is an exact bound, with 95% confidence.', style="dim")
    for caution in cautions:
        console.print(printable(f"! {caution}"), style="yellow")
    if results.stamp:
        console.print(results.stamp.upper(), style=_STYLES.get(results.stamp, "bold yellow"))
    else:
        console.print("No limits were given. For a pass or a fail: --max-escape-rate and --max-false-reject-rate.")


def _show_baseline(baseline: "Baseline | None", path: Path) -> None:
    if baseline is None:
        console.print(f"{path} is left as it was: a baseline needs good parts, and a recipe that did not fail.")
        return
    brightness = [ranges.brightness for ranges in baseline.cameras.values()]
    dimming = max(1 - allowed.low / max(allowed.usual, 1) for allowed in brightness)
    console.print(f"Baseline for drift: {path}. It notices a lamp dimmed by more than {dimming:.0%}.")

"""edgeinspect thresholds"""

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
    JsonOption,
    PixelFormatOption,
    RecipeOption,
    TileOption,
    ViewsOption,
)
from edgeinspect.cli.progress import progress_bar
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.evaluation.acceptance.thresholds import Choice


def command(
    model: Annotated[Path, typer.Argument(help="An ONNX model or a built engine.")],
    data: DataOption = None,
    split: SplitOption = None,
    good: GoodOption = None,
    bad: BadOption = None,
    max_escape_rate: EscapeRateOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the model with these thresholds. It may be MODEL.")
    ] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the trade-off, as a .png or an .svg.")] = None,
    group_by: GroupByOption = None,
    views: ViewsOption = None,
    repeats: RepeatsOption = None,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
    backend: BackendOption = None,
    tile: TileOption = None,
    pixel_format: PixelFormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Choose each class's threshold, for the fewest false rejects at an allowed escape rate (default: 2%)."""
    from edgeinspect.app.known_parts import KnownParts
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.thresholds import choose_thresholds
    from edgeinspect.evaluation import charts
    from edgeinspect.evaluation.acceptance import thresholds
    from edgeinspect.evaluation.acceptance.known_parts import sample_sha256
    from edgeinspect.records.console import printable

    known = KnownParts(good, bad, data, split)
    if chart and chart.suffix not in (".png", ".svg"):
        raise ConfigError(f"The chart's name must end in .png or .svg, and {chart} does not.")
    if output and output.suffix.lower() != ".onnx":
        raise ConfigError(f"The model's name must end in .onnx, and {output} does not.")
    loaded = config_with(
        config,
        recipe,
        model=model,
        backend=backend,
        tile=tile,
        views=views,
        group_by=group_by,
        pixel_format=pixel_format,
        acceptance__max_escape_rate=max_escape_rate,
        acceptance__repeats=repeats,
    )
    with progress_bar("Scoring") as progress:
        found = choose_thresholds(loaded, known, progress)
    chosen, cautions = found.chosen, found.cautions
    _show_trade_off(found.choices, chosen)
    for caution in cautions:
        console.print(printable(f"! {caution}"), style="yellow")
    if chart:
        charts.save(chart, thresholds.trade_off_plot(found.scored, chosen))
        console.print(f"Chart: {chart}")
    if output:
        thresholds.write_min_scores(model, chosen.min_scores, output, sample_sha256(found.sample.parts))
        console.print(f"Wrote {output}. Next, on other parts: edgeinspect validate --model {output}")
    else:
        _show_how_to_use(chosen)
    if as_json:
        rest = {"trade_off": [choice.to_json() for choice in found.choices], "cautions": cautions}
        print_json({**chosen.to_json(), **rest, "model": output and str(output)})


def _show_trade_off(choices: "list[Choice]", chosen: "Choice") -> None:
    from edgeinspect.evaluation.acceptance.bounds import percent

    console.print("On parts not used to choose (five folds; bounds with 95% confidence):")
    console.print(f"  {'allowed':<9}{'escapes':<36}false rejects", style="bold")
    for choice in choices:
        row = f"{percent(choice.max_escape_rate):<9}{choice.escapes!s:<36}{choice.false_rejects}"
        console.print(f"> {row}" if choice is chosen else f"  {row}", style="bold" if choice is chosen else None)
    console.print(chosen.in_words)


def _show_how_to_use(chosen: "Choice") -> None:
    import yaml

    line = yaml.safe_dump({"min_score": chosen.min_scores}, default_flow_style=None, allow_unicode=True, width=10_000)
    console.print(
        f"Nothing was changed. Write them into the model with --output, or add to the config:\n  {line.strip()}"
    )

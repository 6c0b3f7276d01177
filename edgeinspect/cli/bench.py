"""edgeinspect bench"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgeinspect.cli.options import (
    BackendOption,
    ConfigOption,
    IouOption,
    JsonOption,
    MinScoreOption,
    RecipeOption,
    TileOption,
    parse_size,
)
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.evaluation.bench import BenchResult


def command(
    models: Annotated[list[Path], typer.Argument(help="ONNX models or built engines. Several are compared.")],
    frame: Annotated[str, typer.Option(metavar="WIDTHxHEIGHT", help="The camera's frame.")] = "2592x2048",
    pixel_format: Annotated[str, typer.Option(help="A GenICam name.")] = "BayerRG8",
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", min=0.01, max=100_000, help="Pace the frames. Default: flat out.")
    ] = None,
    deadline_ms: Annotated[float | None, typer.Option(min=0.001, help="Default: one period of --rate.")] = None,
    seconds: Annotated[float, typer.Option(min=0.01, max=86_400, help="For each model.")] = 3,
    image: Annotated[Path | None, typer.Option(help="A picture to fill the frame with. Default: a pattern.")] = None,
    backend: BackendOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads. Default: every core, up to 8.")] = None,
    tile: TileOption = None,
    min_score: MinScoreOption = None,
    iou: IouOption = None,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure latency from frame to verdict, throughput, memory and energy."""
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.plans import prepare_plans
    from edgeinspect.config.recipe import RecipeConfig
    from edgeinspect.core.pixel_formats import pixel_format_named
    from edgeinspect.evaluation.bench import Workload, bench_each

    pixel_format_named(pixel_format)
    deadline_ms = deadline_ms or (1000 / rate if rate else None)
    workload = Workload(_frame_size(frame), pixel_format, seconds, rate, deadline_ms, image)
    options: dict[str, Any] = {"backend": backend, "threads": threads, "tile": tile, "min_score": min_score, "iou": iou}
    configs = [config_with(config, recipe, model=model, **options) for model in models]
    recipes = [each.recipe(recipe) for each in configs]
    if config is None and recipe is None:
        # The station's own rules and regions are for its model and camera, which these need not be.
        kept = {"model", *(name for name, value in options.items() if value is not None)}
        recipes = [RecipeConfig.model_validate(each.model_dump(include=kept)) for each in recipes]
    prepare_plans(recipes, console.print)

    pace = f"at {rate:g} Hz" if rate else "flat out"
    console.print(f"{frame} {pixel_format} frames, {pace}, for {seconds:g} s", style="dim")
    results = []
    for result in bench_each(recipes, workload, configs[0].energy):
        _show(result)
        results.append(result)
    if len(results) > 1:
        _compare(results)
    if as_json:
        reports = [result.to_json(workload) for result in results]
        print_json(reports if len(reports) > 1 else reports[0])


def _frame_size(text: str) -> tuple[int, int]:
    from edgeinspect.system.images import MAX_MEGAPIXELS

    size = parse_size(text)
    if isinstance(size, int) or size[0] * size[1] > MAX_MEGAPIXELS * 1e6:
        raise ConfigError(f"--frame takes WIDTHxHEIGHT, up to {MAX_MEGAPIXELS} megapixels, not '{text}'.")
    return size


def _show(result: "BenchResult") -> None:
    width, height = result.input_size
    console.print(f"\n{result.model}: {result.backend} {result.precision}, input {width}x{height}", style="bold")
    lines = {
        "latency": "  ".join(f"{name} {ms:.2f} ms" for name, ms in result.latency_ms.items()),
        "stages": "  ".join(f"{name} {ms:.2f}" for name, ms in result.stages_ms.items()),
        "network": f"{result.bare_network_ms:.2f} ms alone",
        "rate": f"{result.fps:.1f} frames/s, {result.frames} frames",
        "missed": None if result.missed_deadlines is None else f"{result.missed_deadlines} deadlines",
        "memory": f"{result.peak_memory_mib:.0f} MiB at most",
        "energy": result.energy.in_words,
    }
    for name, line in lines.items():
        if line:
            console.print(f"  {name:8} {line}")


def _compare(results: list["BenchResult"]) -> None:
    from rich import box
    from rich.table import Column, Table

    figures = ("p50 ms", "p99 ms", "frames/s", "MiB", "J/frame", "time")
    table = Table(
        Column("model", overflow="fold"),
        "engine",
        *(Column(name, justify="right") for name in figures),
        box=box.SIMPLE_HEAD,
    )
    fastest = min(result.latency_ms["p50"] for result in results)
    for result in results:
        p50, joules = result.latency_ms["p50"], result.energy.to_json()["j_per_part"]
        table.add_row(
            result.model,
            f"{result.backend} {result.precision}",
            f"{p50:.2f}",
            f"{result.latency_ms['p99']:.2f}",
            f"{result.fps:.1f}",
            f"{result.peak_memory_mib:.0f}",
            "-" if joules is None else f"{joules:.3f}",
            f"{p50 / fastest:.2f}x",
            style="bold" if p50 == fastest else None,
        )
    console.print(table)

"""edgeinspect build"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import AlignedConfigOption, JsonOption, TileOption
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ModelError

if TYPE_CHECKING:
    from edgeinspect.building.build import Build


def command(
    model: Annotated[Path, typer.Argument(help="An ONNX model.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: engines/MODEL.engine. A name that ends in .plan means TensorRT."),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="tensorrt, openvino, ncnn or onnxruntime. Default: try all that are installed.")
    ] = None,
    precision: Annotated[str | None, typer.Option(help="int8, bf16, fp16 or fp32. Default: try them all.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="Pictures of your parts, best with labels. Without them there is no INT8.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads. Default: try 1, 2, 4 and 8.")] = None,
    tile: TileOption = None,
    config: AlignedConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the fastest engine for this device that keeps the model's accuracy."""
    from edgeinspect.building.build import build_engine

    started = time.monotonic()

    def say(step: str) -> None:
        console.print(f"{time.monotonic() - started:4.0f} s  {step}", style="dim")

    build = build_engine(
        model,
        output,
        backend=backend,
        precision=precision,
        data=data,
        threads=threads,
        tile=tile,
        config=config,
        progress=say,
    )
    _show(build)
    if build.kept is None:
        raise ModelError(
            "No engine passed, so none was written. Fix the cause above, or leave out --backend and --precision."
        )
    console.print(f"Kept {build.kept.candidate}: {build.engine}", style="bold")
    if data is None and precision is None:
        console.print("With --data DIR it would also try INT8, which is often twice as fast.")
    if as_json:
        print_json(build.to_json())


def _show(build: "Build") -> None:
    from rich import box
    from rich.table import Column, Table

    figures = (Column(heading, justify="right") for heading in ("threads", "ms", "mAP50", "agrees"))
    table = Table("engine", *figures, "result", box=box.SIMPLE_HEAD)
    failures = []
    for trial in build.trials:
        judged = trial.judgement
        if judged and not trial.ms_by_threads:
            failures.append(f"{trial.candidate} failed: {judged.failure}")
            continue
        table.add_row(
            str(trial.candidate),
            "\n".join(f"{threads or 'GPU'}" for threads in trial.ms_by_threads),
            "\n".join(f"{ms:.2f}" for ms in trial.ms_by_threads.values()),
            f"{judged.map50:.4f}" if judged and judged.map50 is not None else "",
            f"{judged.agreement:.1%}" if judged and judged.agreement is not None else "",
            (judged.failure or "kept") if judged else "slower",
            style="bold" if trial is build.kept else None,
        )
    if table.rows:
        console.print(table)
        console.print(f"Times are p99, from picture to boxes. Judged by {build.judged_by}, and by the self-test.")
    for failure in failures:
        console.print(failure, style="yellow")

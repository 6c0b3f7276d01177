"""`edgeinspect train`: from labelled pictures to a model that runs."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from edgeinspect.cli.export import PicturesOption, parse_size, write_model
from edgeinspect.cli.options import JsonOption
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError, import_extra

if TYPE_CHECKING:
    from edgeinspect.training.history import Epoch
    from edgeinspect.training.trainer import Hooks

SECONDS_BY_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600}
# What may stand beside --resume. Everything else was fixed when the run began.
RESUME_OPTIONS = ("resume", "export", "pictures", "as_json")


def command(
    context: typer.Context,
    architecture: Annotated[
        str | None, typer.Argument(help="fast (the default), fast-n, fast-m, fast-l, gldd, bamboo, lfpd, yolov5s, ...")
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(help="A folder of labelled pictures, or its data.yaml. Further ones add to its training split."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The run's folder. Default: runs/ARCHITECTURE.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Default: 300, or as many as --time allows.")] = None,
    budget: Annotated[str | None, Option("--time", help="Fit the schedule to this long: 90s, 20m or 1.5h.")] = None,
    size: Annotated[str | None, Option(help="The input: WIDTHxHEIGHT, or its longer side. Multiples of 32.")] = None,
    crop: Annotated[int | None, Option(help="Train on squares of this many input pixels.")] = None,
    tile: Annotated[
        bool, Option("--tile", help="Keep large frames' resolution: train on crops, run in tiles.")
    ] = False,
    grey: Annotated[bool | None, Option("--grey/--colour", help="Default: grey if no picture has colour.")] = None,
    batch: Annotated[int, Option(help="Pictures a step on each device.")] = 16,
    weights: Annotated[Path | None, Option(help="Fine-tune this checkpoint, with its own recipe.")] = None,
    teacher: Annotated[Path | None, Option(help="Distil from this checkpoint of a larger model.")] = None,
    paper: Annotated[bool, Option("--paper", help="The papers' optimiser, loss and augmentation.")] = False,
    changes: Annotated[list[str] | None, Option("--set", help="A hyperparameter, such as flip_up_down=0.5.")] = None,
    seed: int = 0,
    device: Annotated[str | None, Option(help="cpu or cuda. Default: cuda if there is one.")] = None,
    resume: Annotated[Path | None, Option(help="Continue the run in this folder.")] = None,
    export: Annotated[bool, Option(help="End by writing model.onnx.")] = True,
    pictures: PicturesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a detector on labelled pictures, and export it."""
    from edgeinspect.training.settings import Hyperparameters, Settings, paper_hyperparameters

    began = time.monotonic()
    if resume:
        _refuse_other_options(context)
        with progress_display() as hooks:
            result = import_extra("edgeinspect.training.trainer", "train").resume(resume, hooks)
    else:
        if not data:
            raise ConfigError("Name the labelled pictures with --data, or a run to continue with --resume.")
        start = weights and import_extra("edgeinspect.training.checkpoints", "train").load_checkpoint(weights)
        name = start.network.architecture if start else architecture or "fast"
        if architecture not in (None, name):
            raise ConfigError(f"{weights} holds {name}, not {architecture}. Leave out the architecture.")
        recipe = paper_hyperparameters(name) if paper else start.hyperparameters if start else Hyperparameters()
        settings = Settings.checked(
            data=data[0],
            more_data=data[1:],
            output=output or unused_folder(Path("runs", name)),
            architecture=name,
            size=size and parse_size(size),
            crop=crop or (start.crop if start and not size else None),
            tiled=tile,
            grey=grey,
            epochs=epochs,
            time_s=budget and parse_duration_s(budget),
            batch=batch,
            seed=seed,
            device=device,
            teacher=teacher,
            hyperparameters=recipe.with_options(changes or ()),
        )
        with progress_display() as hooks:
            result = import_extra("edgeinspect.training.trainer", "train").train(settings, start, hooks)
    if int(os.environ.get("RANK", 0)) > 0:
        return
    best = result.best_epoch
    console.print(f"Kept epoch {best.number} of {len(result.history)} as {result.best}: {_accuracy(best)}")
    model = result.best.with_name("model.onnx") if export else None
    if model:
        write_model(result.best, model, pictures=pictures)
    if as_json:
        files = {"checkpoint": str(result.best), "model": model and str(model)}
        figures = {"epochs": len(result.history), "best_epoch": best.number, "seconds": time.monotonic() - began}
        print_json({**files, **figures, "map50": best.map50, "map50_95": best.map50_95})


def parse_duration_s(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h)\s*", text.lower())
    if not match or not float(match[1]):
        raise ConfigError(f"--time {text} is not a duration with its unit. Write it as 90s, 20m or 1.5h.")
    return float(match[1]) * SECONDS_BY_UNIT[match[2]]


def unused_folder(wanted: Path) -> Path:
    """`wanted`, or else the first of `wanted-2`, `wanted-3` ... that does not exist."""
    numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in count(2))
    return next(folder for folder in numbered if not folder.exists()) if wanted.exists() else wanted


@contextmanager
def progress_display() -> Iterator["Hooks"]:
    """A bar with the time left on a terminal, and a line for each validation anywhere."""
    from rich.progress import Progress

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1, visible=False)

        def on_epoch(epoch: "Epoch") -> None:
            if epoch.map50 is not None or epoch.number == 1:
                left_min = epoch.seconds * (1 / epoch.progress - 1) / 60
                losses = f"box loss {epoch.box_loss:.3f}, score loss {epoch.score_loss:.3f}"
                console.print(f"epoch {epoch.number}: {losses}{_accuracy(epoch, ', ')}; {left_min:.1f} min left")

        hooks = import_extra("edgeinspect.training.trainer", "train").Hooks
        yield hooks(on_step=lambda done: bar.update(task, completed=done, visible=True), on_epoch=on_epoch)


def _accuracy(epoch: "Epoch", before: str = "") -> str:
    return "" if epoch.map50 is None else f"{before}val mAP50 {epoch.map50:.3f}, mAP50-95 {epoch.map50_95:.3f}"


def _refuse_other_options(context: typer.Context) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name not in RESUME_OPTIONS and source and source.name == "COMMANDLINE":
            raise ConfigError(
                f"--resume continues a run with its own settings, so leave out {option.opts[0]}. "
                "To train on with other settings, start a new run with --weights."
            )

"""`edgeinspect train`: from labelled pictures to a model that runs."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgeinspect.app.training import export_model, train_model
from edgeinspect.cli.options import JsonOption, PicturesOption, parse_duration_s, parse_size
from edgeinspect.cli.progress import training_progress
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError, import_extra

# What may stand beside --resume. Everything else was fixed when the run began.
RESUME_OPTIONS = ("resume", "export", "pictures", "as_json")


def command(
    context: typer.Context,
    architecture: Annotated[
        str | None,
        typer.Argument(help="outline, fast, gldd, bamboo, lfpd, ... Default: outline, or fast if no part is good."),
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(help="A folder with good/, bad/ and masks/, or with labelled pictures. Further ones add to training."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The run's folder. Default: runs/fast, or runs/ARCHITECTURE.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Default: as many as --time allows, or as the network needs.")] = None,
    budget: Annotated[str | None, Option("--time", help="Fit the schedule to this long: 90s, 20m or 1.5h.")] = None,
    size: Annotated[str | None, Option(help="The input: WIDTHxHEIGHT, or its longer side. Multiples of 32.")] = None,
    crop: Annotated[int | None, Option(help="Train on squares of this many input pixels.")] = None,
    tile: Annotated[
        bool, Option("--tile", help="Keep large frames' resolution: train on crops, run in tiles.")
    ] = False,
    grey: Annotated[bool | None, Option("--grey/--colour", help="Default: grey if no picture has colour.")] = None,
    batch: Annotated[int | None, Option(help="Pictures a step on each device. Default: 16; 8 for outline.")] = None,
    weights: Annotated[Path | None, Option(help="Fine-tune this run, checkpoint or exported ONNX model.")] = None,
    teacher: Annotated[Path | None, Option(help="Distil from this larger box detector.")] = None,
    paper: Annotated[bool, Option("--paper", help="The papers' optimiser, loss and augmentation.")] = False,
    changes: Annotated[list[str] | None, Option("--set", help="A hyperparameter, such as flip_up_down=0.5.")] = None,
    seed: int = 0,
    device: Annotated[str | None, Option(help="cpu or cuda. Default: cuda if there is one.")] = None,
    resume: Annotated[Path | None, Option(help="Continue the run in this folder.")] = None,
    export: Annotated[bool, Option(help="End by writing model.onnx.")] = True,
    pictures: PicturesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a model on good and bad or labelled pictures, and export it."""
    began = time.monotonic()
    if resume:
        _refuse_other_options(context)
        with training_progress() as hooks:
            result = import_extra("edgeinspect.training.trainer", "train").resume(resume, hooks)
    elif data:
        sides, time_s = size and parse_size(size), budget and parse_duration_s(budget)
        with training_progress() as hooks:
            result = train_model(
                data,
                hooks,
                architecture=architecture,
                weights=weights,
                paper=paper,
                changes=changes or (),
                output=output,
                size=sides,
                crop=crop,
                tiled=tile,
                grey=grey,
                epochs=epochs,
                time_s=time_s,
                batch=batch,
                seed=seed,
                device=device,
                teacher=teacher,
            )
    else:
        raise ConfigError("Name the pictures with --data, or a run to continue with --resume.")
    if result.estimate is None:  # Of several processes, the first one reports.
        return
    best, unusable = result.best_epoch, result.unusable
    console.print(f"Kept epoch {best.number} of {len(result.history)} as {result.best}.\n{result.estimate}")
    model = result.best.with_name("model.onnx") if export else None
    if model:
        exported = export_model(result.best, model, pictures=pictures)
        unusable = exported.manifest.unusable
        console.print(str(exported))
    elif unusable:
        console.print(f"The model is not usable: {unusable}. With few bad parts, use `edgeinspect teach`.")
    if as_json:
        files = {"checkpoint": str(result.best), "model": model and str(model), "usable": not unusable}
        figures = {"epochs": len(result.history), "best_epoch": best.number, "seconds": time.monotonic() - began}
        print_json({**files, **figures, **result.estimate.to_json()})


def _refuse_other_options(context: typer.Context) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name not in RESUME_OPTIONS and source and source.name == "COMMANDLINE":
            raise ConfigError(
                f"--resume continues a run with its own settings, so leave out {option.opts[0]}. "
                "To train on with other settings, start a new run with --weights."
            )

"""`edgeinspect compress`: a smaller, faster model with what accuracy can be kept."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from edgeinspect.app.training import export_model, unused_folder
from edgeinspect.cli.options import JsonOption, PicturesOption, parse_duration_s
from edgeinspect.cli.progress import training_progress
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError, import_extra

if TYPE_CHECKING:
    from edgeinspect.training.compression.report import Report

DEFAULT_EPOCHS = 100
DEFAULT_SPEED_UP = 1.5
VALIDATIONS_PER_STAGE = 4
METHOD_HELP = "l1, lamp, slim, group-slim, group-norm, group-sl, growing-reg or group-taylor."


def command(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a run's folder for its best.pt.")],
    data: Annotated[list[Path] | None, Option(help="Labelled pictures. Default: those it was trained on.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A new folder. Default: runs/ARCHITECTURE-compressed.")
    ] = None,
    target_ms: Annotated[float | None, Option(help="Prune until the network takes this long on this device.")] = None,
    speed_up: Annotated[float | None, Option(help="Prune until it is this many times faster. Default: 1.5.")] = None,
    parameters: Annotated[float | None, Option(help="Prune until this share of them is left, such as 0.5.")] = None,
    qat: Annotated[bool, Option("--qat", help="Fine-tune for INT8. Given alone, nothing is pruned.")] = False,
    method: Annotated[str, Option(help=METHOD_HELP)] = "group-norm",
    stages: Annotated[int, Option(min=1, max=20, help="Rounds of pruning and recovery; each is a point.")] = 3,
    teacher: Annotated[Path | None, Option(help="Distil from this checkpoint. Default: the unpruned one.")] = None,
    epochs: Annotated[int | None, Option(help="For all stages together. Default: 100, or what --time allows.")] = None,
    budget: Annotated[str | None, Option("--time", help="Fit all training to this long: 90s, 20m or 1.5h.")] = None,
    backend: Annotated[str | None, Option(help="Measure on this back end. Default: the CPU's fastest.")] = None,
    precision: Annotated[str | None, Option(help="Measure at this precision. Default: int8, if it has it.")] = None,
    crop: Annotated[int | None, Option(help="Train on squares of this many input pixels. Default: as before.")] = None,
    batch: Annotated[int, Option(help="Pictures a step.")] = 16,
    changes: Annotated[
        list[str] | None, Option("--set", help="Change one of the checkpoint's hyperparameters.")
    ] = None,
    seed: int = 0,
    device: Annotated[str | None, Option(help="Train on cpu or cuda. Default: cuda if there is one.")] = None,
    pictures: PicturesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Prune a checkpoint to a measured time, recover its accuracy by distillation, and tune it for INT8."""
    _check_goal(target_ms, speed_up, parameters)
    if not (target_ms or speed_up or parameters or qat):
        speed_up = DEFAULT_SPEED_UP
    compressing = import_extra("edgeinspect.training.compression.compress", "train")
    from edgeinspect.evaluation.datasets import load_together
    from edgeinspect.training.checkpoints import BEST, checkpoint_file, load_checkpoint
    from edgeinspect.training.compression.engines import engine_kind
    from edgeinspect.training.compression.tuning import Tuner
    from edgeinspect.training.settings import OUTLINE, Settings

    source = checkpoint_file(checkpoint)
    original = load_checkpoint(source)
    if original.network.architecture == OUTLINE:
        raise ConfigError(
            f"{source} holds `outline`, and only box detectors are pruned. Make it faster with `edgeinspect build` or "
            "a smaller --size, or train a box detector: edgeinspect train fast --data DIR"
        )
    trained_on = [original.data, *original.more_data] if original.data else []
    if not data and not (trained_on and all(path.exists() for path in trained_on)):
        raise ConfigError(f"The pictures that {source} was trained on are not where they were. Name them with --data.")
    first, *more = data or trained_on
    settings = Settings.checked(
        data=first,
        more_data=more,
        output=output or unused_folder(Path("runs", f"{original.network.architecture}-compressed")),
        crop=crop or original.crop,
        epochs=DEFAULT_EPOCHS if epochs is None and not budget else epochs,
        time_s=budget and parse_duration_s(budget),
        batch=batch,
        validations=VALIDATIONS_PER_STAGE,
        seed=seed,
        device=device,
        teacher=teacher or source,
        hyperparameters=original.hyperparameters.with_options(changes or ()),
    )
    goal = compressing.Goal(target_ms, speed_up, parameters, method.lower(), stages, qat)
    kind = engine_kind(backend, precision and precision.lower())
    dataset = load_together(settings.data, *settings.more_data).with_whole_parts()
    console.print(dataset.report())
    with training_progress() as hooks:
        report = compressing.compress(source, original, goal, kind, Tuner(settings, dataset, hooks))
    _show(report, settings.output)
    model = settings.output / "model.onnx"
    console.print(str(export_model(settings.output / BEST, model, data=settings.data, pictures=pictures)))
    if as_json:
        print_json({"checkpoint": str(settings.output / BEST), "model": str(model), **report.to_json()})
    if not report.reached_goal:
        console.print("! Nothing was left to cut before the goal was met. This is the narrowest.", style="yellow")
        raise typer.Exit(1)


def _check_goal(target_ms: float | None, speed_up: float | None, parameters: float | None) -> None:
    if sum(limit is not None for limit in (target_ms, speed_up, parameters)) > 1:
        raise ConfigError("Give only one of --target-ms, --speed-up and --parameters.")
    if target_ms is not None and not target_ms > 0:
        raise ConfigError(f"--target-ms must be above 0, not {target_ms:g}.")
    if speed_up is not None and not speed_up > 1:
        raise ConfigError(f"--speed-up must be above 1, not {speed_up:g}. Twice as fast is 2.")
    if parameters is not None and not 0 < parameters < 1:
        raise ConfigError(f"--parameters is the share to keep, between 0 and 1, not {parameters:g}. Half is 0.5.")


def _show(report: "Report", folder: Path) -> None:
    from rich import box
    from rich.table import Column, Table

    headings = (Column(text, justify="right") for text in ("parameters", "GFLOPs", "ms", "mAP50", "mAP50-95"))
    table = Table(report.engine, *headings, box=box.SIMPLE_HEAD)
    for point in report.points:
        sizes = f"{point.parameters:,}", f"{point.gflops:.2f}", f"{point.network_ms:.2f}"
        table.add_row(point.name, *sizes, f"{point.map50:.3f}", f"{point.map50_95:.3f}")
    console.print(table)
    original, kept = report.points[0], report.kept
    console.print(
        f"Kept {kept.name}: {original.network_ms / kept.network_ms:.2f} times the speed, "
        f"and {kept.map50 - original.map50:+.3f} mAP50. Every stage and tradeoff.png are in {folder}."
    )

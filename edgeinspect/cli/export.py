"""`edgeinspect export`: a checkpoint becomes an ONNX model."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.terminal import console
from edgeinspect.errors import ConfigError, import_extra

PicturesOption = Annotated[
    bool,
    typer.Option(
        "--pictures/--no-pictures",
        help="Store up to four training pictures in the model for its self-test. Without, a synthetic one alone.",
    ),
]


def command(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a run's folder for its best.pt.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: beside the checkpoint.")] = None,
    frame: Annotated[str | None, typer.Option(help="Shape the input like this WIDTHxHEIGHT camera frame.")] = None,
    size: Annotated[str | None, typer.Option(help="The input's WIDTHxHEIGHT. Default: as trained.")] = None,
    data: Annotated[Path | None, typer.Option(help="Where the training data lies now, if it has moved.")] = None,
    iou: Annotated[float | None, typer.Option(min=0, max=1, help="The overlap for NMS. Default: 0.45.")] = None,
    mirrors: Annotated[
        bool, typer.Option("--mirrors", help="Average over the flips that it was trained with: surer, and slower.")
    ] = False,
    pictures: PicturesOption = True,
) -> None:
    """Export a checkpoint as an ONNX model that carries its classes, thresholds and self-test."""
    if frame and size:
        raise ConfigError("Give --frame or --size, not both.")
    checkpoint = import_extra("edgeinspect.training.checkpoints", "train").checkpoint_file(checkpoint)
    output = output or checkpoint.with_suffix(".onnx")
    if output.suffix.lower() != ".onnx":
        raise ConfigError(f"The model's name must end in .onnx, and {output} does not.")
    write_model(
        checkpoint, output, frame=_pair(frame), size=_pair(size), data=data, iou=iou, mirrors=mirrors, pictures=pictures
    )


def write_model(
    checkpoint_path: Path,
    output: Path,
    *,
    frame: tuple[int, int] | None = None,
    size: tuple[int, int] | None = None,
    data: Path | None = None,
    iou: float | None = None,
    mirrors: bool = False,
    pictures: bool = True,
) -> None:
    exporting = import_extra("edgeinspect.training.export", "train")
    from edgeinspect.evaluation.datasets import load_dataset
    from edgeinspect.manifest import DEFAULT_IOU
    from edgeinspect.training.checkpoints import load_checkpoint
    from edgeinspect.training.starting_point import shaped_like

    checkpoint = load_checkpoint(checkpoint_path)
    if frame and not checkpoint.input.tiled:
        size = shaped_like(frame, max(checkpoint.input.width, checkpoint.input.height))
    if data is None and checkpoint.data and checkpoint.data.exists():
        data = checkpoint.data
    if data is None:
        console.print("The training data is not where it was. Name it with --data to choose thresholds on it.")
    dataset = data and load_dataset(data).for_classes(checkpoint.network.classes)
    samples = dataset.splits["train"] if dataset and pictures else ()
    manifest = exporting.export(
        checkpoint, output, size, samples, dataset, DEFAULT_IOU if iou is None else iou, mirrors
    )
    console.print(
        f"Wrote {output}: input {manifest.input.width}x{manifest.input.height}, checked against PyTorch. "
        f"Its self-test holds a synthetic picture and {len(manifest.picture_samples)} of the training pictures.\n"
        f"Next: edgeinspect run PICTURES --model {output}"
    )


def parse_size(text: str) -> tuple[int, int] | int:
    """WIDTHxHEIGHT, or one number."""
    match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[x\u00d7]\s*([1-9]\d*)\s*)?", text.lower())
    if not match:
        raise ConfigError(f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 640x512.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _pair(text: str | None) -> tuple[int, int] | None:
    size = parse_size(text) if text else None
    return (size, size) if isinstance(size, int) else size

"""`edgeinspect export`: a checkpoint becomes an ONNX model."""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.app.training import copy_with_appearance, export_model
from edgeinspect.cli.options import PicturesOption, parse_size
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError, import_extra


def command(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, a run's folder for its best.pt, or an ONNX model.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: beside the checkpoint.")] = None,
    frame: Annotated[str | None, typer.Option(help="Shape the input like this WIDTHxHEIGHT camera frame.")] = None,
    size: Annotated[str | None, typer.Option(help="The input's WIDTHxHEIGHT. Default: as trained.")] = None,
    data: Annotated[Path | None, typer.Option(help="Where the training data lies now, if it has moved.")] = None,
    iou: Annotated[float | None, typer.Option(min=0, max=1, help="The overlap for NMS. Default: 0.45.")] = None,
    mirrors: Annotated[
        bool, typer.Option("--mirrors", help="Average over the flips that it was trained with: surer, and slower.")
    ] = False,
    pictures: PicturesOption = False,
) -> None:
    """Export a checkpoint as an ONNX model that carries its classes, thresholds and self-test.

    Given an ONNX model and --data, it writes a copy that knows what those parts look like. That needs no PyTorch.
    """
    if checkpoint.suffix.lower() == ".onnx":
        if data is None or output is None or frame or size or iou is not None or mirrors:
            raise ConfigError(
                f"{checkpoint} is exported already. To add what its parts look like, give only --data DIR and -o FILE."
            )
        read = copy_with_appearance(checkpoint, _onnx_name(output), data, keep_pictures=pictures)
        console.print(f"Wrote {output}, which knows what its parts look like from {read} pictures.")
        return
    if frame and size:
        raise ConfigError("Give --frame or --size, not both.")
    checkpoint = import_extra("edgeinspect.training.checkpoints", "train").checkpoint_file(checkpoint)
    output = _onnx_name(output or checkpoint.with_suffix(".onnx"))
    exported = export_model(
        checkpoint, output, frame=_pair(frame), size=_pair(size), data=data, iou=iou, mirrors=mirrors, pictures=pictures
    )
    console.print(str(exported))


def _onnx_name(output: Path) -> Path:
    if output.suffix.lower() != ".onnx":
        raise ConfigError(f"The model's name must end in .onnx, and {output} does not.")
    return output


def _pair(text: str | None) -> tuple[int, int] | None:
    size = parse_size(text) if text else None
    return (size, size) if isinstance(size, int) else size

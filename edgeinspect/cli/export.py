"""`edgeinspect export`: a checkpoint becomes an ONNX model."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError, import_extra

PicturesOption = Annotated[
    bool,
    typer.Option(
        "--pictures/--no-pictures",
        help="Store up to four training pictures in the model for its self-test. Anyone with the model can see them.",
    ),
]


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
        _write_with_appearance(checkpoint, _onnx_name(output), data, pictures)
        return
    if frame and size:
        raise ConfigError("Give --frame or --size, not both.")
    checkpoint = import_extra("edgeinspect.training.checkpoints", "train").checkpoint_file(checkpoint)
    output = _onnx_name(output or checkpoint.with_suffix(".onnx"))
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
    pictures: bool = False,
) -> None:
    exporting = import_extra("edgeinspect.training.export", "train")
    from edgeinspect.core.manifest import DEFAULT_IOU
    from edgeinspect.evaluation.datasets import load_dataset
    from edgeinspect.training.checkpoints import load_checkpoint
    from edgeinspect.training.starting_point import shaped_like

    checkpoint = load_checkpoint(checkpoint_path)
    if frame and not checkpoint.input.tiled:
        size = shaped_like(frame, max(checkpoint.input.width, checkpoint.input.height))
    if data is None and checkpoint.data and checkpoint.data.exists():
        data = checkpoint.data
    if data is None:
        console.print(
            "The training data is not where it was, so the model cannot learn its thresholds or what its parts look "
            "like, which it needs to drive a line. Name the data with --data."
        )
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


def _onnx_name(output: Path) -> Path:
    if output.suffix.lower() != ".onnx":
        raise ConfigError(f"The model's name must end in .onnx, and {output} does not.")
    return output


def _write_with_appearance(model: Path, output: Path, data: Path, keep_pictures: bool) -> None:
    import onnx

    from edgeinspect.evaluation.datasets import load_dataset
    from edgeinspect.evaluation.runs import read_pictures
    from edgeinspect.inference.description import manifest_of
    from edgeinspect.inference.learn_appearance import evenly_chosen, store_appearance
    from edgeinspect.inference.model_file import open_model
    from edgeinspect.inference.samples import record_samples
    from edgeinspect.system.atomic_files import replacing

    manifest, dataset = manifest_of(open_model(model)), load_dataset(data)
    images = dataset.splits["train"] if "train" in dataset.given else dataset.images
    with replacing(output) as scratch:
        scratch.write_bytes(onnx.load(model).SerializeToString())
        appearance = store_appearance(scratch, read_pictures(evenly_chosen(images)))
        if manifest and manifest.picture_samples and not keep_pictures:
            record_samples(scratch)
    console.print(f"Wrote {output}, which knows what its parts look like from {appearance.pictures} pictures.")


def parse_size(text: str) -> tuple[int, int] | int:
    """WIDTHxHEIGHT, or one number."""
    match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[x\u00d7]\s*([1-9]\d*)\s*)?", text.lower())
    if not match:
        raise ConfigError(f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 640x512.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _pair(text: str | None) -> tuple[int, int] | None:
    size = parse_size(text) if text else None
    return (size, size) if isinstance(size, int) else size

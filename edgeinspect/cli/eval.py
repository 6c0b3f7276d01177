"""edgeinspect eval"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import AlignedConfigOption, BackendOption, JsonOption, TileOption
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import DataError

if TYPE_CHECKING:
    from edgeinspect.evaluation.model_report import ModelReport


def command(
    model: Annotated[Path, typer.Argument(help="An ONNX model or a built engine.")],
    data: Annotated[Path, typer.Option(help="Labelled images: YOLO, VOC, COCO, CVAT, Label Studio, LabelMe or masks.")],
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: val, or all of a folder without splits.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder for the charts. Default: runs/eval/MODEL.")
    ] = None,
    charts: Annotated[bool, typer.Option(help="Write curves, a confusion matrix and the worst misses.")] = True,
    min_score: Annotated[
        float | None, typer.Option(help="Where precision and recall are read. Default: the model's own.")
    ] = None,
    iou: Annotated[float | None, typer.Option(help="The overlap for NMS. Default: the model's own.")] = None,
    tile: TileOption = None,
    backend: BackendOption = None,
    config: AlignedConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on labelled images: precision, recall and mAP for each class."""
    from rich.progress import Progress

    from edgeinspect.evaluation.as_taught import as_taught
    from edgeinspect.evaluation.datasets import load_dataset
    from edgeinspect.evaluation.datasets.picture_marks import marked
    from edgeinspect.evaluation.model_report import ModelReport
    from edgeinspect.evaluation.runs import read_pictures, run_detector
    from edgeinspect.inference.detector import Detector

    found = load_dataset(data)
    with (
        Detector(model, backend=backend, min_score=min_score, iou=iou, tile=tile) as detector,
        as_taught(detector, config) as aligned,
    ):
        dataset = found.for_classes(detector.classes)
        split = split or dataset.split_to_score(detector.manifest.trained_on if detector.manifest else "")
        images = dataset.with_unboxed().select(split)
        for finding in found.findings:
            if finding.kind != "unused_classes":
                console.print(f"! {finding}", style="yellow")
        if seen := detector.manifest and marked(detector.manifest.trained_pictures, images):
            console.print(
                f"! The model was trained on {len(seen)} of these pictures, so they flatter it.", style="yellow"
            )
        images = aligned(images)
        if not any(len(image.xyxy) for image in images):
            raise DataError(
                f"None of the {len(images)} images ({split}) in {data} has a labelled box. Add the labels, "
                "or count escapes and false rejects with `edgeinspect validate`."
            )
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Detecting", total=len(images))
            run = run_detector(detector, read_pictures(images), lambda count: progress.advance(task, count))
        about = {"model": str(model), "backend": detector.backend, "engine_precision": detector.precision}
        report = ModelReport({**about, "data": str(data), "split": split}, dataset.classes, images, run)
        console.print(f"{model} ({detector.backend}, {detector.precision}) on {len(images)} images of {data} ({split})")
        _show(report)
        folder = output or Path("runs/eval") / model.stem
        if charts:
            report.write(folder)
            console.print(f"Curves, confusion matrix and worst misses: {folder}")
    if as_json:
        print_json({**report.to_json(), "charts": str(folder) if charts else None})


def _show(report: "ModelReport") -> None:
    from rich import box
    from rich.table import Column, Table

    headings = ("boxes", "precision", "recall", "mAP50", "mAP50-95", "min score")
    table = Table(
        Column("class", overflow="fold"), *(Column(text, justify="right") for text in headings), box=box.SIMPLE_HEAD
    )
    scores = report.scores
    labelled = [scored for scored in scores.classes if scored.boxes]
    for scored in labelled:
        figures = (scored.precision, scored.recall, scored.ap50, scored.ap50_95, scored.min_score)
        table.add_row(scored.name, str(scored.boxes), *(f"{figure:.3f}" for figure in figures))
    means = (f"{mean:.3f}" for mean in (scores.precision, scores.recall, scores.map50, scores.map50_95))
    table.add_row("all", str(sum(scored.boxes for scored in labelled)), *means, style="bold")
    console.print(table)
    if unknown := [scored.name for scored in labelled if scored.name not in report.run.min_scores]:
        console.print(f"! The model has no class {', '.join(map(repr, unknown))}: each scores 0.", style="yellow")
    console.print(
        "Nothing was found on {bad_with_nothing_found} of {bad} bad parts, "
        "and something on {good_with_a_detection} of {good} good parts.".format(**report.parts)
    )

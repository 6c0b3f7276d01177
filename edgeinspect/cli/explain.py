"""`edgeinspect explain`: heat maps of where a model looks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import MinScoreOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError, ImageError, import_extra

if TYPE_CHECKING:
    from edgeinspect.evaluation.heat_maps import Explainer


def command(
    model: Annotated[
        Path, typer.Argument(help="A run or checkpoint for Grad-CAM, or an ONNX model or engine for score maps.")
    ],
    paths: Annotated[list[Path], typer.Argument(help="Pictures, or folders of them.", exists=True)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new or empty folder. Default: runs/explain.")
    ] = None,
    only_class: Annotated[str | None, typer.Option("--class", help="Explain this class alone.")] = None,
    min_score: MinScoreOption = None,
) -> None:
    """Draw a heat map for each picture, to see what the model responds to."""
    from edgeinspect.app.training import unused_folder
    from edgeinspect.evaluation.score_maps import ScoreMaps
    from edgeinspect.system.images import find_images, make_report_folder

    files = [file for path in paths for file in (find_images(path) if path.is_dir() else [path])]
    if not files:
        raise ConfigError(f"There are no pictures in {', '.join(map(str, paths))}.")
    if output and output.exists() and any(output.iterdir()):
        raise ConfigError(f"{output} is not empty, and heat maps must not mix with pictures of parts. Choose another.")
    is_checkpoint = model.suffix.lower() == ".pt" or model.is_dir()
    kind = import_extra("edgeinspect.training.explain", "train").explainer_for if is_checkpoint else ScoreMaps
    explainer = kind(model, only_class, min_score)
    folder = make_report_folder(output or unused_folder(Path("runs", "explain")))
    # Numbered, because pictures in different folders may share a name.
    drawn = sum(_draw(file, explainer, folder / f"{n:04}-{file.stem}.png") for n, file in enumerate(files, 1))
    console.print(f"Wrote {drawn} {'Grad-CAM' if explainer.relative else 'score'} map(s) to {folder}.")
    if drawn < len(files):
        raise typer.Exit(1)


def _draw(file: Path, explainer: "Explainer", target: Path) -> bool:
    import cv2

    from edgeinspect.evaluation.heat_maps import explain, side_by_side
    from edgeinspect.system.images import read_picture

    try:
        picture = read_picture(file)
        explanation = explain(picture, explainer)
    except ImageError as error:
        console.print(f"! {file}: {error}", style="yellow")
        return False
    target.write_bytes(cv2.imencode(".png", side_by_side(picture, explanation))[1].tobytes())
    found = len(explanation.detections)
    blank = ", so its map is blank; a lower --min-score shows near misses" if explainer.relative and not found else ""
    console.print(f"{file}: {found} found{blank}")
    return True

"""`edgeinspect render`: a labelled data set of rendered parts."""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import parse_size


def command(
    kind: Annotated[str, typer.Argument(help="cylinder or bamboo.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(min=1, help="Parts in all: 80% train, 10% val, 10% test.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="Sets with different seeds share no part.")] = 0,
    size: Annotated[str | None, typer.Option(help="WIDTHxHEIGHT. Default: 1296x1024, or 1280x512 for bamboo.")] = None,
    bad_share: Annotated[float, typer.Option(min=0, max=1, help="The share of parts that have defects.")] = 0.75,
) -> None:
    """Write rendered cylinders or bamboo strips, with exact labels, as a YOLO data set."""
    from rich.progress import track

    from edgeinspect.cli.terminal import console
    from edgeinspect.evaluation.rendered_dataset import write_rendered_dataset

    pixels = parse_size(size) if size else None
    if isinstance(pixels, int):
        raise typer.BadParameter("give WIDTHxHEIGHT, such as 640x512", param_hint="--size")
    pictures = write_rendered_dataset(kind, output, count, seed=seed, size=pixels, bad_share=bad_share)
    written = sum(1 for _ in track(pictures, "Rendering", total=count, console=console, transient=True))
    console.print(f"Wrote {written} rendered parts to {output}. Next: edgeinspect train --data {output}")

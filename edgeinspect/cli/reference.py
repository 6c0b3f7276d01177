"""edgeinspect reference"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import CameraOption, ConfigOption, RecipeOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ImageError


def command(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Default: take pictures now.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("reference.yaml"),
    count: Annotated[int, typer.Option(min=1, help="Pictures to take from each camera.")] = 20,
    empty: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Only save one picture, of the empty belt, for presence.")
    ] = None,
    camera: CameraOption = None,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Record what usable pictures look like, so that a dim lamp, glare or lost focus is noticed."""
    from PIL import Image

    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.snapshots import take_pictures
    from edgeinspect.config.parsing import write_section
    from edgeinspect.config.picture import ANY_CAMERA, PictureReference
    from edgeinspect.decision.picture_checks import PictureCheck, limits_around

    pictures = take_pictures(config_with(config, recipe, camera=camera).recipe(), paths or [], count)
    if empty:
        Image.fromarray(next(pictures)[1].to_bgr()[..., ::-1]).save(empty, "PNG")
        console.print(f"Add to the config:  part: {{presence: {{empty: {empty}}}}}")
        return
    measured = defaultdict(list)
    for number, (name, picture) in enumerate(pictures, 1):
        stats, fault = PictureCheck()(picture)
        if fault:
            raise ImageError(f"Picture {number} is no reference: {fault}.")
        measured[name or ANY_CAMERA].append(stats)
    reference = PictureReference(cameras={name: limits_around(stats) for name, stats in measured.items()})
    write_section(
        reference, output, "Made by `edgeinspect reference`: the limits of a usable picture. You may edit them."
    )
    for name, limits in reference.cameras.items():
        console.print(f"{name} ({len(measured[name])} pictures): {limits}")
    console.print(f"Add to the config:  picture: {{reference: {output}}}")

"""edgeinspect teach"""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import JsonOption, RecipeOption
from edgeinspect.cli.progress import progress_bar
from edgeinspect.cli.terminal import console, print_json
from edgeinspect.core.errors import ConfigError


def command(
    good: Annotated[Path | None, typer.Option(help="Pictures of good parts: five or more, best about 50.")] = None,
    bad: Annotated[Path | None, typer.Option(help="Pictures of bad parts, if any. Subfolders name classes.")] = None,
    masks: Annotated[Path | None, typer.Option(help="Masks of the bad pictures, with the same stems.")] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="A model many times as fast, which misses fainter defects.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The ONNX file. With --download, a folder to copy to.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Crop, mask and align the pictures as this config's recipe does.")
    ] = None,
    recipe: RecipeOption = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch the backbones, to work offline later.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a model from good pictures, and any bad ones. It needs no boxes and no tuning."""
    if download:
        from edgeinspect.teaching.backbones import fetch_all

        paths = fetch_all(None if good else output)
        console.print("\n".join(["The backbones are here:", *(f"  {path}" for path in paths)]))
        if good is None:
            if as_json:
                print_json({"backbones": list(map(str, paths))})
            return
    if good is None or output is None:
        raise ConfigError("Name the good pictures and the model to write: edgeinspect teach --good DIR -o MODEL.onnx")
    from edgeinspect.app.teaching import teach_from_folders
    from edgeinspect.config.loading import load_config

    settings = load_config(config).recipe(recipe) if config or recipe else None
    with progress_bar("Teaching") as progress:
        report = teach_from_folders(good, output, bad=bad, masks=masks, fast=fast, config=settings, progress=progress)
    console.print(str(report))
    if as_json:
        print_json(report.to_json())

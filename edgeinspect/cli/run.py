"""edgeinspect run"""

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import (
    BackendOption,
    CameraOption,
    ConfigOption,
    GroupByOption,
    IouOption,
    JsonOption,
    MaxPartsOption,
    MinScoreOption,
    ModelOption,
    PixelFormatOption,
    PortOption,
    RecipeOption,
    TileOption,
    ViewsOption,
)
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError

if TYPE_CHECKING:
    from edgeinspect.config.loading import Config


def command(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Images, folders or videos.")] = None,
    camera: CameraOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    recipe: RecipeOption = None,
    backend: BackendOption = None,
    min_score: MinScoreOption = None,
    iou: IouOption = None,
    tile: TileOption = None,
    group_by: GroupByOption = None,
    views: ViewsOption = None,
    pixel_format: PixelFormatOption = None,
    max_parts: MaxPartsOption = None,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save pictures with their boxes here.")] = None,
    port: PortOption = None,
    as_json: JsonOption = False,
) -> None:
    """Inspect image files, folders, a video or a camera."""
    gc.disable()  # Until the station is up: imports make many objects and no garbage.
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.plans import prepare_plans
    from edgeinspect.cli.serving import serve
    from edgeinspect.config.page import PageConfig
    from edgeinspect.sources.files import is_video

    if paths and camera:
        raise ConfigError("Give files or --camera, not both.")
    if pixel_format and not paths:
        raise ConfigError("--pixel-format is for files. Set a camera's in the config, as camera.pixel_format.")
    for path in paths or ():
        if save and path.is_dir() and save.resolve().is_relative_to(path.resolve()):
            raise ConfigError(f"{save} lies in {path}, so its pictures would be inspected too. Save them elsewhere.")

    def load() -> "Config":
        loaded = config_with(
            config,
            recipe,
            stills=not all(map(is_video, paths or ())),
            camera=camera,
            model=model,
            backend=backend,
            min_score=min_score,
            iou=iou,
            tile=tile,
            views=views,
            group_by=group_by,
            pixel_format=pixel_format,
        )
        if port is not None:
            return replace(loaded, page=(loaded.page or PageConfig()).model_copy(update={"port": port}))
        # The station that the config describes may be live, and hold the page's port.
        return replace(loaded, page=None) if paths else loaded

    first = [load()]
    # Files need only the recipe that starts, and a line may change to any. A reload builds nothing: the GPU is in use.
    prepare_plans([first[0].recipe()], console.print, for_later=() if paths else first[0].recipes)
    raise typer.Exit(
        serve(
            lambda: first.pop() if first else load(),
            paths or (),
            max_parts=max_parts,
            as_json=as_json,
            save=save,
            recipe_option=recipe,
        )
    )

"""Applies a command's options to the config."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeinspect.config.camera_logins import set_passwords_aside
from edgeinspect.config.loading import Config, load_config
from edgeinspect.config.parsing import parse_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError, SettingError

_FILE_OPTIONS = {"views": "part__views", "group_by": "files__group_by", "pixel_format": "files__pixel_format"}


def config_with(path: Path | None, recipe_number: int | None = None, *, stills: bool = True, **options: Any) -> Config:
    """Loads the config, to start on that recipe.

    Options are keys of a recipe, with `__` for a step down. Those that are None are ignored.
    `camera` is a device's name, and `tile` is true or false. `views`, `group_by` and `pixel_format` go by those names.
    `stills` says that image files will be read, rather than a camera or videos.
    """
    config = load_config(path)
    recipe = config.recipe(recipe_number)
    values = recipe.model_dump(by_alias=True, exclude_unset=True)
    given = {_FILE_OPTIONS.get(key, key): value for key, value in options.items() if value is not None}
    if camera := given.pop("camera", None):
        given["cameras"] = _cameras_with(values.get("cameras", ()), camera)
    if given.get("tile") and recipe.tile:
        del given["tile"]
    for key, value in given.items():
        section, _, name = key.rpartition("__")
        (values.setdefault(section, {}) if section else values)[name] = value
    try:
        changed = parse_section(RecipeConfig, values, Path()) if given else recipe
    except SettingError as error:
        key = next((step for step in reversed(error.path) if isinstance(step, str)), "")
        raise ConfigError(f"The options do not fit: {key}: {error}") from None
    # Or else each view of a part would pass for a part.
    if stills and given.get("part__views", 1) > 1 and changed.files.group_by == "file":
        raise ConfigError("--views needs to know which files are one part. Add --group-by folder or name.")
    recipes = tuple(changed if other is recipe else other for other in config.recipes)
    return replace(config, recipes=recipes, start_recipe=recipe.number)


def _cameras_with(configured: Sequence[dict[str, Any]], device: str) -> Sequence[dict[str, Any]]:
    """Moves the config's only camera to this device. Several stay as they are: a part needs the views of all."""
    if len(configured) < 2:
        return [{**(configured[0] if configured else {}), "device": device}]
    devices = [camera.get("device", "basler0") for camera in configured]
    if (device := set_passwords_aside(device)) not in devices:
        raise ConfigError(f"The config has no settings for {device}. Its cameras are {', '.join(devices)}.")
    return configured

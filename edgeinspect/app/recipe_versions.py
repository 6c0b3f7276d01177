"""Lists the versions of a recipe that have been live, and goes back to one."""

from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from edgeinspect.app.recipe_drafts import Reload, apply_changes
from edgeinspect.config.archive import FOLDER_NAME, short_checksum
from edgeinspect.config.loading import load_config
from edgeinspect.config.parsing import read_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.system.station_files import locked


@dataclass(frozen=True, slots=True)
class Version:
    checksum: str
    """These are the first eight digits, as `as_run` takes them."""
    name: str
    last_used: datetime
    settings: dict[str, Any]


def versions(config_path: Path, number: int) -> list[Version]:
    """Returns the archived versions, the one used last first. A station without records keeps none."""
    records = load_config(config_path).records if config_path.exists() else None
    found = []
    for path in (records.folder / FOLDER_NAME).glob("*.yaml") if records else ():
        try:
            recipe, used = read_section(RecipeConfig, path), path.stat().st_mtime
        except (ConfigError, OSError):  # A damaged version must not hide the others.
            continue
        if recipe.number == number:
            settings = recipe.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            found.append(Version(path.stem, recipe.name, datetime.fromtimestamp(used, timezone.utc), settings))
    return sorted(found, key=lambda version: version.last_used, reverse=True)


def go_back(config_path: Path, number: int, checksum: str, by: Actor, reload: Reload | None = None) -> RecipeInfo:
    """Sets `as_run` in the config, if that version passes its self-test. A draft of the recipe is left as it is."""
    with locked(config_path):
        load_config(config_path).recipe(number)
        return apply_changes(config_path, number, {"as_run": short_checksum(checksum)}, by, reload)

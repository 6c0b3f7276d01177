"""Loads archived recipes. The station keeps each recipe that has run among its records, as a config of its own."""

from contextlib import suppress
from pathlib import Path

from edgeinspect.config.parsing import read_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.errors import SettingError

FOLDER_NAME = "recipes"
_CHOICES_SHOWN = 8


def short_checksum(checksum: str) -> str:
    return checksum[:8].lower()


def archived_path(records_folder: Path, checksum: str) -> Path:
    return records_folder / FOLDER_NAME / f"{short_checksum(checksum)}.yaml"


def as_it_ran(recipe: RecipeConfig, checksum: str, records: RecordsConfig | None) -> RecipeConfig:
    """Returns the archived recipe that takes the place of this one."""
    if records is None:
        raise SettingError(("as_run",), "earlier recipes are kept with the records, and this config has no `records`")
    path = archived_path(records.folder, checksum)
    if not (checksum.isalnum() and path.is_file()):
        kept = sorted((records.folder / FOLDER_NAME).glob("*.yaml"), key=lambda path: -path.stat().st_mtime)
        known = ", ".join(path.stem for path in kept[:_CHOICES_SHOWN]) or "none"
        raise SettingError(("as_run",), f"no recipe with the checksum {checksum} has run here. Newest first: {known}")
    archived = read_section(RecipeConfig, path)
    if archived.number != recipe.number:
        problem = f"{checksum} ran as recipe {archived.number} ({archived.name}), and this is recipe {recipe.number}"
        raise SettingError(("as_run",), problem)
    with suppress(OSError):
        path.touch()  # The archive's quota removes the recipes that were used longest ago.
    return archived

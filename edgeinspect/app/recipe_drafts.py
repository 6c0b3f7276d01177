"""An edit of a recipe. It stays a draft, beside the config file, until it has passed its self-test."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from edgeinspect.app.progress import Progress
from edgeinspect.config.camera_logins import hide_passwords, with_passwords
from edgeinspect.config.editing import ConfigDocument
from edgeinspect.config.loading import FORMAT_VERSION, Config, config_from_text, load_config
from edgeinspect.core.changes import Actor, differences
from edgeinspect.core.errors import ConfigError, EdgeInspectError
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.records.changes import record_change
from edgeinspect.sources.camera import is_emulated
from edgeinspect.station.line_guard import check_fit_for_line, may_drive_line
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.recipe_archive import ArchiveWriter
from edgeinspect.station.self_test import self_test
from edgeinspect.system.station_files import locked, write_file

Reload = Callable[[], object]
"""Makes the running station read its config again. It returns when that is done, and raises if the station refuses."""

_DRAFT = ".{}.draft-{}"
_NEW_CONFIG = f"""\
# An edgeinspect station. Change it on the page or here: both keep this one file. Paths are relative to it.
version: {FORMAT_VERSION}
records:
page:
"""


class RecipeDraft:
    """Only the changed keys are kept, so what someone types into the config meanwhile is not overwritten."""

    def __init__(self, config_path: Path, number: int = 1) -> None:
        """Neither the file nor the recipe need exist yet."""
        self.config_path, self.number = config_path, number
        self._path = config_path.with_name(_DRAFT.format(config_path.name, number))

    @property
    def changes(self) -> dict[str, Any]:
        try:
            return json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise ConfigError(f"The draft in {self._path} cannot be read, so discard it: {error}") from error

    def edit(self, changes: Mapping[str, Any]) -> Config:
        """Replaces whole keys of the recipe or the station. None removes one. A mistake raises and changes nothing."""
        with locked(self.config_path):
            merged = {key: value for key, value in self.changes.items() if key not in changes}
            merged |= as_typed(dict(changes), self.config_path)
            config = config_from_text(_edited(self.config_path, self.number, merged).text, self.config_path)
            write_file(self._path, json.dumps(merged).encode(), private=True)
        return config

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def values(self) -> dict[str, Any]:
        """Returns the recipe's keys as the config will have them, but with `***` for a camera's password."""
        document = _edited(self.config_path, self.number, self.changes)
        return _each_text(hide_passwords, document.recipe_values(self.number))

    def config(self) -> Config:
        return config_from_text(_edited(self.config_path, self.number, self.changes).text, self.config_path)

    def self_test(self, progress: Progress | None = None) -> RecipeInfo:
        """Loads the draft and judges its golden set. `progress` is told of each part, with a total of 0."""
        return tested(self.config(), self.number, progress)

    def make_live(self, by: Actor, reload: Reload | None = None, validated: str | None = None) -> RecipeInfo:
        """Writes the draft into the config, if it passes its self-test. Give `reload` if a station runs on it."""
        with locked(self.config_path):
            info = apply_changes(self.config_path, self.number, self.changes, by, reload, validated)
            self.discard()
        return info


def draft_files(config_path: Path) -> list[Path]:
    return [path for path in config_path.parent.iterdir() if path.name.startswith(_DRAFT.format(config_path.name, ""))]


def apply_changes(
    path: Path, number: int, changes: dict[str, Any], by: Actor, reload: Reload | None, validated: str | None = None
) -> RecipeInfo:
    """Self-tests the changed recipe, and then writes, archives and records it. The caller holds the lock.

    `validated` is the checksum that the recipe must have.
    """
    old_text = _read(path)
    document = _edited(path, number, changes)
    config = config_from_text(document.text, path)
    info = tested(config, number)
    if validated not in (None, info.checksum):
        raise ConfigError("The model, or another file of the recipe, has changed since the validation. Validate again.")
    if _read(path) != old_text:
        raise ConfigError(f"{path} was changed during the self-test, so nothing was written. Try again.")
    write_file(path, document.text.encode(), private=hide_passwords(document.text) != document.text)
    live = None
    try:
        live = reload() if reload else None
        if isinstance(live, RecipeInfo) and live.number == number and live.checksum != info.checksum:
            raise ConfigError("The station was started with options that override the config. Start it without them.")
    except EdgeInspectError:
        if old_text is None:
            path.unlink()
        else:
            write_file(path, old_text.encode())
        if reload and live:
            reload()
        raise
    if config.records:
        ArchiveWriter(config.records, lambda: config.recipes).keep(config.recipe(number), info)
        before = ConfigDocument(old_text or "", path)
        old, new = differences(_settings(before, number, changes), _settings(document, number, changes))
        record_change(config.records.folder, by, f"recipe {number}", old, new | {"checksum": info.checksum[:8]})
    return info


def tested(config: Config, number: int, progress: Progress | None = None) -> RecipeInfo:
    """Raises unless the station could start on this recipe, as far as that can be known without its cameras."""
    done = 0

    def count() -> None:
        nonlocal done
        if progress:
            progress(done, 0)
        done += 1

    with config.locating(number), Recipe(config.recipe(number)) as recipe:
        self_tested = self_test(recipe, count)
        cameras = recipe.config.cameras
        simulated = any(map(is_emulated, cameras))
        if cameras and may_drive_line(config.line, simulated=simulated):
            check_fit_for_line(recipe.info, recipe.manifests, config.line, self_tested=self_tested, simulated=simulated)
        return recipe.info


def as_typed(value: Any, config_path: Path) -> Any:
    """Returns the value as YAML holds it. A path within the config's folder becomes relative, so that both can move."""
    if isinstance(value, Mapping):
        return {str(key): as_typed(item, config_path) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_typed(item, config_path) for item in value]
    if isinstance(value, Path):
        path, folder = Path(os.path.normpath(value.absolute())), os.path.normpath(config_path.absolute().parent)
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
    return value


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode() if path.exists() else None
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{path} cannot be read as UTF-8 text: {error}") from error


def _edited(path: Path, number: int, changes: dict[str, Any]) -> ConfigDocument:
    text = _read(path)
    config = None if text is None else load_config(path)
    document = ConfigDocument(_NEW_CONFIG if text is None else text, path)
    typed = document.recipe_values(number)
    if config and typed.get("as_run") and "as_run" not in changes:
        # An edit builds on the version that runs, so that version takes the place of the keys that it overrides.
        running = as_typed(config.recipe(number).model_dump(by_alias=True, exclude_unset=True, exclude_none=True), path)
        if len(running.get("cameras", ())) == 1:
            running["camera"] = running.pop("cameras")[0]
        replaced = {key: running.get(key) for key in typed | running if key != "number"}
        document.change(number, _each_text(with_passwords, replaced))
    document.change(number, _each_text(with_passwords, changes))
    return document


def _settings(document: ConfigDocument, number: int, changes: dict[str, Any]) -> dict[str, Any]:
    """Returns the recipe's keys, and the station's keys among the changes."""
    station = {key: value for key, value in document.values.items() if key in changes}
    return _each_text(hide_passwords, station | document.recipe_values(number))


def _each_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value

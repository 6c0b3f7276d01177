"""Keeps each recipe that goes live, with its model, so that a station can go back to it after any restart."""

import fcntl
import hashlib
import logging
import re
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edgeinspect.config.archive import FOLDER_NAME, archived_path, short_checksum
from edgeinspect.config.parsing import parse_section, read_section, write_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Event, Listener
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.inference.engine_file import plan_record_path
from edgeinspect.records.journal import RECORDS_REPLACED
from edgeinspect.station.recipe import Recipe
from edgeinspect.system.atomic_files import replacing

_CLOSE_TIMEOUT_S = 10
_COPIES = "files"
_COPY_NAME = re.compile(rf"{_COPIES}/([0-9a-f]{{16}})/")
# These change no verdict, and must follow the files as they are now.
_NOT_COPIED = ("self_test", "acceptance", "emulator_images", "maps")

_log = logging.getLogger(__name__)


class RecipeArchive(Listener):
    """Archives the running recipe whenever it changes, on a thread of its own."""

    def __init__(
        self,
        records: RecordsConfig,
        running_recipe: Callable[[], Recipe],
        configured_recipes: Callable[[], Sequence[RecipeConfig]] = tuple,
    ) -> None:
        self._keep = ArchiveWriter(records, configured_recipes).keep
        self._running_recipe = running_recipe
        self._writers: list[threading.Thread] = []

    def on_event(self, event: Event) -> None:
        # The archive may have been moved away with the journal.
        if event.kind in ("start", "recipe") or event.details.get("code") == RECORDS_REPLACED:
            recipe = self._running_recipe()
            writer = threading.Thread(target=self._keep, args=(recipe.config, recipe.info), name="archive", daemon=True)
            self._writers = [*filter(threading.Thread.is_alive, self._writers), writer]
            writer.start()

    def close(self) -> None:
        for writer in self._writers:
            writer.join(_CLOSE_TIMEOUT_S)


class ArchiveWriter:
    def __init__(self, records: RecordsConfig, configured_recipes: Callable[[], Sequence[RecipeConfig]]) -> None:
        """The quota never removes an archived recipe or file that one of the `configured_recipes` uses."""
        self._records = records
        self._folder = records.folder / FOLDER_NAME
        self._configured_recipes = configured_recipes

    def keep(self, config: RecipeConfig, info: RecipeInfo) -> None:
        """Archives a recipe that has loaded. A failure is logged, since it must not stop a station."""
        path = archived_path(self._records.folder, info.checksum)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Another writer's copies belong to no recipe until it has finished.
                if path.exists():
                    path.touch()
                else:
                    self._write(config, info, path)
                self._keep_within_quota(path)
        except (OSError, EdgeInspectError) as error:
            if path.exists():
                _log.warning("The recipes in %s could not be held to their quota: %s", self._folder, error)
            else:
                _log.warning("Recipe %s was not archived, so `as_run` cannot go back to it: %s", info.number, error)

    def _write(self, config: RecipeConfig, info: RecipeInfo, path: Path) -> None:
        values = self._with_copies(config.model_dump(by_alias=True, exclude_unset=True))
        archived = parse_section(RecipeConfig, values, Path())
        for model, copy in zip(config.model_list, archived.model_list, strict=True):
            if copy.path and copy.path.parent.name not in info.model_sha256:
                raise EdgeInspectError(f"{model.path} changed after it was loaded, or keeps its weights elsewhere")
        comment = f"Recipe {info.number} as it ran. To go back to it, set  as_run: {short_checksum(info.checksum)}"
        write_section(archived, path, comment)

    def _keep_within_quota(self, running: Path) -> None:
        """Removes the recipes that were used longest ago, and the copies that no other recipe needs."""
        recipes = sorted(self._folder.glob(f"{'[0-9a-f]' * 8}.yaml"), key=lambda path: path.stat().st_mtime)
        copies = {folder.name: folder for folder in self._folder.glob(f"{_COPIES}/{'[0-9a-f]' * 16}")}
        excess_bytes = sum(map(_size_bytes, (*recipes, *copies.values()))) - self._records.recipes_gb * 1e9
        if excess_bytes <= 0:
            return
        needs = {path: set(_COPY_NAME.findall(path.read_text("utf-8", "replace"))) for path in recipes}
        users = Counter(name for names in needs.values() for name in names)
        configured = [recipe.model_dump() for recipe in self._configured_recipes()]
        users.update(_COPY_NAME.findall(str(configured)))
        removable = (path for path in recipes if path != running and _settings_in(path) not in configured)
        while True:
            for folder in [copies.pop(name) for name in list(copies) if not users[name]]:
                excess_bytes -= _size_bytes(folder)
                shutil.rmtree(folder)
            if excess_bytes <= 0 or (path := next(removable, None)) is None:
                return
            excess_bytes -= _size_bytes(path)
            path.unlink()
            users.subtract(needs[path])
            _log.info("The archived recipe %s was removed, to stay within records.recipes_gb.", path.stem)

    def _with_copies(self, value: Any, copy: bool = True) -> Any:
        if isinstance(value, dict):
            return {key: self._with_copies(item, copy and key not in _NOT_COPIED) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._with_copies(item, copy) for item in value]
        if isinstance(value, Path):
            return self._copy(value) if copy else value.absolute()
        return value

    def _copy(self, source: Path) -> Path:
        """Its place within the archive. That follows from its content, so recipes share one copy of a model."""
        contents = {path.name: path.read_bytes() for path in (plan_record_path(source),) if path.exists()}
        contents[source.name] = source.read_bytes()
        folder = Path(_COPIES, hashlib.sha256(contents[source.name]).hexdigest()[:16])
        for name, content in contents.items():
            if not (target := self._folder / folder / name).exists():
                with replacing(target) as scratch:
                    scratch.write_bytes(content)
        return folder / source.name


def _size_bytes(path: Path) -> int:
    return sum(map(_size_bytes, path.iterdir())) if path.is_dir() else path.stat().st_size


def _settings_in(path: Path) -> dict[str, Any] | None:
    try:
        return read_section(RecipeConfig, path).model_dump()
    except EdgeInspectError:
        return None

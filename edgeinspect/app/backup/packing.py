"""Writes a backup: the config, each file that it names, the recipe archive, the users and the set-up's pictures."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from edgeinspect.app.backup import contents as layout
from edgeinspect.app.backup.contents import ArchivedRecipe, Contents, Item, Reference
from edgeinspect.app.setup.workspace import Workspace
from edgeinspect.config.archive import FOLDER_NAME
from edgeinspect.config.editing import ConfigDocument
from edgeinspect.config.loading import Config, config_from_text, load_config
from edgeinspect.config.page import users_path
from edgeinspect.config.parsing import read_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.inference.engine_file import is_plan_name, plan_record_path, source_of_plan
from edgeinspect.sources.files import list_files
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.state_file import last_saved
from edgeinspect.system.station_files import locked
from edgeinspect.system.yaml_files import read_yaml

# The station writes into these folders. They hold its records, and not its settings.
_OUTPUT_KEYS = ("folder", "maps")

_Keys = tuple[int | str, ...]


@dataclass(frozen=True, slots=True)
class Backup:
    files: int
    size_bytes: int
    missing: list[str]
    """The config names these files, and they do not exist."""
    without_pictures: list[int]
    """The set-up's pictures of these recipes did not fit."""


def write_backup(config_path: Path, output: Path) -> Backup:
    """The station may be running. Only its owner can read the file, since it holds passwords and keys."""
    with locked(config_path):
        config = load_config(config_path)
        packer = _Packer(config_path.parent)
        contents = packer.collect(config, config_path)
        sources = packer.sources
        if output.exists() and any(map(output.samefile, sources.values())):
            raise ConfigError(f"{output} is one of the station's own files. Choose another name for the backup.")
        if not _fits(sources):
            raise ConfigError(f"This station has too much to back up. {layout.LIMITS} Lower records.recipes_gb.")
        with replacing(output) as scratch:
            scratch.touch(0o600)
            # Models and pictures hardly compress, and a running station has no cores to spare.
            with zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive:
                archive.writestr(layout.CONTENTS, contents.model_dump_json(indent=1))
                for member, path in sources.items():
                    archive.write(path, member)
    return Backup(len(sources), output.stat().st_size, packer.missing, packer.without_pictures)


def _fits(sources: dict[str, Path]) -> bool:
    size_bytes = sum(path.stat().st_size for path in sources.values())
    return len(sources) < layout.MAX_FILES and size_bytes <= layout.MAX_BYTES - layout.MAX_CONTENTS_BYTES


class _Packer:
    def __init__(self, folder: Path) -> None:
        self.sources: dict[str, Path] = {}
        self.missing: list[str] = []
        self.without_pictures: list[int] = []
        self._folder = _normal(folder)
        self._items: dict[Path, tuple[int, Item]] = {}

    def collect(self, config: Config, path: Path) -> Contents:
        self.sources[layout.CONFIG] = path
        if users_path(path).exists():
            self.sources[layout.USERS] = users_path(path)
        typed = _without_as_run(config, path)
        sections = [*typed.recipes, typed.line, typed.energy, typed.page]
        named = list(_named_paths(path, [section.model_dump(by_alias=True) for section in sections if section]))
        self.missing = sorted({str(file) for _, file in named if not file.exists()})
        references = self._references(named)
        recipes, recipe_files = self._archive(config.records.folder / FOLDER_NAME) if config.records else ({}, [])
        return Contents(
            station=config.name,
            made=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            has_users=layout.USERS in self.sources,
            live_recipe=last_saved(path).get("recipe"),
            items=[item for _, item in self._items.values()],
            references=references,
            recipes=recipes,
            recipe_files=recipe_files,
            setup_pictures=self._setup_pictures(path, [recipe.number for recipe in config.recipes]),
        )

    def _setup_pictures(self, config_path: Path, numbers: list[int]) -> dict[int, list[str]]:
        """A station runs without them, so they take only the room that is left, a whole recipe's at a time."""
        packed = {}
        for number in numbers:
            folder = Workspace(config_path, number).folder
            found = (str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
            names = [name for name in found if re.fullmatch(layout.SETUP_PICTURE, name)]
            sources = {layout.setup_member(number, name): folder / name for name in names}
            if names and _fits(self.sources | sources):
                self.sources |= sources
                packed[number] = names
            elif names:
                self.without_pictures.append(number)
        return packed

    def _archive(self, folder: Path) -> tuple[dict[str, ArchivedRecipe], list[str]]:
        recipes = {}
        for path in sorted(folder.glob(f"{'[0-9a-f]' * 8}.yaml")):
            with suppress(ConfigError):  # A damaged version could not run here either.
                named = _named_paths(path, read_section(RecipeConfig, path).model_dump(by_alias=True))
                outside = [(at, file) for at, file in named if not file.is_relative_to(_normal(folder))]
                recipes[path.name] = ArchivedRecipe(used_at=path.stat().st_mtime, references=self._references(outside))
        files = [str(path.relative_to(folder)) for path in sorted(folder.glob(f"files/{'[0-9a-f]' * 16}/[!.]*"))]
        self.sources |= {layout.recipe_member(name): folder / name for name in (*recipes, *files)}
        return recipes, files

    def _references(self, named: list[tuple[_Keys, Path]]) -> list[Reference]:
        return [Reference(at=at, item=self._add(path)) for at, path in named if path.exists()]

    def _add(self, path: Path) -> int:
        if path not in self._items:
            index, base = len(self._items), path if path.is_dir() else path.parent
            found = list_files([path]) if path.is_dir() else _with_companions(path)
            files = list(dict.fromkeys(str(file.relative_to(base)) for file in found))
            if unreadable := next((name for name in (str(path), *files) if not _is_text(name)), None):
                raise ConfigError(f"The name {unreadable!a} is not UTF-8, so it cannot be backed up. Rename it.")
            place = str(path.relative_to(self._folder)) if self._folder in path.parents else None
            self._items[path] = index, Item(name=path.name, place=place, is_folder=path.is_dir(), files=files)
            self.sources |= {layout.item_member(index, name): base / name for name in files}
        return self._items[path][0]


def _without_as_run(config: Config, path: Path) -> Config:
    """Returns the recipes as they are typed, since someone may remove `as_run` on the spare."""
    if not any(at[-1] == "as_run" for at, _ in _leaves(read_yaml(path) or {})):
        return config
    document = ConfigDocument(path.read_text("utf-8"), path)
    for recipe in config.recipes:
        document.change(recipe.number, {"as_run": None})
    return config_from_text(document.text, path)


def _named_paths(file: Path, parsed: Any) -> Iterator[tuple[_Keys, Path]]:
    """Yields each text in a YAML file that became a path when it was parsed, with the keys that lead to it."""
    paths = {(key, _normal(value)) for at, value in _leaves(parsed) if isinstance(value, Path) for key in at}
    for at, value in _leaves(read_yaml(file) or {}):
        key, text = next(step for step in reversed(at) if isinstance(step, str)), str(value).replace("\\", "/")
        with suppress(RuntimeError):  # A name such as ~x is no path.
            if key not in _OUTPUT_KEYS and (key, path := _normal(file.parent / Path(text).expanduser())) in paths:
                yield at, path


def _leaves(value: Any, at: _Keys = ()) -> Iterator[tuple[_Keys, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*at, str(key)))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(item, (*at, index))
    else:
        yield at, value


def _with_companions(path: Path) -> list[Path]:
    """A plan is rebuilt on another GPU from its record and its ONNX file, and an ONNX file may keep weights apart."""
    files = [path]
    if is_plan_name(path):
        files += filter(None, (plan_record_path(path), source_of_plan(path)))
    for model in [file for file in files if file.suffix.lower() == ".onnx"]:
        import onnx
        from google.protobuf.message import DecodeError

        with suppress(DecodeError):
            tensors = onnx.load(model, load_external_data=False).graph.initializer
            names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
            files += (_normal(model.parent / name) for name in sorted(names))
    return [file for file in files if file.is_file() and path.parent in file.parents]


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _is_text(name: str) -> bool:
    return name.encode(errors="replace").decode() == name

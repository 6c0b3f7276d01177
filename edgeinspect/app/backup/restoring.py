"""Restores a backup. It replaces only the config, its drafts and the users, last of all, and keeps copies."""

import filecmp
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from edgeinspect.app.backup import contents as layout
from edgeinspect.app.backup.contents import Contents, Item, Reference
from edgeinspect.app.recipe_drafts import as_typed, draft_files, tested
from edgeinspect.app.setup.workspace import Workspace
from edgeinspect.app.users import read_users
from edgeinspect.config.archive import FOLDER_NAME
from edgeinspect.config.editing import ConfigDocument
from edgeinspect.config.loading import Config, config_from_text, station_settings
from edgeinspect.config.page import users_path
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError, EdgeInspectError
from edgeinspect.inference.engine_file import is_plan_name
from edgeinspect.records.changes import record_change
from edgeinspect.sources.files import list_files
from edgeinspect.system.restore_note import new_note, note_path
from edgeinspect.system.station_files import explaining_write_errors, give_to_owner_of, locked, write_file
from edgeinspect.system.yaml_files import load_yaml, parse_yaml

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
# Only data goes back to its old place. Anything else goes into the restore's own folder, where no program looks.
_DATA_SUFFIXES = {"", ".onnx", ".data", ".plan", ".engine", ".json", ".yaml", ".yml", ".pfs", ".txt", ".pem", ".der"}
_DATA_SUFFIXES |= {".crt", ".key", ".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True, slots=True)
class Restored:
    station: str
    made: str
    notes: list[str]


def restore_backup(backup: Path, config_path: Path, by: Actor, *, self_test: bool = True) -> Restored:
    """Raises, and changes nothing, if the backup is damaged or the recipe that it starts with fails its self-test."""
    config_path = config_path.absolute()
    with (
        locked(config_path),
        explaining_write_errors(config_path.parent),
        tempfile.TemporaryDirectory(prefix=".restoring-", dir=config_path.parent) as scratch,
        ExitStack() as undo,
    ):
        contents = _unpack(backup, Path(scratch))
        restore = _Restore(contents, Path(scratch), config_path, undo)
        config = restore.run(self_test)
        origin = f"{contents.station}, {contents.made}"
        records_folder = config.records.folder if config.records else None
        record_change(records_folder, by, "restored backup", restore.kept_in, origin)
        undo.pop_all()
    return Restored(contents.station, contents.made, restore.notes)


def _unpack(backup: Path, scratch: Path) -> Contents:
    """Unpacks only the listed files, as plain files. The zip's checksums find any damage."""
    try:
        with zipfile.ZipFile(backup) as archive:
            entries = archive.infolist()
            size_bytes = sum(entry.file_size for entry in entries)
            if len(entries) > layout.MAX_FILES or size_bytes > layout.MAX_BYTES:
                raise ConfigError(f"This file is too large to restore. {layout.LIMITS}")
            if 2 * size_bytes > shutil.disk_usage(scratch).free:
                raise ConfigError(f"The restore needs {2 * size_bytes / 1e6:.0f} MB free in {scratch.parent}.")
            if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
                raise ValueError("it is packed in another way")
            if layout.CONTENTS not in archive.namelist():
                raise ValueError(f"it has no {layout.CONTENTS}")
            with archive.open(layout.CONTENTS) as listing:
                contents = Contents.model_validate_json(listing.read(layout.MAX_CONTENTS_BYTES))
            if sorted(contents.members()) != sorted(archive.namelist()):
                raise ValueError("its files are not those that it lists")
            for member in contents.members():
                (scratch / member).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, (scratch / member).open("xb") as file:
                    shutil.copyfileobj(packed, file)
            return contents
    except ValidationError as error:
        if any(problem["loc"] == ("version",) for problem in error.errors()):
            raise ConfigError("This backup is from a later edgeinspect. Upgrade this station first.") from None
        raise _refusal(error.errors()[0]["msg"]) from None
    except _ZIP_ERRORS as error:
        raise _refusal(str(error)) from None


def _refusal(cause: str) -> ConfigError:
    return ConfigError(f"This is not a whole edgeinspect backup ({cause}). Nothing was changed.")


class _Restore:
    def __init__(self, contents: Contents, unpacked: Path, config_path: Path, undo: ExitStack) -> None:
        self.notes: list[str] = []
        self.kept_in: str | None = None
        self._contents, self._unpacked, self._config_path, self._undo = contents, unpacked, config_path, undo
        self._folder = config_path.parent
        self._own_folder = self._folder / f"restored-{datetime.now():%Y%m%d-%H%M%S}"
        while self._own_folder.exists():
            self._own_folder = self._own_folder.with_name(f"{self._own_folder.name}+")
        self._places = [self._place(index, item) for index, item in enumerate(contents.items)]

    def run(self, self_test: bool) -> Config:
        for number, names in self._contents.setup_pictures.items():
            self._add_setup_pictures(number, names)
        for index, (item, place) in enumerate(zip(self._contents.items, self._places, strict=True)):
            base = place if item.is_folder else place.parent
            self._make_folder(base)
            for name in item.files:
                self._add(base / name, (self._unpacked / layout.item_member(index, name)).read_bytes())
        text = self._with_new_places(layout.CONFIG, self._contents.references)
        text, records = self._with_records_folder(text)
        if records:
            self._add_recipes(records / FOLDER_NAME)
        users = None
        if self._contents.has_users and read_users(self._unpacked / layout.USERS):
            users = (self._unpacked / layout.USERS).read_bytes()
            self._add(users_path(self._config_path), users)  # A config without a password needs them to load.
        config = config_from_text(text, self._config_path)
        if self_test:
            self._self_test(config)
        if users:
            self._replace(users_path(self._config_path), users)
        self._replace(self._config_path, text.encode())
        for draft in draft_files(self._config_path):  # Going live would write their keys over the restored ones.
            self._keep(draft, draft.read_bytes())
            draft.unlink()
        write_file(note_path(self._config_path), new_note(self._contents.live_recipe))
        if len(config.recipes) > 1:
            self.notes.append("Ready stays low until a recipe is chosen, since the line may make another product now.")
        if self.kept_in:
            self.notes.append(f"The files that were replaced are kept in {self.kept_in}.")
        return config

    def _place(self, index: int, item: Item) -> Path:
        """Returns the item's old place, unless something else is there."""
        apart = self._own_folder / "files" / str(index) / item.name
        if item.place is None or any(
            part.startswith(".") for name in (item.place, *item.files) for part in name.split("/")
        ):
            return apart
        place = self._folder / item.place
        base = place if item.is_folder else place.parent
        for name in item.files:
            target, packed = base / name, self._unpacked / layout.item_member(index, name)
            if not (target.suffix.lower() in _DATA_SUFFIXES and self._is_inside(target)):
                return apart
            if os.path.lexists(target) and not (target.is_file() and filecmp.cmp(packed, target, shallow=False)):
                return apart
        # Other pictures in the folder would join the golden set.
        if item.is_folder and place.exists() and {*list_files([place])} - {base / name for name in item.files}:
            return apart
        return place if self._is_inside(place) else apart

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._folder.resolve())

    def _with_new_places(self, member: str, references: list[Reference]) -> str:
        try:
            content = (self._unpacked / member).read_bytes()
            values, text = parse_yaml(content, Path(member)).value, content.decode()
            document = None
            for reference in references:
                place, typed = self._places[reference.item], values
                for step in reference.at:
                    typed = typed[step]
                wanted = as_typed(place, self._config_path) if member == layout.CONFIG else str(place)
                if Path(str(typed).replace("\\", "/")) != Path(wanted):
                    document = document or ConfigDocument(text, Path(member))
                    document.set(reference.at, wanted)
        except (LookupError, TypeError, UnicodeError):
            raise _refusal(f"{member} does not fit its list of files") from None
        return document.text if document else text

    def _with_records_folder(self, text: str) -> tuple[str, Path | None]:
        """The spare's own records go on. A backup cannot make the restore write outside the config's folder."""
        records, own = station_settings(parse_yaml(text.encode(), self._config_path)).records, None
        if records is None:
            return text, None
        with suppress(ConfigError):
            own = station_settings(load_yaml(self._config_path)).records
        folder = own.folder if own else records.folder if self._is_inside(records.folder) else self._folder / "records"
        if folder.resolve() == records.folder.resolve():
            return text, folder
        document = ConfigDocument(text, self._config_path)
        typed = document.values["records"]
        kept = typed if isinstance(typed, dict) else {}
        document.change(1, {"records": kept | {"folder": as_typed(folder, self._config_path)}})
        self.notes.append(f"This station keeps its records in {folder}, so records.folder was changed.")
        return document.text, folder

    def _add_recipes(self, archive: Path) -> None:
        for name in self._contents.recipe_files:
            self._add(archive / name, (self._unpacked / layout.recipe_member(name)).read_bytes())
        for name, recipe in self._contents.recipes.items():
            if self._add(archive / name, self._with_new_places(layout.recipe_member(name), recipe.references).encode()):
                os.utime(archive / name, (recipe.used_at, recipe.used_at))

    def _add_setup_pictures(self, number: int, names: list[str]) -> None:
        """They do not join other pictures that the spare has collected, which may show another product."""
        workspace = Workspace(self._config_path, number)
        folder = workspace.folder
        present = {str(picture.path.relative_to(folder)) for picture in workspace.pictures.of()}
        if present - {*names} or not all(self._is_inside(folder / name) for name in names):
            folder = self._own_folder / "setup" / folder.name
            self.notes.append(f"Recipe {number} has other set-up pictures here, so the backup's are in {folder}.")
        for name in names:
            self._add(folder / name, (self._unpacked / layout.setup_member(number, name)).read_bytes())

    def _self_test(self, config: Config) -> None:
        for recipe in config.recipes:
            if any(model.path and is_plan_name(model.path) for model in recipe.model_list):
                self.notes.append(
                    f"Recipe {recipe.number} is tested when it starts, since its plan may need a rebuild."
                )
                continue
            try:
                tested(config, recipe.number)
            except EdgeInspectError as error:
                if recipe.number == config.start_recipe:
                    raise ConfigError(f"Nothing was restored, since the station would not start: {error}") from error
                self.notes.append(f"Recipe {recipe.number} does not run here yet: {error}")

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir()
            self._undo.callback(shutil.rmtree, folder, ignore_errors=True)
            give_to_owner_of(folder.parent, folder)

    def _add(self, path: Path, content: bytes) -> bool:
        """Writes a file unless it exists. Any of them may hold a password or a key."""
        if os.path.lexists(path):
            return False
        self._make_folder(path.parent)
        write_file(path, content, private=True)
        self._undo.callback(path.unlink, missing_ok=True)
        return True

    def _replace(self, path: Path, content: bytes) -> None:
        if not self._add(path, content) and (old := path.read_bytes()) != content:
            self._keep(path, old)
            write_file(path, content, private=True)

    def _keep(self, path: Path, old: bytes) -> None:
        self._add(self._own_folder / "replaced" / path.name, old)
        self.kept_in = str(self._own_folder / "replaced")
        self._undo.callback(write_file, path, old, private=True)

"""Keeps the journal open for writing, also when its files are moved, replaced, deleted or damaged meanwhile."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from edgeinspect.records.database import FILE_NAME, is_damage, open_for_writing

SET_ASIDE_FOLDER = "set-aside"

_Identity = tuple[int, int] | None


class JournalFile:
    """Watches the journal's files. SQLite alone would go on writing to files that nobody can open any more."""

    def __init__(self, folder: Path, report: Callable[[str], None]) -> None:
        """`report` is given a sentence on each such change."""
        self._folder, self._report = folder, report
        self._path = folder / FILE_NAME
        self._log_paths = [folder / f"{FILE_NAME}-{suffix}" for suffix in ("wal", "shm")]
        self._database: sqlite3.Connection | None = None
        self._opened: dict[Path, _Identity] = {}
        self._size_bytes = 0

    def connection(self) -> sqlite3.Connection:
        """Returns a connection to the file that now has the journal's name."""
        self._follow_changes()
        if self._database is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._database = open_for_writing(self._folder)
            self._opened = {path: _identity(path) for path in (self._path, *self._log_paths)}
            self._size_bytes = 0
        size_before, self._size_bytes = self._size_bytes, self._path.stat().st_size
        if self._size_bytes < size_before:  # A journal only grows, so someone has written over it.
            self._report(f"{self._path} was overwritten while in use, so parts may be missing from it.")
            _check_integrity(self._database)
        return self._database

    def recover_from(self, error: Exception) -> None:
        """Prepares for another try after `error`."""
        if self._changed():
            return  # The open connection is the only way to the old rows. The next try saves them.
        if is_damage(error):
            aside = self._new_set_aside_folder()
            for path in (*self._log_paths, self._path):
                with suppress(FileNotFoundError):
                    path.rename(aside / path.name)
            self._report(f"The journal was damaged ({error}). It is set aside in {aside}, and a new one is started.")
        self._disconnect()

    def close(self) -> None:
        with suppress(sqlite3.Error, OSError):
            self._follow_changes()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
        self._database, self._opened = None, {}

    def _changed(self) -> list[Path]:
        return [path for path, identity in self._opened.items() if _identity(path) != identity]

    def _follow_changes(self) -> None:
        if not (self._database and (changed := self._changed())):
            return
        what = f"The log of {self._path} was deleted or replaced while in use."
        replaced = busy = False
        if self._path in changed:
            for path in set(self._log_paths) - set(changed):
                path.unlink(missing_ok=True)  # The old file's log would corrupt any other file of that name.
            replaced = self._path.exists()
            what = f"{self._path} was {'replaced' if replaced else 'moved or deleted'} while in use."
            what += " Recording goes on in the new file." if replaced else " A new journal is started."
        try:
            if replaced:
                what += f" The old one is set aside in {self._copy_aside(self._database)}."
            # This moves the log's rows into the old file, wherever that now is.
            busy = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except (sqlite3.Error, OSError) as error:
            what += f" Earlier parts may be lost: {error}."
        if busy and not replaced:
            raise sqlite3.OperationalError("another program holds the journal open")
        self._disconnect()
        self._report(what)

    def _copy_aside(self, database: sqlite3.Connection) -> Path:
        aside = self._new_set_aside_folder()
        try:
            with closing(sqlite3.connect(aside / FILE_NAME)) as copy:
                database.backup(copy)
        except sqlite3.Error:
            shutil.rmtree(aside)
            raise
        return aside

    def _new_set_aside_folder(self) -> Path:
        parent = self._folder / SET_ASIDE_FOLDER
        parent.mkdir(exist_ok=True)
        aside = Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y-%m-%d_%H-%M-%S}_", dir=parent))
        with suppress(OSError):  # Some file systems have no permissions.
            shutil.copymode(parent, aside)
        return aside


def _identity(path: Path) -> _Identity:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def _check_integrity(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA shrink_memory")  # Cached pages would hide what is now on the disk.
    if database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("it fails SQLite's integrity check")

"""Defines the schema of the journal's SQLite file, and opens it.

To store something new, add a table, an index or a column that may be NULL below. A writer adds what an older journal
lacks, and a reader sees it as empty without changing the file. Earlier releases ignore such additions, so a station
can be rolled back. `SCHEMA_VERSION` rises only with a change that they would misread.
"""

import os
import sqlite3
from pathlib import Path

from edgeinspect.core.errors import EdgeInspectError

FILE_NAME = "journal.sqlite"
SCHEMA_VERSION = 1

_TABLES = {
    "recipes": {"id": "INTEGER PRIMARY KEY", "info": "TEXT NOT NULL UNIQUE"},
    "parts": {
        # `id` gives the order of arrival, which part numbers do not when two stations share a folder.
        "id": "INTEGER PRIMARY KEY",
        "part": "INTEGER NOT NULL UNIQUE",
        "time_ms": "INTEGER NOT NULL",
        "verdict": "TEXT NOT NULL",
        "route": "TEXT",
        "reason": "TEXT NOT NULL",
        "labels": "TEXT NOT NULL",
        "plc_part": "INTEGER",
        "coil": "TEXT",
        "latency_ms": "REAL",
        "doubt": "REAL",
        "pictured": "INTEGER NOT NULL",
        "review": "TEXT",
        "reviewed_ms": "INTEGER",
        "recipe_id": "INTEGER NOT NULL REFERENCES recipes",
        "sources": "TEXT NOT NULL",
        "details": "TEXT NOT NULL",
        "station": "TEXT",
        "from_files": "INTEGER",
        "serials": "TEXT",
    },
    "events": {
        "id": "INTEGER PRIMARY KEY",
        "time_ms": "INTEGER NOT NULL",
        "kind": "TEXT NOT NULL",
        "message": "TEXT NOT NULL",
        "details": "TEXT NOT NULL",
    },
}
_INDEXES = {
    "by_time": "parts (time_ms, verdict)",
    "by_plc_part": "parts (plc_part) WHERE plc_part IS NOT NULL",
    "by_coil": "parts (coil) WHERE coil IS NOT NULL",
    "with_serials": "parts (id, serials) WHERE serials IS NOT NULL",
    "rejects": "parts (id, verdict, labels, reason, route, sources) WHERE verdict != 'accept'",
    "reviewed": "parts (id, review, part) WHERE review IS NOT NULL",
    "unreviewed": "parts (doubt) WHERE pictured AND review IS NULL AND doubt IS NOT NULL",
}


class RecordsError(EdgeInspectError):
    """The records are missing, damaged or of a later version."""


def is_damage(error: Exception) -> bool:
    """Returns True if the error is about the file's content, and not about the disk, a lock or permissions."""
    return type(error) is sqlite3.DatabaseError or str(error) == "unsupported file format"


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """Creates the journal, or adds what it lacks. Each commit reaches the disk before it returns."""
    database = _connect(folder, "mode=rwc")
    try:
        _check_version(database, folder)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        if _additions(database):
            with database:
                database.execute("BEGIN IMMEDIATE")
                for statement in _additions(database):  # Another process may have added them before we had the lock.
                    database.execute(statement)
                database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    except (sqlite3.Error, RecordsError):
        database.close()
        raise
    return database


def open_for_reading(folder: Path) -> sqlite3.Connection:
    path = folder / FILE_NAME
    if not path.is_file():
        raise RecordsError(f"There are no records in {folder}. A station keeps them when its config has 'records:'.")
    if (folder / f"{FILE_NAME}-wal").exists():
        mode = "mode=ro"  # The log may belong to a file that was just replaced, so it must not be written back.
    else:
        mode = "mode=rw" if os.access(folder, os.W_OK) else "immutable=1"  # Reading creates a log, and removes it.
    database = None
    try:
        database = _connect(folder, mode)
        _check_version(database, folder)
        _show_missing_as_empty(database)
        database.execute("PRAGMA query_only = ON")
    except (sqlite3.Error, RecordsError) as error:
        if database:
            database.close()
        if is_damage(error):
            raise RecordsError(f"{path} is damaged ({error}). A station sets it aside and starts a new one.") from None
        if isinstance(error, sqlite3.Error):
            raise RecordsError(f"{path} cannot be opened ({error}). Check its permissions and its disk.") from None
        raise
    return database


def _connect(folder: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{(folder / FILE_NAME).absolute().as_uri()}?{mode}", uri=True, check_same_thread=False)


def _check_version(database: sqlite3.Connection, folder: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        problem = f"{folder / FILE_NAME} has format {version}, and this edgeinspect reads up to {SCHEMA_VERSION}."
        raise RecordsError(f"{problem} Upgrade edgeinspect.")


def _stored_columns(database: sqlite3.Connection, table: str) -> set[str]:
    return {name for _, name, *_ in database.execute(f"PRAGMA main.table_info({table})")}


def _additions(database: sqlite3.Connection) -> list[str]:
    """Returns the SQL statements that bring a new or older journal up to the schema."""
    statements = []
    for table, columns in _TABLES.items():
        stored = _stored_columns(database, table)
        missing = [f"{name} {kind}" for name, kind in columns.items() if name not in stored]
        if stored:
            statements += [f"ALTER TABLE {table} ADD COLUMN {column}" for column in missing]
        else:
            statements.append(f"CREATE TABLE {table} ({', '.join(missing)})")
    names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    return statements + [f"CREATE INDEX {name} ON {index}" for name, index in _INDEXES.items() if name not in names]


def _show_missing_as_empty(database: sqlite3.Connection) -> None:
    """Hides each outdated table behind a temporary view that has every column."""
    for table, columns in _TABLES.items():
        stored = _stored_columns(database, table)
        if not stored >= columns.keys():
            selected = ", ".join(name if name in stored else f"NULL AS {name}" for name in columns)
            rows = f"FROM main.{table}" if stored else "WHERE 0"
            database.execute(f"CREATE TEMP VIEW {table} AS SELECT {selected} {rows}")

"""Writes the journal in batches, on a thread of its own."""

import json
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from edgeinspect.records.database import FILE_NAME, RecordsError, open_for_writing
from edgeinspect.records.part_numbers import SPARE_STEP, PartNumbers
from edgeinspect.records.priority import wait_in_line
from edgeinspect.records.rows import Row, recipe_text, storable
from edgeinspect.verdicts import RecipeInfo

WRITE_EVERY_S = 0.25
MAX_WAITING_BYTES = 64 * 2**20
"""What waits in memory while the disk is slow or full: about 60,000 parts."""
NEWEST_PARTS_KEPT = 1000
_BYTES_AN_ENTRY = 800
_ROWS_A_STATEMENT = 1000
_QUOTA_CHECK_EVERY_S = 10


class _Entry(NamedTuple):
    action: RecipeInfo | str
    """The recipe of a part's row, or any other statement."""
    values: tuple[Any, ...]
    size_bytes: int


class RowWriter:
    """Nothing but the constructor and `close` waits for the disk."""

    def __init__(self, folder: Path, quota_bytes: float) -> None:
        self._folder = folder
        self._quota_bytes = quota_bytes
        self._database: sqlite3.Connection | None = None
        self._waiting: deque[_Entry] = deque()
        self._waiting_bytes = 0
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closing = False
        self._tried_at = self._written_at = self._quota_checked_at = time.monotonic()
        self.error: str | None = None
        """Why the last write failed, if it did."""
        self.over_quota = False
        """And nothing more may be removed."""
        self.part_numbers = PartNumbers(folder, self._last_recorded_part())
        self._thread = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
        self._thread.start()

    @property
    def behind_s(self) -> float:
        """For how long nothing could be written."""
        return time.monotonic() - self._written_at

    def add_part(self, row: Row, recipe: RecipeInfo) -> bool:
        """False if there is no room for it."""
        added = self._add(recipe, row, len(row.details))
        # Writing just after a verdict uses the gap before the next frame.
        if time.monotonic() - self._tried_at > WRITE_EVERY_S:
            self._wake.set()
        return added

    def add_event(self, kind: str, message: str, details: dict[str, Any]) -> bool:
        values = (round(time.time() * 1000), kind, storable(message), json.dumps(details, default=str))
        statement = "INSERT INTO events (time_ms, kind, message, details) VALUES (?, ?, ?, ?)"
        return self._add(statement, values, len(values[-1]), room_bytes=MAX_WAITING_BYTES * 1.1)

    def note_pictures_gone(self, parts: list[int]) -> None:
        listed = json.dumps(parts)
        self._add(
            "UPDATE parts SET pictured = 0 WHERE part IN (SELECT value FROM json_each(?))", (listed,), len(listed)
        )

    def close(self, patience_s: float) -> int:
        """Returns how many parts were left unwritten."""
        self._closing = True
        self._wake.set()
        self._thread.join(patience_s)
        with self._lock:
            return sum(isinstance(entry.action, RecipeInfo) for entry in self._waiting)

    def _add(self, action: RecipeInfo | str, values: tuple[Any, ...], text_bytes: int, room_bytes: float = 0) -> bool:
        with self._lock:
            if self._waiting_bytes > (room_bytes or MAX_WAITING_BYTES):
                return False
            self._waiting.append(_Entry(action, values, _BYTES_AN_ENTRY + text_bytes))
            self._waiting_bytes += _BYTES_AN_ENTRY + text_bytes
            return True

    def _last_recorded_part(self) -> int:
        try:
            return self._open().execute("SELECT max(part) FROM parts WHERE part < ?", (SPARE_STEP,)).fetchone()[0] or 0
        except sqlite3.Error as error:
            self.error = str(error)
            return 0

    def _open(self) -> sqlite3.Connection:
        # SQLite would go on writing to a file that someone has deleted.
        if self._database and not (self._folder / FILE_NAME).exists():
            self._shut_database()
        if self._database is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._database = open_for_writing(self._folder)
        return self._database

    def _keep_writing(self) -> None:
        wait_in_line()
        closing = False
        while not closing:
            self._wake.wait(WRITE_EVERY_S * 1.4)
            closing = self._closing
            self._tried_at = time.monotonic()
            self._wake.clear()
            self.part_numbers.renew()
            try:
                self._write_waiting()
                self._keep_within_quota()
                self.error, self._written_at = None, time.monotonic()
            except (sqlite3.Error, RecordsError, OSError) as error:
                self.error = str(error)
                self._shut_database()
        self._shut_database()
        with suppress(OSError, RecordsError):
            self.part_numbers.give_back()

    def _shut_database(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _write_waiting(self) -> None:
        database = self._open()
        more = bool(self._waiting)
        while more:
            with self._lock:
                batch = list(islice(self._waiting, _ROWS_A_STATEMENT))
            with database:
                for action, entries in groupby(batch, lambda entry: entry.action):
                    values = [entry.values for entry in entries]
                    if isinstance(action, str):
                        database.executemany(action, values)
                    else:
                        insert_parts(database, action, values)
            with self._lock:
                self._waiting_bytes -= sum(self._waiting.popleft().size_bytes for _ in batch)
            self._written_at = time.monotonic()
            more = len(batch) == _ROWS_A_STATEMENT

    def _keep_within_quota(self) -> None:
        if time.monotonic() - self._quota_checked_at < _QUOTA_CHECK_EVERY_S:
            return
        database = self._open()
        (used_bytes,) = database.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        if used_bytes <= self._quota_bytes or not _delete_oldest_parts(database):
            self.over_quota = used_bytes > self._quota_bytes
            self._quota_checked_at = time.monotonic()


def _delete_oldest_parts(database: sqlite3.Connection) -> bool:
    """Reviewed parts stay, and so do the newest and the events that hold settings."""
    old = f"review IS NULL AND id <= (SELECT max(id) FROM parts) - {NEWEST_PARTS_KEPT}"
    oldest = f"SELECT id, time_ms FROM parts WHERE {old} ORDER BY id LIMIT {_ROWS_A_STATEMENT}"
    last_id, last_ms = database.execute(f"SELECT max(id), time_ms FROM ({oldest})").fetchone()
    with database:
        database.execute("DELETE FROM parts WHERE id <= ? AND review IS NULL", (last_id,))
        database.execute("DELETE FROM events WHERE time_ms < ? AND kind NOT IN ('start', 'recipe')", (last_ms,))
    return last_id is not None


def insert_parts(database: sqlite3.Connection, recipe: RecipeInfo, rows: list[tuple[Any, ...]]) -> None:
    """All in one statement, through which SQLite leaves the interpreter's lock to the inspection thread."""
    info = (recipe_text(recipe),)
    database.execute("INSERT OR IGNORE INTO recipes (info) VALUES (?)", info)
    (recipe_id,) = database.execute("SELECT id FROM recipes WHERE info = ?", info).fetchone()
    one_row = f"({recipe_id}{', ?' * len(Row._fields)})"
    # A commit that failed may still have reached the disk, and is then tried again.
    database.execute(
        f"INSERT OR IGNORE INTO parts (recipe_id, {', '.join(Row._fields)}) VALUES {', '.join([one_row] * len(rows))}",
        list(chain.from_iterable(rows)),
    )

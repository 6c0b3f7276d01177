"""Writes the journal in batches, on a thread of its own."""

import json
import math
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.records.database import RecordsError
from edgeinspect.records.journal_file import JournalFile
from edgeinspect.records.part_numbers import SPARE_STEP, PartNumbers
from edgeinspect.records.rows import INSERT_EVENT, Row, event_row, recipe_text
from edgeinspect.system.priority import use_batch_scheduling

WRITE_EVERY_S = 0.25
MAX_WAITING_BYTES = 64 * 2**20
"""This much may wait in memory while the disk is slow or full. It is about 60,000 parts."""
NEWEST_PARTS_KEPT = 1000
_BYTES_AN_ENTRY = 800
_ROWS_A_STATEMENT = 1000
_QUOTA_CHECK_EVERY_S = 10
_EXTRA_ROOM = 1.1
"""Events and updates may use this much more memory than parts, so that they still fit when parts do not."""
_SETTINGS_EVENTS = ("start", "recipe")
_LASTING_EVENTS = (*_SETTINGS_EVENTS, "change", "review")
_MARK_PICTURED = "UPDATE parts SET pictured = ? WHERE part IN (SELECT value FROM json_each(?))"
_WRITE_ERRORS = (sqlite3.Error, RecordsError, OSError)


class _Entry(NamedTuple):
    action: RecipeInfo | str
    """This is the recipe for a part's row, and an SQL statement for any other entry."""
    values: tuple[Any, ...]
    size_bytes: int


class RowWriter:
    """Queues rows and writes them. Only the constructor and `close` wait for the disk."""

    def __init__(self, folder: Path, quota_bytes: float) -> None:
        self._quota_bytes = quota_bytes
        self._file = JournalFile(folder, self._report)
        self._database: sqlite3.Connection | None = None
        self._settings_event: tuple[str, str, dict[str, Any]] | None = None
        self._waiting: deque[_Entry] = deque()
        self._waiting_bytes = 0
        self._clashed: set[int] = set()
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closing = False
        self._tried_at = self._written_at = self._quota_checked_at = time.monotonic()
        self.error: str | None = None
        """This says why the last write failed, if it did."""
        self.over_quota = False
        """This is True when the journal is over its quota and no row can be deleted."""
        self.notices: deque[str] = deque(maxlen=100)
        """These messages tell the operator what has happened to the journal's files."""
        self.part_numbers = PartNumbers(folder, self._open_at_start())
        self._thread = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
        self._thread.start()

    @property
    def behind_s(self) -> float:
        """Returns the time since the last successful write."""
        return time.monotonic() - self._written_at

    def add_part(self, row: Row, recipe: RecipeInfo) -> bool:
        """Queues a part's row. Returns False if the queue is full."""
        added = self._add(recipe, row, len(row.details))
        # Writing just after a verdict uses the gap before the next frame.
        if time.monotonic() - self._tried_at > WRITE_EVERY_S:
            self._wake.set()
        return added

    def add_event(self, kind: str, message: str, details: dict[str, Any]) -> bool:
        if kind in _SETTINGS_EVENTS:
            self._settings_event = kind, message, details
        values = event_row(kind, message, details)
        return self._add(INSERT_EVENT, values, len(values[-1]), room_bytes=MAX_WAITING_BYTES * _EXTRA_ROOM)

    def mark_pictured(self, parts: list[int], pictured: bool) -> None:
        listed = json.dumps([part for part in parts if not (pictured and part in self._clashed)])
        self._add(_MARK_PICTURED, (pictured, listed), len(listed), room_bytes=MAX_WAITING_BYTES * _EXTRA_ROOM)

    def close(self, timeout_s: float) -> int:
        """Returns how many parts were left unwritten."""
        self._closing = True
        self._wake.set()
        self._thread.join(timeout_s)
        with self._lock:
            return sum(isinstance(entry.action, RecipeInfo) for entry in self._waiting)

    def _add(self, action: RecipeInfo | str, values: tuple[Any, ...], text_bytes: int, room_bytes: float = 0) -> bool:
        with self._lock:
            if self._waiting_bytes > (room_bytes or MAX_WAITING_BYTES):
                return False
            self._waiting.append(_Entry(action, values, _BYTES_AN_ENTRY + text_bytes))
            self._waiting_bytes += _BYTES_AN_ENTRY + text_bytes
            return True

    def _report(self, message: str) -> None:
        self.notices.append(message)
        if self._settings_event:  # A new journal must also say which settings judge its parts.
            kind, _, details = self._settings_event
            self.add_event(kind, "These settings are in force.", details)
        self.add_event("journal", message, {})

    def _open_at_start(self) -> int:
        """Returns the highest part number in the journal. A journal of a later version stops the start."""
        try:
            self._database = self._file.connection()
            return _last_recorded_part(self._database)
        except sqlite3.Error as error:
            self._recover_from(error)
            return 0

    def _recover_from(self, error: Exception) -> None:
        self.error = str(error)
        with suppress(*_WRITE_ERRORS):
            self._file.recover_from(error)

    def _keep_writing(self) -> None:
        use_batch_scheduling()
        closing = False
        while not closing:
            self._wake.wait(WRITE_EVERY_S * 1.4)
            closing = self._closing
            self._tried_at = time.monotonic()
            self._wake.clear()
            if not self._try_to_write() and closing:
                self._try_to_write()  # The first try may have set a damaged journal aside.
        self._file.close()
        with suppress(OSError, RecordsError):
            self.part_numbers.give_back()

    def _try_to_write(self) -> bool:
        self.part_numbers.renew()
        try:
            database = self._file.connection()
            if database is not self._database:
                self.part_numbers.renew(_last_recorded_part(database))
                self._database = database
            self._write_waiting(database)
            self._keep_within_quota(database)
        except _WRITE_ERRORS as error:
            self._recover_from(error)
            return False
        self.error, self._written_at = None, time.monotonic()
        return True

    def _write_waiting(self, database: sqlite3.Connection) -> None:
        more = bool(self._waiting)
        while more:
            with self._lock:
                batch = list(islice(self._waiting, _ROWS_A_STATEMENT))
            # Parts go first, so that they take few statements.
            in_order = sorted(batch, key=lambda entry: isinstance(entry.action, str))
            clashes: list[tuple[RecipeInfo, Row]] = []
            with database:
                for action, entries in groupby(in_order, lambda entry: entry.action):
                    values = [entry.values for entry in entries]
                    if isinstance(action, str):
                        database.executemany(action, values)
                    else:
                        clashes += [(action, row) for row in insert_parts(database, action, values)]
            with self._lock:
                self._waiting_bytes -= sum(self._waiting.popleft().size_bytes for _ in batch)
            if clashes:
                self.part_numbers.renew(_last_recorded_part(database))
                self._renumber(clashes)
            self._written_at = time.monotonic()
            more = len(batch) == _ROWS_A_STATEMENT or bool(clashes)

    def _renumber(self, clashes: list[tuple[RecipeInfo, Row]]) -> None:
        """Gives new numbers to parts whose numbers the journal already has for other parts."""
        numbers = {}
        for recipe, row in clashes:
            numbers[row.part] = self.part_numbers.take()
            self._add(recipe, row._replace(part=numbers[row.part]), len(row.details), room_bytes=math.inf)
        self._clashed.update(numbers)
        self.mark_pictured(list(numbers), False)  # The files under such a number may show either part.
        message = f"The journal already had the numbers of {len(numbers)} parts, which are stored under new ones."
        self.notices.append(message)
        self.add_event("journal", message, {"stored_as": numbers})

    def _keep_within_quota(self, database: sqlite3.Connection) -> None:
        if time.monotonic() - self._quota_checked_at < _QUOTA_CHECK_EVERY_S:
            return
        (used_bytes,) = database.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        # What is only in the log would go with it, if someone deleted the log after a crash.
        database.execute("PRAGMA wal_checkpoint(PASSIVE)")
        if used_bytes <= self._quota_bytes or not _delete_oldest_parts(database):
            self.over_quota = used_bytes > self._quota_bytes
            self._quota_checked_at = time.monotonic()


def _delete_oldest_parts(database: sqlite3.Connection) -> bool:
    """Deletes a batch of the oldest parts. Reviewed parts, the newest parts, settings and changes stay."""
    old = f"review IS NULL AND id <= (SELECT max(id) FROM parts) - {NEWEST_PARTS_KEPT}"
    oldest = f"SELECT id, time_ms FROM parts WHERE {old} ORDER BY id LIMIT {_ROWS_A_STATEMENT}"
    last_id, last_ms = database.execute(f"SELECT max(id), time_ms FROM ({oldest})").fetchone()
    with database:
        database.execute("DELETE FROM parts WHERE id <= ? AND review IS NULL", (last_id,))
        database.execute(f"DELETE FROM events WHERE time_ms < ? AND kind NOT IN {_LASTING_EVENTS}", (last_ms,))
    return last_id is not None


def _last_recorded_part(database: sqlite3.Connection) -> int:
    return database.execute("SELECT max(part) FROM parts WHERE part < ?", (SPARE_STEP,)).fetchone()[0] or 0


def insert_parts(database: sqlite3.Connection, recipe: RecipeInfo, rows: list[tuple[Any, ...]]) -> list[Row]:
    """Returns the rows that were not inserted because other parts have their numbers.

    It takes one statement, during which SQLite leaves the interpreter's lock to the inspection thread.
    """
    info = (recipe_text(recipe),)
    database.execute("INSERT INTO recipes (info) VALUES (?) ON CONFLICT (info) DO NOTHING", info)
    (recipe_id,) = database.execute("SELECT id FROM recipes WHERE info = ?", info).fetchone()
    one_row = f"({recipe_id}{', ?' * len(Row._fields)})"
    inserted = database.execute(
        f"INSERT INTO parts (recipe_id, {', '.join(Row._fields)}) VALUES {', '.join([one_row] * len(rows))} "
        "ON CONFLICT (part) DO NOTHING",
        list(chain.from_iterable(rows)),
    ).rowcount
    if inserted == len(rows):
        return []
    # A commit that failed may still have reached the disk. Its rows are then here already, and are no clash.
    same = "SELECT 1 FROM parts WHERE part = ? AND time_ms = ? AND details = ?"
    return [
        row
        for row in map(Row._make, rows)
        if not database.execute(same, (row.part, row.time_ms, row.details)).fetchone()
    ]

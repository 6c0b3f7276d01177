"""Finds stored parts and loads their pictures. It can be used while a station writes."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from edgeinspect.core.changes import Actor, change_event
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import pixel_format_named
from edgeinspect.core.verdicts import PartResult, RecipeInfo, Verdict
from edgeinspect.records.database import RecordsError, open_for_reading, open_for_writing
from edgeinspect.records.picture_files import raw_path, read_raw
from edgeinspect.records.query import LARGEST_NUMBER, Query
from edgeinspect.records.rows import (
    INSERT_EVENT,
    Review,
    Row,
    StoredPart,
    decoding,
    event_row,
    from_ms,
    recipe_from_text,
)

_SELECT = f"SELECT {', '.join(Row._fields)}, recipe_id, review, id FROM parts"
_ROWS_A_READ = 500
"""A slow reader must not hold one transaction open, since SQLite cannot checkpoint its log meanwhile."""
_EVERY_PART = Query()


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database = open_for_reading(folder)
        self._recipes: dict[int, RecipeInfo] = {}

    def __enter__(self) -> "Records":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.Error):
            remedy = "Check its disk, or restore a backup."
            raise RecordsError(f"The journal in {self.folder} cannot be used ({error}). {remedy}") from error

    def find(
        self,
        query: Query = _EVERY_PART,
        *,
        newest_first: bool = False,
        limit: int | None = None,
        after: int | None = None,
    ) -> Iterator[StoredPart]:
        """Streams the parts that match. To go on from an earlier search, `after` is its last part's `position`."""
        return islice(self._stream(query, newest_first, min(limit or _ROWS_A_READ, _ROWS_A_READ), after), limit)

    def get(self, part: int) -> StoredPart | None:
        return next(self.find(Query(part=part)), None) if 0 <= part <= LARGEST_NUMBER else None

    def counts(self, query: Query = _EVERY_PART) -> dict[Verdict, int]:
        condition, values = query.to_sql()
        sums = ", ".join(f"total(verdict = '{verdict}')" for verdict in Verdict)
        counts = self._database.execute(f"SELECT {sums} FROM parts WHERE {condition}", values).fetchone()
        return dict(zip(Verdict, map(int, counts), strict=True))

    def production(self, query: Query) -> Query:
        """Leaves out runs on files, if the journal has a camera's parts and the query names no part or origin."""
        if query.origin or query.part is not None:
            return query
        from_camera = "SELECT 1 FROM parts WHERE from_files = 0 ORDER BY id DESC LIMIT 1"
        return replace(query, origin="camera") if self._database.execute(from_camera).fetchone() else query

    def most_uncertain(self, limit: int) -> list[StoredPart]:
        """Returns judged parts that have pictures and no review yet, the most uncertain first."""
        rows = self._database.execute(
            f"{_SELECT} WHERE pictured AND review IS NULL AND doubt IS NOT NULL ORDER BY doubt DESC LIMIT ?",
            (limit + _ROWS_A_READ,),  # A crash can leave a few parts marked whose pictures have just expired.
        )
        with closing(rows):
            return list(islice((part for part in map(self._stored, rows) if part.pictured), limit))

    def classes(self) -> list[str]:
        """Returns the classes of every recipe that has judged a part here."""
        return sorted({label for recipe in self._every_recipe() for label in recipe.classes})

    def value_names(self) -> list[str]:
        """Returns the names of the measures and codes of every recipe that has judged a part here."""
        return list({value.name: None for recipe in self._every_recipe() for value in recipe.values})

    def coils(self, limit: int) -> list[str]:
        """Returns the names of the latest coils, newest first."""
        latest = "SELECT coil FROM parts WHERE coil IS NOT NULL GROUP BY coil ORDER BY max(id) DESC LIMIT ?"
        return [name for (name,) in self._database.execute(latest, (limit,))]

    def reviewed_parts(self) -> set[int]:
        return {part for (part,) in self._database.execute("SELECT part FROM parts WHERE review IS NOT NULL")}

    def review_counts(self) -> dict[str, int]:
        counted = self._database.execute("SELECT review, count(*) FROM parts WHERE review IS NOT NULL GROUP BY review")
        return {"right": 0, "wrong": 0, **dict(counted)}

    def events(
        self, query: Query = _EVERY_PART, limit: int | None = None, after: int | None = None, *, changes: bool = False
    ) -> list[dict[str, Any]]:
        """Returns starts, stops, faults, losses and changes, newest first. Only the query's times apply.

        With `changes`, it returns only who changed what, and also the reviews, which would crowd the other events.
        To go on from an earlier list, `after` is its last event's `position`.
        """
        condition, values = query.times_alone.to_sql()
        kinds = "kind IN ('change', 'review')" if changes else "kind != 'review'"
        rows = self._database.execute(
            f"SELECT id, time_ms, kind, message, details FROM events WHERE {condition} AND {kinds} AND id < :after "
            "ORDER BY id DESC LIMIT :limit",
            {**values, "limit": limit or -1, "after": LARGEST_NUMBER if after is None else after},
        )
        with decoding("an event"):
            return [
                {
                    "time": from_ms(time_ms).isoformat(timespec="milliseconds"),
                    "kind": kind,
                    "message": message,
                    "details": json.loads(details),
                    "position": position,
                }
                for position, time_ms, kind, message, details in rows
            ]

    def picture(self, part: StoredPart, view: int) -> Picture | None:
        """Returns the raw samples as the camera gave them, or None if they did not arrive or are not kept."""
        pixel_format = part.pixel_formats[view]
        if pixel_format is None:
            return None
        try:
            return read_raw(raw_path(self.folder, part.result.part, view), pixel_format_named(pixel_format))
        except FileNotFoundError:
            return None

    def with_pictures(self, part: StoredPart) -> PartResult:
        """Returns the result as the station gave it. A view lacks its picture only if none arrived."""
        views = tuple(replace(view, picture=self.picture(part, index)) for index, view in enumerate(part.result.views))
        if any(name and not view.picture for name, view in zip(part.pixel_formats, views, strict=True)):
            raise RecordsError(f"The pictures of part {part.result.part} are not kept.")
        return replace(part.result, views=views)

    def _every_recipe(self) -> list[RecipeInfo]:
        rows = self._database.execute("SELECT info FROM recipes ORDER BY id").fetchall()
        with decoding("a recipe"):
            return [recipe_from_text(info) for (info,) in rows]

    def _stream(self, query: Query, newest_first: bool, rows_a_read: int, after: int | None) -> Iterator[StoredPart]:
        condition, values = query.to_sql()
        first, last = self._span(query)
        if after is not None:
            first, last = (first, min(last, after - 1)) if newest_first else (max(first, after + 1), last)
        # The unary plus keeps SQLite from sorting a whole stretch of time for each read.
        statement = (
            f"{_SELECT} WHERE id BETWEEN :first AND :last AND {condition.replace('time_ms', '+time_ms')} "
            f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT {rows_a_read}"
        )
        while True:
            rows = self._database.execute(statement, {**values, "first": first, "last": last}).fetchall()
            yield from (part for part in map(self._stored, rows) if part.pictured or not query.pictured)
            if len(rows) < rows_a_read:
                return
            first, last = (first, rows[-1][-1] - 1) if newest_first else (rows[-1][-1] + 1, last)

    def _span(self, query: Query) -> tuple[int, int]:
        """Returns the first and last position within the query's times. Parts that arrive later are left out."""
        condition, values = query.times_alone.to_sql()
        if not values:
            return 0, self._database.execute("SELECT max(id) FROM parts").fetchone()[0] or 0
        first, last = self._database.execute(f"SELECT min(id), max(id) FROM parts WHERE {condition}", values).fetchone()
        return first or 0, last or 0

    def _stored(self, columns: tuple[Any, ...]) -> StoredPart:
        *row, recipe_id, review, position = columns
        if recipe_id not in self._recipes:
            with decoding("a recipe"):
                (text,) = self._database.execute("SELECT info FROM recipes WHERE id = ?", (recipe_id,)).fetchone()
                self._recipes[recipe_id] = recipe_from_text(text)
        part = StoredPart(Row._make(row), self._recipes[recipe_id], review, position)
        if part.pictured and not self._has_its_files(part):
            return replace(part, row=part.row._replace(pictured=False))
        return part

    def _has_its_files(self, part: StoredPart) -> bool:
        views = (view for view, name in enumerate(part.pixel_formats) if name)
        return all(raw_path(self.folder, part.row.part, view).exists() for view in views)


def set_review(folder: Path, part: int, review: Review | None, by: Actor | None = None) -> bool:
    """Marks a verdict right or wrong, or removes the mark. Returns False if no such part was inspected."""
    return review_all(folder, Query(part=min(part, LARGEST_NUMBER)), review, by=by) == 1


def review_all(
    folder: Path, query: Query, review: Review | None, limit: int | None = None, by: Actor | None = None
) -> int:
    """Marks the inspected parts that match, or the newest `limit` of them, and returns their number."""
    condition, values = query.to_sql()
    chosen = f"SELECT id FROM parts WHERE verdict != 'uninspected' AND {condition} ORDER BY id DESC LIMIT :limit"
    with closing(open_for_writing(folder)) as database, database:
        database.execute("BEGIN IMMEDIATE")  # A mark and the record of who made it are stored together, or not at all.
        if by:
            changed = f"SELECT part, review FROM parts WHERE id IN ({chosen}) AND review IS NOT :mark"
            marks = database.execute(changed, {**values, "mark": review, "limit": limit or -1})
            events = (change_event(by, f"review of part {part}", old, review, "review") for part, old in marks)
            database.executemany(INSERT_EVENT, (event_row(each.kind, each.message, each.details) for each in events))
        return database.execute(
            f"UPDATE parts SET review = :mark, reviewed_ms = :now_ms WHERE id IN ({chosen})",
            {**values, "mark": review, "now_ms": review and round(time.time() * 1000), "limit": limit or -1},
        ).rowcount

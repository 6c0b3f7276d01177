"""Writes stored parts as CSV for a spreadsheet, or as JSON lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timezone, tzinfo
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from edgeinspect.records.rows import StoredPart, from_ms

COLUMNS = (
    *("part", "time", "verdict", "route", "reason", "plc_part", "defects", "classes", "best_score", "latency_ms"),
    *("recipe", "recipe_checksum", "model_sha256", "coil", "along_m", "sources", "pictured", "review"),
    *("station", "origin", "plc_serial"),
    *("worst_class", "worst_length_mm", "worst_width_mm", "worst_x_px", "worst_y_px"),
)
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@])')


def csv_chunks(parts: Iterable[StoredPart], zone: tzinfo = timezone.utc, values: Sequence[str] = ()) -> Iterator[str]:
    """Yields the CSV text, starting with the byte order mark that tells a spreadsheet it is UTF-8.

    Each of the measures and codes that `values` names gets a column.
    """
    header = [*COLUMNS, *(_as_text(f"value:{name}" if name in COLUMNS else name) for name in values)]
    rows = chain([header], (_cells(part, zone) + _value_cells(part, values) for part in parts))
    yield "\ufeff"
    while batch := list(islice(rows, 500)):
        text = io.StringIO()
        csv.writer(text).writerows(batch)
        yield text.getvalue()


def json_chunks(parts: Iterable[StoredPart]) -> Iterator[str]:
    return (json.dumps(part.to_json()) + "\n" for part in parts)


def _cells(part: StoredPart, zone: tzinfo) -> tuple[Any, ...]:
    """Reads the cells from the row itself, which is three times faster than building its result."""
    row, recipe = part.row, part.recipe
    scores = [
        score
        for view in (part.details["views"] if row.labels else ())
        for score, class_id in zip(view.get("scores", ()), view.get("class_ids", ()), strict=False)
        if not (recipe.components and recipe.classes[class_id] in recipe.components)
    ]
    return (
        row.part,
        from_ms(row.time_ms).astimezone(zone).isoformat(timespec="milliseconds"),
        row.verdict,
        _as_text(row.route),
        _as_text(row.reason),
        row.plc_part,
        len(scores),
        _as_text(row.labels.strip("\n").replace("\n\n", " | ")),
        round(max(scores), 4) if scores else None,
        row.latency_ms,
        _as_text(recipe.name),
        recipe.checksum,
        recipe.model_sha256,
        _as_text(row.coil),
        row.coil and part.details["strip"]["along_m"],
        _as_text(row.sources.replace("\n", " | ")),
        "yes" if row.pictured else "no",
        part.review,
        _as_text(row.station),
        part.origin,
        _as_text(part.details.get("serial")),
        *_worst_cells(part.details.get("worst_defect")),
    )


def _worst_cells(worst: dict[str, Any] | None) -> tuple[Any, ...]:
    if worst is None:
        return (None,) * 5
    left, top, right, bottom = worst["xyxy"]
    middle = round((left + right) / 2, 1), round((top + bottom) / 2, 1)
    return _as_text(worst["label"]), worst["length_mm"], worst["width_mm"], *middle


def _value_cells(part: StoredPart, names: Sequence[str]) -> tuple[Any, ...]:
    values = part.result.values if part.recipe.values else {}
    return tuple(_as_text(value) if isinstance(value, str) else value for value in map(values.get, names))


@lru_cache(maxsize=256)
def _as_text(text: str | None) -> str | None:
    """An apostrophe keeps a spreadsheet from running text as a formula, also where it splits cells at semicolons."""
    return text and _FORMULA.sub(r"\1'", text.replace("\0", " "))

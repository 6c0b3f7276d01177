"""Converts a part to a row of the journal, and back. Boxes and scores come back bit for bit."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.findings import Pose, ValueInfo
from edgeinspect.core.verdicts import PartResult, PictureStats, RecipeInfo, StripPlace, Verdict, View, WorstDefect
from edgeinspect.records.database import RecordsError

Review = Literal["right", "wrong"]
Origin = Literal["camera", "files"]

INSERT_EVENT = "INSERT INTO events (time_ms, kind, message, details) VALUES (?, ?, ?, ?)"

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)
_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turns a failure to decode a stored value into a RecordsError. SQLite does not notice such damage."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        remedy = "Restore a backup, or leave it out with --since and --until."
        raise RecordsError(f"The journal's record of {what} is damaged. {remedy}") from error


class Row(NamedTuple):
    part: int
    time_ms: int
    verdict: str
    route: str | None
    reason: str
    labels: str
    """This lists the classes found, each between two line feeds."""
    plc_part: int | None
    coil: str | None
    latency_ms: float
    doubt: float | None
    """This holds `uncertainty`, under the name that the stored column has."""
    pictured: bool
    sources: str
    details: str
    station: str | None = None
    from_files: bool | None = None
    """Like `station`, this is None in rows that the first release wrote."""
    serials: str | None = None
    """The PLC's serial and each code that was read, as `searchable` writes them."""


@dataclass(frozen=True)
class StoredPart:
    row: Row
    recipe: RecipeInfo
    review: Review | None
    position: int
    """This is the part's position in the journal, from which a search can go on."""

    @property
    def pictured(self) -> bool:
        return bool(self.row.pictured)

    @property
    def origin(self) -> Origin | None:
        return None if self.row.from_files is None else "files" if self.row.from_files else "camera"

    @cached_property
    def details(self) -> dict[str, Any]:
        with decoding(f"part {self.row.part}"):
            return json.loads(self.row.details)

    @property
    def pixel_formats(self) -> tuple[str | None, ...]:
        """Returns each view's pixel format, or None where no picture arrived."""
        with decoding(f"part {self.row.part}"):
            return tuple(view.get("pixel_format") for view in self.details["views"])

    @cached_property
    def result(self) -> PartResult:
        """Returns the result without its pictures. `Records.with_pictures` loads them."""
        with decoding(f"part {self.row.part}"):
            return self._decoded()

    def _decoded(self) -> PartResult:
        row, details = self.row, self.details
        views = zip(details["views"], row.sources.split("\n"), strict=False)
        return PartResult(
            part=row.part,
            verdict=Verdict(row.verdict),
            route=row.route,
            reason=row.reason,
            views=tuple(_view(stored, source, self.recipe.classes) for stored, source in views),
            recipe=self.recipe,
            time=from_ms(row.time_ms),
            started_at=0.0,
            latency_ms=row.latency_ms,
            stages_ms=details["stages_ms"],
            plc_part=row.plc_part,
            encoder_count=details.get("encoder_count"),
            fault=details.get("fault"),
            worst_defect=WorstDefect(**_with_tuples(details["worst_defect"])) if "worst_defect" in details else None,
            serial=details.get("serial"),
            expected_text=details.get("expected_text"),
            strip=StripPlace(**_with_tuples(details["strip"])) if "strip" in details else None,
        )

    def to_json(self) -> dict[str, Any]:
        record, recipe = self.result.to_json(described=True), self.recipe
        record["recipe"].update(model=recipe.model, model_sha256=recipe.model_sha256, backend=recipe.backend)
        record["recipe"].update(precision=recipe.precision, demonstration=recipe.demonstration)
        record.update(encoder_count=self.result.encoder_count, pictured=self.pictured, review=self.review)
        record.update(station=self.row.station, origin=self.origin)
        return record


def to_ms(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def from_ms(time_ms: int) -> datetime:
    return _EPOCH + time_ms * _MILLISECOND


def event_row(kind: str, message: str, details: dict[str, Any]) -> tuple[int, str, str, str]:
    """Returns the values for `INSERT_EVENT`, with the present time."""
    return round(time.time() * 1000), kind, storable(message), json.dumps(details, default=str)


def storable(text: str) -> str:
    """Escapes bytes that are not text. A file's name may hold some, and SQLite takes only text."""
    return text.encode(errors="backslashreplace").decode()


def uncertainty(result: PartResult) -> float | None:
    """Returns 0 to 1. It is high for a reject with a low score, and for an accept with a high one."""
    if result.verdict is Verdict.UNINSPECTED:
        return None
    best = max((view.score or 0.0 for view in result.views), default=0.0)
    return best if result.verdict is Verdict.ACCEPT else 1 - best


def searchable(text: str) -> str:
    """Puts a text between two line feeds, so that a search for the whole of it finds no longer one."""
    return "\n" + storable(text).replace("\n", " ").replace("\0", " ") + "\n"


def to_row(result: PartResult, station: str, *, from_files: bool = False) -> Row:
    """Makes a part's row. `pictured` starts as False, and is set once the pictures are on the disk."""
    details: dict[str, Any] = {
        "stages_ms": {stage: round(ms, 3) for stage, ms in result.stages_ms.items()},
        "views": [_view_json(view) for view in result.views],
    }
    if result.encoder_count is not None:
        details["encoder_count"] = result.encoder_count
    if result.fault:
        details["fault"] = result.fault
    if result.strip:
        details["strip"] = asdict(result.strip)
    if result.worst_defect:
        details["worst_defect"] = asdict(result.worst_defect)
    details |= {key: text for key in ("serial", "expected_text") if (text := getattr(result, key))}
    texts = [result.serial, *(value for view in result.views for value in view.values.values())]
    labels = sorted({label for view in result.views for label in view.detections.labels})
    return Row(
        part=result.part,
        time_ms=to_ms(result.time),
        verdict=result.verdict.value,
        route=result.route,
        reason=storable(result.reason),
        labels="".join(f"\n{label}\n" for label in labels),
        plc_part=result.plc_part,
        coil=storable(result.strip.coil) if result.strip else None,
        latency_ms=round(result.latency_ms, 3),
        doubt=uncertainty(result),
        pictured=False,
        sources=storable("\n".join(view.source.replace("\n", " ") for view in result.views)),
        details=_compact_json(details),
        station=storable(station),
        from_files=from_files,
        serials="".join(searchable(text) for text in dict.fromkeys(texts) if isinstance(text, str)) or None,
    )


def recipe_text(recipe: RecipeInfo) -> str:
    return _compact_json(asdict(recipe))


def recipe_from_text(text: str) -> RecipeInfo:
    fields = _with_tuples(json.loads(text))
    return RecipeInfo(**fields | {"values": tuple(ValueInfo(*value) for value in fields.get("values", ()))})


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _view_json(view: View) -> dict[str, Any]:
    found, stats = view.detections, view.stats
    stored: dict[str, Any] = {
        "camera": view.camera,
        "size": view.size,
        "pixel_format": view.picture and view.picture.pixel_format.name,
        "fault": view.fault,
        "stats": stats
        and [round(x, 4) for x in (stats.brightness, stats.contrast, stats.sharpness, stats.saturated_fraction)],
        "capped": bool(found.capped),
    }
    if len(found):
        stored.update(xyxy=found.xyxy.tolist(), scores=found.scores.tolist(), class_ids=found.class_ids.tolist())
    if found.outlines:
        stored["outlines"] = [None if outline is None else outline.tolist() for outline in found.outlines]
    score = {} if found.score is None else {"score": found.score}
    return {key: value for key, value in stored.items() if value} | score | view.findings_json()


def _view(stored: dict[str, Any], source: str, classes: tuple[str, ...]) -> View:
    detections = Detections(
        xyxy=np.array(stored.get("xyxy", ()), np.float32).reshape(-1, 4),
        scores=np.array(stored.get("scores", ()), np.float32),
        class_ids=np.array(stored.get("class_ids", ()), np.int64),
        classes=classes,
        capped=stored.get("capped", False),
        score=stored.get("score"),
        outlines=tuple(outline and np.array(outline, np.float32) for outline in stored.get("outlines", ())),
    )
    if not len(detections.labels) == len(detections.xyxy) == len(detections.each_outline) == len(detections):
        raise ValueError("boxes, scores and classes differ in number")
    size, stats = stored.get("size"), stored.get("stats")
    return View(
        source,
        detections,
        fault=stored.get("fault"),
        camera=stored.get("camera"),
        size=size and tuple(size),
        stats=stats and PictureStats(*stats),
        pose=Pose(**stored["pose"]) if "pose" in stored else None,
        values=stored.get("values", {}),
        marks=_with_tuples(stored.get("marks", {})),
    )

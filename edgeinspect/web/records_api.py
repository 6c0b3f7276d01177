"""The journal over HTTP: the gallery, reviews, events and the CSV export."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from edgeinspect.core.changes import Actor
from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.export import csv_chunks
from edgeinspect.records.picture_files import encode_jpeg, raw_path, thumbnail_path
from edgeinspect.records.query import LARGEST_NUMBER, Query, parse_time, parse_verdicts
from edgeinspect.records.reading import Records, set_review
from edgeinspect.records.rows import Review, StoredPart
from edgeinspect.web.access import actor
from edgeinspect.web.replies import Input, Json, body_of, query_of

DETAIL_SIDE = 2800
COILS_OFFERED = 200
PICTURES_SAVED_WITHIN = timedelta(minutes=1)

_Number = Annotated[int, Field(ge=0, le=LARGEST_NUMBER)]


class _Search(Input):
    part: _Number | None = None
    plc_part: _Number | None = None
    number: Annotated[str, Field(pattern=r"^[0-9]{1,19}$")] | None = None
    verdict: str = ""
    label: str | None = None
    text: Annotated[str, Field(max_length=200)] | None = None
    serial: str | None = None
    since: str | None = None
    until: str | None = None
    recipe: str | None = None
    coil: str | None = None
    review: Literal["right", "wrong", "any"] | None = None
    origin: Literal["camera", "files", "all"] | None = None
    limit: Annotated[int, Field(ge=1, le=500)] = 24
    after: _Number | None = None

    def query(self) -> Query:
        return Query(
            **self.model_dump(include={"part", "plc_part", "number", "label", "text", "recipe", "coil", "review"}),
            serial=self.serial,
            origin=None if self.origin == "all" else self.origin,
            verdicts=parse_verdicts(self.verdict),
            since=parse_time(self.since),
            until=parse_time(self.until, end=True),
        )

    def query_in(self, records: Records) -> Query:
        """Returns the query, without runs on files unless they are asked for."""
        return self.query() if self.origin else records.production(self.query())


class _Export(_Search):
    time_zone: ZoneInfo | None = None


class _EventSearch(_Search):
    changes: bool = False


class _Mark(Input):
    review: Review | None
    was: Review | None = None
    """The mark that the reviewer saw. If it is given, another reviewer's newer mark is not overwritten."""


class RecordsApi:
    def __init__(self, folder: Path | None, keeps_pictures: bool) -> None:
        self._kept_in, self._keeps_pictures = folder, keeps_pictures
        # Few threads, so that many searches at once take turns and not the cores.
        self._readers = ThreadPoolExecutor(2)
        self._marking = threading.Lock()
        self.routes = [
            Route("/api/parts", self._reading(self._search)),
            Route("/api/parts.csv", self._export),
            Route("/api/parts/{part:int}", self._reading(self._part)),
            Route("/api/parts/{part:int}/{view:int}/picture.jpg", self._reading(_picture)),
            Route("/api/parts/{part:int}/{view:int}/thumbnail.jpg", self._file(thumbnail_path, "image/jpeg")),
            Route("/api/parts/{part:int}/{view:int}/raw.png", self._file(raw_path, "image/png")),
            Route("/api/parts/{part:int}/review", self._review, methods=["POST"]),
            Route("/api/review", self._reading(_to_review)),
            Route("/api/filters", self._reading(_filters)),
            Route("/api/counts", self._reading(_counts)),
            Route("/api/events", self._reading(_events)),
        ]

    @property
    def _folder(self) -> Path:
        if self._kept_in is None:
            raise HTTPException(404, "This station keeps no records. Add 'records:' to its config.")
        return self._kept_in

    def _reading(self, read: Callable[[Records, Request], Response]) -> Callable[[Request], Awaitable[Response]]:
        def with_records(request: Request) -> Response:
            with Records(self._folder) as records:
                return read(records, request)

        async def endpoint(request: Request) -> Response:
            return await asyncio.wrap_future(self._readers.submit(with_records, request))

        return endpoint

    def _file(self, path_of: Callable[[Path, int, int], Path], media_type: str) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            path = path_of(self._folder, request.path_params["part"], request.path_params["view"])
            try:
                return Response(path.read_bytes(), media_type=media_type)
            except OSError:
                raise HTTPException(404, "This picture is not kept.") from None

        return endpoint

    def _export(self, request: Request) -> Response:
        search = query_of(request, _Export)
        with Records(self._folder) as records:
            query = search.query_in(records)

        def chunks() -> Iterator[str]:
            with Records(self._folder) as records:
                yield from csv_chunks(records.find(query), search.time_zone or timezone.utc, records.value_names())

        saved_as = {"Content-Disposition": 'attachment; filename="parts.csv"'}
        return StreamingResponse(chunks(), media_type="text/csv", headers=saved_as)

    async def _review(self, request: Request) -> Response:
        part, mark = request.path_params["part"], await body_of(request, _Mark)
        await asyncio.to_thread(self._save_mark, part, mark, actor(request))
        return Json({"part": part, "review": mark.review})

    def _save_mark(self, part: int, mark: _Mark, by: Actor) -> None:
        with self._marking:
            if "was" in mark.model_fields_set:
                with Records(self._folder) as records:
                    stored = records.get(part)
                if stored and stored.review not in (mark.was, mark.review):
                    raise HTTPException(409, f"Someone else has changed the mark of part {part} meanwhile.")
            if not set_review(self._folder, part, mark.review, by):
                raise HTTPException(404, f"There is no inspected part {part} in the records.")

    def _search(self, records: Records, request: Request) -> Response:
        search = query_of(request, _Search)
        found = list(records.find(search.query_in(records), newest_first=True, limit=search.limit, after=search.after))
        after = found[-1].position if len(found) == search.limit else None
        return Json({"parts": [self._part_json(part) for part in found], "after": after})

    def _part(self, records: Records, request: Request) -> Response:
        return Json(self._part_json(_stored_part(records, request)))

    def _part_json(self, part: StoredPart) -> dict[str, Any]:
        """Every reject's pictures are kept, but its row reaches the journal before they reach the disk."""
        expected = self._keeps_pictures and part.result.verdict is not Verdict.ACCEPT and any(part.pixel_formats)
        recent = abs(datetime.now(timezone.utc) - part.result.time) < PICTURES_SAVED_WITHIN
        return {**part.to_json(), "pictures_pending": expected and recent and not part.pictured}


def _stored_part(records: Records, request: Request) -> StoredPart:
    part = records.get(request.path_params["part"])
    if part is None:
        raise HTTPException(404, f"There is no part {request.path_params['part']} in the records.")
    return part


def _picture(records: Records, request: Request) -> Response:
    part, view = _stored_part(records, request), request.path_params["view"]
    picture = records.picture(part, view) if view < len(part.pixel_formats) else None
    if picture is None:
        raise HTTPException(404, "This picture is not kept.")
    return Response(encode_jpeg(picture, DETAIL_SIDE), media_type="image/jpeg")


def _to_review(records: Records, request: Request) -> Response:
    doubtful = records.most_uncertain(query_of(request, _Search).limit)
    return Json({"parts": [part.to_json() for part in doubtful], "reviewed": records.review_counts()})


def _events(records: Records, request: Request) -> Response:
    search = query_of(request, _EventSearch)
    events = records.events(search.query(), search.limit + 1, search.after, changes=search.changes)
    after = events[search.limit - 1]["position"] if len(events) > search.limit else None
    return Json({"events": events[: search.limit], "after": after})


def _filters(records: Records, _: Request) -> Response:
    return Json({"classes": records.classes(), "coils": records.coils(COILS_OFFERED)})


def _counts(records: Records, request: Request) -> Response:
    return Json({"counts": records.counts(query_of(request, _Search).query_in(records))})

"""The running station over HTTP: what it sees, and what it may be asked."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, StringConstraints
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinspect.lazy_model import Fraction
from edgeinspect.records.picture_files import SCREEN_SIDE, encode_jpeg
from edgeinspect.records.priority import SpareTime
from edgeinspect.web.board import Board
from edgeinspect.web.remote import RemoteStation
from edgeinspect.web.replies import Input, Json, body_of, query_of
from edgeinspect.web.setup_view import describe

PICTURE_PATIENCE_S = 0.3
SIDE_STEP = 100
"""Live pictures come in a few sizes, so that browsers share them."""
RIBBON_PARTS = 80
RECIPE_TIMEOUT_S = 300
SETUP_EVERY_S = 0.1
"""Each set-up picture is a copy that the station must make."""


class _LiveQuery(Input):
    rejects_only: bool = False


class _PictureQuery(Input):
    side: PositiveInt = SCREEN_SIDE


class _TrendQuery(Input):
    span: Literal["2m", "1h", "12h"] = "1h"


class _CoilQuery(Input):
    name: str | None = None


class _SetupQuery(Input):
    camera: str | None = None
    x: Fraction = 0.5
    y: Fraction = 0.5


class _RecipeChange(Input):
    number: Annotated[int, Field(ge=1, le=65535)]


class _NewCoil(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=r"^\P{Cc}*$")]


class LiveApi:
    def __init__(self, board: Board, station: RemoteStation) -> None:
        self._board, self._station = board, station
        self._jpegs: dict[tuple[int, int, int], asyncio.Future[bytes]] = {}
        self._spare_time = SpareTime()
        self._setting_up = asyncio.Lock()
        self._next_setup_at = 0.0
        self.routes = [
            Route("/healthz", self._health),
            Route("/api/status", self._status),
            Route("/api/live", self._live),
            Route("/api/live/{part:int}/{view:int}.jpg", self._picture),
            Route("/api/trends", self._trends),
            Route("/api/setup", self._setup),
            Route("/api/coil", self._coil),
            Route("/api/coil", self._start_coil, methods=["POST"]),
            Route("/api/recipe", self._change_recipe, methods=["POST"]),
            Route("/api/recipe/previous", self._previous_recipe, methods=["POST"]),
            Route("/api/faults/reset", self._reset_faults, methods=["POST"]),
        ]

    async def _in_spare_time(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.to_thread(self._spare_time.run, partial(work, *arguments), PICTURE_PATIENCE_S)

    async def _health(self, _: Request) -> Response:
        board = self._board
        healthy = board.responding and board.status.state in ("ready", "changing")
        return Json({"healthy": healthy, "state": board.status.state}, 200 if healthy else 503)

    async def _status(self, _: Request) -> Response:
        return Json(self._board.status_json())

    async def _live(self, request: Request) -> Response:
        board = self._board
        shown = board.shown(query_of(request, _LiveQuery).rejects_only)
        live = {
            "status": board.status_json(),
            "part": shown and {**shown.to_json(), "pictured": any(view.picture for view in shown.views)},
            "recent": [tally.verdict for tally in list(board.recent)[-RIBBON_PARTS:]],
            "rejects": [
                {"part": tally.part, "verdict": tally.verdict, "reason": tally.reason}
                for tally in reversed(board.rejects)
            ],
        }
        return Json(live)

    async def _picture(self, request: Request) -> Response:
        """Encoded when first asked for, and once for all browsers that show it at one size."""
        side = math.ceil(min(query_of(request, _PictureQuery).side, SCREEN_SIDE) / SIDE_STEP) * SIDE_STEP
        part, view, _ = key = request.path_params["part"], request.path_params["view"], side
        if key not in self._jpegs:
            result = self._board.pictured(part)
            picture = result.views[view].picture if result and view < len(result.views) else None
            if picture is None:
                raise HTTPException(404, "This picture is not live any more.")
            self._jpegs = {kept: jpeg for kept, jpeg in self._jpegs.items() if self._board.pictured(kept[0])}
            self._jpegs[key] = asyncio.ensure_future(self._in_spare_time(encode_jpeg, picture, side))
        return Response(await asyncio.shield(self._jpegs[key]), media_type="image/jpeg")

    async def _trends(self, request: Request) -> Response:
        trend = self._board.trends[query_of(request, _TrendQuery).span]
        return Json({**trend.to_json(time.monotonic()), "recent_latency_ms": self._board.recent_latency_ms()})

    async def _setup(self, request: Request) -> Response:
        asked = query_of(request, _SetupQuery)
        async with self._setting_up:
            await asyncio.sleep(self._next_setup_at - time.monotonic())
            self._next_setup_at = time.monotonic() + SETUP_EVERY_S
            frame = await self._station.ask("picture", asked.camera)
            return Json(frame and await self._in_spare_time(describe, frame.picture, asked.x, asked.y))

    async def _coil(self, request: Request) -> Response:
        coils = self._board.coils
        coil = coils.get(query_of(request, _CoilQuery).name or next(reversed(coils), ""))
        if coil is None:
            raise HTTPException(404, "No frame of such a coil has come since the station started.")
        return Json(coil.to_json())

    async def _start_coil(self, request: Request) -> Response:
        name = (await body_of(request, _NewCoil)).name
        await self._station.ask("start_coil", name)
        return Json({"coil": name})

    async def _change_recipe(self, request: Request) -> Response:
        number = (await body_of(request, _RecipeChange)).number
        return Json({"recipe": asdict(await self._station.ask("recipe", number, RECIPE_TIMEOUT_S))})

    async def _previous_recipe(self, _: Request) -> Response:
        return Json({"recipe": asdict(await self._station.ask("previous_recipe", timeout_s=RECIPE_TIMEOUT_S))})

    async def _reset_faults(self, _: Request) -> Response:
        await self._station.ask("reset_faults")
        return Json({})

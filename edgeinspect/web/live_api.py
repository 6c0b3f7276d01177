"""The running station over HTTP: what it sees, and what it may be asked."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, PositiveInt, StringConstraints
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.lazy_model import Fraction
from edgeinspect.records.picture_files import SCREEN_SIDE, encode_jpeg
from edgeinspect.system.priority import SpareTime
from edgeinspect.web.access import actor
from edgeinspect.web.live_state import LiveState
from edgeinspect.web.messages import Action
from edgeinspect.web.remote import RemoteStation
from edgeinspect.web.replies import Input, Json, body_of, query_of
from edgeinspect.web.setup_view import describe

PICTURE_TIMEOUT_S = 0.3
SIDE_STEP = 100
"""Live pictures come in a few sizes, so that browsers share them."""
RIBBON_PARTS = 80
SETUP_EVERY_S = 0.1
"""Each set-up picture is a copy that the station must make."""


class _LiveQuery(Input):
    rejects_only: bool = False


class _PictureQuery(Input):
    side: PositiveInt = SCREEN_SIDE
    time: str | None = None
    """Part numbers begin anew without records, so the part's time keeps a browser from reusing an old picture."""


class _TrendQuery(Input):
    span: Literal["2m", "1h", "12h"] = "1h"


class _CoilQuery(Input):
    name: str | None = None
    id: str | None = None
    from_m: float = 0
    to_m: float = math.inf


_LoupeSide = Annotated[int, Field(ge=1, le=SCREEN_SIDE)]


class _SetupQuery(Input):
    camera: str | None = None
    x: Fraction = 0.5
    y: Fraction = 0.5
    width: _LoupeSide = 320
    height: _LoupeSide = 320


class _ChangeQuery(Input):
    uptime_ms: FiniteFloat | None = None
    """The station's uptime when the user asked. A request that was held up on its way is refused."""


class _RecipeChange(Input):
    number: Annotated[int, Field(ge=1, le=65535)]


class _GoingBack(Input):
    checksum: str | None = None
    """The recipe that the user expects to go back to. The PLC may have changed over meanwhile."""


class _NewCoil(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=r"^\P{Cc}*$")]


class LiveApi:
    def __init__(self, state: LiveState, station: RemoteStation, config_path: Path | None = None) -> None:
        self._state, self._station, self._config_path = state, station, config_path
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
            Route("/api/coils", self._coils),
            Route("/api/coil", self._coil),
            Route("/api/coil", self._start_coil, methods=["POST"]),
            Route("/api/recipe", self._change_recipe, methods=["POST"]),
            Route("/api/recipe/previous", self._previous_recipe, methods=["POST"]),
            Route("/api/faults/reset", self._reset_faults, methods=["POST"]),
        ]

    async def _in_spare_time(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.to_thread(self._spare_time.run, partial(work, *arguments), PICTURE_TIMEOUT_S)

    async def _health(self, _: Request) -> Response:
        state = self._state
        healthy = state.responding and state.status.state in ("ready", "changing")
        return Json({"healthy": healthy, "state": state.status.state}, 200 if healthy else 503)

    async def _status(self, _: Request) -> Response:
        return Json(self._state.status_json())

    async def _live(self, request: Request) -> Response:
        state = self._state
        shown = state.shown(query_of(request, _LiveQuery).rejects_only)
        live = {
            "status": state.status_json(),
            "part": shown and {**shown.to_json(described=True), "pictured": any(view.picture for view in shown.views)},
            "recent": [part.verdict for part in list(state.recent)[-RIBBON_PARTS:]],
            "rejects": [
                {"part": part.part, "verdict": part.verdict, "reason": part.reason} for part in reversed(state.rejects)
            ],
        }
        return Json(live)

    async def _picture(self, request: Request) -> Response:
        """Encoded when first asked for, and once for all browsers that show it at one size."""
        side = math.ceil(min(query_of(request, _PictureQuery).side, SCREEN_SIDE) / SIDE_STEP) * SIDE_STEP
        part, view, _ = key = request.path_params["part"], request.path_params["view"], side
        if key not in self._jpegs:
            result = self._state.pictured(part)
            picture = result.views[view].picture if result and view < len(result.views) else None
            if picture is None:
                raise HTTPException(404, "This picture is not live any more.")
            self._jpegs = {kept: jpeg for kept, jpeg in self._jpegs.items() if self._state.pictured(kept[0])}
            self._jpegs[key] = asyncio.ensure_future(self._in_spare_time(encode_jpeg, picture, side))
        return Response(await asyncio.shield(self._jpegs[key]), media_type="image/jpeg")

    async def _trends(self, request: Request) -> Response:
        trend = self._state.trends[query_of(request, _TrendQuery).span]
        return Json({**trend.to_json(time.monotonic()), "recent_latency_ms": self._state.recent_latency_ms()})

    async def _setup(self, request: Request) -> Response:
        asked = query_of(request, _SetupQuery)
        async with self._setting_up:
            await asyncio.sleep(self._next_setup_at - time.monotonic())
            self._next_setup_at = time.monotonic() + SETUP_EVERY_S
            frame = await self._station.ask("picture", asked.camera)
            return Json(
                frame and await self._in_spare_time(describe, frame, (asked.x, asked.y), (asked.width, asked.height))
            )

    async def _coil(self, request: Request) -> Response:
        asked = query_of(request, _CoilQuery)
        coil = self._state.coils.find(asked.id, asked.name)
        if coil is None:
            raise HTTPException(404, "There is no map of such a coil among the latest ten.")
        return Json(coil.to_json(asked.from_m, asked.to_m))

    async def _coils(self, _: Request) -> Response:
        return Json({"coils": [coil.summary for coil in reversed(self._state.coils.coils)]})

    async def _change(self, request: Request, action: Action, argument: Any = None) -> Any:
        uptime_ms = query_of(request, _ChangeQuery).uptime_ms
        asked_at = math.inf if uptime_ms is None else self._state.started_at + uptime_ms / 1000
        return await self._station.ask(action, argument, asked_at, actor(request))

    async def _start_coil(self, request: Request) -> Response:
        name = (await body_of(request, _NewCoil)).name
        await self._change(request, "start_coil", name)
        return Json({"coil": name})

    async def _change_recipe(self, request: Request) -> Response:
        number = (await body_of(request, _RecipeChange)).number
        return Json({"recipe": asdict(await self._change(request, "recipe", number))})

    async def _previous_recipe(self, request: Request) -> Response:
        expected = (await body_of(request, _GoingBack)).checksum if await request.body() else None
        running, previous = self._state.status.recipe, self._state.status.previous_recipe
        if expected and previous and expected != previous.checksum:
            raise HTTPException(409, "The recipe has changed meanwhile, so nothing was done. Look at it again.")
        live = await self._change(request, "previous_recipe")
        if self._config_path and live.number == running.number and live.checksum != running.checksum:
            from edgeinspect.app.recipe_versions import go_back

            by = actor(request)
            # Without an archive, or a config that can be written, the station itself refuses the version that it left.
            with suppress(EdgeInspectError):
                reload = self._station.reloader(by)
                await asyncio.to_thread(go_back, self._config_path, live.number, live.checksum, by, reload)
        return Json({"recipe": asdict(live)})

    async def _reset_faults(self, request: Request) -> Response:
        await self._change(request, "reset_faults")
        return Json({})

"""The guided set-up over HTTP, on a running station or before there is one."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import lru_cache
from itertools import count
from pathlib import Path
from time import time_ns
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinspect.app.recipe_versions import go_back
from edgeinspect.app.setup.preview import Preview
from edgeinspect.app.setup.session import SetupSession
from edgeinspect.config.loading import load_config
from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Frame
from edgeinspect.core.status import PAUSED
from edgeinspect.records.picture_files import encode_jpeg
from edgeinspect.system.images import read_picture
from edgeinspect.web import teach_inputs as inputs
from edgeinspect.web.access import engineer
from edgeinspect.web.live_state import LiveState
from edgeinspect.web.remote import RemoteStation
from edgeinspect.web.replies import Input, Json, body_of, query_of
from edgeinspect.web.setup_view import describe

FRAMES_KEPT = 4
"""OK and NG store the very frame that was on the screen, so the last few are kept."""
_THUMBNAIL_SIDE = 300

_Endpoint = Callable[[Request], Awaitable[Response]]


class TeachApi:
    """This serves a set-up with no station. `on_live` receives the number of a recipe that was written."""

    beside_station = False

    def __init__(self, config_path: Path | None, on_live: Callable[[int], object] = lambda number: None) -> None:
        self._opened = SetupSession(config_path, beside_station=self.beside_station) if config_path else None
        self._on_live = on_live
        self._preview = Preview()
        self._camera_use = asyncio.Lock()
        self._one_picture = asyncio.Lock()
        self._frames: OrderedDict[int, Frame] = OrderedDict()
        self._frame_numbers = count(time_ns() // 10**6)
        reading = {
            "": self._state,
            "/frame": self._frame,
            "/values": self._values,
            "/sample.jpg": self._sample,
            "/pictures/{id}.jpg": self._picture,
            "/heat/{id}.jpg": self._heat_map,
            "/report.html": self._report,
        }
        edit, session = self._edit, SetupSession
        changing = {
            "/cameras": self._find_cameras,
            "/begin": edit(session.begin_recipe, inputs.NewRecipe),
            "/settings": self._change_settings,
            "/take": self._take,
            "/upload": self._upload,
            "/stored": edit(session.add_stored, inputs.StoredView),
            "/pictures/{picture_id}/move": edit(session.move_picture, inputs.Label),
            "/pictures/{picture_id}/outlines": edit(session.outline_defects, inputs.Outlines),
            "/pictures/{picture_id}/remove": edit(session.remove_picture),
            "/shapes": edit(session.add_shape, inputs.NewShape),
            "/shapes/limits": edit(session.set_limits, inputs.Limits),
            "/shapes/remove": edit(session.remove_shape, inputs.ShapeName),
            "/job": edit(session.start_job, inputs.JobOrder),
            "/cancel": self._cancel,
            "/discard": self._discard,
            "/live": self._go_live,
        }
        self.routes = [
            *(Route(f"/api/teach{path}", _for_engineers(endpoint)) for path, endpoint in reading.items()),
            *(Route(f"/api/teach{path}", _for_engineers(each), methods=["POST"]) for path, each in changing.items()),
        ]

    def close(self) -> None:
        if self._opened:
            self._opened.cancel_job()
        self._preview.close()

    @property
    def _session(self) -> SetupSession:
        if self._opened is None:
            raise HTTPException(404, "This station runs without a config file. Start one with `edgeinspect setup`.")
        return self._opened

    def _number(self, request: Request, query: type[inputs.RecipeQuery] = inputs.RecipeQuery) -> int:
        return query_of(request, query).recipe or self._usual_number()

    def _usual_number(self) -> int:
        path = self._session.config_path
        return load_config(path).start_recipe if path.exists() else 1

    async def _state_of(self, number: int, **more: Any) -> Response:
        return Json(await asyncio.to_thread(self._session.state, number) | more)

    async def _state(self, request: Request) -> Response:
        return await self._state_of(self._number(request))

    def _edit(self, method: Callable[..., Any], body: type[Input] = Input) -> _Endpoint:
        """Makes an endpoint that calls a session's method with the path's and the body's fields."""

        async def endpoint(request: Request) -> Response:
            number, fields = self._number(request), dict(await body_of(request, body))
            added = await asyncio.to_thread(method, self._session, number, **request.path_params, **fields)
            return await self._state_of(number, added=added)

        return endpoint

    async def _change_settings(self, request: Request) -> Response:
        number, settings = self._number(request), await body_of(request, inputs.Settings)
        await asyncio.to_thread(self._session.change_settings, number, settings.model_dump(exclude_unset=True))
        return await self._state_of(number)

    async def _discard(self, request: Request) -> Response:
        """Answers with the usual recipe, since a new one is gone with its draft."""
        await asyncio.to_thread(self._session.discard, self._number(request))
        return await self._state_of(self._usual_number())

    async def _cancel(self, request: Request) -> Response:
        await asyncio.to_thread(self._session.cancel_job)
        return await self._state(request)

    async def _find_cameras(self, _: Request) -> Response:
        async with self._camera_use:
            return Json({"cameras": list(map(asdict, await asyncio.to_thread(self._preview.find_cameras)))})

    async def _newest_frame(self, number: int, triggered: bool) -> tuple[Frame | None, bool]:
        """Returns a frame, if there is one yet, and whether its camera is emulated."""
        cameras = (await asyncio.to_thread(self._session.workspace(number).recipe)).cameras
        if not cameras:
            raise HTTPException(409, "Choose a camera first.")
        return await asyncio.to_thread(self._preview.frame, cameras[0], triggered=triggered)

    async def _frame(self, request: Request) -> Response:
        asked = query_of(request, inputs.FrameQuery)
        async with self._camera_use:
            frame, simulated = await self._newest_frame(self._number(request, inputs.FrameQuery), asked.triggered)
        if frame is None:
            return Json(None)
        self._frames[number := next(self._frame_numbers)] = frame
        while len(self._frames) > FRAMES_KEPT:
            self._frames.popitem(last=False)
        seen = await asyncio.to_thread(describe, frame, (asked.x, asked.y), (asked.width, asked.height))
        return Json(seen | {"frame": number, "simulated": simulated})

    async def _take(self, request: Request) -> Response:
        number, shown = self._number(request), await body_of(request, inputs.ShownFrame)
        frame = self._frames.get(shown.frame)
        if frame is None or frame.picture is None:
            raise HTTPException(409, "That picture is gone, so nothing was added. Try the one that is shown now.")
        added = await asyncio.to_thread(self._session.add_picture, number, frame.picture, shown.purpose, shown.bad)
        return await self._state_of(number, added=added)

    async def _upload(self, request: Request) -> Response:
        number, label = self._number(request, inputs.UploadQuery), query_of(request, inputs.UploadQuery)
        try:
            added = await asyncio.to_thread(
                self._session.add_upload, number, await request.body(), label.purpose, label.bad
            )
        except ImageError as error:
            raise HTTPException(400, f"It cannot be used: {error}.") from None
        return await self._state_of(number, added=added)

    async def _values(self, request: Request) -> Response:
        async with self._one_picture:
            return Json(await asyncio.to_thread(self._session.try_tools, self._number(request)))

    async def _jpeg(self, request: Request, find: Callable[[int], Path]) -> Response:
        number, side = self._number(request, inputs.PictureQuery), query_of(request, inputs.PictureQuery).side
        encode = _thumbnail if side <= _THUMBNAIL_SIDE else _thumbnail.__wrapped__
        async with self._one_picture:  # A wall of thumbnails must not take every core.
            return Response(await asyncio.to_thread(lambda: encode(find(number), side)), media_type="image/jpeg")

    async def _sample(self, request: Request) -> Response:
        return await self._jpeg(request, self._session.sample)

    async def _picture(self, request: Request) -> Response:
        picture_id = request.path_params["id"]
        return await self._jpeg(request, lambda number: self._session.workspace(number).pictures.get(picture_id).path)

    async def _heat_map(self, request: Request) -> Response:
        return await self._jpeg(request, lambda number: self._session.heat_map(number, request.path_params["id"]))

    async def _report(self, request: Request) -> Response:
        path = self._session.workspace(self._number(request)).report_path
        if not path.exists():
            raise HTTPException(404, "This recipe has not been validated here.")
        saved_as = {"Content-Disposition": 'attachment; filename="validation.html"'}
        return Response(await asyncio.to_thread(path.read_bytes), media_type="text/html", headers=saved_as)

    async def _go_live(self, request: Request) -> Response:
        number = self._number(request)
        await asyncio.to_thread(self._session.check_validated, number)
        async with self._camera_use:  # A camera that refuses a setting would keep the station from starting.
            await self._newest_frame(number, triggered=False)
        await asyncio.to_thread(self._session.go_live, number, engineer(request))
        reply = await self._state_of(number)
        self._on_live(number)
        return reply


class StationTeachApi(TeachApi):
    """This serves a running station's set-up. Frames are the station's own, unless it is paused."""

    beside_station = True

    def __init__(self, config_path: Path | None, state: LiveState, station: RemoteStation) -> None:
        super().__init__(config_path)
        self._live, self._station = state, station
        self.routes += [
            Route("/api/teach/pause", _for_engineers(self._pause), methods=["POST"]),
            Route("/api/teach/back", _for_engineers(self._go_back), methods=["POST"]),
        ]

    @property
    def _paused(self) -> bool:
        return PAUSED in self._live.status.faults

    def _usual_number(self) -> int:
        return self._live.status.recipe.number

    async def _newest_frame(self, number: int, triggered: bool) -> tuple[Frame | None, bool]:
        if self._paused:
            return await super()._newest_frame(number, triggered)
        return await self._station.ask("picture"), self._live.status.simulated

    async def _set_paused(self, request: Request, paused: bool) -> None:
        async with self._camera_use:
            await asyncio.to_thread(self._preview.close)
            await self._station.ask("pause", paused, actor=engineer(request))
            # Until the next status comes, a request for a frame would open the station's camera again.
            for _ in range(50):
                if self._paused != paused:
                    await asyncio.sleep(0.1)

    async def _pause(self, request: Request) -> Response:
        await self._set_paused(request, (await body_of(request, inputs.Pause)).paused)
        return await self._state(request)

    async def _go_live(self, request: Request) -> Response:
        number, by = self._number(request), engineer(request)
        await asyncio.to_thread(self._session.check_validated, number)
        async with self._camera_use:
            await asyncio.to_thread(self._preview.close)
            await asyncio.to_thread(self._session.go_live, number, by, self._station.reloader(by))
            if number != self._live.status.recipe.number:
                await self._station.ask("recipe", number, actor=by)
        if self._paused:  # Only now, so that the old recipe judges no part.
            await self._set_paused(request, False)
        return await self._state_of(number)

    async def _go_back(self, request: Request) -> Response:
        number, by, version = self._number(request), engineer(request), await body_of(request, inputs.GoingBack)
        path = self._session.config_path
        await asyncio.to_thread(go_back, path, number, version.checksum, by, self._station.reloader(by))
        return await self._state_of(number)


def _for_engineers(endpoint: _Endpoint) -> _Endpoint:
    async def guarded(request: Request) -> Response:
        engineer(request)
        return await endpoint(request)

    return guarded


@lru_cache(maxsize=1024)
def _thumbnail(path: Path, side: int) -> bytes:
    """A set-up's files never change, so their names identify them."""
    return encode_jpeg(read_picture(path), side)

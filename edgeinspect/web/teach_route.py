"""Loads the guided set-up on its first use, since most runs of a station never need its modules."""

import asyncio
from importlib import import_module
from pathlib import Path

from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from edgeinspect.web.live_state import LiveState
from edgeinspect.web.remote import RemoteStation

PICTURE_UPLOADS = {"/api/teach/upload": 64 * 2**20}


class TeachRoute:
    def __init__(self, config_path: Path | None, state: LiveState, station: RemoteStation) -> None:
        self._arguments = config_path, state, station
        self._router: Router | None = None
        self.route = Route("/api/teach{rest:path}", self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._router is None:
            module = await asyncio.to_thread(import_module, "edgeinspect.web.teach_api")
            self._router = self._router or Router(module.StationTeachApi(*self._arguments).routes)
        await self._router({**scope, "path_params": {}}, receive, send)

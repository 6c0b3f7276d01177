"""Serves the guided set-up while there is no station, until a recipe goes live."""

from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edgeinspect.config.page import PageConfig
from edgeinspect.web.config_api import ConfigApi
from edgeinspect.web.guards import RequestGuard
from edgeinspect.web.listening import PageSocket
from edgeinspect.web.process import UPLOADS, server_config
from edgeinspect.web.replies import ERROR_HANDLERS, Json
from edgeinspect.web.teach_api import TeachApi


class SetupPage:
    def __init__(self, config: PageConfig, config_path: Path) -> None:
        self._listening = listening = PageSocket(config, config_path)
        self.url = f"{listening.url}#teach"
        self.port: int = listening.socket.getsockname()[1]
        self.chosen: int | None = None
        """The recipe that went live. A restore chooses none."""
        self._written = False
        self._api = TeachApi(config_path, self._end)
        routes = [
            Route("/api/live", _no_station),
            *self._api.routes,
            *ConfigApi(config_path, lambda _: self._end).routes,
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        endpoints = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)
        guarded = RequestGuard(endpoints, listening.login, config.names, listening.users_file, UPLOADS)
        self._server = uvicorn.Server(server_config(guarded, listening.tls_files))

    def serve(self) -> bool:
        """Returns whether there is a station to start, once the camera and the port are free again."""
        with self._listening.socket, closing(self._api), suppress(KeyboardInterrupt):
            self._server.run([self._listening.socket])
        return self._written

    def _end(self, chosen: int | None = None) -> None:
        self.chosen, self._written, self._server.should_exit = chosen, True, True


async def _no_station(_: Request) -> Response:
    return Json({"status": None})

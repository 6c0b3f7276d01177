"""The page's own process: it follows the station's updates and serves HTTP."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from edgeinspect.app.users import Users
from edgeinspect.config.page import users_path
from edgeinspect.system.priority import lower_priority
from edgeinspect.system.sidecar import StationLink
from edgeinspect.web.config_api import RESTORE_UPLOAD, ConfigApi
from edgeinspect.web.guards import RequestGuard
from edgeinspect.web.live_api import LiveApi
from edgeinspect.web.live_state import LiveState
from edgeinspect.web.messages import Answer, PageSettings, Update
from edgeinspect.web.metrics import Metrics
from edgeinspect.web.records_api import RecordsApi
from edgeinspect.web.remote import RemoteStation
from edgeinspect.web.replies import ERROR_HANDLERS
from edgeinspect.web.teach_route import PICTURE_UPLOADS, TeachRoute
from edgeinspect.web.users_api import UsersApi

MAX_CONNECTIONS = 200
MAX_HEADER_BYTES = 16 * 1024
UPLOADS: dict[str, int] = {
    **RESTORE_UPLOAD,
    **PICTURE_UPLOADS,
}
"""An engineer may send this many bytes to the paths that start so."""


def serve(link: StationLink) -> None:
    messages = link.messages()
    settings = next(messages)
    asyncio.run(_serve(settings, messages, RemoteStation(link)))


async def _serve(settings: PageSettings, messages: Iterator[Any], station: RemoteStation) -> None:
    # Browsers wait in the socket's backlog until there is a status to show.
    first = next((sent for sent in messages if isinstance(sent, Update) and sent.history), None)
    if first is None:
        return
    state = LiveState(settings, first)
    metrics = Metrics(state, settings.records_folder)
    users_file = settings.config_path and users_path(settings.config_path)
    routes = [
        *LiveApi(state, station, settings.config_path).routes,
        *RecordsApi(settings.records_folder, settings.keeps_pictures).routes,
        TeachRoute(settings.config_path, state, station).route,
        *ConfigApi(settings.config_path, station.reloader).routes,
        *UsersApi(Users(users_file, settings.records_folder) if users_file else None).routes,
        *metrics.routes,
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    endpoints = Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)
    app = RequestGuard(endpoints, settings.login, settings.names, users_file, UPLOADS)
    server = uvicorn.Server(server_config(app, settings.tls_files))
    server.config.load()
    lower_priority()

    async def follow_station() -> None:
        message: Update | Answer | None = first
        while message is not None:
            if isinstance(message, Answer):
                station.answered(message)
            else:
                metrics.count(message)
                state.update(message)
            message = await asyncio.to_thread(next, messages, None)
        # Nothing here is worth saving, and a browser must see at once that the station is gone.
        os._exit(0)

    # uvicorn would take over the signals, and this process ends only with the station.
    server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
    await asyncio.gather(follow_station(), server.serve([socket.socket(fileno=settings.listening_socket)]))


def server_config(app: RequestGuard, tls_files: tuple[Path, Path] | None) -> uvicorn.Config:
    certificate, key = tls_files or (None, None)
    return uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )

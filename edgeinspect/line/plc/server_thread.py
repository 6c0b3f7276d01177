"""Runs a server on a thread and event loop of its own, so that no client can delay the station or another server."""

import asyncio
import os
import socket
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager

from edgeinspect.config.line import ServerConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, Listener, StationControl
from edgeinspect.line.plc.connections import Connections

CLOSE_TIMEOUT_S = 3


class ServerThread(Listener, ABC):
    drives_line = True

    def __init__(self, section: str, config: ServerConfig, connections: Connections) -> None:
        self._section = section
        self._connections = connections
        self._listen_on = config
        self._stop: Future[None] = Future()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def _serving(self, station_name: str) -> AbstractAsyncContextManager[None]:
        """Listens for as long as the context lasts."""

    def start(self, station: StationControl) -> None:
        check_port(self._section, self._listen_on)
        listening: Future[None] = Future()
        serve = self._serve(station, listening)
        self._thread = threading.Thread(target=asyncio.run, args=(serve,), name=self._section, daemon=True)
        self._thread.start()
        listening.result()

    def close(self) -> None:
        if self._thread and not self._stop.done():
            self._stop.set_result(None)
            self._thread.join(CLOSE_TIMEOUT_S)

    async def _serve(self, station: StationControl, listening: Future[None]) -> None:
        keeping_time = asyncio.create_task(self._connections.keep_time())
        try:
            async with self._serving(station.status().name):
                listening.set_result(None)
                await asyncio.wrap_future(self._stop)
        except Exception as error:
            if not listening.done():
                listening.set_exception(error)
            elif not self._stop.done():
                message = f"The server of line.{self._section} has stopped: {error!r}."
                station.raise_fault(Fault("output_failed", message, "Restart the station."))
        finally:
            keeping_time.cancel()


def check_port(section: str, config: ServerConfig) -> None:
    """The servers' libraries only log why they could not listen, so find out first."""
    family = socket.AF_INET6 if config.address.version == 6 else socket.AF_INET
    try:
        socket.create_server((str(config.address), config.port), family=family).close()
    except OSError as error:
        remedy = (
            "Ports below 1024 need the systemd service or root; or choose a higher port"
            if isinstance(error, PermissionError)
            else "Name an address of this device, and a port that no other station or program holds"
        )
        cause = os.strerror(error.errno or 0)
        raise EdgeInspectError(f"line.{section} cannot listen on {config.endpoint}: {cause}. {remedy}.") from error

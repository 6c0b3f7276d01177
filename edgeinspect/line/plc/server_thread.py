"""Runs a server on a thread and event loop of its own, so that no client can delay the station or another server."""

import asyncio
import os
import socket
import threading
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager

from edgeinspect.config.line import ServerConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, StationControl
from edgeinspect.line.plc.connections import Connections
from edgeinspect.line.plc.transports import Transport

CLOSE_TIMEOUT_S = 3


class ServerThread(Transport):
    def __init__(self, section: str, config: ServerConfig, connections: Connections) -> None:
        self._section = section
        self._connections = connections
        self._listen_on = config
        self._stop: Future[None] = Future()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def _serving(self, station_name: str) -> AbstractAsyncContextManager[None]:
        """Listens for as long as the context lasts."""

    def check(self, *, in_use: bool) -> Iterator[str]:
        if not in_use:
            _check_port(self._section, self._listen_on)
            yield f"{self._section} can listen on {self._listen_on.endpoint}."

    def start(self, station: StationControl) -> None:
        _check_port(self._section, self._listen_on)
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
        measuring_lag = asyncio.create_task(self._connections.measure_lag())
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
            measuring_lag.cancel()


def _check_port(section: str, config: ServerConfig) -> None:
    """Raises an error that says why a server cannot listen, since the libraries only log that."""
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

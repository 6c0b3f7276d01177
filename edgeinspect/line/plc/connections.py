"""Tracks a server's connections: who sent a request, how long it waited, and which one to close when full."""

import asyncio
import itertools
import logging
import socket
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from time import perf_counter
from typing import Any

from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.peers import Peer

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
TICK_S = 0.02
_SERVED_WITHIN_S = 0.005
_KEEPALIVE_IDLE_S = 30


@dataclass(eq=False)
class _Connection:
    peer: Peer
    transport: Any
    received_at: float = 0.0
    arrived_at: float = 0.0
    """The earliest time at which the request in hand can have reached this device."""
    served_by: float = 0.0


# Both libraries serve a request in a task that inherits the context of its connection's callbacks.
_serving: ContextVar[_Connection] = ContextVar("connection")


class Connections:
    """Everything here runs on the server's event loop."""

    def __init__(self, protocol: str, link: PlcLink) -> None:
        self._protocol = protocol
        self._link = link
        self._open: list[_Connection] = []
        self._numbers = itertools.count()
        self._ticked_at = self._caught_up_at = perf_counter()

    async def measure_lag(self) -> None:
        """Notes when the loop last ran on time. Requests may have been waiting in their sockets since then."""
        while True:
            await asyncio.sleep(TICK_S)
            now = perf_counter()
            if now - self._ticked_at < 2 * TICK_S:
                self._caught_up_at = now
            self._ticked_at = now

    def write(self, changes: dict[str, Any]) -> bool:
        """Passes on the write that is being served. False means that another peer drives the handshake."""
        connection = _serving.get()
        taken = self._link.write(changes, connection.peer, waited_s=perf_counter() - connection.arrived_at)
        if connection not in self._open:  # It disconnected without waiting for the reply.
            self._link.disconnected(connection.peer)
        return taken

    def track(self, handler: Any) -> None:
        """Hooks into the asyncio protocol that a library has made for a new connection."""
        made, received, lost = handler.connection_made, handler.data_received, handler.connection_lost
        connection: _Connection

        def connection_made(transport: Any) -> None:
            nonlocal connection
            connection = self._opened(transport)
            _serving.set(connection)
            made(transport)

        def data_received(data: bytes) -> None:
            self._estimate_arrival(connection)
            _serving.set(connection)
            self._link.note_request(connection.peer)
            received(data)

        def connection_lost(error: Exception | None) -> None:
            if connection in self._open:
                self._open.remove(connection)
            lost(error)
            self._link.disconnected(connection.peer)

        handler.connection_made, handler.data_received = connection_made, data_received
        handler.connection_lost = connection_lost

    def _opened(self, transport: Any) -> _Connection:
        host = (transport.get_extra_info("peername") or ("0.0.0.0",))[0]
        number = next(self._numbers) if ip_address(host).is_loopback else None
        # Without this, each pulled cable leaves a dead connection.
        tcp = transport.get_extra_info("socket")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_IDLE_S)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        if len(self._open) >= MAX_CONNECTIONS:
            self._close_idlest()
        self._open.append(_Connection(Peer(self._protocol, host, number), transport))
        return self._open[-1]

    def _close_idlest(self) -> None:
        driver = self._link.driver
        idlest = min(self._open, key=lambda connection: (connection.peer == driver, connection.received_at))
        self._open.remove(idlest)
        idlest.transport.abort()
        _warn_once(self._protocol, idlest.peer.host)

    def _estimate_arrival(self, connection: _Connection) -> None:
        now = perf_counter()
        # A request that comes close behind a late one must not make that one look fresh.
        if now > connection.served_by:
            earliest = max(connection.received_at, self._caught_up_at)
            late = now - earliest > 2 * TICK_S
            connection.arrived_at = earliest if late else now
            connection.served_by = now + _SERVED_WITHIN_S if late else 0.0
        connection.received_at = now


@lru_cache(maxsize=256)
def _warn_once(protocol: str, host: str) -> None:
    log.warning("%s has %d connections, so it closes the idlest, from %s.", protocol, MAX_CONNECTIONS, host)

"""Shows the handshake as OPC UA variables."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timezone
from typing import Any, cast

from asyncua import ua
from asyncua.common.callback import CallbackType, ServerItemCallback
from asyncua.common.utils import ServiceError

from edgeinspect.config.line import OpcUaConfig
from edgeinspect.core.status import StationStatus
from edgeinspect.line.plc.connections import Connections
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.opcua_client import OpcUaClient
from edgeinspect.line.plc.opcua_nodes import NAMESPACE, from_node, node_id, node_name, variant, variant_type
from edgeinspect.line.plc.opcua_security import SecureServer, load_certificate
from edgeinspect.line.plc.server_thread import ServerThread
from edgeinspect.line.plc.signals import TEXT_BYTES, Controls

RESULT_ARRAY_LENGTH = 6
CONTROL_NODES = {node_id(name): name for name in Controls._fields}


class OpcUaServer(ServerThread):
    def __init__(self, config: OpcUaConfig, link: PlcLink) -> None:
        super().__init__("opcua", config, Connections("OPC UA", link))
        self._config = config
        self._link = link
        self._fault_text = ""
        self._shown: dict[str, Any] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stale = asyncio.Event()
        self._refreshing = asyncio.Lock()
        link.watch(self._wake)

    def check(self, *, in_use: bool) -> Iterator[str]:
        if self._config.certificate:
            load_certificate(self._config)
            yield "OPC UA's certificate and key belong together."
        yield from super().check(in_use=in_use)

    def plc_side(self) -> OpcUaClient:
        return OpcUaClient(self._config)

    def on_status(self, status: StationStatus) -> None:
        self._fault_text = " ".join(f"{fault.message} {fault.remedy}" for fault in status.faults)
        self._wake()

    @asynccontextmanager
    async def _serving(self, station_name: str) -> AsyncIterator[None]:
        # asyncua logs each bad request, some with their contents.
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self._server = SecureServer(self._config, station_name, self._connections.track)
        await self._server.init()
        await self._add_nodes()
        self._server.subscribe_server_callback(CallbackType.PreRead, self._before_read)
        self._server.subscribe_server_callback(CallbackType.PreWrite, self._before_write)
        self._server.subscribe_server_callback(CallbackType.PostWrite, self._after_write)
        async with self._server:
            self._loop = asyncio.get_running_loop()
            refreshing = asyncio.create_task(self._keep_fresh())
            yield
            refreshing.cancel()

    def _values(self) -> dict[str, Any]:
        controls, (status, result) = self._link.read()
        # A subscriber is told of each node separately, so the result goes before Result valid, and also as one array.
        values = controls._asdict() | result._asdict() | status._asdict()
        return values | {"result": list(result[:RESULT_ARRAY_LENGTH]), "fault_text": self._fault_text}

    async def _add_nodes(self) -> None:
        namespace = await self._server.register_namespace(NAMESPACE)
        station = await self._server.nodes.objects.add_object(node_id("station"), f"{namespace}:Station")
        self._shown = self._values()
        for name, value in self._shown.items():
            browse_name = ua.QualifiedName(node_name(name), namespace)
            node = await station.add_variable(node_id(name), browse_name, _variant(name, value))
            await node.set_writable(name in Controls._fields)
            if isinstance(value, list | tuple):
                await node.write_value_rank(ua.ValueRank.OneDimension)
                length = ua.DataValue(ua.Variant([len(value)], ua.VariantType.UInt32))
                await node.write_attribute(ua.AttributeIds.ArrayDimensions, length)

    def _wake(self) -> None:
        if self._loop and not self._stale.is_set():
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._stale.set)

    async def _keep_fresh(self) -> None:
        """Keeps the nodes fresh for subscribers."""
        while True:
            self._stale.clear()
            await self._refresh()
            await self._stale.wait()

    async def _refresh(self) -> None:
        async with self._refreshing:
            values, now = self._values(), cast(ua.DateTime, datetime.now(timezone.utc))
            for name, value in values.items():
                if value != self._shown.get(name):
                    stamped = ua.DataValue(_variant(name, value), SourceTimestamp=now, ServerTimestamp=now)
                    await self._server.write_attribute_value(node_id(name), stamped)
            self._shown = values

    async def _before_read(self, event: ServerItemCallback, _: Any) -> None:
        """asyncua then reads all the nodes of the request without yielding, so they belong to one instant."""
        if event.is_external:
            await self._refresh()

    def _before_write(self, event: ServerItemCallback, _: Any) -> None:
        """Takes all of a write or none. A trigger with a refused part number would reuse the last part's number."""
        if not event.is_external:
            return
        changes = dict(map(_control_written, event.request_params.NodesToWrite))
        if not self._connections.write(changes):
            raise ServiceError(ua.StatusCodes.BadResourceUnavailable)

    def _after_write(self, event: ServerItemCallback, _: Any) -> None:
        """asyncua has stored the written values, which the handshake ignores if they come from a watcher."""
        if event.is_external:
            self._shown.update(map(_control_written, event.request_params.NodesToWrite))
            self._wake()


def _control_written(write: ua.WriteValue) -> tuple[str, Any]:
    """Returns the name and the new value of a control, or raises the error that refuses the whole request."""
    name = CONTROL_NODES.get(write.NodeId)
    if name is None or write.AttributeId != ua.AttributeIds.Value or write.IndexRange:
        raise ServiceError(ua.StatusCodes.BadNotWritable)
    written, status = write.Value.Value, write.Value.StatusCode
    right_type = written is not None and written.VariantType == variant_type(name) and not written.is_array
    if written is None or not right_type or not (status is None or status.is_good()):
        raise ServiceError(ua.StatusCodes.BadTypeMismatch)
    value = from_node(name, written.Value)
    if isinstance(value, bytes) and len(value) > TEXT_BYTES:
        raise ServiceError(ua.StatusCodes.BadOutOfRange)
    return name, value


def _variant(name: str, value: Any) -> ua.Variant:
    if isinstance(value, str):
        return ua.Variant(value, ua.VariantType.String)
    return ua.Variant(value, ua.VariantType.UInt32) if isinstance(value, list) else variant(name, value)

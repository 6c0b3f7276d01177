"""Sets up a GigE camera's stream, which with the factory's settings loses packets on a small board."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from edgeinspect.config.camera import CameraConfig
from edgeinspect.core.errors import CameraError
from edgeinspect.sources.camera import GigELink
from edgeinspect.sources.genicam.features import Features

SOCKET_BUFFER_KB = 32 * 1024
"""A quarter of a second of a Gigabit link. Linux grants no more than net.core.rmem_max."""
_PACKET_SIZE, _PACKET_DELAY = "GevSCPSPacketSize", "GevSCPD"
_STANDARD_PACKET_BYTES = 1500
_LINK_SHARE = 0.9
"""The rest of the link is kept for packets that must be sent again."""
_IP_MTU = 14  # Linux's number for this socket option
_GIGE_VISION_PORT = 3956

_open_streams: "WeakSet[GigEStream]" = WeakSet()


class GigEStream:
    """A packet size or a delay that the config or the feature file gives stays as given."""

    def __init__(
        self,
        features: Features,
        address: str,
        socket_buffer_kb: int | None,
        config: CameraConfig,
        feature_file_text: str,
        port: str | None = None,
    ) -> None:
        """`port` is this device's own address on the camera's network. By default the route tells."""
        self._features, self._address, self._socket_buffer_kb = features, address, socket_buffer_kb
        self._port = port or port_to(address)
        self._given = {*config.features, *re.findall(r"^\w+", feature_file_text, re.MULTILINE)}
        self.packet_size_given = _PACKET_SIZE in self._given
        """If not, the library is to try for the largest packet that gets through, when grabbing starts."""
        if not self.packet_size_given:
            features.set_nearest(_PACKET_SIZE, _STANDARD_PACKET_BYTES)
        _open_streams.add(self)
        self.space_packets()

    def space_packets(self) -> None:
        """Leaves gaps between the packets, so that all of the station's cameras on one port can send at once."""
        if _PACKET_DELAY in self._given or not self._features.writable(_PACKET_DELAY):
            return
        cameras = sum(other._port == self._port for other in _open_streams)
        packet_s = self._features.get(_PACKET_SIZE) * 8 / ((self._mbit_s() or 1000) * 1e6)
        self._features.set_nearest(_PACKET_DELAY, round(packet_s * (cameras / _LINK_SHARE - 1) * self._tick_hz()))

    def link(self) -> GigELink:
        delay_us = (self._features.get(_PACKET_DELAY) or 0) / self._tick_hz() * 1e6
        packet_bytes = self._features.get(_PACKET_SIZE)
        return GigELink(self._mbit_s(), packet_bytes, delay_us, self._socket_buffer_kb, _mtu_to(self._address))

    def close(self) -> None:
        _open_streams.discard(self)

    def _mbit_s(self) -> float:
        return self._features.get("GevLinkSpeed") or (self._features.get("DeviceLinkSpeed") or 0) * 8e-6

    def _tick_hz(self) -> int:
        return self._features.get("GevTimestampTickFrequency") or 1_000_000_000


def port_to(address: str) -> str:
    """Returns this device's own address on the route to a camera."""
    try:
        with _route_to(address) as route:
            return route.getsockname()[0]
    except OSError as error:
        raise CameraError(f"there is no route to {address}. Give the port an address in its network") from error


def _mtu_to(address: str) -> int | None:
    try:
        with _route_to(address) as route:
            return route.getsockopt(socket.IPPROTO_IP, _IP_MTU)
    except OSError:
        return None


@contextmanager
def _route_to(address: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
        route.connect((address, _GIGE_VISION_PORT))  # This only looks up the route. Nothing is sent.
        yield route

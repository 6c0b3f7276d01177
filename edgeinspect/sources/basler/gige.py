"""Sets up a GigE camera's stream, which with the factory's settings loses packets on a small board."""

import re
import socket
from typing import Any
from weakref import WeakSet

from edgeinspect.config.camera import CameraConfig
from edgeinspect.sources.basler.features import Features
from edgeinspect.sources.camera import GigELink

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

    def __init__(self, camera: Any, info: Any, config: CameraConfig, feature_file_text: str) -> None:
        self._features, self._grabber = Features(camera), Features(camera, stream_grabber=True)
        self._port, self._address = info.GetInterface(), info.GetIpAddress()
        self._given = {*config.features, *re.findall(r"^\w+", feature_file_text, re.MULTILINE)}
        if self._grabber.writable("SocketBufferSize"):
            self._grabber.set_nearest("SocketBufferSize", SOCKET_BUFFER_KB)
        # pylon then tries for the largest packet that gets through, when grabbing starts.
        self._grabber.set_if_present("AutoPacketSize", _PACKET_SIZE not in self._given)
        if _PACKET_SIZE not in self._given:
            self._features.set_nearest(_PACKET_SIZE, _STANDARD_PACKET_BYTES)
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
        buffer_kb = self._grabber.get("SocketBufferSize")
        return GigELink(self._mbit_s(), self._features.get(_PACKET_SIZE), delay_us, buffer_kb, _mtu_to(self._address))

    def close(self) -> None:
        _open_streams.discard(self)

    def _mbit_s(self) -> float:
        return self._features.get("GevLinkSpeed") or (self._features.get("DeviceLinkSpeed") or 0) * 8e-6

    def _tick_hz(self) -> int:
        return self._features.get("GevTimestampTickFrequency") or 1_000_000_000


def _mtu_to(address: str) -> int | None:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
            route.connect((address, _GIGE_VISION_PORT))  # This only looks up the route. Nothing is sent.
            return route.getsockopt(socket.IPPROTO_IP, _IP_MTU)
    except OSError:
        return None

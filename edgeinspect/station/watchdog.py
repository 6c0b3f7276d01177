"""Tells systemd that the station is up, and feeds its watchdog only while inspection makes progress."""

import os
import socket
from contextlib import suppress

from edgeinspect.core.status import Listener, StationControl, StationStatus


class SystemdWatchdog(Listener):
    def __init__(self, address: str) -> None:
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._heartbeat = 0

    def start(self, station: StationControl) -> None:
        self._heartbeat = station.status().heartbeat

    def on_status(self, status: StationStatus) -> None:
        """Sends the whole state each time, so a lost message does no harm."""
        faults = [fault.message for fault in status.faults]
        lines = ["STATUS=" + " ".join(" ".join([f"{status.state.capitalize()}.", *faults]).split())]
        # A station that starts faulted is up too: a restart would not bring its camera back, and would hide the fault.
        if status.state not in ("starting", "stopped"):
            lines.append("READY=1")
        if status.heartbeat != self._heartbeat:
            self._heartbeat = status.heartbeat
            lines.append("WATCHDOG=1")
        self.notify("\n".join(lines))

    def notify(self, message: str) -> None:
        with suppress(OSError):
            self._socket.sendto(message.encode(errors="replace"), self._address)

    def close(self) -> None:
        self._socket.close()


def systemd_watchdog() -> SystemdWatchdog | None:
    """Returns None unless systemd started this process and is listening."""
    address = os.environ.get("NOTIFY_SOCKET")
    return SystemdWatchdog(address) if address else None


def extend_start_timeout(seconds: int) -> None:
    """Asks systemd, if it is listening, to wait at least this much longer for the station to come up."""
    if watchdog := systemd_watchdog():
        watchdog.notify(f"EXTEND_TIMEOUT_USEC={seconds * 1_000_000}")
        watchdog.close()

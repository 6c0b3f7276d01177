"""Polls a PLC's memory on a thread of its own, so that a slow or absent PLC never delays the station."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from time import perf_counter, sleep

from edgeinspect.config.line import PolledConfig
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, StationControl, StationStatus
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.memory import CONTROL_ARRAY, SIGNAL_ARRAY, PlcMemory
from edgeinspect.line.plc.memory_client import MemoryClient
from edgeinspect.line.plc.peers import Peer
from edgeinspect.line.plc.poller import Poller
from edgeinspect.line.plc.signals import Signals
from edgeinspect.line.plc.transports import Transport

RECONNECT_S = 0.5
CLOSE_TIMEOUT_S = 3
_ADD_THE_BLOCK = "Call the function block from deploy/plc on it in every scan, as docs/plc.md shows."


class PolledTransport(Transport):
    """A subclass gives the PlcMemory. The station starts without its PLC, and warns until it has reached it."""

    def __init__(self, section: str, config: PolledConfig, link: PlcLink, memory: PlcMemory, remedy: str) -> None:
        """`remedy` tells the user what to check when the memory cannot be read."""
        self.memory = memory
        self._section, self._link, self._remedy = section, link, remedy
        self._name = f"{config.place} at {config.endpoint}"
        self._poll_s = config.poll_ms / 1000
        self._poller = Poller(memory, link, Peer(section, str(config.address)), perf_counter)
        self._changed, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=section, daemon=True)
        self._warning: Fault | None = None
        link.watch(self._changed.set)

    def check(self, *, in_use: bool) -> Iterator[str]:
        """Reads both arrays, and writes nothing."""
        heartbeats = set()
        try:
            with closing(self.memory):
                self.memory.read(SIGNAL_ARRAY)
                for _ in range(10):
                    if message := CONTROL_ARRAY.unpack(self.memory.read(CONTROL_ARRAY)):
                        heartbeats.add(message.plc_heartbeat)
                    if len(heartbeats) > 1:
                        yield f"line.{self._section} reads {self._name}, and the function block is running."
                        return
                    sleep(0.05)
        except ConnectionError as error:
            raise EdgeInspectError(f"{self._unreachable(error)} {self._remedy}") from error
        problem = f"line.{self._section} reads {self._name}, but no function block is running on it."
        raise EdgeInspectError(f"{problem} Put the PLC in RUN. {_ADD_THE_BLOCK}")

    def plc_side(self) -> MemoryClient:
        return MemoryClient(self.memory, self._name)

    def start(self, station: StationControl) -> None:
        self._station = station

    def on_status(self, status: StationStatus) -> None:
        """Polling begins at the first status, since only then have the link and the other listeners started."""
        if self._thread.ident is None and not self._stop.is_set():
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_TIMEOUT_S)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                try:
                    self._poll()
                except ConnectionError as error:
                    self._poller.reset()
                    self._warn(self._unreachable(error), self._remedy)
                    self._stop.wait(RECONNECT_S)
        except Exception as error:
            message = f"line.{self._section} has stopped polling: {error!r}."
            self._station.raise_fault(Fault("output_failed", message, "Restart the station."))
        finally:
            # The PLC's memory would otherwise keep Ready and the last result.
            with suppress(ConnectionError), closing(self.memory):
                self._poller.write_signals(Signals())

    def _poll(self) -> None:
        """Reads the controls once. Until the next read is due, it writes each change of the signals at once."""
        poller, due_at = self._poller, perf_counter() + self._poll_s
        poller.read_controls()
        self._changed.clear()
        poller.write_signals()
        poller.read_back()
        self._report()
        while (left_s := due_at - perf_counter()) > 0 and self._changed.wait(left_s) and not self._stop.is_set():
            self._changed.clear()
            poller.write_signals()

    def _report(self) -> None:
        if self._poller.has_another_writer:
            # It is latched, or this station would judge the other one's parts as soon as that one stopped.
            message = f"Something else writes the signals in {self._name}, so this station does not."
            remedy = "Give each station its own memory in the PLC, then reset."
            fault = Fault(f"{self._section}_shared", message, remedy, latched=True)
            if fault not in self._station.status().faults:
                self._station.raise_fault(fault)
        if self._poller.function_block_missing:
            self._warn(f"{self._name} holds no controls from the function block, so it is not written.", _ADD_THE_BLOCK)
        elif self._warning and self._poller.linked:
            self._station.clear_fault(self._warning.code)
            self._warning = None

    def _warn(self, message: str, remedy: str) -> None:
        warning = Fault(f"{self._section}_unreachable", message, remedy, stops_line=False)
        if warning != self._warning:
            self._warning = warning
            self._station.raise_fault(warning)

    def _unreachable(self, error: ConnectionError) -> str:
        return f"line.{self._section} cannot use {self._name}: {error}."

"""Drives one set of output lines from a thread of its own."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from edgeinspect.config.wires import OutputWires
from edgeinspect.errors import EdgeInspectError
from edgeinspect.outputs.wires.gates import GateQueue
from edgeinspect.outputs.wires.held import note_held
from edgeinspect.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.verdicts import PartResult

DRAIN_S = 2.0
"""At a stop, parts in flight get their pulses for this long."""
RETRY_S = 0.2
STUCK_S = 1.0


class Lines(Protocol):
    def open(self, station: StationControl) -> None: ...

    def set(self, levels: Mapping[str, bool]) -> None:
        """Levels by the outputs' names in the config. It may block."""

    def close(self) -> None: ...


class WireDriver(Listener):
    drives_line = True

    def __init__(self, section: str, wires: OutputWires, lines: Lines) -> None:
        self._section = section
        self._wires = wires
        self._lines = lines
        self._all_off = dict.fromkeys(wires.outputs, False)
        self._thread = threading.Thread(target=self._drive, name=section, daemon=True)
        self._changed = threading.Condition()
        self._gates = GateQueue(wires)
        self._encoder_count = 0
        self._ready = False
        self._heartbeat = 0
        self._heartbeat_level = False
        self._stop_by: float | None = None
        self._shown: dict[str, bool] = {}
        self._writing_since: float | None = None
        self._failed = False
        self._warned_of_a_miss = False

    def start(self, station: StationControl) -> None:
        self._station = station
        self._lines.open(station)
        note_held(self._section, self._wires)
        self._thread.start()

    def on_result(self, result: PartResult) -> None:
        with self._changed:
            self._gates.add(result, time.perf_counter())
            self._changed.notify()

    def on_encoder(self, count: int) -> None:
        with self._changed:
            self._encoder_count = count
            if self._gates.busy:
                self._changed.notify()

    def on_status(self, status: StationStatus) -> None:
        with self._changed:
            self._ready = status.ready
            self._heartbeat_level ^= status.heartbeat != self._heartbeat
            self._heartbeat = status.heartbeat
            self._changed.notify()
        since = self._writing_since
        if since is not None and time.perf_counter() - since > STUCK_S:
            self._fail("setting a line does not return")

    def close(self) -> None:
        if self._thread.is_alive():
            with self._changed:
                self._stop_by = time.perf_counter() + DRAIN_S
                self._changed.notify()
            self._thread.join(DRAIN_S + STUCK_S)

    def _drive(self) -> None:
        try:
            while step := self._next_step():
                levels, missed = step
                self._show(levels)
                self._report(levels, missed)
        finally:
            with suppress(OSError, EdgeInspectError):
                self._lines.set(self._all_off)
            self._lines.close()

    def _next_step(self) -> tuple[dict[str, bool], list[tuple[int, str]]] | None:
        """Waits until there are new levels to show, or missed parts to report. None once it is time to stop."""
        with self._changed:
            if self._failed:
                # A pulse that could not start on time must not start late.
                self._gates.cut_pulses()
                self._changed.wait(RETRY_S)
            while True:
                now = time.perf_counter()
                active = self._gates.advance(now, self._encoder_count)
                if self._stop_by is not None and (now > self._stop_by or not self._gates.busy):
                    return None
                levels = {"ready": self._ready and self._stop_by is None, "heartbeat": self._heartbeat_level}
                levels = {name: levels.get(name, name in active) for name in self._all_off}
                missed = self._gates.take_missed()
                if missed or self._failed or levels != self._shown:
                    return levels, missed
                self._changed.wait(min(self._gates.next_time(now) - now, RETRY_S))

    def _show(self, levels: dict[str, bool]) -> None:
        self._writing_since = time.perf_counter()
        try:
            self._lines.set({name: level for name, level in levels.items() if level != self._shown.get(name)})
        except Exception as error:  # Whatever breaks, Ready must fall.
            self._shown = {}
            self._fail(str(error))
            return
        finally:
            self._writing_since = None
        self._shown = levels
        if self._failed:
            self._failed = False
            self._station.clear_fault(f"{self._section}_failed")

    def _fail(self, cause: str) -> None:
        if not self._failed:
            self._failed = True
            message = f"line.{self._section} cannot drive its lines: {cause}"
            self._station.raise_fault(Fault(f"{self._section}_failed", message, "Run `edgeinspect doctor`."))

    def _report(self, levels: Mapping[str, bool], missed: list[tuple[int, str]]) -> None:
        code = f"{self._section}_gate_missed"
        # With an accept line, a part with no pulse is turned away. Without one, it has left with the good parts.
        escaped = self._wires.accept is None
        if missed:
            part, gate = missed[-1]
            remedy = "Keep part.deadline_ms below the gate's delay, and pulse_ms below half the time between parts."
            if escaped:
                remedy = f"Find the part and take it out, then reset. {remedy}"
            message = f"Part {part} passed the gate '{gate}' without its pulse."
            self._station.raise_fault(Fault(code, message, remedy, stops_line=escaped, latched=escaped))
            self._warned_of_a_miss = not escaped
        elif self._warned_of_a_miss and levels["accept"]:
            self._warned_of_a_miss = False
            self._station.clear_fault(code)

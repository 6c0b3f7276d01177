"""Drives one set of output lines from a thread of its own."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from edgeinspect.config.wires import OutputWires
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault, Listener, StationControl, StationStatus
from edgeinspect.core.verdicts import PartResult
from edgeinspect.line.wires.gates import GateQueue
from edgeinspect.line.wires.held import note_held

DRAIN_S = 2.0
"""At a stop, parts in flight get their pulses for this long."""
RETRY_S = 0.2
STUCK_S = 1.0
_MAX_PARTS_NAMED = 20
_REMEDY = "Keep part.deadline_ms below the gate's delay, and pulse_ms below half the time between parts."


class Lines(Protocol):
    def open(self, station: StationControl) -> None: ...

    def set(self, levels: Mapping[str, bool]) -> None:
        """Sets the levels, which are keyed by the outputs' names in the config. It may block."""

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
        self._written_levels: dict[str, bool] = {}
        self._writing_since: float | None = None
        self._failed = False
        self._warned_of_a_miss = False
        self._missed_rejects: list[int] = []
        """The latched fault names these parts."""
        self._set_idle_lines = False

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
            # A camera that was opened again meanwhile has forgotten how its lines are set up.
            self._set_idle_lines |= status.ready and not self._ready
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
            with self._changed:
                self._gates.give_up()
            self._report_missed()

    def _drive(self) -> None:
        try:
            while (levels := self._next_levels()) is not None:
                self._write_levels(levels)
                self._report_missed(accept_served=self._written_levels.get("accept", False))
        finally:
            with suppress(OSError, EdgeInspectError):
                self._lines.set(self._all_off)
            self._lines.close()

    def _next_levels(self) -> dict[str, bool] | None:
        """Waits until there are new levels to set, or missed parts to report. Returns None when it is time to stop."""
        with self._changed:
            if self._failed:
                self._changed.wait(RETRY_S)
            while True:
                now = time.perf_counter()
                active = self._gates.advance(now, self._encoder_count)
                if self._stop_by is not None and (now > self._stop_by or not self._gates.busy):
                    return None
                levels = {"ready": self._ready and self._stop_by is None, "heartbeat": self._heartbeat_level}
                levels = {name: levels.get(name, name in active) for name in self._all_off}
                if self._set_idle_lines:
                    self._set_idle_lines = False
                    self._written_levels = {name: level for name, level in self._written_levels.items() if level}
                if self._gates.has_missed or self._failed or levels != self._written_levels:
                    return levels
                self._gates.confirm(now, self._encoder_count)
                self._changed.wait(min(self._gates.next_time(now) - now, RETRY_S))

    def _write_levels(self, levels: dict[str, bool]) -> None:
        self._writing_since = time.perf_counter()
        try:
            self._lines.set({name: level for name, level in levels.items() if level != self._written_levels.get(name)})
        except Exception as error:  # Whatever breaks, Ready must fall.
            self._written_levels = {}
            with self._changed:
                self._gates.cut_pulses()  # A pulse that could not start on time must not start late.
            self._fail(str(error))
            return
        finally:
            self._writing_since = None
        self._written_levels = levels
        with self._changed:
            self._gates.confirm(time.perf_counter(), self._encoder_count)
        if self._failed:
            self._report_missed()  # First, or Ready would rise for a moment.
            self._failed = False
            self._station.clear_fault(f"{self._section}_failed")

    def _fail(self, cause: str) -> None:
        if not self._failed:
            self._failed = True
            message = f"line.{self._section} cannot drive its lines: {cause}"
            self._station.raise_fault(Fault(f"{self._section}_failed", message, "Run `edgeinspect doctor`."))

    def _report_missed(self, *, accept_served: bool = False) -> None:
        """Latches a fault for a missed reject, which may be among the good parts. A missed accept only warns."""
        with self._changed:
            missed = self._gates.take_missed()
        if not (missed or (accept_served and self._warned_of_a_miss)):
            return
        code = f"{self._section}_gate_missed"
        if not any(fault.code == code and fault.latched for fault in self._station.status().faults):
            self._missed_rejects.clear()
            self._warn_of_accepts(code, [part for part, gate in missed if gate == "accept"])
        for part, gate in missed:
            if gate != "accept":
                self._warned_of_a_miss = False
                self._latch(code, part, gate)

    def _warn_of_accepts(self, code: str, parts: list[int]) -> None:
        if parts:
            message = f"Part {parts[-1]} passed the gate 'accept' without its pulse."
            self._station.raise_fault(Fault(code, message, _REMEDY, stops_line=False))
        elif self._warned_of_a_miss:
            self._station.clear_fault(code)
        self._warned_of_a_miss = bool(parts)

    def _latch(self, code: str, part: int, gate: str) -> None:
        """Latches the fault with a new message, which gives each missed part its own event in the journal."""
        message, earlier = f"Part {part} passed the gate '{gate}' without its pulse.", self._missed_rejects
        if earlier:
            more = len(earlier) - _MAX_PARTS_NAMED
            named = ", ".join(map(str, earlier[:_MAX_PARTS_NAMED])) + (f" and {more} more" if more > 0 else "")
            message += f" Missed before it: {named}."
        earlier.append(part)
        self._station.raise_fault(Fault(code, message, f"Take these parts out, then reset. {_REMEDY}", latched=True))

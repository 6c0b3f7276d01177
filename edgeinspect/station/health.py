"""The station's phase and faults, and whether its threads make progress."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from time import perf_counter
from typing import Literal

from edgeinspect.core.status import Event, Fault, State

Phase = Literal["starting", "running", "changing", "stopped"]


class Health:
    """Any thread may use it. It calls no listener: it queues events, and wakes the thread that announces them."""

    def __init__(self) -> None:
        self.wake = threading.Event()
        self.started = threading.Event()
        """Set once the station has left the phase `starting`."""
        self.faults: tuple[Fault, ...] = ()
        self.phase: Phase = "starting"
        self.on_latched: Callable[[tuple[Fault, ...]], None] = lambda faults: None
        """It receives all the faults whenever a latched one comes or goes. It must not block."""
        self._lock = threading.RLock()
        self._events: list[Event] = []
        self._busy_since: dict[threading.Thread, float] = {}

    @property
    def state(self) -> State:
        if self.phase != "running":
            return self.phase
        return "faulted" if any(fault.stops_line for fault in self.faults) else "ready"

    @property
    def refusal(self) -> str | None:
        """Says why a part cannot be started now."""
        return "the station is not running" if self.phase in ("starting", "stopped") else self.frame_refusal

    @property
    def frame_refusal(self) -> str | None:
        """Says why a frame cannot be inspected now. One that had arrived when the station was stopped still can."""
        if self.phase == "changing":
            return "the station is changing recipe"
        return next((f"the station is not ready: {fault.message}" for fault in self.faults if fault.stops_line), None)

    def advance(self, before: Phase | None, after: Phase) -> bool:
        """Moves to a phase, if the station is in the one before it."""
        with self._lock:
            if before not in (None, self.phase):
                return False
            self.phase = after
        self.started.set()
        self.wake.set()
        return True

    def raise_fault(self, fault: Fault) -> None:
        """Adds or rewords a fault. A latched one stays latched, and is reported again if it stops the line."""
        with self._lock:
            if not fault.latched and any(other.code == fault.code and other.latched for other in self.faults):
                return
            others = tuple(other for other in self.faults if other.code != fault.code)
            is_new = len(others) == len(self.faults) or (
                fault.latched and fault.stops_line and fault not in self.faults
            )
            self.faults = (*others, fault)
            if fault.latched:
                self.on_latched(self.faults)
            if is_new:
                self.report(Event("fault", f"{fault.message} {fault.remedy}", asdict(fault)))

    def clear_fault(self, code: str) -> None:
        with self._lock:
            for fault in self.faults:
                if fault.code == code:
                    self.faults = tuple(other for other in self.faults if other is not fault)
                    if fault.latched:
                        self.on_latched(self.faults)
                    self.report(Event("fault_cleared", f"Cleared: {fault.message}", asdict(fault)))

    def reset_latched(self) -> list[str]:
        """Releases the latched faults, and returns their codes."""
        with self._lock:
            codes = [fault.code for fault in self.faults if fault.latched]
            for code in codes:
                self.report(Event("reset", f"The fault {code} was reset."))
                self.clear_fault(code)
            return codes

    def report(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
        self.wake.set()

    def take_events(self) -> list[Event]:
        with self._lock:
            events, self._events = self._events, []
        return events

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks a call into a driver or back end, which could hang."""
        thread = threading.current_thread()
        nested = thread in self._busy_since
        self._busy_since[thread] = perf_counter()
        try:
            yield
        finally:
            if nested:
                self.note_progress()
            else:
                del self._busy_since[thread]

    def note_progress(self) -> None:
        """Records that the calling thread has finished a step of a long job."""
        if (thread := threading.current_thread()) in self._busy_since:
            self._busy_since[thread] = perf_counter()

    def hung_thread(self, stall_s: float) -> str | None:
        limit = perf_counter() - stall_s
        return next((thread.name for thread, since in self._busy_since.copy().items() if since < limit), None)

"""Gives finished parts their number and verdict, and tells the listeners."""

import itertools
import logging
import math
import threading
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from time import perf_counter
from typing import NamedTuple

from edgeinspect.config.line import LineConfig
from edgeinspect.core.status import Fault, Listener, StationStatus
from edgeinspect.core.verdicts import Decision, PartResult, StripPlace, Verdict
from edgeinspect.decision.strip import Coil, CoilMark, StripGeometry
from edgeinspect.sources.part_ledger import Part
from edgeinspect.station.health import Health
from edgeinspect.station.line_guard import goes_by_timing, late_count, late_verdict
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.saved_state import SavedState

_log = logging.getLogger(__name__)


class DueParts(NamedTuple):
    exposed: Sequence[Part]
    """These parts have had all their pictures taken."""
    finished: Sequence[Part]
    recipe: Recipe


class Publisher:
    """Any thread may call it. It calls the listeners one at a time, in order."""

    def __init__(self, health: Health, saved: SavedState, *, from_camera: bool) -> None:
        self._lock = threading.RLock()
        self.counts = dict.fromkeys(Verdict, 0)
        self.latch_after: int | None = None
        self.line: LineConfig | None = None
        """This is set if the verdicts drive a line."""
        self.next_coil = saved.next_coil
        self._saved = saved
        self._health = health
        self._from_camera = from_camera
        self._listeners: Sequence[Listener] = ()
        self._next_part_number: Callable[[], int] = itertools.count(1).__next__
        self._announced: StationStatus | None = None
        self._uninspected_in_a_row = 0
        self._coil: Coil | None = None
        self._coil_geometry: StripGeometry | None = None
        self._resumed_coil: Coil | None = None

    def begin(self, listeners: Sequence[Listener], next_part_number: Callable[[], int] | None) -> None:
        self._listeners = listeners
        self._next_part_number = next_part_number or self._next_part_number

    def resume_coil(self, mark: CoilMark, geometry: StripGeometry) -> None:
        self._coil = self._resumed_coil = Coil(mark.name, geometry, mark)
        self._coil_geometry = geometry

    @property
    def coil_name(self) -> str | None:
        """The name of the coil that was started last."""
        coil = self._coil
        return self.next_coil or (coil.name if coil else None)

    def start_coil(self, name: str) -> None:
        """Starts a coil with the next frame. It never waits for a listener."""
        # After a restart the PLC writes its last values again, and they may hold the running coil's start.
        if not (self._coil and self._coil is self._resumed_coil and name == self._coil.name):
            self.next_coil = name
            self._saved.save_next_coil(name)

    def publish_due(self, take: Callable[[], DueParts]) -> int:
        """Publishes what `take` returns, before another thread can take later parts. Returns the number of verdicts."""
        with self._lock:
            due = take()
            for part in due.exposed:
                self._tell("on_exposed", part.plc_part)
            for part in due.finished:
                self._publish(part, due.recipe)
        return len(due.finished)

    def announce(self, read_status: Callable[[], StationStatus]) -> None:
        """Tells the listeners the status, if it has changed, and then the new events."""
        with self._lock:
            events, status = self._health.take_events(), read_status()
            if status != self._announced:
                self._announced = status
                self._tell("on_status", status)
            for event in events:
                self._tell("on_event", event)

    def _tell(self, callback: str, news: object) -> None:
        for listener in self._listeners:
            try:
                getattr(listener, callback)(news)
            except Exception as error:  # One broken listener must not silence the others.
                self._report_failure(listener, error)

    def _publish(self, part: Part, recipe: Recipe) -> None:
        started, coil_before = perf_counter(), self._coil
        try:
            self._refuse_if_late(part, recipe)
            place = self._place_on_coil(part, recipe)
            decision = recipe.decide(part.views, part.fault, place, part.texts.expected)
        except Exception as error:  # Whatever breaks, the part must get its verdict.
            _log.exception("Judging failed")
            place, decision = None, Decision(Verdict.UNINSPECTED, f"judging failed: {error!r}")
        decided = perf_counter()
        # A file's wait for the others of its batch says nothing about a line.
        since = (part.last_frame_at or part.started_at) if part.inspection_s is None else started - part.inspection_s
        counted = part.came_at > -math.inf and not (self.line and late_count(self.line, part.waited_s))
        result = PartResult(
            part=self._next_part_number(),
            verdict=decision.verdict,
            route=decision.route,
            reason=decision.reason,
            views=tuple(part.views),
            recipe=recipe.info,
            time=datetime.now(timezone.utc),
            started_at=part.came_at,
            latency_ms=(decided - since) * 1000,
            stages_ms={**part.stages_ms, "decide": (decided - started) * 1000},
            plc_part=part.plc_part,
            encoder_count=part.encoder_count if counted else None,
            strip=place,
            fault=part.fault,
            starts_coil=place is not None and place.along_m == 0 and self._coil is not coil_before,
            worst_defect=decision.worst_defect,
            serial=part.texts.serial,
            expected_text=part.texts.expected or None,
        )
        self.counts[result.verdict] += 1
        if not part.refused:
            self._count_towards_latch(result)
        self._tell("on_result", result)

    def _refuse_if_late(self, part: Part, recipe: Recipe) -> None:
        if not (self.line and self._from_camera and part.last_frame_at) or recipe.config.part.deadline_ms:
            return
        latency_ms = (perf_counter() - part.last_frame_at) * 1000
        if not (part.fault or any(view.fault for view in part.views)):
            recipe.quickest_ms = min(recipe.quickest_ms, latency_ms)
        if (fault := late_verdict(latency_ms, recipe.quickest_ms)) and goes_by_timing(self.line, part.plc_part):
            part.add_fault(fault)

    def _place_on_coil(self, part: Part, recipe: Recipe) -> StripPlace | None:
        if recipe.strip is None:
            return None
        name, self.next_coil = self.next_coil, None
        if name or self._coil is None or recipe.strip is not self._coil_geometry:
            self._coil = Coil(name or f"{datetime.now():%Y-%m-%d_%H-%M-%S}", recipe.strip)
            self._coil_geometry = recipe.strip
        if self._from_camera and recipe.strip.config.mm_per_count and part.encoder_count is None:
            part.add_fault("the strip is placed by an encoder, and none counts. Name its line as line.gpio.encoder")
        time_s = part.started_at if self._from_camera else part.video_time_s
        place, fault = self._coil.place(part.views, part.encoder_count, time_s)
        self._saved.save_coil(self._coil.mark, self.next_coil)
        if fault:
            part.add_fault(fault)
        return place

    def _count_towards_latch(self, result: PartResult) -> None:
        self._uninspected_in_a_row = self._uninspected_in_a_row + 1 if result.verdict is Verdict.UNINSPECTED else 0
        if self._uninspected_in_a_row == self.latch_after:
            self._uninspected_in_a_row = 0
            message = f"{self.latch_after} parts in a row went uninspected. The last: {result.reason.rstrip('.')}."
            self._health.raise_fault(Fault("uninspected_in_a_row", message, "Fix the cause, then reset.", latched=True))

    def _report_failure(self, listener: Listener, error: Exception) -> None:
        name = type(listener).__name__
        code = "output_failed" if listener.drives_line else "listener_failed"
        if all(fault.code != code for fault in self._health.faults):
            _log.error("%s failed", name, exc_info=error)
            fault = Fault(code, f"{name} failed: {error!r}.", "See the log, then reset.", listener.drives_line, True)
            self._health.raise_fault(fault)

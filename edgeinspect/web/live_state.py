"""The running station's state, as the page knows it."""

import time
from collections import deque
from dataclasses import asdict
from math import inf
from typing import Any

from edgeinspect.core.verdicts import PartResult, Verdict
from edgeinspect.records.latency import LatencyStats
from edgeinspect.web.coils import CoilList
from edgeinspect.web.messages import REJECTS_LISTED, History, PageSettings, PartSummary, Update
from edgeinspect.web.trends import SPANS_S, Trend

SILENT_AFTER_S = 3.0
"""Without a heartbeat for this long, the station is not responding."""
PICTURE_LAG_S = 0.6
REJECT_STAYS_S = 0.5
"""Long enough to be seen, however soon a good part follows."""


class LiveState:
    def __init__(self, settings: PageSettings, first: Update) -> None:
        self.started_at, self._shifts = settings.started_at, settings.shifts
        self._heartbeat_at, self._latest_at, self._last_reject_at = first.sent_at, -inf, -inf
        self.status = first.status
        self.losses = first.losses
        self.energy = first.energy
        self.trends = {name: Trend(span_s, first.sent_at) for name, span_s in SPANS_S.items()}
        self.coils = CoilList(settings.coil_folders)
        self.recent: deque[PartSummary] = deque(maxlen=1000)
        self.rejects: deque[PartSummary] = deque(maxlen=REJECTS_LISTED)
        self._latest: PartResult | None = None
        self._last_reject: PartResult | None = None
        self._reject_shown_until = 0.0
        # Two of each, so that a picture is still there when the browser asks for it.
        self._pictured: deque[PartResult] = deque(maxlen=2)
        self._pictured_rejects: deque[PartResult] = deque(maxlen=2)

    @property
    def heartbeat_age_s(self) -> float:
        return time.monotonic() - self._heartbeat_at

    @property
    def responding(self) -> bool:
        return self.heartbeat_age_s < SILENT_AFTER_S

    def update(self, update: Update) -> None:
        now = update.sent_at
        if update.status.heartbeat != self.status.heartbeat:
            self._heartbeat_at = now
        before, after = self.energy, update.energy
        energy_j = metered_s = 0.0
        if before and after and before.energy_j is not None and after.energy_j is not None:
            energy_j, metered_s = max(after.energy_j - before.energy_j, 0), after.seconds - before.seconds
        self.status, self.energy, self.losses = update.status, update.energy, update.losses
        for trend in self.trends.values():
            trend.add(now, update.parts, energy_j, metered_s)
        self.recent.extend(update.parts)
        self.rejects.extend(part for part in update.parts if part.verdict != Verdict.ACCEPT)
        for part in update.parts:
            if part.strip and not update.history:
                self.coils.add(part, part.strip)
        if update.history:
            self._restore(update.history)
        if update.latest:
            self._latest, self._latest_at = update.latest, now
        if update.last_reject:
            self._last_reject, self._last_reject_at = update.last_reject, now
        if update.with_pictures:
            self._add_pictures(update.with_pictures, now)

    def shown(self, rejects_only: bool) -> PartResult | None:
        """Returns the newest part with pictures while the line moves, and the very last part once it stands."""
        if rejects_only:
            last, last_at, pictured = self._last_reject, self._last_reject_at, self._pictured_rejects
        elif time.monotonic() < self._reject_shown_until:
            return self._pictured_rejects[-1]
        else:
            last, last_at, pictured = self._latest, self._latest_at, self._pictured
        moving = time.monotonic() - last_at < PICTURE_LAG_S
        if moving and pictured:
            return pictured[-1]
        return last and (self.pictured(last.part) or last)

    def recent_latency_ms(self) -> dict[str, float] | None:
        latency = LatencyStats()
        for part in self.recent:
            if part.verdict != Verdict.UNINSPECTED:
                latency.add(part.latency_ms)
        return latency.summary() if latency.count else None

    def pictured(self, part: int) -> PartResult | None:
        return next((kept for kept in (*self._pictured, *self._pictured_rejects) if kept.part == part), None)

    def status_json(self) -> dict[str, Any]:
        status = self.status
        uptime_s = time.monotonic() - self.started_at
        parts = sum(status.counts.values())
        return {
            "name": status.name,
            "state": status.state,
            "responding": self.responding,
            "simulated": status.simulated,
            "uptime_s": round(uptime_s),
            "uptime_ms": round(uptime_s * 1000),
            "parts": parts,
            "counts": {verdict.value: status.counts.get(verdict, 0) for verdict in Verdict},
            "yield": status.counts.get(Verdict.ACCEPT, 0) / parts if parts else None,
            "missed_triggers": status.missed_triggers,
            "faults": [asdict(fault) for fault in status.faults],
            "recipe": asdict(status.recipe),
            "recipes": [{"number": number, "name": name} for number, name in sorted(status.recipe_names.items())],
            "previous_recipe": status.previous_recipe and asdict(status.previous_recipe),
            "cameras": status.cameras,
            "coils": [coil.name for coil in self.coils.coils],
            "next_coil": status.next_coil,
            "shifts": self._shifts,
            "energy": self.energy and self.energy.to_json(),
            "records_lost": self.losses,
        }

    def _add_pictures(self, result: PartResult, now: float) -> None:
        self._pictured.append(result)
        if result.verdict is not Verdict.ACCEPT:
            self._pictured_rejects.append(result)
            self._reject_shown_until = now + REJECT_STAYS_S

    def _restore(self, history: History) -> None:
        self.rejects = deque(history.rejects, maxlen=REJECTS_LISTED)
        self._latest, self._last_reject = history.last_part, history.last_reject
        if history.coil:
            self.coils.set_running(history.coil)

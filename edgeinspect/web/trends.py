"""Counts, defects, measures, latency and energy over time, in memory that does not grow."""

from collections import Counter, deque
from dataclasses import dataclass, field
from math import inf
from typing import Any

from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.latency import LatencyStats
from edgeinspect.web.messages import PartSummary

STEPS = 60
SPANS_S = {"2m": 120, "1h": 3600, "12h": 12 * 3600}


@dataclass(slots=True)
class _Spread:
    least: float = inf
    most: float = -inf
    total: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.least, self.most = min(self.least, value), max(self.most, value)
        self.total += value
        self.count += 1

    def to_json(self) -> tuple[float, float, float]:
        return self.least, round(self.total / self.count, 5), self.most


@dataclass(slots=True)
class _Step:
    number: int
    verdicts: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    latency: LatencyStats = field(default_factory=LatencyStats)
    measured: dict[ValueInfo, _Spread] = field(default_factory=dict)
    """By name and limits, so that values are never drawn against another recipe's tolerance."""
    energy_j: float = 0.0
    metered_s: float = 0.0
    finished: dict[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        parts = self.verdicts.total()
        return self.finished or {
            "counts": {verdict.value: self.verdicts[verdict.value] for verdict in Verdict},
            "latency_ms": self.latency.summary() if self.latency.count else None,
            "power_w": self.energy_j / self.metered_s if self.metered_s else None,
            "j_per_part": self.energy_j / parts if self.metered_s and parts else None,
        }


class Trend:
    """One span of time in sixty steps. Times are on a monotonic clock."""

    def __init__(self, span_s: float, started_at: float) -> None:
        self._step_s = span_s / STEPS
        self._started_at = started_at
        self._steps = deque([_Step(0)], maxlen=STEPS)

    def add(self, now: float, parts: list[PartSummary], energy_j: float, metered_s: float) -> None:
        step = self._step_at(now)
        step.energy_j += energy_j
        step.metered_s += metered_s
        for part in parts:
            step.verdicts[part.verdict] += 1
            step.labels.update(part.labels)
            for info, value in part.measured.items():
                step.measured.setdefault(info, _Spread()).add(value)
            if part.verdict != Verdict.UNINSPECTED:
                step.latency.add(part.latency_ms)

    def to_json(self, now: float) -> dict[str, Any]:
        """Oldest first. The last step is still filling."""
        self._step_at(now)
        return {
            "step_s": self._step_s,
            "seconds": now - self._started_at - self._steps[0].number * self._step_s,
            "steps": [step.to_json() for step in self._steps],
            "defects": dict(sum((step.labels for step in self._steps), Counter[str]()).most_common()),
            "values": [self._value_json(info) for info in {info: 0 for step in self._steps for info in step.measured}],
        }

    def _value_json(self, info: ValueInfo) -> dict[str, Any]:
        spreads = (step.measured.get(info) for step in self._steps)
        return {**info._asdict(), "steps": [spread and spread.to_json() for spread in spreads]}

    def _step_at(self, now: float) -> _Step:
        number, last = int((now - self._started_at) / self._step_s), self._steps[-1]
        if number > last.number:
            last.finished, last.latency = last.to_json(), LatencyStats()
            self._steps.extend(map(_Step, range(max(last.number, number - STEPS) + 1, number + 1)))
        return self._steps[-1]

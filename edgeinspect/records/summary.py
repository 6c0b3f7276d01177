"""Collects the times of a run's parts, stage by stage."""

from collections import defaultdict
from time import perf_counter

from edgeinspect.core.status import Listener, StationControl
from edgeinspect.core.verdicts import PartResult
from edgeinspect.records.latency import LatencyStats


class RunSummary(Listener):
    def __init__(self) -> None:
        self.latency = LatencyStats()
        self.stages: defaultdict[str, LatencyStats] = defaultdict(LatencyStats)
        self._started_at = self._last_at = 0.0

    @property
    def seconds(self) -> float:
        """Returns the time from the start to the last verdict."""
        return self._last_at - self._started_at

    def start(self, station: StationControl) -> None:
        self._started_at = self._last_at = perf_counter()

    def on_result(self, result: PartResult) -> None:
        self._last_at = perf_counter()
        if not self.latency.count:
            self._started_at = result.started_at
        self.latency.add(result.latency_ms)
        for stage, ms in result.stages_ms.items():
            self.stages[stage].add(ms)

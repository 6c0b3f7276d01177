"""Computes percentiles of durations in memory that does not grow with their number."""

import math
from collections import Counter

_BUCKET_RATIO = 1.005
_SHORTEST_MS = 1e-4


class LatencyStats:
    """Percentiles are rounded up by at most half a percent. The maximum is exact."""

    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()
        self.count = 0
        self.max = 0.0

    def add(self, ms: float) -> None:
        self._buckets[math.ceil(math.log(max(ms, _SHORTEST_MS), _BUCKET_RATIO))] += 1
        self.count += 1
        self.max = max(self.max, ms)

    def percentile(self, percent: float) -> float:
        """Returns the shortest duration that `percent` of them did not exceed, or 0 if there are none."""
        remaining = math.ceil(self.count * percent / 100)
        for bucket, count in sorted(self._buckets.items()):
            remaining -= count
            if remaining <= 0:
                return min(_BUCKET_RATIO**bucket, self.max)
        return self.max

    def summary(self) -> dict[str, float]:
        return {"p50": round(self.percentile(50), 3), "p99": round(self.percentile(99), 3), "max": round(self.max, 3)}

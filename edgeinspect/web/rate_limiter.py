"""Limits how often each client may do something."""

import time
from collections import OrderedDict


class RateLimiter:
    """A token bucket for each of the latest client addresses."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._per_s, self._burst = per_s, burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def tokens(self, client: str) -> float:
        tokens, at = self._buckets.get(client, (self._burst, 0))
        return min(self._burst, tokens + (time.monotonic() - at) * self._per_s)

    def spend(self, client: str) -> None:
        self._buckets[client] = (self.tokens(client) - 1, time.monotonic())
        self._buckets.move_to_end(client)
        if len(self._buckets) > 4096:
            self._buckets.popitem(last=False)

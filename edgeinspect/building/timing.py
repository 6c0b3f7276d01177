"""Measures how long a model takes on this device."""

import math
import time
from collections.abc import Callable, Sequence
from timeit import timeit

ROUNDS = 6


def time_ms(runs: Sequence[Callable[[], object]], seconds_each: float = 0.4) -> list[float]:
    """Calls the functions in turn and returns the best time of each, since other work can only add to a time."""
    best = [math.inf] * len(runs)
    for _ in range(ROUNDS):
        for number, run in enumerate(runs):
            end = time.perf_counter() + seconds_each / ROUNDS
            # The first call of a turn finds the caches cold.
            taken: list[float] = []
            while len(taken) < 2 or time.perf_counter() < end:
                taken.append(timeit(run, number=1))
            best[number] = min(best[number], *taken)
    return [seconds * 1000 for seconds in best]

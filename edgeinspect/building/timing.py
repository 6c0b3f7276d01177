"""Measures how long a model takes on this device."""

import time
from collections.abc import Callable, Sequence
from timeit import timeit

import numpy as np

ROUNDS = 6
_PAUSE_S = 0.003
"""In a pause of this length, a back end's threads stop spinning and go to sleep, as between a line's frames."""
_CLOSE, _RUN_OFFS = 1.4, 3


def paced_p99_ms(runs: Sequence[Callable[[], object]], seconds_each: float = 0.6) -> list[float]:
    """Calls the functions in turns, with a pause before each call, and returns each one's 99th percentile.

    A disturbed spell can hide a third of a time, so those close to the best are timed again, and keep their least.
    """
    ms = _median_p99_ms(runs, seconds_each)
    for _ in range(_RUN_OFFS):
        close = np.flatnonzero(ms < _CLOSE * ms.min(initial=np.inf)).tolist()
        if len(close) > 1:
            ms[close] = np.minimum(ms[close], _median_p99_ms([runs[number] for number in close], seconds_each))
    return ms.tolist()


def _median_p99_ms(runs: Sequence[Callable[[], object]], seconds_each: float) -> np.ndarray:
    """Takes the percentile within each turn and then the median, so that one disturbed turn decides nothing."""
    turns = [[np.percentile(_turn(run, seconds_each, _PAUSE_S)[1:], 99) for run in runs] for _ in range(ROUNDS)]
    return np.median(turns, axis=0) * 1000


def time_ms(runs: Sequence[Callable[[], object]], seconds_each: float = 0.4) -> list[float]:
    """Calls the functions in turn and returns the best time of each, since other work can only add to a time."""
    turns = [[min(_turn(run, seconds_each, 0)) for run in runs] for _ in range(ROUNDS)]
    return (np.min(turns, axis=0) * 1000).tolist()


def _turn(run: Callable[[], object], seconds_each: float, pause_s: float) -> list[float]:
    """Returns the seconds of at least two calls, since the first finds the caches cold."""
    end = time.perf_counter() + seconds_each / ROUNDS
    taken: list[float] = []
    while len(taken) < 2 or time.perf_counter() < end:
        if pause_s:
            time.sleep(pause_s)
        taken.append(timeit(run, number=1))
    return taken

"""Works through many pictures on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from edgeinspect.inference.backends import usable_cores

_BYTES_A_THREAD = 2**30
"""Each may hold a large picture or a network's activations, and a small board has little memory."""

_Result = TypeVar("_Result")


def in_threads(work: Callable[[int], _Result], count: int, done: Callable[[], object] = lambda: None) -> list[_Result]:
    """Calls `work` with each number under `count`. If `done` raises, as it does to cancel, the rest is dropped."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    threads, results = ThreadPoolExecutor(min(usable_cores(), 1 + memory // _BYTES_A_THREAD)), []
    try:
        for result in threads.map(work, range(count)):
            results.append(result)
            done()
    finally:
        threads.shutdown(cancel_futures=True)
    return results

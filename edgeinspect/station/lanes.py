"""Parts with no deadline are inspected in lanes: each core takes a part of its own, which wastes none of them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from edgeinspect.inference.backends import BACKENDS, usable_cores
from edgeinspect.inference.runner import MAX_THREADS
from edgeinspect.station.recipe import Recipe

FEWEST_PARTS = 64
"""Fewer parts would not repay the time that each lane takes to load its networks."""
SPARE_PARTS = 2
"""So many finished parts, or batches, may wait for an earlier one, while every lane works on."""
BATCH_BYTES = 4_000_000
_BATCH_S = 0.06
_MOST_IN_A_BATCH = 16

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


class Lanes(threading.local):
    """Gives each thread its own copy of a recipe, which runs on one core."""

    _original: Recipe | None = None

    def copy_of(self, recipe: Recipe) -> Recipe:
        if recipe is not self._original:
            self._copy, self._original = recipe.for_lane(), recipe
        return self._copy


class BatchSize:
    """Says how many parts a lane takes at once. Small parts go through each step together.

    That keeps the step's code in the processor's cache, and lanes meet less often at Python's lock. A run begins with
    single parts, so that its first verdicts come at once.
    """

    def __init__(self) -> None:
        self.parts = 1
        self._done = 0

    def learn(self, parts: int, seconds: float, pixel_bytes: int) -> None:
        """Takes the cost of the last batch. Files that gave no picture say nothing of the next ones."""
        if pixel_bytes:
            self._done += parts
            fitting = parts * min(_BATCH_S / seconds, BATCH_BYTES / pixel_bytes)
            self.parts = max(1, min(int(fitting), self._done // 8, _MOST_IN_A_BATCH))


def plan_lanes(recipe: Recipe, parts: Iterable[_Part]) -> tuple[int, Iterator[_Part]]:
    """Returns how many lanes to use, and all the parts. With one lane, use the recipe itself."""
    rest = iter(parts)
    count = min(recipe.config.threads or MAX_THREADS, usable_cores())
    if count == 1 or any(BACKENDS[name].on_gpu for name in recipe.backends):
        return 1, rest
    first = list(islice(rest, FEWEST_PARTS))
    return count if len(first) == FEWEST_PARTS else 1, chain(first, rest)


def in_lanes(recipe: Recipe, work: Callable[[Recipe, _Part], _Result], parts: Iterable[_Part]) -> Iterator[_Result]:
    """Yields what `work` makes of each part, in order. It may run on several threads, each with its own recipe."""
    count, parts = plan_lanes(recipe, parts)
    if count == 1:
        yield from (work(recipe, part) for part in parts)
        return
    lanes, pool = Lanes(), ThreadPoolExecutor(count, "lane")
    ahead: deque[Future[_Result]] = deque()
    try:
        for part in parts:
            ahead.append(pool.submit(lambda part: work(lanes.copy_of(recipe), part), part))
            if len(ahead) >= count + SPARE_PARTS:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)
    finally:
        pool.shutdown(cancel_futures=True)

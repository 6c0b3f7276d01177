"""How a long job reports its progress."""

import itertools
from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Receives the steps done and their total. An exception that it raises cancels the job."""


def step_counter(progress: Progress | None, total: int) -> Callable[[], object]:
    """Reports that no step is done yet, and returns the function to call after each step."""
    done = itertools.count()

    def advance() -> object:
        return progress and progress(next(done), total)

    advance()
    return advance

"""A progress bar for a command that works through a known number of things."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from edgeinspect.cli.terminal import console


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a job's `progress` callback. Only a terminal shows the bar."""
    from rich.progress import Progress

    shown = console.is_terminal
    with Progress(console=console, transient=True, disable=not shown, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)

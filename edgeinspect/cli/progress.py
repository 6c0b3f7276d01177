"""Progress bars for the commands that take long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import import_extra

if TYPE_CHECKING:
    from edgeinspect.training.history import Epoch, Hooks


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a job's `progress` callback. Only a terminal shows the bar."""
    from rich.progress import Progress

    shown = console.is_terminal
    with Progress(console=console, transient=True, disable=not shown, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def training_progress() -> Iterator["Hooks"]:
    """A bar with the time left on a terminal, and about ten lines anywhere."""
    from rich.progress import Progress

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1, visible=False)

        tenths_shown = -1

        def on_epoch(epoch: "Epoch") -> None:
            nonlocal tenths_shown
            if epoch.map50 is None and int(epoch.progress * 10) <= tenths_shown:
                return
            tenths_shown = int(epoch.progress * 10)
            left_min = epoch.seconds * (1 / epoch.progress - 1) / 60
            name, shape = (f"{epoch.number}, {epoch.stage}", "outline") if epoch.stage else (epoch.number, "box")
            figures = f"{shape} loss {epoch.box_loss:.3f}, score loss {epoch.score_loss:.3f}"
            if epoch.map50 is not None:
                figures += f", val mAP50 {epoch.map50:.3f}, mAP50-95 {epoch.map50_95:.3f}"
            console.print(f"epoch {name}: {figures}; {left_min:.1f} min left")

        hooks = import_extra("edgeinspect.training.history", "train").Hooks
        yield hooks(on_step=lambda done: bar.update(task, completed=done, visible=True), on_epoch=on_epoch)

"""Prints each part's verdict, and keeps a progress bar or a live line on a terminal."""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.text import Text

from edgeinspect.core.status import Event, StationControl
from edgeinspect.core.verdicts import PartResult, Verdict
from edgeinspect.records.queued import QueuedListener

VERDICT_STYLES = {
    Verdict.ACCEPT: "green",
    Verdict.REWORK: "yellow",
    Verdict.SCRAP: "red",
    Verdict.UNINSPECTED: "magenta",
}

# Files keep every core busy, and each line that is printed alone takes one of them, and the GIL, from inspection.
_REST_S = 0.02
_LINES_A_WRITE = 32

# A file's name must not move the cursor or look like a line of its own.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    return text.translate(_ESCAPES)


class ConsoleOutput(QueuedListener):
    """Parts go to standard output. Everything else goes to `console`, the log included."""

    def __init__(
        self,
        console: Console,
        *,
        as_json: bool,
        blocking: bool,
        count_parts: Callable[[], int | None],
        on_closed_pipe: Callable[[], None],
    ) -> None:
        capacity, rest_s = (128, _REST_S) if blocking else (4096, 0)
        super().__init__("console", capacity, blocking=blocking, rest_s=rest_s)
        self._console = console
        self._as_json = as_json
        self._count_parts = count_parts
        self._on_closed_pipe = on_closed_pipe
        self._live: LiveLine | None = None
        self._unwritten: list[str] = []
        self._newest_part = 0

    def start(self, station: StationControl) -> None:
        super().start(station)
        self._log_handlers, logging.root.handlers = logging.root.handlers, [_Forwarding(self._print_log)]
        if self._console.is_terminal:
            self._live = LiveLine(self._console, station, self._count_parts)

    def on_result(self, result: PartResult) -> None:
        self._newest_part = result.part
        self._later(partial(self._print_part, result.without_pictures()))

    def on_event(self, event: Event) -> None:
        if event.kind not in ("start", "stop"):
            self._later(partial(self._console.print, printable(event.message), style="yellow"))

    def close(self) -> None:
        super().close()
        logging.root.handlers = self._log_handlers
        if self._live:
            self._live.close()

    def _print_log(self, text: str) -> None:
        self._later(partial(self._console.print, Text(text)), may_wait=False)

    def _print_part(self, result: PartResult) -> None:
        line = json.dumps(result.to_json()) if self._as_json else _in_words(result)
        if self._live and sys.stdout.isatty():
            text = Text(line)
            text.highlight_words([result.verdict.value], VERDICT_STYLES[result.verdict])
            self._console.print(text)
            return
        self._unwritten.append(f"{line}\n")
        # A blocking queue drops nothing, so the newest part is sure to come and write those before it.
        if not self._blocking or result.part == self._newest_part or len(self._unwritten) == _LINES_A_WRITE:
            self._write()

    def _write(self) -> None:
        lines, self._unwritten = self._unwritten, []
        try:
            # Past Python's buffer, whose lock a stalled reader would keep from the interpreter's exit.
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                stream.write("".join(lines).encode())
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self._on_closed_pipe()
        except OSError as error:
            for _ in lines:
                self._count_loss(str(error))


class _Forwarding(logging.Handler):
    """Hands log lines to a queue, so that a thread that logs never waits for the reader of standard error."""

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(self.format(record))


class LiveLine:
    """Shows the counts, rate and state, with a progress bar when the number of parts is known."""

    def __init__(self, console: Console, station: StationControl, count_parts: Callable[[], int | None]) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        self._station = station
        self._closed = threading.Event()
        columns = (BarColumn(20), TextColumn("{task.description}", markup=False), TimeRemainingColumn())
        self._progress = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._task = self._progress.add_task("", total=None)
        self._progress.start()
        self._thread = threading.Thread(target=self._refresh, args=(count_parts,), name="progress", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._progress.stop()

    def _refresh(self, count_parts: Callable[[], int | None]) -> None:
        self._progress.update(self._task, total=count_parts())
        while not self._closed.wait(0.2):
            status = self._station.status()
            counts = "  ".join(f"{verdict} {count}" for verdict, count in status.counts.items())
            text = f"{status.state}  {counts}  {self._progress.tasks[0].speed or 0:.1f}/s"
            self._progress.update(self._task, completed=sum(status.counts.values()), description=text, refresh=True)


def _in_words(result: PartResult) -> str:
    source = result.views[0].source if result.views else ""
    if len(result.views) > 1:
        source += f" (+{len(result.views) - 1})"
    reason = f"[{result.route}] {result.reason}" if result.route else result.reason
    values = result.values
    reason += "".join(f"  | {info.name} {info.in_words(values[info.name])}" for info in result.recipe.values)
    return printable(f"{result.part:>6}  {result.verdict:<11} {result.latency_ms:7.1f} ms  {source}  {reason}")

"""Runs a station for `run` and `demo`: its console, page, signals, closing summary and exit status."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import FrameType

from edgeinspect.app.running import StationRun
from edgeinspect.cli.terminal import console
from edgeinspect.config.loading import Config
from edgeinspect.core.changes import SIGNAL
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Listener
from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.console import VERDICT_STYLES, ConsoleOutput, printable
from edgeinspect.records.summary import RunSummary
from edgeinspect.station.line_guard import why_not_usable
from edgeinspect.station.station import Station
from edgeinspect.system.priority import extend_niceness_to_session


def serve(
    load_config: Callable[[], Config],
    paths: Sequence[Path] = (),
    *,
    max_parts: int | None,
    as_json: bool,
    save: Path | None = None,
    recipe_option: int | None = None,
) -> int:
    """Returns the exit status."""
    signals = _Signals(load_config)
    extend_niceness_to_session()
    run = StationRun(load_config(), paths, max_parts=max_parts, recipe_option=recipe_option, save=save)
    station = run.station
    _introduce(station)
    output = ConsoleOutput(
        console,
        as_json=as_json,
        blocking=run.blocking,
        count_parts=lambda: min(filter(None, (max_parts, station.feed.count_parts())), default=None),
        # A line's station outlives the reader of its log.
        on_closed_pipe=station.stop if run.blocking else lambda: None,
    )
    page = _page(run, load_config)
    signals.attach(station)
    run.run(console=output, page=page)
    counts = station.status().counts
    _summarise(counts, run.summary)
    console.print(str(run.energy.report(sum(counts.values()))))
    if signals.received and not station.feed.finished:
        return 128 + signals.received if paths else 0
    if run.shortfall:
        raise EdgeInspectError(run.shortfall)
    return 1 if counts[Verdict.UNINSPECTED] else 0


class _Signals:
    """SIGINT and SIGTERM finish the parts in hand, and a second one does not wait. SIGHUP reloads the config."""

    def __init__(self, load_config: Callable[[], Config]) -> None:
        self._station: Station | None = None
        self.received: int | None = None
        self._load_config = load_config
        self._reload_asked = False
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)
        if not sys.stdin or not sys.stdin.isatty():  # On a terminal, SIGHUP means that it was closed.
            signal.signal(signal.SIGHUP, self._reload)

    def attach(self, station: Station) -> None:
        self._station = station
        if self.received:
            station.stop()
        elif self._reload_asked:
            station.reload(self._load_config, by=SIGNAL)

    def _stop(self, number: int, _frame: FrameType | None) -> None:
        if self.received:
            os._exit(128 + number)
        self.received = number
        if self._station:
            self._station.stop()

    def _reload(self, _number: int, _frame: FrameType | None) -> None:
        self._reload_asked = True
        # On a thread, since the interrupted one may hold the station's locks.
        if self._station:
            threading.Thread(target=partial(self._station.reload, self._load_config, by=SIGNAL), daemon=True).start()


def _page(run: StationRun, load_config: Callable[[], Config]) -> Listener | None:
    config = run.station.config
    if not config.page:
        return None
    from edgeinspect.web.server import OperatorPage

    coil_folders = [recipe.strip.maps for recipe in config.recipes if recipe.strip]
    with config.locating():
        page = OperatorPage(config.page, run.journal, run.energy, coil_folders, config.path, load_config)
    console.print(f"Operator's page: {page.url}", style="bold")
    if page.certificate:
        console.print(printable(f"Its certificate: {page.certificate}"))
    return page


def _introduce(station: Station) -> None:
    info, size = station.recipe.info, station.recipe.input_size
    if station.config.path:
        console.print(
            printable(f"Config: {station.config.path}, recipe {info.number} ({info.name}), {info.checksum[:8]}")
        )
    if size:
        console.print(printable(f"Model: {info.model}, {size[0]}x{size[1]}, on {info.backend} ({info.precision})"))
    console.print(printable(f"Source: {station.feed}"))
    if problem := why_not_usable(station.recipe.manifests):
        console.print(printable(problem), style="bold reverse yellow")
    if info.demonstration:
        warning = "DEMONSTRATION MODEL: it was trained on rendered parts, and its verdicts on real ones mean nothing."
        console.print(f"{warning} Teach your own, and name it with --model.", style="bold reverse yellow")


def _summarise(counts: dict[Verdict, int], summary: RunSummary) -> None:
    parts = sum(counts.values())
    rate = f" in {summary.seconds:.2f} s ({parts / summary.seconds:.1f} a second)" if summary.seconds else ""
    console.print(f"\n{parts} part{'s' * (parts != 1)}{rate}:", end="")
    for verdict, count in counts.items():
        console.print(f"  {verdict} {count}", style=VERDICT_STYLES[verdict] if count else "dim", end="")
    console.print()
    if parts:
        console.print(f"{'ms':<17}{'p50':>9}{'p99':>9}{'max':>9}", style="bold")
        for stage, stats in {**summary.stages, "frame to verdict": summary.latency}.items():
            console.print(f"{stage:<17}" + "".join(f"{ms:9.2f}" for ms in stats.summary().values()))

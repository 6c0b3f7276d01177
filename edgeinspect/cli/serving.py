"""Runs a station for `run` and `demo`: its listeners, signals, closing summary and exit status."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType

from edgeinspect.cli.terminal import console
from edgeinspect.config.loading import Config
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Listener
from edgeinspect.core.verdicts import Verdict
from edgeinspect.records.coil_maps import CoilMaps
from edgeinspect.records.console import VERDICT_STYLES, ConsoleOutput, printable
from edgeinspect.records.energy import EnergyMeter
from edgeinspect.records.summary import RunSummary
from edgeinspect.station.drift import DriftWatch
from edgeinspect.station.file_feed import FileFeed
from edgeinspect.station.station import Station
from edgeinspect.station.watchdog import systemd_watchdog
from edgeinspect.system.priority import extend_niceness_to_session

# Python hands its lock from thread to thread every 5 ms by default, which is a third of a frame at 60 Hz.
SWITCH_INTERVAL_S = 0.0003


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
    station = Station(load_config(), paths, max_parts=max_parts, recipe_option=recipe_option)
    _introduce(station)
    summary, energy = RunSummary(), EnergyMeter(station.config.energy)
    # A real camera that the station triggers itself waits for the network, but never for a disk or a reader.
    waits = station.feed.waits and station.feed.simulated
    output = ConsoleOutput(
        console,
        as_json=as_json,
        source_waits=waits,
        count_parts=lambda: min(filter(None, (max_parts, station.feed.count_parts())), default=None),
        # A line's station outlives the reader of its log.
        on_closed_pipe=station.stop if waits else lambda: None,
    )
    with station.config.locating():
        keepers, next_part_number = _keepers(station, energy, save, waits)
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        signals.attach(station)
        station.run([summary, energy, output, *keepers], next_part_number)
    counts = station.status().counts
    _summarise(counts, summary)
    console.print(str(energy.report(sum(counts.values()))))
    if signals.received and not station.feed.finished:
        return 128 + signals.received if paths else 0
    for listener in (output, *keepers):
        if waits and (shortfall := getattr(listener, "shortfall", None)):
            raise EdgeInspectError(shortfall)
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
            station.reload(self._load_config)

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
            threading.Thread(target=self._station.reload, args=(self._load_config,), daemon=True).start()


def _keepers(
    station: Station, energy: EnergyMeter, save: Path | None, waits: bool
) -> tuple[list[Listener], Callable[[], int] | None]:
    """The listeners that the config asks for, each imported only then, and what numbers the parts."""
    config = station.config
    listeners: list[Listener] = [DriftWatch(lambda: station.recipe)]
    journal = None
    if config.records:
        from edgeinspect.records.journal import Journal
        from edgeinspect.station.recipe_archive import RecipeArchive

        listeners.append(RecipeArchive(config.records, lambda: station.recipe, lambda: station.config.recipes))
        listeners.append(
            journal := Journal(config.records, unhurried=waits, from_files=isinstance(station.feed, FileFeed))
        )
    if config.page:
        from edgeinspect.web.server import OperatorPage

        coil_folders = [recipe.strip.maps for recipe in config.recipes if recipe.strip]
        listeners.append(page := OperatorPage(config.page, journal, energy, coil_folders))
        console.print(f"Operator's page: {page.url}", style="bold")
    listeners.append(
        CoilMaps(lambda: strip.config.maps if (strip := station.recipe.strip) else None, source_waits=waits)
    )
    if save:
        from edgeinspect.records.annotated import AnnotatedPictures

        listeners.append(AnnotatedPictures(save, source_waits=waits))
    if watchdog := systemd_watchdog():
        listeners.append(watchdog)
    return listeners, journal.next_part_number if journal else None


def _introduce(station: Station) -> None:
    info, (width, height) = station.recipe.info, station.recipe.detector.input_size
    if station.config.path:
        console.print(
            printable(f"Config: {station.config.path}, recipe {info.number} ({info.name}), {info.checksum[:8]}")
        )
    console.print(printable(f"Model: {info.model}, {width}x{height}, on {info.backend} ({info.precision})"))
    console.print(printable(f"Source: {station.feed}"))
    if info.demonstration:
        warning = "DEMONSTRATION MODEL: it was trained on rendered parts, and its verdicts on real ones mean nothing."
        console.print(f"{warning} Train your own, and name it with --model.", style="bold reverse yellow")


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

"""Assembles a station with the records and monitors that its config asks for, and runs it."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgeinspect.config.loading import Config
from edgeinspect.core.status import Listener
from edgeinspect.records.coil_maps import CoilMaps
from edgeinspect.records.energy import EnergyMeter
from edgeinspect.records.summary import RunSummary
from edgeinspect.station.drift import DriftWatch
from edgeinspect.station.station import Station
from edgeinspect.station.watchdog import systemd_watchdog

if TYPE_CHECKING:
    from edgeinspect.records.journal import Journal

# Python hands its lock from thread to thread every 5 ms by default, which is a third of a frame at 60 Hz.
SWITCH_INTERVAL_S = 0.0003


class StationRun:
    """One run of a station. The caller builds its console and page from these attributes, and hands them to `run`."""

    def __init__(
        self,
        config: Config,
        paths: Sequence[Path] = (),
        *,
        max_parts: int | None = None,
        recipe_option: int | None = None,
        save: Path | None = None,
    ) -> None:
        """Loads and self-tests the recipe, and opens its cameras unless `paths` are given."""
        self.station = station = Station(config, paths, max_parts=max_parts, recipe_option=recipe_option)
        self.summary, self.energy = RunSummary(), EnergyMeter(config.energy)
        self.journal: Journal | None = None
        self.blocking = station.feed.blocking and station.feed.simulated
        """True if inspection waits for a slow disk or reader, so that nothing is dropped. A real camera never does."""
        self._save, self._from_files = save, bool(paths)
        self._records: list[Listener] = [DriftWatch(lambda: station.recipe)]
        self._listeners: list[Listener] = []
        if config.records:
            from edgeinspect.records import journal
            from edgeinspect.station.recipe_archive import RecipeArchive

            archive = RecipeArchive(config.records, lambda: station.recipe, lambda: station.config.recipes)
            with config.locating():
                self.journal = journal.Journal(config.records, blocking=self.blocking, from_files=bool(paths))
            self._records += [archive, self.journal]

    def run(self, *, console: Listener | None = None, page: Listener | None = None) -> None:
        """Returns when the parts run out or `station.stop` is called."""
        with self.station.config.locating():
            listeners = [self.summary, self.energy, console, *self._records, page, *self._file_writers()]
            self._listeners = [listener for listener in (*listeners, systemd_watchdog()) if listener is not None]
            gc.freeze()
            gc.enable()
            if not self._from_files:  # Files have no deadline, and frequent hand-overs slow their lanes.
                sys.setswitchinterval(SWITCH_INTERVAL_S)
            self.station.run(self._listeners, self.journal.next_part_number if self.journal else None)

    @property
    def shortfall(self) -> str | None:
        """Says what a blocking run failed to write, if anything."""
        shortfalls = (getattr(listener, "shortfall", None) for listener in self._listeners)
        return next(filter(None, shortfalls), None) if self.blocking else None

    def _file_writers(self) -> list[Listener]:
        def coil_folder() -> Path | None:
            return strip.config.maps if (strip := self.station.recipe.strip) else None

        writers: list[Listener] = [CoilMaps(coil_folder, blocking=self.blocking)]
        if self._save:
            from edgeinspect.records.annotated import AnnotatedPictures

            writers.append(AnnotatedPictures(self._save, blocking=self.blocking))
        return writers

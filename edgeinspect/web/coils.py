"""The coil maps that the page shows: the running coil's, and earlier ones from their files."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import datetime, timezone
from math import inf
from pathlib import Path
from typing import Any

from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records.coil_maps import CoilMap, defect_key
from edgeinspect.web.messages import PartSummary

COILS_KEPT = 10
DEFECTS_KEPT = 20_000
"""The limit for one coil in memory. The journal and the coil's own file have every defect."""
DEFECTS_PER_REPLY = 5000

_ID = re.compile(r"(\d{8}T\d{6})_part\d+$")
_ID_TIME = "%Y%m%dT%H%M%S"

log = logging.getLogger(__name__)


class CoilHistory:
    """One coil's map. Its `id` is the end of its file's name, so two coils with one name stay apart."""

    def __init__(self, coil_id: str, name: str, first_m: float = 0) -> None:
        self.id, self.name = coil_id, name
        self.first_m = first_m
        """Where this run's frames begin. It is above zero for a coil that was running before a restart."""
        self._map = CoilMap(name, Path(), ())
        self._map.length_m = first_m
        self._dropped_defects = 0
        self._complete_from_m = 0.0

    @classmethod
    def starting_with(cls, part: PartSummary, strip: StripPlace) -> "CoilHistory":
        return cls(f"{part.time:{_ID_TIME}}_part{part.part}", strip.coil, strip.along_m)

    @classmethod
    def from_file(cls, path: Path, coil_id: str) -> "CoilHistory":
        stored = json.loads(path.read_bytes())
        coil = cls(coil_id, stored["coil"])
        coil._map.length_m, coil._map.width_mm = stored["length_m"], stored["width_mm"]
        coil._map.ended, coil._map.uninspected_m = stored["defects"], stored["uninspected_m"]
        coil._trim()
        return coil

    @property
    def summary(self) -> dict[str, Any]:
        started = datetime.strptime(self.id.partition("_")[0], _ID_TIME).replace(tzinfo=timezone.utc)
        return {"id": self.id, "coil": self.name, "started": started.isoformat()}

    def continues_with(self, part: PartSummary, strip: StripPlace) -> bool:
        return strip.coil == self.name and not part.starts_coil

    def add(self, part: PartSummary, strip: StripPlace) -> None:
        self._map.add(strip, inspected=part.fully_seen, part=part.part)
        self._trim()

    def prepend(self, earlier: "CoilHistory | None") -> None:
        """Fills in the strip before `first_m` from the coil's file. What the file lacks counts as uninspected."""
        known_m = 0.0
        defects, gaps = [], []
        if earlier:
            self.id, known_m = earlier.id, min(earlier._map.length_m, self.first_m)
            ours = {defect_key(defect) for defect in (*self._map.ended, *self._map.growing)}
            defects = [d for d in earlier._map.ended if d["along_m"][0] < self.first_m and defect_key(d) not in ours]
            gaps = [[start, min(end, known_m)] for start, end in earlier._map.uninspected_m if start < known_m]
            self._dropped_defects += earlier._dropped_defects
            self._complete_from_m = max(self._complete_from_m, earlier._complete_from_m)
        if known_m < round(self.first_m, 5):
            gaps.append([known_m, self.first_m])
        self._map.ended[:0], self._map.uninspected_m[:0] = defects, gaps
        self.first_m = 0

    def to_json(self, from_m: float = 0, to_m: float = inf) -> dict[str, Any]:
        """Returns the map with the latest defects of a stretch. Before `complete_from_m`, some are left out."""
        whole = self._map.to_json()
        within = [d for d in whole["defects"] if d["along_m"][1] >= from_m and d["along_m"][0] <= to_m]
        complete_from_m = self._complete_from_m
        if len(within) > DEFECTS_PER_REPLY:
            complete_from_m = max(complete_from_m, within[-DEFECTS_PER_REPLY]["along_m"][0])
        return {
            **whole,
            **self.summary,
            "defects": within[-DEFECTS_PER_REPLY:],
            "defect_count": self._dropped_defects + len(whole["defects"]),
            "complete_from_m": complete_from_m,
        }

    def _trim(self) -> None:
        defects, gaps = self._map.ended, self._map.uninspected_m
        if dropped := defects[:-DEFECTS_KEPT]:
            self._dropped_defects += len(dropped)
            self._complete_from_m = max(self._complete_from_m, *(defect["along_m"][1] for defect in dropped))
        if len(gaps) > DEFECTS_KEPT:
            self._complete_from_m = max(self._complete_from_m, gaps[-DEFECTS_KEPT - 1][1])
        del defects[:-DEFECTS_KEPT], gaps[:-DEFECTS_KEPT]


class CoilList:
    """The latest coils, oldest first."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self.coils = _read_latest(folders)
        self._running: CoilHistory | None = None

    def add(self, part: PartSummary, strip: StripPlace) -> None:
        coil = self._running
        if coil is None or not coil.continues_with(part, strip):
            coil = CoilHistory.starting_with(part, strip)
            self.set_running(coil)
        coil.add(part, strip)

    def set_running(self, coil: CoilHistory) -> None:
        if coil.first_m:
            coil.prepend(self.find(name=coil.name))
        self.coils = [*(other for other in self.coils if other.id != coil.id), coil][-COILS_KEPT:]
        self._running = coil

    def find(self, coil_id: str | None = None, name: str | None = None) -> CoilHistory | None:
        """Returns the latest coil that matches all that is given."""
        matching = (c for c in reversed(self.coils) if coil_id in (None, c.id) and name in (None, c.name))
        return next(matching, None)


def _read_latest(folders: Iterable[Path]) -> list[CoilHistory]:
    matches = ((_ID.search(path.stem), path) for folder in set(folders) for path in folder.glob("*.json"))
    files = sorted(((match[1], int(match[0].rpartition("t")[2])), match[0], path) for match, path in matches if match)
    coils = []
    for _, coil_id, path in files[-COILS_KEPT:]:
        try:
            coils.append(CoilHistory.from_file(path, coil_id))
        except (OSError, ValueError, LookupError, TypeError) as error:
            log.warning("The coil map %s cannot be read, so the page leaves it out: %r", path, error)
    return coils

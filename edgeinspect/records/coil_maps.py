"""Writes each coil's defect map, as data and as a picture."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import cv2
import numpy as np

from edgeinspect.core.verdicts import PartResult, StripPlace, without_shape
from edgeinspect.records.drawing import class_colour
from edgeinspect.records.queued import QueuedListener
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.images import make_report_folder

FORMAT_VERSION = 1

_SAVE_EVERY_S = 30
_LEFT, _TOP, _WIDTH, _HEIGHT = 80, 60, 1400, 360
_INK, _STEEL, _UNINSPECTED = (40, 40, 40), (238, 238, 238), (170, 170, 170)


@dataclass
class CoilMap:
    name: str
    path: Path
    classes: tuple[str, ...]
    length_m: float = 0
    width_mm: float = 0
    ended: list[dict[str, Any]] = field(default_factory=list)
    growing: tuple[dict[str, Any], ...] = ()
    uninspected_m: list[list[float]] = field(default_factory=list)

    def add(self, place: StripPlace, *, inspected: bool, part: int | None = None) -> None:
        """Adds a frame. Each defect is given the number of the `part` in whose frame it began."""
        end_m = round(place.along_m + place.length_m, 5)
        if not inspected:
            start_m = round(min(self.length_m, place.along_m), 5)
            if self.uninspected_m and self.uninspected_m[-1][1] >= start_m:
                start_m = self.uninspected_m.pop()[0]
            self.uninspected_m.append([start_m, end_m])
        self.length_m, self.width_mm = max(self.length_m, end_m), max(self.width_mm, place.width_mm)
        began_in = {defect_key(defect): defect["part"] for defect in self.growing}
        self.ended += ({"part": began_in.get(defect_key(defect), part), **defect} for defect in place.defects)
        growing = map(without_shape, place.growing)
        self.growing = tuple({"part": began_in.get(defect_key(defect), part), **defect} for defect in growing)

    def to_json(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "coil": self.name,
            "length_m": self.length_m,
            "width_mm": round(self.width_mm, 2),
            "uninspected_m": self.uninspected_m,
            "defects": sorted([*self.ended, *self.growing], key=lambda defect: tuple(defect["along_m"])),
        }

    def draw(self) -> np.ndarray:
        canvas = np.full((_TOP + _HEIGHT + 60, _LEFT + _WIDTH + 50, 3), 255, np.uint8)

        def at(along_m: float, across_mm: float) -> tuple[int, int]:
            x, y = along_m / (self.length_m or 1), across_mm / (self.width_mm or 1)
            return _LEFT + round(x * _WIDTH), _TOP + round(y * _HEIGHT)

        def write(text: str, x: int, y: int) -> int:
            cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, _INK, 1, cv2.LINE_AA)
            return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)[0][0]

        cv2.rectangle(canvas, at(0, 0), at(self.length_m, self.width_mm), _STEEL, cv2.FILLED)
        for start_m, end_m in self.uninspected_m:
            cv2.rectangle(canvas, at(start_m, 0), at(end_m, self.width_mm), _UNINSPECTED, cv2.FILLED)
        for defect in [*self.ended, *self.growing]:
            first, last = (at(*corner) for corner in zip(defect["along_m"], defect["across_mm"], strict=True))
            cv2.rectangle(canvas, first, last, class_colour(self.classes.index(defect["label"])), 2)
        for share in np.linspace(0, 1, 5):
            write(f"{share * self.length_m:.4g} m", at(share * self.length_m, 0)[0] - 15, _TOP + _HEIGHT + 25)
            write(f"{share * self.width_mm:.0f} mm", 8, at(0, share * self.width_mm)[1] + 5)
        x = _LEFT + write(f"Coil {self.name}", _LEFT, 35) + 40
        keys = [(label, class_colour(index)) for index, label in enumerate(self.classes)]
        for label, colour in [*keys, ("uninspected", _UNINSPECTED)]:
            cv2.rectangle(canvas, (x, 24), (x + 12, 36), colour, cv2.FILLED)
            x += write(label, x + 18, 35) + 40
        return canvas

    def save(self) -> None:
        if not self.path.parent.exists():
            make_report_folder(self.path.parent)
        with replacing(self.path) as scratch:
            scratch.write_text(json.dumps(self.to_json()), encoding="utf-8")
        with replacing(self.path.with_suffix(".png")) as scratch:
            scratch.write_bytes(cv2.imencode(".png", self.draw())[1].data)


def defect_key(defect: dict[str, Any]) -> tuple[str, float]:
    """Identifies a defect by its class and its start, which stay the same while it grows."""
    return defect["label"], defect["along_m"][0]


class CoilMaps(QueuedListener):
    """Saves a map whenever the strip stops, at each new coil, at the end, and every half minute in between."""

    def __init__(self, running_folder: Callable[[], Path | None], *, blocking: bool) -> None:
        """`running_folder` gives the running recipe's `strip.maps`, or None if that recipe has no strip."""
        super().__init__("coil map", 4096, blocking=blocking)
        self._running_folder = running_folder
        self._folder = running_folder()
        self._map: CoilMap | None = None
        self._unsaved = False
        self._saved_at = perf_counter()

    def on_result(self, result: PartResult) -> None:
        if result.strip:
            self._folder = self._running_folder() or self._folder
            if self._folder:
                self._later(partial(self._add, result.without_pictures(), result.strip, self._folder))

    def close(self) -> None:
        self._later(self._save)
        super().close()

    def _when_idle(self) -> None:
        self._save()

    def _add(self, result: PartResult, place: StripPlace, folder: Path) -> None:
        previous, classes, inspected = self._map, result.recipe.classes, result.fully_seen
        if self._map is None or result.starts_coil or (self._map.name, self._map.classes) != (place.coil, classes):
            prefix = re.sub(r"[^\w-]+", "_", place.coil)[:50]
            # The first part's number keeps a coil that is run again from overwriting its earlier map.
            path = folder / f"{prefix}_{result.time:%Y%m%dT%H%M%S}_part{result.part}.json"
            self._map = CoilMap(place.coil, path, classes)
            if previous is None and not result.starts_coil and place.along_m > 0:
                # The station restarted within this coil. What its map lacks up to this frame counts as uninspected.
                self._map, inspected = _saved_map(folder, prefix, place.coil, classes) or self._map, False
        self._map.add(place, inspected=inspected, part=result.part)
        self._unsaved = True
        if previous and previous is not self._map:
            previous.save()
        if perf_counter() > self._saved_at + _SAVE_EVERY_S:
            self._save()

    def _save(self) -> None:
        self._saved_at = perf_counter()
        if self._map and self._unsaved:
            self._map.save()
            self._unsaved = False


def _saved_map(folder: Path, prefix: str, name: str, classes: tuple[str, ...]) -> CoilMap | None:
    """Returns the coil's latest saved map, if it can be read and continued with these classes."""
    for path in sorted(folder.glob(f"{prefix}_*_part*.json"), key=lambda path: -path.stat().st_mtime):
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(path.read_bytes())
            if (saved["version"], saved["coil"]) == (FORMAT_VERSION, name):
                if not {defect["label"] for defect in saved["defects"]} <= set(classes):
                    return None
                sizes = saved["length_m"], saved["width_mm"]
                return CoilMap(name, path, classes, *sizes, saved["defects"], (), saved["uninspected_m"])
    return None

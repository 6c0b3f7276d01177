"""Results with pictures and boxes, and a stand-in station that gives them to a journal or a page."""

import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import View
from edgeinspect.records.journal import Journal
from tests.line import stand_in
from tests.stations import wait_until

RECIPE = replace(stand_in.RECIPE, classes=("dent", "scratch"))


def noise(seed=0, name="Mono8", width=48, height=32):
    kind = PIXEL_FORMATS[name]
    if name == "NV12":
        shape, top = ((height + 1) // 2 * 3, width), 256
    elif kind.packing:
        shape, top = (height, width * kind.channels * kind.stored_bits // 8), 256
    else:
        shape, top = (height, width, kind.channels)[: 2 + (kind.channels > 1)], 2**kind.bits
    pixels = np.random.default_rng(seed).integers(0, top, shape, np.uint16 if top > 256 else np.uint8)
    return Picture(pixels, kind)


def view(*scores, picture=None, label="dent", source="a.png", **changes):
    picture = picture or noise()
    found = Detections(
        np.array([[4.1 + n, 6.7, 20.3 + n, 22.9] for n in range(len(scores))], np.float32).reshape(-1, 4),
        np.array(scores, np.float32),
        np.full(len(scores), RECIPE.classes.index(label)),
        RECIPE.classes,
        score=max(scores, default=None),
    )
    return replace(View(source, found, size=picture.size, picture=picture), **changes)


class Station(stand_in.StandInStation):
    def __init__(self, listeners, journal):
        super().__init__(listeners)
        self.journal = journal
        self.picture, self.picture_age_s = None, 0
        self._status = replace(self._status, recipe=RECIPE)
        # A heartbeat from another thread must not undo a change, or call a listener that is in another call.
        self._lock = threading.RLock()

    def change(self, **changes):
        with self._lock:
            super().change(**changes)

    def give(self, verdict, *views, **changes):
        with self._lock:
            self.parts = self.journal.next_part_number() if self.journal else self.parts + 1
            result = stand_in.result(verdict, self.parts, **{"recipe": self._status.recipe, "views": views, **changes})
            counts = self._status.counts
            self._status = replace(self._status, counts={**counts, result.verdict: counts[result.verdict] + 1})
            for listener in self.listeners:
                listener.on_result(result)
        return result

    def beat_until(self, condition):
        return wait_until(lambda: self.beat() or condition())

    def request_previous_recipe(self, *, by=None):
        return self.request_recipe(1)

    def latest_frame(self, camera=None):
        return self.picture and Frame("camera", time.perf_counter() - self.picture_age_s, self.picture)


@contextmanager
def started(*listeners):
    journal = next((listener for listener in listeners if isinstance(listener, Journal)), None)
    station = Station(listeners, journal)
    with ExitStack() as running:
        for listener in listeners:
            listener.start(station)
            running.callback(listener.close)
        station.change()
        yield station


def recording(folder, **settings):
    return started(Journal(RecordsConfig(folder=folder, **settings)))

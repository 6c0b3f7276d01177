"""Runs a real station, on files or Basler's emulator, on a thread of the test's process."""

import threading
import time
from contextlib import contextmanager

import cv2

from edgeinspect.core.status import Listener
from edgeinspect.station.station import Station
from tests.tiny_models import part
from tests.waiting import wait_until as wait_until

BAD = (40, 40, 70, 66)


def save_parts(folder, pattern):
    """A picture for each letter, in order: g is a good part, b has a dent, and x is black."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, letter in enumerate(pattern):
        picture = part(*[BAD] * (letter == "b"), seed=index) * (letter != "x")
        cv2.imwrite(str(folder / f"part{index + 1}.png"), picture)
    return folder


class Heard(Listener):
    def __init__(self):
        self.results, self.events, self.statuses, self.exposed = [], [], [], []

    def on_exposed(self, plc_part):
        self.exposed.append(plc_part)

    def on_result(self, result):
        self.results.append(result.without_pictures())

    def on_status(self, status):
        self.statuses.append(status)

    def on_event(self, event):
        self.events.append(event)

    @property
    def verdicts(self):
        """The first letter of each verdict."""
        return "".join(result.verdict.value[0] for result in self.results)

    def wait_for(self, count):
        wait_until(lambda: len(self.results) >= count)
        return self.results[count - 1]


@contextmanager
def running(config, paths=(), *, listeners=(), next_part_number=None, max_parts=None):
    """Yields the started station and what it has said. It is stopped at the end, and any error of its own is raised."""
    station, heard, errors = Station(config, paths, max_parts=max_parts), Heard(), []

    def run():
        try:
            station.run([*listeners, heard], next_part_number)
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: heard.statuses or errors)
        if not errors:
            yield station, heard
    finally:
        station.stop()
        thread.join(60)
        if errors:
            raise errors[0]
    assert not thread.is_alive()


def run_to_the_end(config, paths=(), *, max_parts=None, listeners=()):
    heard = Heard()
    Station(config, paths, max_parts=max_parts).run([*listeners, heard])
    return heard


def fail_next_frames(station, count=1, camera=0):
    station.feed.cameras[camera].set_feature("ForceFailedBufferCount", count)
    station.feed.cameras[camera].set_feature("ForceFailedBuffer", True)


def unplug(station, camera=0):
    """The station reopens the camera half a second later."""
    basler = station.feed.cameras[camera]
    plugged_in = basler._camera
    basler.set_feature("FirePnPCallback", True)
    wait_until(lambda: basler._watch.removed or basler._camera is not plugged_in)


def slow_down(station, seconds):
    detector = station.recipe.tools[0].detector
    detect = detector.detect_many

    def slowly(*args):
        time.sleep(seconds() if callable(seconds) else seconds)
        return detect(*args)

    detector.detect_many = slowly


def fault_codes(station):
    return [fault.code for fault in station.status().faults]

"""A trigger or frame that waits while the station stalls keeps its own time, so its pulse hits no other part."""

import time
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from types import SimpleNamespace

import pytest

from edgeinspect.config.wires import GpioConfig
from edgeinspect.line.wires import gpio
from tests.station.test_mishaps import HARDWARE, PATIENT, SOFTWARE, good_frame
from tests.station.test_mishaps import driver as driver
from tests.stations import running, wait_until

pytestmark = pytest.mark.usefixtures("pins")


class Pin:
    """Stands in for the kernel's side of one GPIO line."""

    offsets = (0,)

    def __init__(self):
        self.levels, self._batches, self._edges = [], SimpleQueue(), 0

    def rose(self, *ages_s):
        """Lets the station read, all at once, edges that came so long ago."""
        now, first = time.perf_counter(), self._edges + 1
        self._edges += len(ages_s)
        times_ns = enumerate((round((now - age_s) * 1e9) for age_s in ages_s), first)
        self._batches.put([SimpleNamespace(line_seqno=number, timestamp_ns=at) for number, at in times_ns])
        return [now - age_s for age_s in ages_s]

    def wait_edge_events(self, timeout_s):
        try:
            self._read = self._batches.get(timeout=timeout_s)
        except Empty:
            return False
        return True

    def read_edge_events(self, _most):
        return self._read

    def set_value(self, _offset, value):
        self.levels.append(value)

    def release(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.fixture
def pins(monkeypatch):
    pins = {name: Pin() for name in GpioConfig.model_fields}
    monkeypatch.setattr(gpio, "list_chips", list)
    monkeypatch.setattr(gpio, "claim", lambda chips, config, name: pins[name])
    monkeypatch.setattr("edgeinspect.line.wires.driver.DRAIN_S", 0.01)
    return pins


def wired(**wires):
    return {"simulation": True, "gpio": {"heartbeat": "H", **wires}}


@pytest.mark.parametrize("camera", [SOFTWARE, HARDWARE])
def test_an_edge_on_the_trigger_wire_keeps_its_time_and_gets_no_late_picture(configure, pins, driver, camera):
    with running(configure("g", camera, part=PATIENT, line=wired(trigger="T", accept="A"))) as (_, heard):
        edges_at = pins["trigger"].rose(0.9, 0.75)
        wait_until(lambda: heard.results)
        driver.put(good_frame())
        driver.put(good_frame())
        heard.wait_for(2)
    assert heard.verdicts == "uu" and "its trigger waited" in heard.results[1].reason
    assert [result.started_at for result in heard.results] == pytest.approx(edges_at, abs=0.3)


@pytest.mark.parametrize(("age_s", "count"), [(0, 0), (30, None)])
def test_a_trigger_that_waited_is_not_given_the_encoders_later_count(configure, pins, age_s, count):
    scrap = {"line": "S", "delay_counts": 500, "tolerance_counts": 10, "tolerance_ms": 20_000}
    line = wired(trigger="T", encoder="E", scrap=scrap)
    with running(configure("b", SOFTWARE, part=PATIENT | {"deadline_ms": 60_000}, line=line)) as (_, heard):
        pins["trigger"].rose(age_s)
        assert heard.wait_for(1).encoder_count == count


@pytest.mark.parametrize("camera", [HARDWARE, {"rate_hz": 50}])
def test_a_frame_that_waited_in_the_driver_is_timed_by_the_cameras_clock(configure, driver, camera):
    taken_at = []

    def taken(_camera=None):
        taken_at.append(time.perf_counter())
        return replace(good_frame(), camera_time_s=taken_at[-1] - 900)

    def stall(_camera):
        frames = [taken(), taken()]
        time.sleep(0.75)
        driver.put(frames[1])
        return replace(frames[0], arrived_at=time.perf_counter())

    with running(configure("g", camera, part=PATIENT, line=wired(accept="A"))) as (_, heard):
        driver.put(taken)
        heard.wait_for(1)
        driver.put(stall)
        heard.wait_for(3)
    assert heard.verdicts[1:] == "uu" and "later than usual" in heard.results[1].reason
    assert [result.started_at for result in heard.results] == pytest.approx(taken_at, abs=0.3)


@pytest.mark.usefixtures("test_triggers")
def test_a_short_stall_costs_no_announced_part(configure, driver):
    def announced(stall_s, _camera):
        frame = replace(good_frame(), camera_time_s=time.perf_counter())
        time.sleep(stall_s)
        station.trigger()
        return replace(frame, arrived_at=time.perf_counter())

    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        for stall_s in (0, 0.2, 0):
            driver.put(partial(announced, stall_s))
        heard.wait_for(3)
    assert heard.verdicts == "aaa"


def test_a_frame_of_unknown_age_misses_its_gate(configure, driver):
    line = wired(scrap={"line": "S", "delay_ms": 60_000})
    with running(configure("g", HARDWARE, part={"frame_timeout_ms": 300}, line=line)) as (station, _):
        driver.put(lambda _: time.sleep(0.5) or good_frame())
        assert "Part 1 passed the gate" in wait_until(lambda: station.status().faults, 10)[0].message


def test_a_reject_that_is_on_its_way_at_a_stop_is_named_to_the_journal(configure, pins):
    line = wired(trigger="T", scrap={"line": "S", "delay_ms": 60_000})
    with running(configure("b", SOFTWARE, part=PATIENT, line=line)) as (station, heard):
        station.trigger()
        heard.wait_for(1)
    assert any("Part 1 passed the gate 'scrap'" in event.message for event in heard.events)

import threading
import time
from itertools import pairwise

import pytest

from edgeinspect.core.errors import CameraError
from edgeinspect.core.status import Fault
from edgeinspect.line.plc.modbus_client import ModbusClient
from tests.line.stand_in import running
from tests.ports import free_port
from tests.stations import wait_until

PATIENT = {"pulse_ms": 5, "tolerance_ms": 60_000}
WIRES = {"accept": {"line": "A", **PATIENT}, "scrap": {"line": "S", **PATIENT}, "ready": "R", "heartbeat": "H"}


def levels(station, line):
    return [active for name, active in station.camera_levels if name == line]


def pulses(station):
    return [name for name, active in station.camera_levels if active and name in "AS"]


def test_one_pulse_a_part_in_order_and_everything_off_at_the_end():
    with running(camera_output=WIRES) as station:
        wait_until(lambda: True in levels(station, "R"))
        for verdict in ("accept", "accept", "uninspected", "scrap", "accept"):
            station.give(verdict)
    assert pulses(station) == list("AASSA")
    assert not any(levels(station, line)[-1] for line in "ASRH")
    assert not any(levels(station, line)[0] for line in "AS")


def test_the_heartbeat_toggles_only_with_the_stations_and_outlasts_a_fault():
    with running(camera_output=WIRES) as station:
        wait_until(lambda: levels(station, "H")[-1:] == [True])
        toggles = len(levels(station, "H"))
        station.raise_fault(Fault("lamp", "Dark.", "Mend it.", latched=True))
        wait_until(lambda: levels(station, "R")[-1] is False)
        assert len(levels(station, "H")) == toggles
        station.beat()
        wait_until(lambda: levels(station, "H")[toggles:] == [False])


def test_a_missed_accept_is_a_warning_until_the_next_one_is_served():
    with running(camera_output={"accept": {"line": "A", "delay_ms": 1, **PATIENT}}) as station:
        station.give("accept", started_at=time.perf_counter() - 100)
        assert "Part 1 passed" in wait_until(lambda: station.faults.get("camera_output_gate_missed")).message
        assert station.status().ready
        assert pulses(station) == []
        station.give("accept")
        wait_until(lambda: not station.faults)


MISSED = "camera_output_gate_missed"
DELAYED = {"accept": {"line": "A", "delay_ms": 1, **PATIENT}, "scrap": {"line": "S", "delay_ms": 1, **PATIENT}}


def test_every_missed_reject_is_named_and_stops_the_line_until_a_reset():
    with running(camera_output=DELAYED) as station:
        raised, raise_fault = [], station.raise_fault
        station.raise_fault = lambda fault: raised.append(fault.message) or raise_fault(fault)
        for verdict in ("scrap", "uninspected", "scrap", "accept"):
            station.give(verdict, started_at=time.perf_counter() - 100)
        wait_until(lambda: "Missed before it: 1, 2." in getattr(station.faults.get(MISSED), "message", ""))
        station.give("accept")
        wait_until(lambda: levels(station, "A")[-2:] == [True, False])
        assert station.faults[MISSED].latched and not station.status().ready
        assert [message.split()[1] for message in raised if "'scrap'" in message] == ["1", "2", "3"]
        station.reset_faults()
        station.give("scrap", started_at=time.perf_counter() - 100)
        assert wait_until(lambda: station.faults.get(MISSED)).message.endswith("without its pulse.")


@pytest.mark.parametrize("mishap", ["fails", "is slow"])
def test_one_bad_write_of_a_scrap_pulse_stays_a_fault(mishap):
    def write(line, active):
        if (line, active) == ("S", True):
            if mishap == "fails":
                raise CameraError("a packet was lost")
            time.sleep(0.1)

    with running(camera_output={**WIRES, "scrap": "S"}) as station:
        station.set_camera_output = write
        station.give("scrap")
        wait_until(lambda: list(station.faults) == [MISSED])
        assert station.faults[MISSED].latched and "Part 1 " in station.faults[MISSED].message


def test_a_reject_that_is_still_on_its_way_at_a_stop_is_named(monkeypatch):
    monkeypatch.setattr("edgeinspect.line.wires.driver.DRAIN_S", 0.01)
    with running(camera_output={**WIRES, "scrap": {"line": "S", "delay_ms": 60_000}}) as station:
        station.give("scrap")
    assert station.faults[MISSED].latched


def test_on_the_real_clock_a_pulse_starts_within_its_tolerance_or_is_reported():
    """A busy machine misses some pulses, so this goes on until ten were on time."""
    delay_s, tolerance_s, on_time, edges = 0.03, 0.01, 0, []
    with running(camera_output={**WIRES, "scrap": {"line": "S", "delay_ms": 30, "tolerance_ms": 10}}) as station:
        station.set_camera_output = lambda line, active: line == "S" and edges.append((active, time.perf_counter()))
        while on_time < 10:
            assert station.parts < 100
            edges.clear()
            started_at = time.perf_counter()
            station.give("scrap", started_at=started_at)
            wait_until(lambda: station.faults or any(a[0] and not b[0] for a, b in pairwise(edges)))
            if not station.faults:
                assert 0 <= next(at for active, at in edges if active) - started_at - delay_s <= tolerance_s
                on_time += 1
                continue
            wait_until(lambda: not (edges and edges[-1][0]))
            station.reset_faults()


def test_a_line_that_fails_is_a_fault_and_its_pulse_does_not_come_late():
    def gone(line, active):
        raise CameraError("the camera is gone")

    with running(camera_output={**WIRES, "accept": {"line": "A", "pulse_ms": 60_000}}) as station:
        wait_until(lambda: True in levels(station, "R"))
        station.set_camera_output = gone
        station.give("accept")
        assert wait_until(lambda: station.faults.get("camera_output_failed")).stops_line
        del station.set_camera_output
        wait_until(lambda: station.status().ready)
    assert pulses(station) == []


def test_a_line_that_hangs_is_a_fault_and_holds_up_no_other_output():
    release = threading.Event()
    with running(camera_output=WIRES, modbus={"port": free_port()}) as station:
        station.set_camera_output = lambda line, active: release.wait()
        station.give("scrap", plc_part=3)
        plc = ModbusClient(station.line.modbus)
        assert plc.read().result[:2] == (3, 3)
        wait_until(lambda: station.beat() or plc.read().status.fault)
        release.set()
        wait_until(lambda: plc.read().status.ready)
        plc.close()

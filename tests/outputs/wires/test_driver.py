import threading
import time

from edgeinspect.errors import CameraError
from edgeinspect.outputs.plc.modbus_client import ModbusClient
from edgeinspect.status import Fault
from tests.outputs.stand_in import running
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


def test_a_reject_that_escaped_stops_the_line():
    with running(camera_output={"scrap": {"line": "S", "delay_ms": 1}}) as station:
        station.give("scrap", started_at=time.perf_counter() - 100)
        fault = wait_until(lambda: station.faults.get("camera_output_gate_missed"))
        assert fault.stops_line and fault.latched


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

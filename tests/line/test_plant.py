"""A real station on Basler's emulator, driven by the simulated PLC while things go wrong."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from edgeinspect.config.wires import CameraOutputConfig
from edgeinspect.line.plc.link import PlcLink
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.signals import Controls
from edgeinspect.line.plc.simulator import Plan, SimulatedPlc
from edgeinspect.line.plc.transports import build_transport
from tests.line.plc.plc_servers import TornWrites, open_memory, plc_server
from tests.plant import DEADLINE_MS, MISHAPS, Belt, write_config
from tests.stations import running, unplug, wait_until


@pytest.mark.parametrize(
    ("transport", "parts", "mishap_every"),
    [
        ("modbus", 300, 37),
        ("opcua", 100, 19),
        pytest.param("modbus", 10_000, 61, marks=[pytest.mark.slow, pytest.mark.timeout(1800)]),
        pytest.param("opcua", 10_000, 61, marks=[pytest.mark.slow, pytest.mark.timeout(1800)]),
    ],
)
def test_each_trigger_gets_its_own_result_whatever_goes_wrong(tmp_path, monkeypatch, transport, parts, mishap_every):
    with running(write_config(tmp_path, transport, deadline_ms=DEADLINE_MS)) as (station, _):
        check_the_plant(station, tmp_path, monkeypatch, parts, mishap_every)


@pytest.mark.parametrize(
    ("transport", "parts", "mishap_every"),
    [
        ("s7", 100, 19),
        ("logix", 40, 7),
        pytest.param("s7", 10_000, 61, marks=[pytest.mark.slow, pytest.mark.timeout(1800)]),
        pytest.param("logix", 10_000, 61, marks=[pytest.mark.slow, pytest.mark.timeout(7200)]),
    ],
)
def test_the_same_through_a_plcs_memory_with_torn_writes(tmp_path, monkeypatch, transport, parts, mishap_every):
    with plc_server(transport) as server:
        tears = TornWrites(type(open_memory(transport, server)), monkeypatch, cut_every=min(parts // 4, 200))
        # cpppo takes up to 30 ms of CPU for one request, and a trigger's wait counts against its deadline.
        deadline_ms, poll_ms = (DEADLINE_MS, 2) if transport == "s7" else (2 * DEADLINE_MS, 20)
        config = write_config(tmp_path, transport, deadline_ms=deadline_ms, settings=server | {"poll_ms": poll_ms})
        with running(config) as (station, _):
            check_the_plant(station, tmp_path, monkeypatch, parts, mishap_every, stall_s=deadline_ms * 1.3 / 1000)
    print(tears.torn, tears.cuts, tears.seen_by)
    assert tears.cuts and tears.seen_by["Controls"] and tears.seen_by["Signals"]


def check_the_plant(station, folder, monkeypatch, parts, mishap_every, **belt_options):
    line = station.config.line
    belt = Belt(station, folder, mishap_every, monkeypatch, **belt_options)
    plan = Plan(
        parts, recipes=(2, 1), change_every=2 * mishap_every + 3, drop_every=43 if parts > 86 else 13, reset_faults=True
    )
    ((section, settings),) = line.plcs.items()
    plc = SimulatedPlc(build_transport(section, settings, PlcLink(line.handshake)).plc_side(), plan, belt.place)
    outcomes = list(plc.run())
    counts = station.status().counts

    verdicts = {outcome.part: outcome.verdict for outcome in outcomes}
    print(
        dict(Counter(map(str, verdicts.values()))),
        dict(Counter(belt.mishaps.values())),
        plc.change_overs,
        plc.reconnections,
    )
    assert [(outcome.part, outcome.problem) for outcome in outcomes] == [(n, None) for n in range(1, parts + 1)]
    assert Counter(verdicts.values()) == Counter(counts)
    assert [n for n, verdict in verdicts.items() if verdict not in (belt.right_verdicts[n], "uninspected")] == []
    assert [(n, mishap) for n, mishap in belt.mishaps.items() if verdicts[n] != "uninspected"] == []
    assert set(belt.mishaps.values()) == set(MISHAPS)
    assert min(counts.values()) > 0 and counts["uninspected"] < parts / 2
    assert plc.change_overs > 1 and plc.reconnections > 1


def test_a_line_that_does_not_wait_for_ready_still_gets_every_result(tmp_path):
    with running(write_config(tmp_path)) as (station, _):

        def place(number):
            if number == 5:
                unplug(station)
                wait_until(lambda: not station.status().ready)
            elif number == 15:
                wait_until(lambda: station.status().ready)

        plc = SimulatedPlc(ModbusClient(station.config.line.modbus), Plan(20, wait_for_ready=False), place)
        outcomes = list(plc.run())
        assert plc.missed_triggers == station.status().missed_triggers > 0
    assert [(outcome.part, outcome.problem) for outcome in outcomes] == [(n, None) for n in range(1, 21)]
    assert Counter(outcome.verdict for outcome in outcomes) == {
        "uninspected": plc.missed_triggers,
        "accept": 20 - plc.missed_triggers,
    }


def test_a_camera_that_needs_no_handshake_trigger_still_has_its_results_shown(tmp_path):
    with running(write_config(tmp_path, camera="trigger: free, rate_hz: 20")) as (station, _):
        plc = ModbusClient(station.config.line.modbus)
        for number in (1, 2, 3):
            shown = wait_until(lambda: (signals := plc.read()).status.result_valid and signals.result)
            assert (shown.result_station_part, shown.result_part_number, shown.verdict) == (number, 0, 1)
            plc.write(Controls(result_ack=True))
            plc.write(Controls())
        plc.close()


def test_the_cameras_own_output_pulses_and_outlasts_a_removal(tmp_path):
    config = write_config(tmp_path)
    wires = CameraOutputConfig(accept={"line": "Line2", "pulse_ms": 500, "tolerance_ms": 60_000})
    with running(replace(config, line=config.line.model_copy(update={"camera_output": wires}))) as (station, _):
        camera = station.feed.cameras[0]
        for _ in range(2):
            wait_until(lambda: station.status().ready)
            assert station.trigger()
            wait_until(lambda: camera.get_feature("UserOutputValue"))
            unplug(station)
            wait_until(
                lambda: {"camera_lost", "camera_output_failed"} & {fault.code for fault in station.status().faults}
            )
            wait_until(lambda: station.status().ready)
            wait_until(lambda: not camera.get_feature("UserOutputValue"))


def test_a_pause_leaves_no_camera_output_active(tmp_path, monkeypatch):
    config = write_config(tmp_path)
    wires = CameraOutputConfig(accept={"line": "Line2", "pulse_ms": 60_000, "tolerance_ms": 60_000})
    monkeypatch.setattr("edgeinspect.line.wires.driver.DRAIN_S", 0.01)
    with running(replace(config, line=config.line.model_copy(update={"camera_output": wires}))) as (station, _):
        camera, levels = station.feed.cameras[0], []
        wait_until(lambda: station.status().ready)
        assert station.trigger()
        wait_until(lambda: camera.get_feature("UserOutputValue"))
        with monkeypatch.context() as patch:
            close = camera.close
            patch.setattr(camera, "close", lambda: (levels.append(camera.get_feature("UserOutputValue")), close()))
            station.pause(True).result(60)
        assert levels == [False]
        station.pause(False).result(60)
        wait_until(lambda: station.status().ready)


def test_the_commands_as_an_integrator_types_them(tmp_path, cli):
    config = write_config(tmp_path)
    assert "No answer from modbus://127.0.0.1" in cli("plc-sim").stderr
    command = [sys.executable, "-m", "edgeinspect", "run", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as station:
        try:
            plc = ModbusClient(config.line.modbus)
            wait_until(lambda: answers(plc))
            done = cli("plc-sim", "--parts=20", "--rate=200", "--recipe=2", "--drop-every=9", "--json")
        finally:
            station.terminate()
        printed = [json.loads(line) for line in station.stdout]
    report = json.loads(done.stdout)
    assert (done.returncode, report["problems"], report["verdicts"]["accept"]) == (0, [], 20)
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    assert [(line["plc_part"], line["recipe"]["number"]) for line in printed] == [(n, 2) for n in range(1, 21)]


def answers(plc):
    with suppress(ConnectionError):
        return plc.read().status.heartbeat

"""What a station carries over a restart, and how it changes recipe."""

import gc
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import closing, contextmanager, suppress

import cv2
import pytest
import yaml

from edgeinspect.app.backup.packing import write_backup
from edgeinspect.app.backup.restoring import restore_backup
from edgeinspect.config.loading import load_config
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.status import Fault
from edgeinspect.line.plc.modbus_client import ModbusClient
from edgeinspect.line.plc.opcua_client import OpcUaClient
from edgeinspect.line.plc.signals import Controls
from edgeinspect.station import recipe_manager
from edgeinspect.station.station import Station
from edgeinspect.system.state_file import SLOT_BYTES, StateFile, state_path
from tests.plant import PICTURES, write_config
from tests.stations import fault_codes, running, wait_until

SCRAP, UNINSPECTED = 3, 4


def edited(config, **keys):
    config.path.write_text(yaml.safe_dump(yaml.safe_load(config.path.read_text()) | keys))
    return load_config(config.path)


@pytest.fixture
def config(tmp_path):
    recipes = [{"number": 1}, {"number": 2, "iou": 0.3}, {"number": 3, "iou": 0.4}, {"number": 9, "model": "none.onnx"}]
    return edited(write_config(tmp_path), recipes=recipes)


@contextmanager
def process(config):
    """`edgeinspect run` and a PLC. It ends with kill -9."""
    line, command = config.line, [sys.executable, "-m", "edgeinspect", "run", "--config", config.path]
    plc = ModbusClient(line.modbus, 30) if line.modbus else OpcUaClient(line.opcua)

    def ready():
        assert station.poll() is None
        with suppress(ConnectionError):
            return plc.read().status.ready
        time.sleep(0.1)
        return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as station, closing(plc):
        try:
            wait_until(ready, 120)
            yield station, plc
        finally:
            station.kill()


def verdict_of(plc, controls):
    plc.write(controls)
    return wait_until(lambda: plc.read().result.verdict)


@pytest.mark.parametrize("transport", ["modbus", pytest.param("opcua", marks=pytest.mark.slow)])
def test_a_killed_and_then_stalled_station_accepts_nothing_in_anothers_place(tmp_path, transport):
    config, part_77 = write_config(tmp_path, transport, deadline_ms=700), Controls(trigger=True, part_number=77)
    cv2.imwrite(str(tmp_path / "in-view.bmp"), PICTURES["rust"])
    with process(config) as (_, plc):
        plc.write(Controls(recipe_request=True, recipe_number=2))
        wait_until(lambda: plc.read().status.recipe_done)
        assert verdict_of(plc, part_77) == SCRAP
    cv2.imwrite(str(tmp_path / "in-view.bmp"), PICTURES["good"])
    with process(config) as (station, plc):
        assert (plc.read().status.recipe, verdict_of(plc, part_77)) == (2, UNINSPECTED)
        plc.write(Controls(result_ack=True))
        station.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        threading.Timer(1, station.send_signal, [signal.SIGCONT]).start()
        assert verdict_of(plc, Controls(trigger=True, part_number=78)) == UNINSPECTED
        time.sleep(0.05)
        plc.write(Controls(result_ack=True))
        assert verdict_of(plc, Controls(trigger=True, part_number=79)) == 1


def test_after_a_failed_change_over_ready_stays_low_until_a_recipe_is_chosen(config):
    with running(config) as (station, _), closing(ModbusClient(config.line.modbus)) as plc:
        plc.write(Controls(recipe_request=True, recipe_number=9))
        status = wait_until(lambda: (status := plc.read().status).recipe_failed and status)
        assert (status.ready, status.fault_number) == (False, 7)
        station.reset_faults()
        station.reload(lambda: config).result(60)
        assert not station.status().ready
    with running(config) as (station, _):
        assert fault_codes(station) == ["recipe_not_chosen"]
        station.request_recipe(1).result(60)
        assert station.status().ready
    with running(config) as (station, _):
        assert station.status().ready


def test_a_latched_fault_outlives_the_station_until_it_is_reset(config):
    fault = Fault("gpio_gate_missed", "Part 7 passed its gate.", "Take it out.", latched=True)
    with running(config) as (station, _):
        station.raise_fault(fault)
        station.raise_fault(Fault("camera_lost", "Gone.", "Plug it in."))
    with running(config) as (station, _):
        assert station.status().faults == (fault,)
        station.reset_faults()
    with running(config) as (station, _):
        assert station.status().ready


@pytest.mark.parametrize("instead", [[], [{"number": 2, "model": "none.onnx"}]])
def test_no_other_recipe_stands_in_for_one_that_has_gone(config, instead):
    with running(config) as (station, _):
        station.request_recipe(2).result(60)
    with running(edited(config, recipes=[{"number": 1}, *instead])) as (station, _):
        assert fault_codes(station) == ["recipe_not_chosen"]


def test_a_run_on_files_leaves_the_live_station_alone_and_a_second_station_is_refused(config, tmp_path):
    with running(config) as (station, _):
        station.request_recipe(2).result(60)
        assert Station(config, [tmp_path / "in-view.bmp"]).recipe.info.number == 1
        with pytest.raises(EdgeInspectError, match="Another station already runs"):
            Station(config)


@pytest.mark.parametrize(
    ("placing", "counts", "along_m"),
    [
        ({"pitch_mm": 50}, (0, 0, 0), 0.1),
        ({"mm_per_count": 1}, (2**32, 2**32 + 50, 700), 0.7),
        ({"mm_per_count": 1}, (900, 950, 0), None),
    ],
)
def test_a_coil_goes_on_from_its_place(config, placing, counts, along_m):
    config = edited(config, scale={"mm_per_pixel": 1}, strip=placing)

    def frame(station, heard, count):
        before = len(heard.results)
        if not before:
            station.start_coil("C-7")
        station.set_encoder_count(count)
        station.trigger()
        return heard.wait_for(before + 1)

    with running(config) as started:
        last = [frame(*started, count) for count in counts[:2]][-1].strip
    with running(config) as started:
        first = frame(*started, counts[2])
    assert (first.strip.coil, first.verdict) == ("C-7", "uninspected")
    assert first.strip.along_m == pytest.approx(along_m or last.along_m + last.length_m)


def test_a_torn_write_leaves_the_last_copy_and_is_noticed(tmp_path):
    with closing(StateFile(tmp_path / "state")) as file:
        file.update(recipe=2)
        file.flush()
        file.flush()
    whole = file.path.read_bytes()
    for place in (20, SLOT_BYTES + 20):
        file.path.write_bytes(whole[:place] + b"?" + whole[place + 1 :])
        with closing(StateFile(file.path)) as again:
            assert (again.values, again.damaged) == ({"recipe": 2}, True)


def test_a_damaged_state_stops_the_line(config):
    state_path(config.path).write_bytes(b"\xff" * 100)
    with running(config) as (station, _):
        assert fault_codes(station) == ["state_damaged", "recipe_not_chosen"]


@pytest.fixture
def held_self_test(monkeypatch):
    def hold():
        entered, release, real = threading.Event(), threading.Event(), recipe_manager.self_test
        monkeypatch.setattr(
            recipe_manager, "self_test", lambda *args: (entered.set(), release.wait(60), real(*args))[-1]
        )
        return entered, release

    return hold


def test_a_back_end_that_hangs_in_a_change_over_stops_the_heartbeat(config, held_self_test):
    with running(edited(config, fail_safe={"stall_s": 0.5})) as (station, _):
        _, release = held_self_test()
        change = station.request_recipe(2)
        wait_until(lambda: "hung" in fault_codes(station))
        heartbeat = station.status().heartbeat
        time.sleep(0.3)
        assert station.status().heartbeat == heartbeat
        release.set()
        change.result(60)


def test_the_line_runs_on_during_a_reload_and_a_second_reload_is_not_dropped(config, held_self_test):
    with running(config) as (station, heard):
        entered, release = held_self_test()
        station.reload(lambda: edited(config, recipes=[{"number": 1, "iou": 0.2}]))
        entered.wait(30)
        second = station.reload(lambda: edited(config, recipes=[{"number": 1, "iou": 0.6}]))
        assert station.trigger()
        assert heard.wait_for(1).verdict == "accept"
        release.set()
        second.result(60)
        assert (station.recipe.config.iou, station.status().ready) == (0.6, True)


def test_a_model_that_can_no_longer_be_gone_back_to_is_freed(config):
    with running(config) as (station, _):
        first = weakref.ref(station.recipe.tools[0].detector)
        gc.freeze()
        try:
            for number in (2, 3):
                station.request_recipe(number).result(60)
            assert first() is None
        finally:
            gc.unfreeze()


def test_a_version_that_was_gone_back_from_does_not_return_by_a_reload_or_a_change_over(config):
    with running(config) as (station, _):
        first = station.recipe.info.checksum
        station.reload(lambda: edited(config, min_score=0.31)).result(60)
        station.request_previous_recipe().result(60)
        with pytest.raises(EdgeInspectError, match="gone back from"):
            station.reload(lambda: load_config(config.path)).result(60)
        assert station.recipe.info.checksum == first and station.status().ready
        station.request_recipe(2).result(60)
        with pytest.raises(EdgeInspectError, match="gone back from"):
            station.request_recipe(1).result(60)


def test_a_restored_spare_starts_on_the_live_recipe_and_waits_for_a_choice(config, tmp_path):
    config = edited(config, recipes=[{"number": 1}, {"number": 2, "iou": 0.3}])
    spare = tmp_path / "spare/edgeinspect.yaml"
    with running(config) as (station, _):
        station.request_recipe(2).result(60)
        write_backup(config.path, tmp_path / "backup.zip")
    restore_backup(tmp_path / "backup.zip", spare, Actor("command", "root"), self_test=False)
    with running(load_config(spare)) as (station, _):
        assert (station.recipe.info.number, fault_codes(station)) == (2, ["recipe_not_chosen"])
        station.request_recipe(1).result(60)
    with running(load_config(spare)) as (station, _):
        assert (station.recipe.info.number, fault_codes(station)) == (1, [])
        restore_backup(tmp_path / "backup.zip", spare, Actor("page", "anna"), self_test=False)
        station.reload(lambda: load_config(spare)).result(60)
        assert fault_codes(station) == ["recipe_not_chosen"]

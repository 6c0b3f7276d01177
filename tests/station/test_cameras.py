import random
import threading
import time
from contextlib import closing

import cv2
import pytest

from edgeinspect.core.errors import CameraError, ConfigError
from edgeinspect.core.status import Listener
from edgeinspect.inference.detector import Detector
from edgeinspect.sources.basler.camera import BaslerCamera
from edgeinspect.station.station import Station
from tests.stations import (
    fail_next_frames,
    fault_codes,
    run_to_the_end,
    running,
    save_parts,
    slow_down,
    unplug,
    wait_until,
)
from tests.tiny_models import RED, part

SOFTWARE = {"trigger": "software"}
PATIENT = {"frame_timeout_ms": 20_000}


@pytest.mark.parametrize("camera", [{}, SOFTWARE, {"rate_hz": 20}, {**SOFTWARE, "rate_hz": 5}])
def test_each_served_picture_gets_its_verdict_in_order(configure, camera):
    heard = run_to_the_end(configure("gbbgx", camera, part=PATIENT), max_parts=6)
    assert heard.verdicts == "assaua"
    assert [result.part for result in heard.results] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name", ["BayerRG8", "BayerBG8", "BayerGR10", "BayerGB12", "RGB8", "BGR8"])
def test_a_red_target_reaches_the_model_as_red(configure, tmp_path, name):
    cv2.imwrite(str(tmp_path / "red.png"), part((40, 40, 80, 70, RED)))
    config = configure(camera={"emulator_images": tmp_path / "red.png", "pixel_format": name})
    found = run_to_the_end(config, max_parts=1).results[0].views[0].detections
    assert found.labels == ["rust"]
    assert found.xyxy[0] == pytest.approx([40, 40, 80, 70], abs=2.5)


@pytest.mark.usefixtures("test_triggers")
def test_under_random_stalls_each_verdict_carries_its_own_trigger(configure, tmp_path):
    for number in range(30):
        cv2.imwrite(str(tmp_path / f"{number}.png"), part((4 + 2 * number, 40, 24 + 2 * number, 60)))
    chance = random.Random(1)
    with running(configure(camera={"emulator_images": tmp_path, **SOFTWARE}, part=PATIENT)) as (station, heard):
        slow_down(station, lambda: chance.choice([0, 0, 0.02]))
        for number in range(30):
            assert station.trigger(number)
            wait_until(lambda n=number: n in heard.exposed and len(heard.results) >= n - 4)
        heard.wait_for(30)
    shown = [round((result.views[0].detections.xyxy[0, 0] - 4) / 2) for result in heard.results]
    assert shown == [result.plc_part for result in heard.results] == list(range(30))


@pytest.mark.usefixtures("test_triggers")
def test_a_failed_buffer_costs_one_part(configure):
    with running(configure("g", SOFTWARE, part=PATIENT)) as (station, heard):
        fail_next_frames(station)
        for count in (1, 2):
            station.trigger()
            heard.wait_for(count)
    assert heard.verdicts == "ua"
    assert "failed frame" in heard.results[0].reason


@pytest.mark.usefixtures("test_triggers")
def test_an_idle_line_is_no_fault_but_removal_is_and_the_same_camera_returns(configure, monkeypatch):
    plugged_in = threading.Event()
    with running(configure("g", {"device": "basler1", "gain_db": 3, **SOFTWARE}, part=PATIENT)) as (station, heard):
        wait_until(lambda: station.status().heartbeat > 3)
        assert station.status().ready
        reopen = BaslerCamera.open
        monkeypatch.setattr(BaslerCamera, "open", lambda camera: plugged_in.wait(30) and reopen(camera))
        unplug(station)
        wait_until(lambda: fault_codes(station) == ["camera_lost"])
        assert not station.trigger(7)
        plugged_in.set()
        wait_until(lambda: station.status().ready)
        camera = station.feed.cameras[0]
        assert (camera.found.serial, camera.get_feature("TriggerMode")) == ("0815-0001", "On")
        assert camera.get_feature("Gain") == pytest.approx(3, abs=0.1)
        station.trigger(8)
        heard.wait_for(2)
    assert heard.verdicts == "ua"
    assert heard.exposed == [7, 8]
    assert heard.statuses[-1].missed_triggers == 1


def test_a_camera_that_outruns_the_station_loses_no_part_and_learns_the_rate(configure):
    with running(configure("g", {"rate_hz": 300})) as (station, heard):
        slow_down(station, 0.03)
        wait_until(lambda: any("outruns the station, which can hold about" in r.reason for r in heard.results))
        assert "too_fast" in fault_codes(station)
    assert [int(r.views[0].source.split("#")[1]) for r in heard.results] == [r.part for r in heard.results]
    assert sum(station.status().counts.values()) == len(heard.results)


@pytest.mark.usefixtures("test_triggers")
def test_a_hung_network_misses_its_deadline_and_stops_the_heartbeat(configure):
    release = threading.Event()
    config = configure("g", SOFTWARE, part={"deadline_ms": 700, **PATIENT}, fail_safe={"stall_s": 1.5})
    with running(config) as (station, heard):
        slow_down(station, lambda: release.wait(30) * 0)
        station.trigger()
        assert "deadline of 700 ms" in heard.wait_for(1).reason
        wait_until(lambda: "hung" in fault_codes(station))
        beat = station.status().heartbeat
        time.sleep(0.3)
        assert station.status().heartbeat == beat
        assert not station.trigger()
        release.set()
        wait_until(lambda: station.status().ready)
    assert heard.verdicts == "uu"


def test_a_hung_driver_stops_the_heartbeat(configure, monkeypatch):
    release = threading.Event()
    with running(configure("g", {"trigger": "hardware"}, fail_safe={"stall_s": 0.3})) as (station, _):
        monkeypatch.setattr(BaslerCamera, "grab", lambda *_: release.wait(30) and None)
        wait_until(lambda: "hung" in fault_codes(station))
        assert "camera basler0" in station.status().faults[0].message
        release.set()


def test_a_hardware_trigger_that_brings_no_picture_is_a_part_all_the_same(configure):
    with running(configure("g", {"trigger": "hardware"}, part={"frame_timeout_ms": 50})) as (station, heard):
        assert station.trigger(5)
        result = heard.wait_for(1)
    assert (result.plc_part, result.verdict.value, heard.exposed) == (5, "uninspected", [5])


def test_two_cameras_with_two_views_each_make_one_part(configure, tmp_path):
    cameras = [
        {"name": "top", "emulator_images": save_parts(tmp_path / "top", "gggggg")},
        {"name": "side", "device": "basler1", "emulator_images": save_parts(tmp_path / "side", "gggbxg")},
    ]
    heard = run_to_the_end(configure(cameras=cameras, part={"views": 2, **PATIENT}), max_parts=3)
    assert heard.verdicts == "asu"
    assert sorted(view.camera for view in heard.results[0].views) == ["side", "side", "top", "top"]


def test_a_frozen_camera_is_not_accepted(configure):
    heard = run_to_the_end(configure("g", picture={"detect_frozen": True}), max_parts=3)
    assert heard.verdicts == "auu"
    assert "frozen" in heard.results[1].reason


def test_a_broken_listener_silences_no_other(configure):
    class Broken(Listener):
        def on_result(self, result):
            raise RuntimeError("broken")

    heard = run_to_the_end(configure("gb"), max_parts=2, listeners=[Broken()])
    assert heard.verdicts == "as"
    assert heard.statuses[-1].faults[0].code == "listener_failed"


def test_stopping_finishes_the_parts_in_hand(configure):
    with running(configure("gb", {"rate_hz": 4}, part=PATIENT)) as (station, heard):
        heard.wait_for(3)
    assert set(heard.verdicts) == {"a", "s"}
    assert (heard.statuses[-1].state, heard.events[-1].kind) == ("stopped", "stop")
    assert station.status().counts == heard.statuses[-1].counts


@pytest.mark.parametrize(
    ("camera", "keys", "error", "message"),
    [
        ({"device": "basler:nope"}, {}, CameraError, "no camera basler:nope. Found: basler:0815-0000"),
        ({"trigger": "hardware"}, {"part": {"views": 3}}, ConfigError, "give gap_ms"),
        ({"trigger": "hardware"}, {"part": {"views": 3, "gap_ms": 50}}, ConfigError, "Have each part announced"),
        ({}, {"line": {"simulation": True, "gpio": {"trigger": "GPIO17"}}}, ConfigError, "this camera runs free"),
    ],
)
def test_a_camera_that_cannot_do_the_job_is_refused_at_start(configure, camera, keys, error, message):
    with pytest.raises(error, match=message):
        Station(configure("g", camera, **keys))


def test_the_cameras_own_format_is_warmed_up_before_ready(configure, monkeypatch):
    warmed, detect = [], Detector.detect_many

    def noting(detector, pictures, regions):
        warmed.extend((picture.pixel_format.name, picture.size) for picture in pictures)
        return detect(detector, pictures, regions)

    monkeypatch.setattr(Detector, "detect_many", noting)
    camera = {"trigger": "hardware", "pixel_format": "BayerRG8", "window": {"width": 320, "height": 240}}
    with closing(Station(configure(camera=camera)).feed):
        assert warmed == [("BayerRG8", (320, 240))]

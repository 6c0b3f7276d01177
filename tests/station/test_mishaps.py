"""Things that go wrong at an awkward moment: in mid-capture, in a change-over, or at a stop."""

import threading
import time
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

import cv2
import pytest

from edgeinspect.config.wires import OutputWires
from edgeinspect.core.errors import CameraError, EdgeInspectError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.line.wires.gates import GateQueue
from edgeinspect.sources.basler.camera import BaslerCamera
from edgeinspect.sources.basler.features import PylonFeatures
from edgeinspect.station.recipe_manager import RecipeManager
from tests.stations import fault_codes, running, slow_down, unplug, wait_until
from tests.tiny_models import part

SOFTWARE, HARDWARE = {"trigger": "software"}, {"trigger": "hardware"}
PATIENT = {"frame_timeout_ms": 20_000}


def good_frame():
    return Frame("basler0#1", time.perf_counter(), Picture(part(), PIXEL_FORMATS["BGR8"]), camera="basler0")


def hold_once(monkeypatch, method, then):
    """The camera's next call of `method` sets the first event, waits for the second, and ends as `then` does."""
    entered, release, real = threading.Event(), threading.Event(), getattr(BaslerCamera, method)

    def held(camera, *args):
        if entered.is_set():
            return real(camera, *args)
        entered.set()
        release.wait(30)
        return then(camera)

    monkeypatch.setattr(BaslerCamera, method, held)
    return entered, release


@pytest.fixture
def driver(monkeypatch):
    """A queue of what the camera's next grabs give: frames, or functions that the grab ends as."""
    waiting = SimpleQueue()

    def grab(camera, timeout_s):
        try:
            item = waiting.get(timeout=timeout_s)
        except Empty:
            return None
        return item(camera) if callable(item) else replace(item, arrived_at=time.perf_counter())

    monkeypatch.setattr(BaslerCamera, "grab", grab)
    return waiting


def drop_off(_camera):
    raise CameraError("it has dropped off the bus")


@pytest.mark.usefixtures("test_triggers")
def test_a_trigger_from_before_a_reconnection_gets_no_picture_from_after_it(configure, monkeypatch):
    with running(configure("g", SOFTWARE, part=PATIENT)) as (station, heard):
        entered, release = hold_once(monkeypatch, "check_connected", drop_off)
        entered.wait(30)
        assert station.trigger()
        release.set()
        heard.wait_for(1)
    assert heard.verdicts == "u"


@pytest.mark.usefixtures("test_triggers")
def test_a_trigger_that_waited_behind_a_lost_picture_gets_no_late_one(configure, monkeypatch):
    with running(configure("g", SOFTWARE, part=PATIENT)) as (station, heard):
        entered, release = hold_once(monkeypatch, "grab", lambda _: None)
        station.trigger(1)
        entered.wait(30)
        station.trigger(2)
        release.set()
        heard.wait_for(2)
        station.trigger(3)
        heard.wait_for(3)
    assert heard.verdicts == "uua"


def test_a_hardware_frame_in_hand_at_a_stop_gets_its_verdict(configure, monkeypatch):
    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        entered, release = hold_once(monkeypatch, "grab", lambda _: good_frame())
        entered.wait(30)
        station.stop()
        wait_until(lambda: station.status().state == "stopped")
        release.set()
    assert heard.verdicts == "a"


def test_a_refused_part_that_is_in_the_network_at_a_stop_is_counted(configure, monkeypatch):
    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        slow_down(station, 0.5)
        station.trigger(1, refusal="no room for its result")
        hold_once(monkeypatch, "grab", lambda _: good_frame())[1].set()
        wait_until(lambda: heard.exposed)
    assert heard.events[-1].details["counts"]["uninspected"] == len(heard.results) == 1


def test_a_driver_that_hangs_in_a_change_over_stops_the_heartbeat(configure, monkeypatch):
    recipes = [{"number": 1, "camera": {"gain_db": 0}}, {"number": 2, "camera": {"gain_db": 3}}]
    with running(configure("g", HARDWARE, recipes=recipes, fail_safe={"stall_s": 0.5})) as (station, _):
        entered, release = hold_once(monkeypatch, "open", BaslerCamera.open)
        change = station.request_recipe(2)
        entered.wait(30)
        wait_until(lambda: any("recipe thread" in fault.message for fault in station.status().faults), 10)
        release.set()
        change.result(30)


def test_a_reload_applies_a_feature_file_that_was_saved_again(configure, tmp_path):
    from pypylon import pylon

    def save_features(exposure_us):
        camera = BaslerCamera(configure(camera={"device": "basler1", "exposure_us": exposure_us}).recipe().cameras[0])
        pylon.FeaturePersistence.Save(str(tmp_path / "line.pfs"), camera._camera.GetNodeMap())
        camera.close()

    save_features(200)
    config = configure("g", {"features_file": tmp_path / "line.pfs", **HARDWARE})
    with running(config) as (station, _):
        save_features(700)
        station.reload(lambda: config).result(60)
        assert station.feed.cameras[0].get_feature("ExposureTimeAbs") == 700


def test_a_recipe_cannot_switch_the_emulator_on_under_a_running_camera(configure, tmp_path):
    recipes = [{"number": 1}, {"number": 2, "camera": {"emulator_images": tmp_path}}]
    with running(configure(camera=HARDWARE, recipes=recipes)) as (station, _), pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgeinspect.sources.basler.discovery.switch_emulator_on", None)
        with pytest.raises(EdgeInspectError, match="emulator_images"):
            station.request_recipe(2).result(60)
        assert station.status().ready


@pytest.fixture
def belt(tmp_path):
    cv2.imwrite(str(tmp_path / "belt.png"), part())
    return {"presence": {"empty": tmp_path / "belt.png"}}


@pytest.mark.parametrize("camera", [{"rate_hz": 50}, {}])
def test_a_camera_that_is_away_may_have_missed_a_part_on_the_belt(configure, belt, camera):
    with running(configure("g", camera, part=belt | PATIENT)) as (station, heard):
        unplug(station)
        wait_until(lambda: any("Cleared: Camera" in event.message for event in heard.events) and station.status().ready)
    # A frame that a busy machine loses is a blind spell of its own, so there may be more than one part.
    assert set(heard.verdicts) == {"u"}
    assert all("may have passed unseen" in result.reason for result in heard.results)
    assert sum("dropped off the bus" in result.reason for result in heard.results) <= 1


@pytest.mark.parametrize("camera", [{"rate_hz": 50}, {}])
@pytest.mark.parametrize(
    ("mishap", "verdicts"), [({}, "u"), ({"lost_before": 1}, "uu"), ({"picture": None, "fault": "failed"}, "uu")]
)
def test_each_blind_spell_is_one_part_however_long_it_lasts(configure, belt, driver, camera, mishap, verdicts):
    with running(configure("g", camera, part=belt | PATIENT)) as (station, heard):
        for item in (replace(good_frame(), **mishap), good_frame(), drop_off, drop_off, good_frame()):
            driver.put(item)
        wait_until(lambda: driver.empty() and station.status().ready)
    assert heard.verdicts == verdicts


def test_a_picture_that_waited_in_a_stalled_driver_is_not_the_next_parts(configure, driver):
    release, stalled = threading.Event(), threading.Event()
    with running(configure("g", HARDWARE, part={"frame_timeout_ms": 300})) as (station, heard):
        driver.put(lambda _: stalled.set() or (release.wait(30) and good_frame()))
        stalled.wait(30)
        station.trigger(1)
        heard.wait_for(1)
        station.trigger(2)
        release.set()
        heard.wait_for(2)
    assert heard.verdicts == "uu"


@pytest.mark.parametrize("camera", [HARDWARE, {"rate_hz": 50}])
def test_frames_that_waited_out_a_stall_in_the_driver_are_not_timed_as_new(configure, driver, camera):
    with running(configure("g", camera, part={"frame_timeout_ms": 1500})) as (_, heard):
        for item in (lambda _: time.sleep(1.7), good_frame(), good_frame(), lambda _: None, good_frame()):
            driver.put(item)
        heard.wait_for(3)
    assert heard.verdicts == "uua"


def test_a_frame_that_waited_for_the_station_to_start_is_not_timed_as_new(configure, driver, monkeypatch):
    start = RecipeManager.start
    monkeypatch.setattr(RecipeManager, "start", lambda manager: time.sleep(1.7) or start(manager))
    for item in (good_frame(), lambda _: None, good_frame()):
        driver.put(item)
    with running(configure("g", HARDWARE, part={"frame_timeout_ms": 1500})) as (_, heard):
        heard.wait_for(2)
    assert heard.verdicts == "ua"


def test_a_missed_hardware_trigger_is_forgotten_once_the_camera_is_found_empty(configure, driver):
    with running(configure("g", HARDWARE, part={"frame_timeout_ms": 2000})) as (station, heard):
        station.trigger(1)
        heard.wait_for(1)
        driver.put(lambda _: None)
        driver.put(lambda _: station.trigger(2) and good_frame())
        heard.wait_for(2)
    assert heard.verdicts == "ua"


@pytest.mark.parametrize(("timestamps", "verdicts"), [(True, "aauaaaa"), (False, "aauuuaa")])
def test_a_line_that_never_pauses_recovers_from_a_missed_picture(configure, driver, monkeypatch, timestamps, verdicts):
    """The ledger's clock is the test's, so that the line keeps its pace on a busy machine."""
    now = [time.perf_counter()]
    monkeypatch.setattr("edgeinspect.station.pipeline.perf_counter", lambda: now[0])

    def picture(number, _camera):
        now[0] += 0.01
        taken_s = 900 + number * 0.1 if timestamps else None
        return replace(good_frame(), source=str(number), arrived_at=now[0], camera_time_s=taken_s)

    def announce(number, _camera):
        now[0] = started_at + number * 0.1
        station.trigger(number)

    def wait(_camera):
        now[0] += 0.01

    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        started_at = now[0]
        for number in range(1, 8):
            driver.put(partial(announce, number))
            driver.put(wait if number == 3 else partial(picture, number))
            driver.put(wait)
        heard.wait_for(7)
    assert heard.verdicts == verdicts
    assert all(view.source == str(result.plc_part) for result in heard.results for view in result.views)


def test_a_stall_sheds_frames_but_does_not_blame_the_cameras_rate(configure, driver):
    release = threading.Event()
    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        slow_down(station, lambda: release.wait(30) * 0)
        for item in [*[good_frame()] * 20, lambda _: release.set()]:
            driver.put(item)
        assert "fallen behind" in heard.wait_for(20).reason
    assert not any(event.kind == "fault" for event in heard.events)


def test_a_blind_eye_is_forgotten_with_its_recipe(configure, belt):
    recipes = [{"number": 1, "part": belt}, {"number": 2, "camera": HARDWARE}]
    with running(configure("x", recipes=recipes)) as (station, _):
        wait_until(lambda: fault_codes(station) == ["blind"])
        station.request_recipe(2).result(60)
        assert station.status().ready


def test_a_setting_that_is_refused_at_a_reconnection_keeps_ready_low(configure, monkeypatch):
    with running(configure("g", {"gain_db": 3, **HARDWARE})) as (station, _):
        real = PylonFeatures.get
        with monkeypatch.context() as patch:
            patch.setattr(PylonFeatures, "get", lambda features, name: 9.0 if name == "Gain" else real(features, name))
            unplug(station)
            wait_until(lambda: any("reads back as 9.0" in fault.message for fault in station.status().faults))
            assert not station.trigger()
        wait_until(lambda: station.status().ready)


def test_frames_from_before_a_change_over_are_not_judged_after_it(configure):
    recipes = [{"number": 1}, {"number": 2, "min_score": 0.5}]
    with running(configure("g", {"rate_hz": 50}, recipes=recipes)) as (station, heard):
        slow_down(station, 0.05)
        heard.wait_for(3)
        asked_at = time.perf_counter()
        station.request_recipe(2).result(60)
        wait_until(lambda: any(result.recipe.number == 2 and result.fully_seen for result in heard.results))
    assert all(
        result.started_at > asked_at for result in heard.results if result.recipe.number == 2 and result.fully_seen
    )


@pytest.mark.parametrize("delay", [{"delay_ms": 60_000}, {"delay_counts": 500, "tolerance_counts": 10}])
def test_a_part_known_only_from_a_gap_in_the_counter_misses_its_gate(configure, monkeypatch, delay):
    with running(configure("g", HARDWARE, part=PATIENT)) as (station, heard):
        station.set_encoder_count(7)
        hold_once(monkeypatch, "grab", lambda _: replace(good_frame(), lost_before=1))[1].set()
        heard.wait_for(2)
    gates = GateQueue(OutputWires.model_validate({"scrap": {"line": "a", **delay}, "heartbeat": "h"}))
    gates.add(heard.results[0], time.perf_counter())
    gates.advance(time.perf_counter(), 7)
    assert (heard.verdicts, gates.take_missed()) == ("ua", [(1, "scrap")])

from dataclasses import replace
from multiprocessing import resource_tracker

import cv2
import numpy as np
import psutil
import pytest

from edgeinspect.config.loading import default_config
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Fault
from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records.coil_maps import CoilMap
from edgeinspect.web import live_state
from edgeinspect.web.coils import DEFECTS_PER_REPLY, CoilList
from edgeinspect.web.messages import PageSettings, PartSummary, Update
from edgeinspect.web.trends import Trend
from tests.line.stand_in import STATUS, result
from tests.records.made_parts import noise, view
from tests.stations import wait_until
from tests.web.serving import serving


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("records")) as station:
        for seed in range(5):
            station.give("scrap", view(0.5 + seed / 10, picture=noise(seed)), reason=f"dent {seed}")
        station.beat_until(lambda: len(station.http.get("/api/review").json()["parts"]) == 5)
        yield station


def test_the_gallery_pages_newest_first(station):
    first = station.http.get("/api/parts", params={"verdict": "rejects", "limit": 3, "label": ""}).json()
    rest = station.http.get("/api/parts", params={"limit": 3, "after": first["after"]}).json()
    assert [part["part"] for part in first["parts"] + rest["parts"]] == [5, 4, 3, 2, 1] and rest["after"] is None
    assert station.http.get("/api/parts.csv", params={"text": "dent 3"}).text.splitlines()[1].startswith("4,")


def test_counts_follow_the_filters_and_the_origin(station):
    queries = ("", "text=dent 3", "origin=all", "origin=files")
    assert [station.http.get(f"/api/counts?{query}").json()["counts"]["scrap"] for query in queries] == [5, 1, 5, 0]


def test_the_raw_frame_is_served_as_it_was_taken(station):
    raw = np.frombuffer(station.http.get("/api/parts/2/0/raw.png").content, np.uint8)
    np.testing.assert_array_equal(cv2.imdecode(raw, cv2.IMREAD_UNCHANGED), noise(1).pixels)


def test_a_live_picture_comes_in_the_size_that_is_shown():
    with serving() as station:
        station.give("scrap", view(0.9, picture=noise(0, "BayerRG8", 1600, 1200)))
        station.beat_until(lambda: station.http.get("/api/live").json()["part"])
        for query, shape in (("?side=333", (300, 400, 3)), ("?side=9999", (1050, 1400, 3)), ("", (1050, 1400, 3))):
            jpeg = station.http.get(f"/api/live/1/0.jpg{query}").content
            assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == shape


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/api/parts?limit=501", None, 400, "limit"),
        ("/api/parts?verdikt=scrap", None, 400, "verdikt"),
        ("/api/parts?since=01/02/2027", None, 400, "not a time"),
        ("/api/parts?part=" + "9" * 30, None, 400, "part"),
        ("/api/parts/" + "9" * 30, None, 404, "no part"),
        ("/api/parts/1/7/picture.jpg", None, 404, "not kept"),
        ("/api/parts/" + "9" * 300 + "/0/raw.png", None, 404, "not kept"),
        ("/api/live/1/9.jpg", None, 404, "not live"),
        ("/api/parts.csv?time_zone=Mars/Olympus", None, 400, "time_zone"),
        ("/api/faults/reset?uptime_ms=-9000", b"{}", 409, "nothing was changed"),
        ("/api/setup?x=nan", None, 400, "x"),
        ("/api/coil?name=none", None, 404, "such a coil"),
        ("/api/recipe", b'{"number": 9}', 409, "no recipe 9"),
        ("/api/recipe", b'{"number": true}', 400, "number"),
        ("/api/recipe", b"[" * 4000, 400, "body"),
        ("/api/coil", b'{"name": "a\\nb"}', 400, "name"),
        ("/api/parts/1/review", b'{"review": "maybe"}', 400, "review"),
        ("/api/parts/77/review", b'{"review": "right"}', 404, "77"),
    ],
)
def test_a_bad_request_gets_its_cause(station, path, body, status, message):
    reply = station.http.request(
        "POST" if body else "GET", path, content=body, headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == status and message in reply.json()["error"]


def test_health_follows_the_state(station):
    station.raise_fault(Fault("camera_lost", "Gone.", "Plug it in."))
    station.beat_until(lambda: station.http.get("/healthz").json() == {"healthy": False, "state": "faulted"})
    assert station.http.get("/healthz").status_code == 503
    station.clear_fault("camera_lost")
    station.beat_until(lambda: station.http.get("/healthz").status_code == 200)


def test_the_page_works_without_a_journal_and_outlives_its_process():
    resource_tracker.ensure_running()  # The first sidecar would start it, as one more child.
    others = set(psutil.Process().children())
    with serving() as station:
        station.give("scrap", view(0.9))
        station.beat_until(lambda: station.http.get("/api/live").json()["part"])
        assert station.http.get("/api/live/1/0.jpg").headers["Content-Type"] == "image/jpeg"
        assert "keeps no records" in station.http.get("/api/parts").json()["error"]
        assert "energy" not in station.http.get("/metrics").text
        (child,) = set(psutil.Process().children()) - others
        child.kill()
        station.beat_until(lambda: "page_restarted" in station.faults)
        assert station.status().ready
        assert station.http.get("/api/status").json()["counts"]["scrap"] == 1
    wait_until(lambda: set(psutil.Process().children()) <= others)


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(live_state, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return now


def update(latest=None, **status):
    parts = [PartSummary.of(latest)] if latest else []
    with_pictures = latest if latest and any(view.picture for view in latest.views) else None
    last = latest and latest.without_pictures()
    reject = last if last and last.verdict != "accept" else None
    now = live_state.time.monotonic()
    return Update(now, replace(STATUS, **status), parts, last, reject, with_pictures, None, None)


def new_state():
    return live_state.LiveState(PageSettings(0, None, (), None, None, False, (), {}, 0), update())


def test_a_station_whose_heartbeat_stands_is_not_responding(clock):
    shown = new_state()
    clock[0] += 4
    shown.update(update())
    assert not shown.responding
    shown.update(update(heartbeat=2))
    assert shown.responding


def test_a_verdict_is_shown_with_its_own_picture_and_a_standing_line_shows_its_last_part(clock):
    shown = new_state()
    shown.update(update(result("scrap", 1, views=(view(0.9),))))
    shown.update(update(result("accept", 2, views=(view(),))))
    shown.update(update(result("scrap", 3, views=(view(0.9),)).without_pictures()))
    parts = []
    for seconds in (0.1, 0.45, 5):
        clock[0] += seconds
        parts.append(shown.shown(rejects_only=False).part)
    assert parts == [1, 2, 3] and shown.pictured(3) is None
    assert shown.shown(rejects_only=True).part == 3


def test_a_coil_keeps_growing_defects_and_unseen_stretches(clock):
    scratch = {"label": "scratch", "score": 0.9, "along_m": (0.5, 1.0), "across_mm": (10, 12)}
    whole = {**scratch, "along_m": (0.5, 1.4)}
    shown = new_state()
    shown.update(update(result("scrap", 1, strip=StripPlace("C", 0, 1, 500, growing=(scratch,)))))
    assert shown.coils.find(name="C").to_json()["defects"] == [{**scratch, "part": 1}]
    shown.update(update(result("uninspected", 2, strip=StripPlace("C", 1, 1, 500, defects=(whole,)))))
    coil = shown.coils.find(name="C").to_json()
    assert (coil["defects"], coil["defect_count"], coil["uninspected_m"]) == ([{**whole, "part": 1}], 1, [[1, 2]])


def frame_of(coil, along_m, *defects_at):
    found = tuple({"label": "dent", "score": 0.9, "along_m": (at, at), "across_mm": (1, 2)} for at in defects_at)
    part = PartSummary.of(result("accept", 9, strip=StripPlace(coil, along_m, 1, 500, found)))
    return part, part.strip


def test_a_coil_that_ran_before_a_restart_goes_on_from_its_file_and_what_that_lacks_is_uninspected(tmp_path):
    saved = CoilMap("C", tmp_path / "C_20270101T080000_part1.json", ("dent",))
    saved.add(frame_of("C", 0, 0.5)[1], inspected=True)
    saved.save()
    (tmp_path / "D_20270101T090000_part5.json").write_text('{"coil": "cut off')
    coils = CoilList([tmp_path])
    coils.add(*frame_of("C", 4, 4.5))
    (coil,) = (coil.to_json() for coil in coils.coils)
    assert (coil["id"], coil["length_m"], coil["uninspected_m"]) == ("20270101T080000_part1", 5, [[1, 4]])
    assert [defect["along_m"][0] for defect in coil["defects"]] == [0.5, 4.5]


def test_a_map_says_where_it_leaves_defects_out_and_a_zoom_reaches_them():
    coils = CoilList()
    coils.add(*frame_of("C", 0, *range(DEFECTS_PER_REPLY + 10)))
    whole, start = coils.find().to_json(), coils.find().to_json(0, 20)
    assert (len(whole["defects"]), whole["complete_from_m"]) == (DEFECTS_PER_REPLY, 10)
    assert (len(start["defects"]), start["complete_from_m"]) == (21, 0)


def test_shifts_are_times_of_day_that_differ():
    assert default_config(page={"shifts": {1: "6:00", "B": "18:00"}}).page.shifts == {"1": "06:00", "B": "18:00"}
    for shifts in ({"A": "25:00"}, {"A": 6}, {"A": "06:00", "B": "6:00"}, {}):
        with pytest.raises(ConfigError, match="shift"):
            default_config(page={"shifts": shifts})


def test_a_trend_puts_parts_in_their_steps_and_forgets_old_ones():
    trend = Trend(120, started_at=0)
    parts = [PartSummary.of(result("scrap", views=(view(0.9),), latency_ms=ms)) for ms in (5, 7)]
    trend.add(1, parts, energy_j=10, metered_s=1)
    trend.add(5, parts[:1], energy_j=0, metered_s=0)
    first, pause, last = trend.to_json(5)["steps"]
    assert (first["counts"]["scrap"], first["latency_ms"]["max"], first["j_per_part"]) == (2, 7, 5)
    assert (pause["latency_ms"], last["power_w"], trend.to_json(5)["defects"]) == (None, None, {"dent": 3})
    much_later = trend.to_json(1e9)
    assert (len(much_later["steps"]), much_later["defects"]) == (60, {})

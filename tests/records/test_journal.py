import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.status import Event
from edgeinspect.core.verdicts import PictureStats, StripPlace, View
from edgeinspect.records import journal, row_writer
from edgeinspect.records.picture_files import raw_path
from edgeinspect.records.picture_store import Pace, PictureStore
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records, review_all, set_review
from tests.records.made_parts import RECIPE, noise, recording, view
from tests.stations import wait_until


def stored(folder, **query):
    with Records(folder) as records:
        return list(records.find(Query(**query)))


def numbers(folder, **query):
    return [part.result.part for part in stored(folder, **query)]


def picture_process(station):
    return psutil.Process(wait_until(lambda: station.journal._pictures._child).pid)


def test_a_part_comes_back_as_it_was_given(tmp_path):
    defect = {"label": "dent", "score": 0.5, "along_m": (1.0, 1.25), "across_mm": (3.0, 9.0)}
    strip = StripPlace("C-7", 1.5, 0.5, 800.0, (defect,), (defect,), (defect,))
    seen = view(0.91234567, 0.3, camera="top", stats=PictureStats(100.5, 20.25, 3.0, 0.0))
    seen = replace(seen, detections=replace(seen.detections, capped=True))
    lost = View("basler:1#2", Detections.empty(), fault="frame lost", camera="side")
    with recording(tmp_path) as station:
        given = station.give(
            "rework", seen, lost, route="polish", plc_part=0, encoder_count=0, strip=strip, fault="late"
        )
    with Records(tmp_path) as records:
        kept = records.with_pictures(records.get(given.part))
    assert kept.to_json() == given.to_json()
    assert (kept.recipe, kept.strip, kept.encoder_count) == (RECIPE, strip, 0)
    assert kept.views[0].detections.capped
    assert kept.views[0].detections.xyxy.tobytes() == seen.detections.xyxy.tobytes()
    assert kept.views[0].detections.scores.tobytes() == seen.detections.scores.tobytes()
    assert kept.views[1].picture is None


@pytest.mark.parametrize("queue_bytes", [2**28, 0], ids=["compressed", "in a hurry"])
def test_raw_samples_survive_in_every_pixel_format(tmp_path, monkeypatch, queue_bytes):
    monkeypatch.setattr(journal, "MAX_WAITING_PICTURE_BYTES", queue_bytes)
    pictures = [noise(seed, name, 160, 120) for seed, name in enumerate(PIXEL_FORMATS)]
    pictures.append(replace(pictures[0], pixels=pictures[0].pixels[::2, 3:]))
    with recording(tmp_path) as station:
        loaned = [picture.copy() for picture in pictures]
        station.give("scrap", *(view(picture=picture) for picture in loaned))
        for picture in loaned:
            picture.pixels[:] = 0
    with Records(tmp_path) as records:
        for kept, picture in zip(records.with_pictures(records.get(1)).views, pictures, strict=True):
            assert kept.picture.pixel_format == picture.pixel_format
            np.testing.assert_array_equal(kept.picture.pixels, picture.pixels, strict=True)


def test_an_rgb_picture_has_its_true_colours_in_any_viewer(tmp_path):
    picture = noise(name="RGB8")
    with recording(tmp_path) as station:
        station.give("scrap", view(picture=picture))
    np.testing.assert_array_equal(cv2.imread(str(raw_path(tmp_path, 1, 0))), picture.to_bgr())


def test_pictures_are_kept_of_rejects_and_of_a_sample_of_accepts(tmp_path):
    with recording(tmp_path, accepted_every=20) as station:
        for _ in range(21):
            station.give("accept", view())
        for verdict in ("accept", "accept", "accept", "rework", "scrap", "uninspected"):
            station.give(verdict, view(0.3))
    assert numbers(tmp_path, pictured=True) == [1, 21, 22, 24, 25, 26, 27]
    assert len(stored(tmp_path)) == 27


def test_the_oldest_pictures_make_way_but_not_reviewed_ones(tmp_path):
    with recording(tmp_path, pictures_gb=100e3 / 1e9) as station:
        station.give("scrap", view(0.9))
        wait_until(lambda: numbers(tmp_path, pictured=True))
        assert set_review(tmp_path, 1, "right")
        (tmp_path / "pictures/0000000/notes.txt").write_text("mine")
        for _ in range(40):
            station.give("scrap", view(0.9))
    kept = numbers(tmp_path, pictured=True)
    assert kept == [1, *range(43 - len(kept), 42)] and len(kept) > 8
    assert sum(file.stat().st_blocks * 512 for file in tmp_path.glob("pictures/*/*-0.*")) <= 100e3
    assert (tmp_path / "pictures/0000000/notes.txt").exists()
    assert station.journal.losses == journal.Losses()
    with Records(tmp_path) as records, pytest.raises(EdgeInspectError, match="not kept"):
        records.with_pictures(records.get(2))


def test_the_oldest_parts_make_way_in_a_full_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(row_writer, "_QUOTA_CHECK_EVERY_S", 0)
    with recording(tmp_path, journal_gb=500e3 / 1e9, pictures_gb=0) as station:
        station.give("scrap")
        wait_until(lambda: set_review(tmp_path, 1, "wrong"))
        for _ in range(6000):
            station.give("accept")
        wait_until(lambda: (kept := numbers(tmp_path))[-1] == 6001 and len(kept) < 5000)
    assert numbers(tmp_path)[0] == 1


def test_reviews_that_fill_the_journal_leave_the_newest_parts_and_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(row_writer, "_QUOTA_CHECK_EVERY_S", 0)
    with recording(tmp_path, pictures_gb=0) as station:
        for _ in range(4000):
            station.give("accept")
    review_all(tmp_path, Query(), "right")
    with recording(tmp_path, journal_gb=600e3 / 1e9, pictures_gb=0) as station:
        for _ in range(1500):
            station.give("scrap")
        wait_until(lambda: numbers(tmp_path) == [*range(1, 4001), *range(4501, 5501)])
        station.beat_until(lambda: "records_over_quota" in station.faults)
        review_all(tmp_path, Query(), None)
        station.beat_until(lambda: not station.faults)


def test_reviewed_pictures_that_fill_the_quota_stay_within_it_and_the_loss_is_shown(tmp_path):
    with recording(tmp_path, pictures_gb=20e3 / 1e9) as station:
        for part in (1, 2):
            station.give("scrap", view(0.9))
            wait_until(lambda part=part: numbers(tmp_path, part=part, pictured=True))
            set_review(tmp_path, part, "right")
        station.give("scrap", view(0.9))
        station.beat_until(lambda: "records_lost" in station.faults)
    assert "pictures_gb" in station.faults["records_lost"].message
    assert numbers(tmp_path, pictured=True) == [1, 2] and station.journal.losses.pictures == 1


@pytest.mark.parametrize(("core_share", "compressed"), [(0.1, True), (0.6, False)])
def test_only_a_station_with_cores_to_spare_compresses(tmp_path, core_share, compressed):
    black = replace(noise(), pixels=np.zeros((400, 400), np.uint8))
    with recording(tmp_path) as station:
        station.journal._core_share.latest = core_share
        station.give("scrap", view(picture=black))
    assert (raw_path(tmp_path, 1, 0).stat().st_size < black.pixels.nbytes) == compressed


def test_a_stuck_disk_delays_no_verdict_and_each_loss_is_counted(tmp_path, monkeypatch):
    disk_answers, insert = threading.Event(), row_writer.insert_parts
    monkeypatch.setattr(row_writer, "insert_parts", lambda *args: disk_answers.wait() and insert(*args))
    monkeypatch.setattr(row_writer, "MAX_WAITING_BYTES", 50_000)
    with recording(tmp_path) as station:
        station.give("accept")
        with monkeypatch.context() as impatient:
            impatient.setattr(journal, "BEHIND_AFTER_S", 0)
            for _ in range(99):
                station.give("scrap", view(0.9))
            station.beat()
        assert station.faults.keys() == {"records_delayed", "records_lost"} and station.status().ready
        disk_answers.set()
        station.beat_until(lambda: "records_delayed" not in station.faults)
    losses = station.journal.losses
    assert losses.pictures == 99 and 0 < losses.parts == 100 - len(stored(tmp_path)) < 99
    with Records(tmp_path) as records:
        assert records.events()[0]["details"] == {"parts": losses.parts, "pictures": 99, "events": 0}


def test_pictures_go_on_after_their_process_is_killed(tmp_path):
    with recording(tmp_path) as station:
        station.give("scrap", view(0.9))
        wait_until(lambda: not station.journal._pending_pictures)
        child = picture_process(station)
        child.suspend()
        station.give("scrap", view(0.9))
        wait_until(lambda: station.journal._pictures.waiting_bytes == 0)
        child.kill()
        while not station.journal._pictures.restarts:
            station.give("scrap", view(0.9))
            time.sleep(0.05)
    kept = numbers(tmp_path, pictured=True)
    assert 1 in kept and 2 not in kept and station.parts in kept
    assert station.journal.losses.pictures == station.parts - len(kept)


def test_events_are_kept_with_their_settings(tmp_path):
    with recording(tmp_path, pictures_gb=0) as station:
        station.journal.on_event(Event("start", "Started", {"model": tmp_path, "iou": 0.45}))
        station.journal.on_event(Event("stop", "Stopped"))
    with Records(tmp_path) as records:
        stop, start = records.events()
    assert (stop["kind"], start["details"]) == ("stop", {"model": str(tmp_path), "iou": 0.45})


def test_a_file_name_that_is_not_text_costs_no_record(tmp_path):
    name = os.fsdecode(b"caf\xe9\n.png")
    with recording(tmp_path, pictures_gb=0) as station:
        station.give("uninspected", view(source=name, fault=name), view(source="b.png"), reason=name)
    (part,) = stored(tmp_path, text="caf")
    assert [seen.source for seen in part.result.views] == ["caf\\udce9 .png", "b.png"]


@pytest.mark.parametrize("use", [Records, lambda folder: recording(folder).__enter__()], ids=["reading", "writing"])
def test_a_later_journal_is_refused_and_left_alone(tmp_path, use):
    path = tmp_path / "journal.sqlite"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 2")
    database.close()
    before = path.read_bytes()
    with pytest.raises(EdgeInspectError, match="Upgrade"):
        use(tmp_path)
    assert path.read_bytes() == before


def test_a_folder_that_cannot_be_made_stops_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EdgeInspectError, match="Choose another folder"), recording(tmp_path / "file/records"):
        pass


def test_a_row_claims_its_pictures_only_once_they_are_written(tmp_path):
    def claims():
        with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
            return [pictured for (pictured,) in database.execute("SELECT pictured FROM parts")]

    with recording(tmp_path) as station:
        child = picture_process(station)
        child.suspend()
        try:
            station.give("scrap", view(0.9))
            assert wait_until(claims) == [0]
        finally:
            child.resume()
    assert claims() == [1]


@pytest.mark.parametrize("free_bytes", [3_000_000, 1_000_000], ids=["the reserve can be freed", "it cannot"])
def test_on_a_nearly_full_disk_the_oldest_pictures_make_way(tmp_path, monkeypatch, free_bytes):
    def used_bytes():
        return sum(-(-file.stat().st_size // 4096) * 4096 for file in tmp_path.glob("pictures/*/*"))

    def keep(parts):
        return [store.keep(part, [noise(part)], Pace(True, False))[1] for part in parts]

    with recording(tmp_path, pictures_gb=0) as station:
        station.give("scrap")
    set_review(tmp_path, 1, "right")
    store = PictureStore(tmp_path, 8e9)
    keep(range(1, 61))
    before = used_bytes()
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(total=32e6, free=free_bytes + before - used_bytes())
    )
    assert keep(range(61, 81)) == [None] * 20
    kept = [part for part in range(1, 81) if raw_path(tmp_path, part, 0).exists()]
    assert kept == [1, *range(82 - len(kept), 81)] and len(kept) > 30
    assert shutil.disk_usage(tmp_path).free >= (3_200_000 if free_bytes == 3_000_000 else free_bytes)

"""The journal's files are moved, replaced, deleted or damaged, with a station running or before it starts."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from edgeinspect.core.status import Event
from edgeinspect.records import database, row_writer
from edgeinspect.records.database import RecordsError
from edgeinspect.records.journal import Losses
from edgeinspect.records.picture_files import raw_path
from edgeinspect.records.picture_store import Pace, PictureStore
from edgeinspect.records.reading import Records, set_review
from tests.records.made_parts import noise, recording
from tests.stations import wait_until


@pytest.fixture(autouse=True)
def quick_writes(monkeypatch):
    monkeypatch.setattr(row_writer, "WRITE_EVERY_S", 0.02)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "records"


def numbers(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with Records(folder) as records:
        return [part.result.part for part in records.find()]


def give(station, count):
    """Returns the parts' numbers once they are written."""
    given = [station.give("accept").part for _ in range(count)]
    wait_until(lambda: not station.journal._rows._waiting)
    return given


def warning(station):
    station.beat_until(lambda: "records_replaced" in station.faults)
    assert station.status().ready
    return station.faults["records_replaced"].message


def back_up(folder, path):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal, closing(sqlite3.connect(path)) as copy:
        journal.backup(copy)
    return path


def test_after_the_folder_is_moved_a_second_run_gets_other_numbers(folder, tmp_path):
    with recording(folder, pictures_gb=0) as station:
        station.journal.on_event(Event("start", "Started", {"iou": 0.45}))
        before = give(station, 3)
        folder.rename(tmp_path / "old")
        assert "moved or deleted" in warning(station)
        after = give(station, 2)
        with recording(folder, pictures_gb=0) as second:
            after += give(second, 5)
        after += give(station, 5)
    assert (numbers(tmp_path / "old"), numbers(folder)) == (before, after)
    assert after[:2] == [4, 5] and station.journal.losses == Losses()
    with Records(folder) as records:
        assert [(event["kind"], event["details"]) for event in records.events()] == [
            ("journal", {}),
            ("start", {"iou": 0.45}),
        ]


def test_a_journal_that_is_moved_without_its_log_is_made_whole(folder, tmp_path):
    with recording(folder, pictures_gb=0) as station:
        before = give(station, 3)
        (folder / "journal.sqlite").rename(tmp_path / "journal.sqlite")
        warning(station)
        after = give(station, 2)
    assert (numbers(tmp_path), numbers(folder)) == (before, after)


def test_a_backup_that_is_moved_over_the_journal_stays_sound_and_the_old_one_is_kept(folder, tmp_path):
    with recording(folder, pictures_gb=0) as station:
        backed_up = give(station, 200)
        backup = back_up(folder, tmp_path / "backup")
        since = give(station, 300)
        backup.replace(folder / "journal.sqlite")
        message = warning(station)
        after = give(station, 50)
    (aside,) = (folder / "set-aside").iterdir()
    assert "replaced" in message and str(aside) in message
    assert (numbers(folder), numbers(aside)) == (backed_up + after, backed_up + since)


def test_reviews_in_a_journal_that_was_set_aside_still_protect_their_pictures(folder, tmp_path):
    with recording(folder, pictures_gb=0) as station:
        backup = back_up(folder, tmp_path / "backup")
        give(station, 1)
        assert set_review(folder, 1, "right")
        backup.replace(folder / "journal.sqlite")
        warning(station)
    store = PictureStore(folder, 30_000)
    for part in range(1, 9):
        store.keep(part, [noise()], Pace(True, False))
    assert [raw_path(folder, part, 0).exists() for part in (1, 2, 8)] == [True, False, True]


def test_a_backup_that_is_copied_over_the_journal_is_noticed(folder, tmp_path):
    with recording(folder, pictures_gb=0) as station:
        give(station, 10)
        backup = back_up(folder, tmp_path / "backup")
        give(station, 1000)
    with recording(folder, pictures_gb=0) as station:
        give(station, 10)
        shutil.copyfile(backup, folder / "journal.sqlite")
        warning(station)
        after = give(station, 50)
    assert numbers(folder)[-50:] == after


@pytest.mark.parametrize("pattern", ["*-wal", "*-shm", "*.sqlite-*"])
def test_deleting_the_log_loses_no_row(folder, pattern):
    with recording(folder, pictures_gb=0) as station:
        given = give(station, 20)
        for path in list(folder.glob(pattern)):
            path.unlink()
        given += give(station, 20)
        assert "log" in warning(station)
        assert numbers(folder) == given
    assert numbers(folder) == given


@pytest.mark.parametrize("intact_bytes", [0, 100, 4096, 3 * 4096])
def test_a_damaged_journal_is_set_aside_whole_and_a_new_one_is_started(folder, intact_bytes):
    with recording(folder, pictures_gb=0) as station:
        give(station, 100)
    path = folder / "journal.sqlite"
    damaged = path.read_bytes()[:intact_bytes].ljust(path.stat().st_size, b"\xa5")
    path.write_bytes(damaged)
    with pytest.raises(RecordsError, match=r"damaged|malformed"), Records(folder) as records:
        list(records.find())
    with recording(folder, pictures_gb=0) as station:
        given = give(station, 3)
        assert "damaged" in warning(station) and station.faults.keys() == {"records_replaced"}
    assert numbers(folder) == given == [101, 102, 103]
    assert [aside.read_bytes() for aside in folder.glob("set-aside/*/journal.sqlite")] == [damaged]


def test_parts_whose_numbers_are_taken_are_stored_under_new_ones(folder, monkeypatch):
    with recording(folder, pictures_gb=0) as station, recording(folder, pictures_gb=0) as second:
        give(station, 2)
        with monkeypatch.context() as patch:
            patch.setattr(second.journal, "next_part_number", lambda: 2)
            second.give("scrap")
        assert "new ones" in warning(second)
    with Records(folder) as records:
        parts = [(part.result.part, part.result.verdict) for part in records.find()]
        new_number = parts[-1][0]
        assert parts == [(1, "accept"), (2, "accept"), (new_number, "scrap")] and new_number > 2
        assert records.events()[0]["details"] == {"stored_as": {"2": new_number}}


def test_a_restored_lease_file_lets_no_number_repeat(folder):
    with recording(folder, pictures_gb=0) as station:
        given = give(station, 3)
        (folder / "part-numbers").write_text("1 1\n")
        wait_until(lambda: len((folder / "part-numbers").read_text()) > 4)
        with recording(folder, pictures_gb=0) as second:
            given += give(second, 3)
        given += give(station, 3)
    assert numbers(folder) == given


def test_a_reader_sees_new_columns_and_tables_as_empty_and_a_writer_adds_them(folder, monkeypatch):
    with recording(folder, pictures_gb=0) as station:
        give(station, 1)
    monkeypatch.setitem(database._TABLES, "notes", {"part": "INTEGER NOT NULL"})
    monkeypatch.setitem(database._TABLES["parts"], "shift", "TEXT")
    monkeypatch.setitem(database._INDEXES, "by_shift", "parts (shift)")
    for opened, added in ((database.open_for_reading, 0), (database.open_for_writing, 2)):
        with closing(opened(folder)) as journal:
            assert journal.execute("SELECT part, shift, (SELECT count(*) FROM notes) FROM parts").fetchall() == [
                (1, None, 0)
            ]
            names = journal.execute("SELECT name FROM main.sqlite_master WHERE name IN ('notes', 'by_shift')")
            assert len(names.fetchall()) == added

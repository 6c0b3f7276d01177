"""`edgeinspect records`, and the queries and exports behind it."""

import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records import reading
from edgeinspect.records.database import RecordsError
from edgeinspect.records.export import csv_chunks
from edgeinspect.records.query import Query, parse_time, parse_verdicts
from edgeinspect.records.reading import Records, set_review
from tests.records.made_parts import RECIPE, recording, view

TUESDAY = datetime(2027, 1, 5, 23, 30, tzinfo=timezone.utc)
HOSTILE = "=cmd|'/c calc'!A1'; DROP TABLE parts; -- 100% \x1b[2J"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records") / "a folder? #1"
    other = replace(RECIPE, number=2, name="Größe 2", checksum="f" * 64)
    with recording(folder, accepted_every=1) as station:
        for day, (verdict, seen, changes) in enumerate(
            [
                ("accept", view(), {"reason": "no defects"}),
                ("scrap", view(0.9), {"reason": "dent: 1 found", "plc_part": 4711}),
                ("rework", view(0.3, label="scratch"), {"route": "polish", "recipe": other}),
                ("uninspected", view(source=HOSTILE), {"reason": HOSTILE}),
                ("accept", view(0.8), {"strip": StripPlace("C_1", 0, 1, 500)}),
            ]
        ):
            station.give(verdict, seen, time=TUESDAY + timedelta(days=day - 1), **changes)
    set_review(folder, 2, "right")
    return folder


@pytest.mark.parametrize(
    ("query", "parts"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"verdicts": parse_verdicts("rejects")}, [2, 3, 4]),
        ({"verdicts": parse_verdicts("Accept, scrap")}, [1, 2, 5]),
        ({"plc_part": 4711}, [2]),
        ({"number": 4711}, [2]),
        ({"number": 3}, [3]),
        ({"label": "dent"}, [2, 5]),
        ({"label": "den"}, []),
        ({"text": "POLISH"}, [3]),
        ({"text": "%"}, [4]),
        ({"text": "d_nt"}, []),
        ({"text": HOSTILE}, [4]),
        ({"since": TUESDAY, "until": TUESDAY + timedelta(days=2)}, [2, 3]),
        ({"since": TUESDAY + timedelta(days=9)}, []),
        ({"recipe": "Größe 2"}, [3]),
        ({"recipe": "2"}, [3]),
        ({"recipe": "ffffff"}, [3]),
        ({"coil": "C_1"}, [5]),
        ({"review": "any"}, [2]),
        ({"review": "wrong"}, []),
    ],
)
def test_a_query_finds_its_parts_in_either_order(folder, monkeypatch, query, parts):
    monkeypatch.setattr(reading, "_ROWS_A_READ", 2)
    with Records(folder) as records:
        assert [part.result.part for part in records.find(Query(**query))] == parts
        assert [part.result.part for part in records.find(Query(**query), newest_first=True)] == parts[::-1]
        assert sum(records.counts(Query(**query)).values()) == len(parts)


def test_doubtful_parts_come_first_and_reviewed_ones_no_more(folder):
    with Records(folder) as records:
        assert [part.result.part for part in records.most_uncertain(10)] == [5, 3, 1]
    assert not set_review(folder, 4, "right") and not set_review(folder, 10**30, "right")


def test_an_accept_just_under_the_threshold_is_reviewed_before_a_clear_one(tmp_path):
    with recording(tmp_path, accepted_every=1) as station:
        for score in (0.2, 0.49, 0.01):
            station.give("accept", view(detections=replace(view().detections, score=score)))
    with Records(tmp_path) as records:
        assert [part.result.part for part in records.most_uncertain(10)] == [2, 1, 3]


def test_a_counted_component_is_no_defect_in_the_csv_or_the_sample_of_pictures(tmp_path):
    with recording(tmp_path, accepted_every=10) as station:
        for label in ("dent", "dent", "scratch"):
            station.give("accept", view(0.9, 0.8, label=label), recipe=replace(RECIPE, components=("dent",)))
    with Records(tmp_path) as records:
        rows = list(csv.DictReader(io.StringIO("".join(csv_chunks(records.find())))))
    cells = [[row[key] for key in ("defects", "best_score", "pictured")] for row in rows]
    assert cells == [["0", "", "yes"], ["0", "", "no"], ["2", "0.9", "yes"]]


@pytest.mark.parametrize("text", ["01/02/2027", "last week", "infh", "nand", "1e99w", "2027-13-01", "0001-01-01", "h"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ConfigError, match="2027-01-31"):
        parse_time(text)


def test_an_age_counts_back_from_now():
    assert abs(datetime.now(timezone.utc) - timedelta(hours=36) - parse_time("1.5d")) < timedelta(minutes=5)


@given(text=st.text(st.sampled_from("=+-@ \t\r\n;,\"'a1é\0")))
def test_no_cell_of_the_csv_is_a_formula_however_it_is_split(folder, text):
    with Records(folder) as records:
        part = records.get(1)
    exported = "".join(csv_chunks([replace(part, row=part.row._replace(reason=text, route=text))]))
    assert len(list(csv.reader(io.StringIO(exported, newline="")))) == 2
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(exported, newline=""), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) for cell in cells)


def test_the_command_shows_why_a_part_was_scrapped(folder, cli, tmp_path):
    (tmp_path / "edgeinspect.yaml").write_text(f"records:\n  folder: '{folder}'\n")
    shown = cli("records", 2, env={**os.environ, "TZ": "UTC"}).stdout
    for expected in (
        "Tuesday 2027-01-05 23:30:00",
        "scrap",
        "dent: 1 found",
        "dent 0.90 at",
        RECIPE.checksum,
        "2-0.png",
    ):
        assert expected in shown
    listed = cli("records", "--verdict", "rejects").stdout
    assert [line.split()[0] for line in listed.splitlines()] == ["2", "3", "4"] and "\x1b" not in listed


def test_the_command_exports_a_local_day(folder, cli):
    day = ("--folder", folder, "--since", "2027-01-06", "--until", "2027-01-06")
    (line,) = cli("records", *day, "--json", env={**os.environ, "TZ": "CET-1"}).stdout.splitlines()
    assert (json.loads(line)["part"], json.loads(line)["recipe"]["model_sha256"]) == (2, RECIPE.model_sha256)
    rows = list(csv.DictReader(io.StringIO(cli("records", "--folder", folder, "--csv", "--limit", 3).stdout[1:])))
    cells = [[row[key] for key in ("part", "recipe", "classes", "best_score", "coil")] for row in rows]
    assert cells == [
        ["3", "Größe 2", "scratch", "0.3", ""],
        ["4", "one", "", "", ""],
        ["5", "one", "dent", "0.8", "C_1"],
    ]
    assert json.loads(cli("records", "--folder", folder, "--count", "--json").stdout)["accept"] == 2


def test_the_command_marks_the_parts_that_match(folder, cli, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert (
        cli("records", "--folder", copy, "--verdict", "rejects", "--mark", "wrong").stdout
        == "2 parts: 2 marked wrong\n"
    )
    cli("records", "--folder", copy, 3, "--mark", "none")
    with Records(copy) as records:
        assert [part.review for part in records.find()] == [None, "wrong", None, None, None]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--mark", "right", "--text", ""], "every part"),
        (["99"], "no part 99"),
        (["--verdict", "scrapp"], "Did you mean 'scrap'"),
        (["--folder", "."], "no records"),
    ],
)
def test_a_mistake_gives_one_message(folder, cli, args, message):
    done = cli("records", "--folder", folder, *args)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE parts SET details = substr(details, 2)",
        "UPDATE parts SET details = replace(details, 'views', 'viewz')",
        "UPDATE parts SET details = replace(details, 'scores', 'scorez')",
        "UPDATE parts SET verdict = 'accepu'",
        "UPDATE recipes SET info = substr(info, 2)",
    ],
)
def test_damage_within_a_record_is_named(folder, tmp_path, damage):
    copy = shutil.copytree(folder, tmp_path / "copy")
    with closing(sqlite3.connect(copy / "journal.sqlite")) as database, database:
        database.execute("PRAGMA ignore_check_constraints = ON")
        database.execute(damage)
    with pytest.raises(RecordsError, match="is damaged"), Records(copy) as records:
        [stored.to_json() for stored in records.find()]


def test_events_refuse_a_filter_that_they_would_ignore(cli, folder):
    assert cli("records", "--folder", folder, "--events", "--since", "2000-01-01").returncode == 0
    refused = cli("records", "--folder", folder, "--events", "--verdict", "scrap")
    assert refused.returncode == 2
    assert "Events belong to no part" in refused.stderr

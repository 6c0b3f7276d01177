"""What `edgeinspect run` stores, and what it does when its records or its standard streams fail."""

import csv
import json
import os
import subprocess
import sys

import pytest

from tests.stations import save_parts
from tests.tiny_models import blob_model

RUN = [sys.executable, "-m", "edgeinspect", "run"]


@pytest.fixture(autouse=True)
def station_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model(tmp_path / "blob.onnx")
    save_parts(tmp_path / "parts", "gbg")
    (tmp_path / "edgeinspect.yaml").write_text(
        "station: cell-7\nmodel: blob.onnx\nbackend: onnxruntime\ncamera: {emulator_images: parts}\nrecords:\n"
    )


def test_runs_on_files_stay_out_of_the_production_figures(cli):
    def count(*args):
        return json.loads(cli("records", "--count", "--json", *args).stdout)["parts"]

    cli("run", "parts")
    assert count() == 3
    cli("run", "--max-parts", 2)
    assert (count(), count("--origin", "files"), count("--origin", "all", "--station", "cell-7")) == (2, 3, 5)
    exported = cli("records", "--csv")
    rows = csv.DictReader(exported.stdout.splitlines())
    assert [(row["station"], row["origin"]) for row in rows] == [("cell-7", "camera")] * 2
    assert "left out" in exported.stderr
    listed = [json.loads(line)["origin"] for line in cli("records", "--json").stdout.splitlines()]
    assert listed == ["files"] * 3 + ["camera"] * 2


def test_a_run_on_files_whose_parts_were_not_stored_is_no_success(cli, tmp_path):
    (tmp_path / "records/journal.sqlite").mkdir(parents=True)
    ran = cli("run", "parts")
    assert (ran.returncode, len(ran.stdout.splitlines())) == (2, 3)
    assert "3 parts were not recorded" in ran.stderr.splitlines()[-1]


@pytest.mark.parametrize("source", [["parts"] * 100, ["--max-parts", "300"]], ids=["files", "camera"])
def test_a_run_goes_on_when_the_reader_of_its_log_has_gone(tmp_path, source):
    (tmp_path / "records").mkdir()
    (tmp_path / "records/journal.sqlite").write_text("damaged, so that there is something to log" * 9)
    read_end, write_end = os.pipe()
    with subprocess.Popen([*RUN, *source], stdout=subprocess.PIPE, stderr=write_end) as process:
        os.close(write_end)
        with os.fdopen(read_end) as log:
            assert any(line.startswith("Source:") for line in log)
        try:
            printed, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, len(printed.splitlines())) == (0, 300)


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_cost_no_record_and_give_no_traceback(cli, closed):
    ran = subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *RUN, "parts"], capture_output=True, text=True)
    assert ran.returncode == 0 and "Traceback" not in ran.stderr
    parts = [json.loads(line) for line in cli("records", "--json").stdout.splitlines()]
    assert [(part["verdict"], part["pictured"]) for part in parts] == [
        ("accept", True),
        ("scrap", True),
        ("accept", False),
    ]

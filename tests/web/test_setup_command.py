"""Which recipe a station starts on when `edgeinspect setup` hands over to it."""

from contextlib import closing, suppress

import httpx
import pytest

from edgeinspect.app.backup.packing import write_backup
from edgeinspect.system.state_file import StateFile, state_path
from tests.waiting import wait_until
from tests.web.real_station import Served
from tests.web.serving import page_client
from tests.web.setting_up import started

FILE = {"Content-Type": "application/octet-stream"}


@pytest.fixture
def config(tmp_path):
    """The line changed this station to recipe 2 after an earlier set-up had started it on recipe 1."""
    pytest.importorskip("pypylon")
    (tmp_path / "line").mkdir()
    path = Served(tmp_path / "line", "").config
    with closing(StateFile(state_path(path))) as state:
        state.update(recipe=2, option=1)
    return path


def started_as(http):
    def settled():
        with suppress(httpx.TransportError):  # Nothing listens while the station loads.
            status = http.get("/api/live").json()["status"]
            return status and status["state"] != "starting" and status

    status = wait_until(settled, 120)
    return status["recipe"]["number"], [fault["code"] for fault in status["faults"] if fault["stops_line"]]


def test_a_spare_that_is_restored_there_waits_for_a_recipe_to_be_chosen(config, tmp_path):
    write_backup(config, backup := tmp_path / "backup.zip")
    with started(tmp_path / "spare") as url, page_client(url) as http:
        assert http.post("/api/restore", content=backup.read_bytes(), headers=FILE).json()["needs_restart"] is None
        assert started_as(http) == (2, ["recipe_not_chosen"])


def test_the_recipe_that_goes_live_there_runs(config):
    with started(config.parent) as url, page_client(url) as http:
        picture = (config.parent / "parts/part1.png").read_bytes()
        assert http.post("/api/teach/upload?purpose=validate&bad=false", content=picture, headers=FILE).is_success
        assert http.post("/api/teach/job", json={"kind": "validate"}).is_success
        wait_until(lambda: not http.get("/api/teach").json()["job"]["running"], 120)
        assert http.post("/api/teach/live", json={}).is_success
        assert started_as(http) == (1, [])

"""An engineer's day at a touch panel: versions, users and the backup."""

import signal

from edgeinspect.app.recipe_drafts import RecipeDraft
from edgeinspect.app.recipe_drafts import tested as self_tested
from edgeinspect.config.loading import load_config
from edgeinspect.core.changes import Actor
from tests.waiting import wait_until
from tests.web.browsing import MARKUP, expect, go, opened
from tests.web.real_station import Served
from tests.web.serving import page_client


def fill(page, action, **values):
    for name, value in values.items():
        page.locator(f"dialog[open] [name={name}]").fill(value)
    page.get_by_role("dialog").get_by_role("button", name=action).click()


def test_versions_users_and_backup_need_no_shell(browser, tmp_path):
    with Served(tmp_path, "{port: 0}") as station, opened(browser, station.url, 1024, 600, has_touch=True) as page:

        def press(name):
            page.get_by_role("button", name=name, exact=True).locator("visible=true").last.click()

        go(page, "Station")
        expect(page.locator("#me")).to_contain_text("No users yet")
        press("Add user")
        fill(page, "Save", name="Anna", password="long enough", again="long enuogh")
        expect(page.get_by_role("dialog")).to_contain_text("The two passwords differ.")
        fill(page, "Save", again="long enough")
        expect(page.locator("#me")).to_have_text("anna · Engineer")
        press("Add user")
        fill(page, "Save", name=MARKUP[:40], password="long enough", again="long enough")
        expect(page.locator("#users .row")).to_have_count(2)

        with page.expect_download() as download:
            press("Save backup")
        download.value.save_as(tmp_path / "saved.zip")
        before = station.config.read_text()
        draft = RecipeDraft(station.config)
        draft.edit({"min_score": 0.3})
        second = draft.make_live(Actor("command", "bo")).checksum
        press("Go back")
        press("Go back")
        expect(page.locator("#recipe-facts")).to_contain_text(second[:12])
        assert "as_run" in station.config.read_text() and "# by the door" in station.config.read_text()

        page.locator("#backup-file").set_input_files(tmp_path / "blob.onnx")
        press("Restore backup")
        expect(page.locator("#backup")).to_contain_text("not a whole edgeinspect backup")
        page.locator("#backup-file").set_input_files(tmp_path / "saved.zip")
        press("Restore backup")
        expect(page.locator("#backup")).to_contain_text("Restored the backup of line-3")
        expect(page.locator("#recipe-facts")).not_to_contain_text(second[:12])
        assert station.config.read_text() == before and not list(tmp_path.glob(".backup-*"))

        press("Who changed what")
        expect(page.locator("#events")).to_contain_text("min_score: \N{EN DASH} → 0.3")
        press("Switch user")
        fill(page, "Log in", name=MARKUP[:40], password="long enough")
        expect(page.locator("#me")).to_have_text(f"{MARKUP[:40]} · Operator")
        expect(page.locator("#backup")).to_contain_text("Only an engineer")
        expect(page.locator("#versions button")).to_have_count(0)


def test_an_operator_s_way_back_to_a_version_is_kept_in_the_config(tmp_path):
    with Served(tmp_path, "{port: 0}") as station, page_client(station.url) as http:

        def running():
            return http.get("/api/status").json()["recipe"]["checksum"]

        wait_until(lambda: http.get("/healthz").is_success and any(tmp_path.glob("records/recipes/*.yaml")))
        first = running()
        station.config.write_text(f"{station.config.read_text()}min_score: 0.3\n")
        station.process.send_signal(signal.SIGHUP)
        wait_until(lambda: running() != first)
        assert http.post("/api/recipe/previous", json={}).json()["recipe"]["checksum"] == first
    assert self_tested(load_config(station.config), 1).checksum == first

"""From an empty folder to a live recipe, and on to a better one, on a touch panel."""

import httpx
import pytest

from edgeinspect.config.loading import load_config
from tests.teaching.parts import write_plates
from tests.waiting import wait_until
from tests.web.browsing import MARKUP, expect, go, opened
from tests.web.setting_up import button, confirm, drag, fill, press, started, step, tally, upload

LONG_MS = 600_000


def plates(folder, seeds, fault=None):
    return sorted(write_plates(folder, seeds, fault).iterdir())


def teach_and_validate(page, others=()):
    step(page, "scores")
    page.locator('select[name="model"]').select_option("fast")
    page.locator("#start-teaching").click()
    expect(page.locator('[data-step="scores"] .icon')).to_be_visible(timeout=LONG_MS)
    if others:
        step(page, "others")
        upload(page, "good", others[0])
        upload(page, "bad", others[1])
    validate(page)


def validate(page):
    step(page, "validate")
    page.locator("#start-validating").click()
    expect(page.locator(".stamp")).to_be_visible(timeout=LONG_MS)


@pytest.mark.timeout(1500)  # Beside a station, the jobs get only the time that other tests leave.
@pytest.mark.usefixtures("backbones")
def test_from_an_empty_folder_to_a_live_recipe_and_a_better_one(browser, tmp_path):
    pytest.importorskip("pypylon")
    served, station, note = tmp_path / "served", tmp_path / "station", tmp_path / "note.png"
    write_plates(served, [1, 2])
    write_plates(served, [3], "stain")
    write_plates(served, [4], "rust")
    write_plates(served, [5])
    config = station / "edgeinspect.yaml"
    note.write_text("no picture")
    with started(station) as url, opened(browser, url, 1024, 600, has_touch=True) as page:
        fill(page, "name", MARKUP)
        fill(page, "emulator_images", served)
        expect(page.locator("#teach-step .frame img")).to_be_visible()
        step(page, "focus")
        expect(page.locator("#sharpness")).to_contain_text("best")
        step(page, "pictures")
        expect(page.locator("#teach-step .frame img")).to_be_visible()
        # A new setting opens the emulator again, which then starts with its first picture.
        page.request.post(f"{url}api/teach/settings", data={"exposure_us": 200})
        button(page, "Skip").click()
        for kind in ("good", "good", "bad"):
            press(page, kind)
        upload(page, "good", [note, *plates(tmp_path / "good", range(10, 22))], added=12)
        expect(page.locator("#toast")).to_contain_text("Not added: 1 of 13. note.png")

        step(page, "shapes")
        drag(page, page.locator(".drawing"), (0.05, 0.05), (0.5, 0.5), (0.95, 0.95))
        button(page, "Ignore").click()
        drag(page, page.locator(".drawing"), (0.8, 0.1), (0.9, 0.1), (0.9, 0.2), (0.82, 0.08))
        expect(page.locator(".drawing polygon.ignore")).to_have_count(1)
        button(page, "Brightness").click()
        page.locator('input[name="shape"]').fill(MARKUP)
        drag(page, page.locator(".drawing"), (0.2, 0.2), (0.22, 0.22), (0.27, 0.27))
        expect(page.locator("[data-value]")).to_have_text("35.00")
        expect(page.locator(".shape-names")).to_contain_text(MARKUP)

        teach_and_validate(page, [plates(tmp_path / "g", range(30, 34)), plates(tmp_path / "b", [40, 41], "stain")])
        step(page, "scores")
        escapes, false_rejects = page.locator(".tuning .figure").all()
        expect(escapes).to_have_text("0 of 1")
        page.get_by_role("slider").fill("0.01")
        expect(false_rejects).to_have_text("14 of 14")
        expect(page.locator(".thumb.wrong")).to_have_count(14)
        step(page, "validate")
        expect(page.locator("#teach-live")).to_be_disabled()
        fill(page, "max_false_reject_rate", 50)
        validate(page)
        expect(page.locator(".stamp")).to_contain_text("Failed")
        assert page.request.post(f"{url}api/teach/live", data={}).status == 400

        # Without the limit it goes live and rejects every part, which leaves the line something to improve.
        fill(page, "max_false_reject_rate", "")
        validate(page)
        assert not config.exists()
        confirm(page, "Go live")
        expect(page.locator("#verdict .word")).to_have_text("Scrap", timeout=LONG_MS)
        expect(page.locator("#recipe-chip")).to_contain_text(MARKUP)
        first = load_config(config).recipe()
        assert (first.min_score, first.region.crop, first.cameras[0].exposure_us) == (0.01, (10, 10, 182, 182), 200)

        def read(path):
            return httpx.get(f"{url}api/{path}", trust_env=False, timeout=60).json()

        page.goto(f"{url}#rejects?part=5")
        page.get_by_role("link", name="Teach with this picture").click()
        expect(tally(page, "good")).to_have_text("14")
        press(page, "good")
        upload(page, "bad", plates(tmp_path / "rust", [50], "rust"))
        page.locator(".shelf.bad .thumb").first.click()
        drag(page, page.locator("#picture-dialog .drawing"), (0.4, 0.4), (0.7, 0.4), (0.7, 0.7), (0.4, 0.7))
        expect(page.locator("#picture-dialog .defect")).to_have_count(1)
        button(page.locator("#picture-dialog"), "Close").click()
        assert wait_until(lambda: read("parts/5")["review"]) == "wrong"
        before = read("status")
        teach_and_validate(page)
        expect(page.locator(".results .thumb", has_text="now right")).to_have_text("Scrap → Acceptnow right")
        after = read("status")
        assert after["parts"] > before["parts"] and after["counts"]["uninspected"] == before["counts"]["uninspected"]
        assert after["recipe"] == before["recipe"]

        step(page, "focus")
        confirm(page, "Pause inspection")
        expect(page.locator("#faults")).to_contain_text("Inspection is paused")
        expect(page.locator("#sharpness")).to_contain_text("best")
        step(page, "validate")
        confirm(page, "Go live")
        expect(page.locator("#verdict .word")).to_have_text("Accept", timeout=LONG_MS)
        assert load_config(config).recipe().model != first.model
        go(page, "Teach")
        step(page, "validate")
        confirm(page, "Go back a version")
        expect(page.locator("#toast")).to_contain_text("The version before is live again.")
        assert load_config(config).recipe().min_score == 0.01
        assert page.title() != "1"

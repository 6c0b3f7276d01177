"""The page in real Chromium: in front of a real station first, and then of a stand-in for the rarer states."""

import re
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from edgeinspect.config.loading import default_config
from edgeinspect.config.page import PageConfig
from edgeinspect.core.status import Fault
from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records.energy import EnergyMeter
from edgeinspect.records.journal import Journal
from edgeinspect.records.reading import Records
from edgeinspect.web.server import OperatorPage
from tests.records.made_parts import RECIPE, noise, view
from tests.stations import BAD, running, save_parts, wait_until
from tests.tiny_models import blob_model
from tests.web.browsing import MARKUP, beating, expect, go, opened
from tests.web.serving import serving


def test_an_operators_shift_on_a_real_station(browser, tmp_path):
    config = default_config(
        model=blob_model(tmp_path / "blob.onnx", demonstration=True),
        backend="onnxruntime",
        threads=1,
        camera={"emulator_images": save_parts(tmp_path / "served", "gb"), "rate_hz": 2},
        part={"frame_timeout_ms": 20_000},
        recipes=[{"number": 1, "name": "small"}, {"number": 2, "name": "large"}, {"number": 3, "model": "gone.onnx"}],
        records={"folder": tmp_path / "records"},
        energy={"sensor": "none", "declared_w": 12},
    )
    energy, journal = EnergyMeter(config.energy), Journal(config.records)
    served = OperatorPage(PageConfig(port=0), journal, energy)
    with (
        running(config, listeners=[energy, journal, served], next_part_number=journal.next_part_number) as (station, _),
        opened(browser, served.url) as page,
    ):
        expect(page.locator("#not-production")).to_contain_text("Demonstration weights · Simulated frames")
        page.get_by_role("button", name="Hold last reject").click()
        expect(page.locator("#verdict")).to_contain_text("Held: part")
        expect(page.locator("#verdict .word")).to_have_text("Scrap")
        expect(page.locator("#live-pictures img")).to_have_js_property("naturalWidth", 128)
        frame, box = page.evaluate(
            "['img', '.box'].map(s => document.querySelector(`#live-pictures ${s}`).getBoundingClientRect().toJSON())"
        )
        edges = zip(("left", "top", "right", "bottom"), "xyxy", strict=True)
        assert [(box[edge] - frame[axis]) * 128 / frame["width"] for edge, axis in edges] == pytest.approx(BAD, abs=2.5)
        expect(page.locator("#glance-defects")).to_contain_text("dent")
        expect(page.locator("#glance-energy")).to_contain_text("J a part · 12 W")

        station.raise_fault(Fault("jam", "The belt is jammed.", "Clear the belt.", latched=True))
        expect(page.get_by_role("alert")).to_contain_text("The belt is jammed.Clear the belt.")
        expect(page.locator("#verdict .word")).to_have_text("Fault")
        page.get_by_role("button", name="Reset").click()
        expect(page.locator("#state")).to_have_text("Ready")

        go(page, "Set-up")
        expect(page.locator("#setup-caption")).to_contain_text("128 × 128")  # noqa: RUF001
        expect(page.locator("#exposure-advice")).to_have_text("Within range")
        go(page, "Trends")
        expect(page.locator("#chart-parts .column.scrap").first).to_be_visible()
        expect(page.locator("#power-kind")).to_have_text("W, estimated")

        go(page, "Station")
        for button, outcome, number in (("large", "is running", 2), ("3", "gone.onnx", 2), ("Go back", "small, is", 1)):
            page.locator("#view-station").get_by_role("button", name=button).click()
            page.get_by_role("button", name="Change recipe").click()
            expect(page.locator("#toast")).to_contain_text(outcome)
            assert station.status().recipe.number == number
        expect(page.locator("#events")).to_contain_text("Recipe failed")


def test_search_and_review(browser, tmp_path):
    with serving(tmp_path) as station, beating(station):
        for score, label in ((0.9, "dent"), (0.3, "scratch"), (0.6, "dent")):
            station.give("scrap", view(score, label=label), reason=f"{label} {MARKUP}", plc_part=round(score * 100))
        wait_until(lambda: len(station.http.get("/api/review").json()["parts"]) == 3)
        with opened(browser, station.url) as page, Records(tmp_path) as records:
            go(page, "Rejects")
            expect(page.locator(".tile b")).to_have_text(["Part 3", "Part 2", "Part 1"])
            expect(page.locator(".tile").first).to_contain_text(MARKUP)
            expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 48)
            page.get_by_label("Class of defect").select_option("scratch")
            expect(page.locator(".tile b")).to_have_text(["Part 2"])
            page.get_by_label("Part number or reason").fill("90")
            page.get_by_role("button", name="Search", exact=True).click()
            expect(page.locator("#gallery-note")).to_contain_text("No part matches")
            page.get_by_role("button", name="Search all parts").click()
            expect(page.locator(".tile b")).to_have_text(["Part 1"])
            assert len(station.http.get(page.locator("#export").get_attribute("href")).text.splitlines()) == 2
            page.get_by_role("button", name="Part 1").click()
            page.get_by_role("button", name="Right").click()
            page.get_by_role("button", name="Close").click()
            expect(page.locator(".tile")).to_contain_text("marked right")

            go(page, "Review")
            shown = page.locator("#review-part")
            expect(shown).to_contain_text("scratch 0.30")
            shown.get_by_role("button", name="Wrong").click()
            expect(shown).to_contain_text("dent 0.60")
            assert [part.review for part in records.find()] == ["right", "wrong", None]
            shown.get_by_role("button", name="Undo").click()
            expect(shown).to_contain_text("scratch 0.30")
            shown.get_by_role("button", name="Skip").click()
            expect(shown).to_contain_text("dent 0.60")
            shown.get_by_role("button", name="Right").click()
            expect(shown).to_contain_text("Nothing is left to review")
            assert [part.review for part in records.find()] == ["right", None, "right"]


def test_an_old_accept_is_never_left_standing(browser):
    with serving() as station:
        station.give("accept", view())
        page = browser.new_page()
        with beating(station):
            page.goto(station.url)
            expect(page.locator("#verdict .word")).to_have_text("Accept")
            expect(page.locator("#not-production")).to_be_hidden()
        expect(page.locator("#verdict .word")).to_have_text("Not responding")
    expect(page.locator("#verdict .word")).to_have_text("No connection")
    page.close()


def test_the_coil_map_follows_a_real_station(browser, tmp_path):
    config = default_config(
        model=blob_model(tmp_path / "blob.onnx"),
        backend="onnxruntime",
        threads=1,
        camera={"emulator_images": save_parts(tmp_path / "served", "bx"), "rate_hz": 4},
        scale={"mm_per_pixel": 1},
        strip={"maps": tmp_path / "maps"},
        energy={"sensor": "none"},
    )
    energy = EnergyMeter(config.energy)
    served = OperatorPage(PageConfig(port=0), None, energy)
    with running(config, listeners=[energy, served]) as (_, heard), opened(browser, served.url) as page:
        go(page, "Coil")
        page.get_by_label("Next coil's name").fill("C7")
        page.get_by_role("button", name="Start new coil").click()
        page.get_by_role("button", name="Start coil").click()
        expect(page.locator("#coil-summary")).to_have_text(re.compile(r"C7: .* m, [1-9]\d* defects?"))
        expect(page.locator("section:visible .unseen").first).to_be_visible()
    assert next(result.strip.along_m for result in heard.results if result.strip.coil == "C7") == 0


def test_every_view_fits_a_phone_behind_a_login_and_a_coil_can_be_started(browser, tmp_path):
    (tmp_path / "password").write_text("long enough")
    defect = {"label": "dent", "score": 0.9, "along_m": (0.5, 0.6), "across_mm": (10, 40)}
    login = {"username": "operator", "password": "long enough"}
    with serving(tmp_path, password_file=tmp_path / "password") as station, beating(station):
        station.change(name="A station with a very long name " * 3, recipe=replace(RECIPE, name=MARKUP, endless=True))
        station.picture = noise()
        station.give("uninspected", view(0.9), view(), reason="x" * 300, strip=StripPlace("C1", 0, 1, 500, (defect,)))
        with opened(browser, station.url, 360, 740, has_touch=True, http_credentials=login) as page:
            signs = {"Live": ".box", "Rejects": ".tile", "Review": ".finished", "Trends": ".column", "Set-up": ".box"}
            for name, sign in {**signs, "Station": "#run-facts dd", "Coil": ".unseen"}.items():
                go(page, name)
                expect(page.locator(f"section:visible {sign}").first).to_be_visible()
                too_wide = "body, main, #verdict, .word"
                assert page.locator(too_wide).evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)"), (
                    name
                )
                controls = page.locator(":is(button, input, select, nav a):visible")
                assert controls.evaluate_all("all => all.every(e => e.offsetHeight >= 48)"), name
            expect(page.locator("#coil-summary")).to_have_text("C1: 1.0 m, 1 defect")
            page.get_by_label("Next coil's name").fill("C2 ü")
            page.get_by_role("button", name="Start new coil").tap()
            page.get_by_role("button", name="Start coil").tap()
            assert wait_until(lambda: station.coils) == ["C2 ü"]


def test_another_website_cannot_make_the_browser_change_or_frame_anything(browser, tmp_path):
    with (
        serving() as station,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other_site,
    ):
        station.raise_fault(Fault("jam", "A jam.", "Clear it.", latched=True))
        reset = f"{station.url}api/faults/reset"
        (tmp_path / "index.html").write_text(
            f'<iframe src="{station.url}"></iframe><form method=post action="{reset}">'
        )
        threading.Thread(target=other_site.serve_forever, daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://localhost:{other_site.server_port}/")
        assert page.frames[1].locator("#verdict").count() == 0
        page.evaluate(
            """url => Promise.allSettled(["cors", "no-cors"].map(mode =>
                fetch(url, {method: "POST", mode, headers: {"Content-Type": "application/json"}, body: "{}"})))""",
            reset,
        )
        page.evaluate("document.forms[0].submit()")
        expect(page.locator("body")).to_contain_text("other websites are refused")
        assert list(station.faults) == ["jam"]
        page.close()
        other_site.shutdown()

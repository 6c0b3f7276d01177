"""Measures and codes on the page, in real Chromium."""

from dataclasses import replace

import numpy as np

from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.verdicts import WorstDefect
from tests.records.made_parts import RECIPE, view
from tests.stations import wait_until
from tests.web.browsing import MARKUP, beating, expect, go, opened
from tests.web.serving import serving

GAUGING = replace(RECIPE, values=(ValueInfo("bore", False, "mm", 11.8, 12.2), ValueInfo("lot", is_text=True)))
MARKS = {"bore": ((5, 5), (20, 5), (20, 20)), "lot": ((30, 10), (40, 10), (40, 20))}


def test_values_are_drawn_listed_charted_and_found_and_a_codes_text_stays_text(browser, tmp_path):
    with serving(tmp_path) as station:
        station.change(state="ready", recipe=GAUGING)
        with beating(station), opened(browser, station.url) as page:
            station.give("accept", view(values={"bore": 12.0, "lot": "0042"}, marks=MARKS))
            bad = view(values={"bore": 12.345, "lot": MARKUP}, marks=MARKS)
            worst = WorstDefect("dent", 0.9, 0, (4, 6, 20, 22), 3.2, 1.5, 1.2, 1.4)
            number = station.give("scrap", bad, serial="body 7", worst_defect=worst).part
            expect(page.locator("#live-pictures .value-tag")).to_have_text(["✕ bore 12.345 mm", f"lot {MARKUP}"])
            expect(page.locator("#live-pictures .marks polyline")).to_have_count(2)

            go(page, "Trends")
            expect(page.locator("#value-trends h2")).to_have_text("bore11.8 \u2013 12.2 mm")
            expect(page.locator("#value-trends .limit")).to_have_count(2)
            expect(page.locator("#value-trends .dot.outside")).to_have_count(1)

            wait_until(lambda: station.http.get(f"/api/parts/{number}").json().get("pictured"))
            go(page, "Rejects")
            for text in ("0042", "onerror="):
                page.get_by_label("Code, part number or reason").fill(text)
                page.get_by_role("button", name="Search", exact=True).click()
                if text == "0042":
                    page.get_by_role("button", name="Search all parts").click()
                    expect(page.locator(".tile")).to_have_attribute("data-part", str(number - 1))
            page.locator(f'.tile[data-part="{number}"]').click()
            for words in ("body 7", "12.345 mm 11.8 \u2013 12.2 mm", MARKUP, "dent · 3.2 \u00d7 1.5 mm · (12, 14) px"):
                expect(page.locator("#dialog-part .facts")).to_contain_text(words)
            assert page.title() != "1"


def test_a_defect_s_outline_is_drawn_in_place_of_its_box(browser, tmp_path):
    seen = view(0.9, 0.8)
    outlines = np.array([[5, 7], [20, 9], [9, 22]], np.float32), None
    with serving(tmp_path) as station:
        station.change(state="ready")
        with beating(station), opened(browser, station.url) as page:
            station.give("scrap", replace(seen, detections=replace(seen.detections, outlines=outlines)))
            expect(page.locator("#live-pictures .marks polygon")).to_have_attribute("points", "5,7 20,9 9,22")
            expect(page.locator("#live-pictures .box.outlined")).to_have_css("outline-style", "none")
            expect(page.locator("#live-pictures .box:not(.outlined)")).to_have_css("outline-style", "solid")

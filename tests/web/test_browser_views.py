"""Each view in real Chromium, on a 1024x600 panel, in the situations where it could mislead an operator."""

import re
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np
import psutil
import pytest

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.status import Event
from edgeinspect.core.verdicts import StripPlace
from edgeinspect.records.coil_maps import CoilMap
from edgeinspect.records.picture_files import raw_path
from edgeinspect.records.reading import Records, set_review
from edgeinspect.web import picture_pacer
from tests.records.made_parts import RECIPE, noise, view
from tests.stations import wait_until
from tests.web.browsing import beating, expect, go, opened
from tests.web.serving import serving

PANEL = (1024, 600)


@pytest.fixture(scope="module")
def shared_station(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("records")) as station:
        yield station


@pytest.fixture
def station(shared_station):
    shared_station.change(state="ready", recipe=RECIPE, cameras=(), previous_recipe=None)
    with beating(shared_station):
        yield shared_station


@pytest.fixture
def page(browser, station):
    with opened(browser, station.url, *PANEL) as page:
        expect(page.locator("#state")).to_have_text("Ready")  # The first status changes the layout.
        yield page


def stored(station, *views, verdict="scrap", **changes):
    number = station.give(verdict, *(views or [view(0.9)]), **changes).part
    wait_until(lambda: station.http.get(f"/api/parts/{number}").json().get("pictured"))
    return number


def mark_of(station, number):
    with Records(station.journal.folder) as records:
        return records.get(number).review


def dent(along_m):
    return {"label": "dent", "score": 0.9, "along_m": (along_m, along_m + 0.01), "across_mm": (240, 260)}


def page_process(station):
    port = station.http.base_url.port
    children = psutil.Process().children(recursive=True)
    return next(child for child in children if child.is_running() and _listens_on(child, port))


def _listens_on(process, port):
    try:
        return any(link.status == "LISTEN" and link.laddr.port == port for link in process.net_connections())
    except psutil.Error:
        return False


def test_a_frozen_station_raises_the_alarm_in_any_state_and_leaves_no_accept_behind(browser, shared_station):
    station = shared_station
    with opened(browser, station.url, *PANEL) as page:
        with beating(station):
            station.give("accept", view())
            expect(page.locator("#verdict .word")).to_have_text("Accept")
            go(page, "Station")
            expect(page.locator("#view-station")).to_be_visible()
            page.evaluate("void (window.realFetch = fetch, window.fetch = () => new Promise(() => {}))")
            go(page, "Live")
            expect(page.locator("#view-live")).to_be_visible()
            assert page.locator("#verdict .word").text_content() != "Accept"
            page.evaluate("void (window.fetch = realFetch)")
            go(page, "Station")
            expect(page.locator("#view-station")).to_be_visible()
            go(page, "Live")
            station.change(state="changing")
            expect(page.locator("#verdict .word")).to_have_text("Changing recipe")
        expect(page.locator("#verdict .word")).to_have_text("Not responding")
        expect(page.get_by_role("alert")).to_contain_text("no sign of life")


def test_going_back_names_its_recipe_and_a_change_that_was_held_up_is_not_made(station, page):
    go(page, "Station")
    expect(page.locator("#recipes button")).to_have_count(2)
    station.change(previous_recipe=replace(RECIPE, number=2, name="two"))
    page.get_by_role("button", name="Go back to recipe 2, two").click()
    page.get_by_role("button", name="Cancel").click()
    page.locator("#recipes button").nth(1).click()
    frozen = page_process(station)
    frozen.suspend()
    try:
        with page.expect_request(re.compile("api/recipe")):
            page.get_by_role("button", name="Change recipe").click()
        page.wait_for_timeout(2200)
    finally:
        frozen.resume()
    expect(page.locator("#toast")).to_contain_text("nothing was changed")
    assert station.status().recipe.number == 1


def test_a_slow_answer_does_not_make_the_next_change_seem_old_and_a_restart_is_followed(page):
    stamps = page.evaluate(
        """async () => {
            const { askStation, noteUptime } = await import("/js/api.js");
            const [clock, stamps, realFetch] = [{ now: 0 }, [], window.fetch];
            performance.now = () => clock.now;
            window.fetch = async (url) => {
                stamps.push(Number(url.split("uptime_ms=")[1]));
                return new Response("{}");
            };
            for (const [asked, answered, uptime] of [[1000, 1010, 51005], [2000, 4900, 52005], [6000, 6010, 5]]) {
                clock.now = answered;
                noteUptime(uptime, asked);
                askStation("faults/reset");
            }
            delete performance.now;
            window.fetch = realFetch;
            return stamps;
        }"""
    )
    assert stamps == pytest.approx([51010, 54905, 10], abs=10)


def test_the_reject_that_is_held_is_the_last_also_while_its_picture_waits(browser, monkeypatch):
    monkeypatch.setattr(picture_pacer, "PICTURE_EVERY_S", 3600)
    with serving() as station, beating(station), opened(browser, station.url, *PANEL) as page:
        station.give("scrap", view(0.9))
        expect(page.locator("#verdict")).to_contain_text("Part 1")
        station.give("scrap", view(0.9))
        expect(page.locator("#last-rejects-list .badge")).to_have_text(["2", "1"])
        page.get_by_role("button", name="Hold last reject").click()
        expect(page.locator("#verdict")).to_contain_text("Held: part")
        assert "Held: part 2" in page.locator("#verdict").inner_text()


def test_a_held_reject_stays_and_a_quick_last_part_has_its_picture(station, page):
    first = station.give("scrap", view(0.9, picture=noise(width=50))).part
    expect(page.locator("#verdict")).to_contain_text(f"Part {first}")
    page.get_by_role("button", name="Hold last reject").click()
    expect(page.locator("#verdict")).to_contain_text(f"Held: part {first}")
    for width in (52, 54, 56):
        last = station.give("scrap", view(0.9, picture=noise(width=width))).part
    expect(page.locator("#last-rejects-list button").first).to_contain_text(str(last))
    expect(page.locator("#verdict")).to_contain_text(f"Held: part {first}")
    expect(page.locator("#live-pictures img")).to_have_js_property("naturalWidth", 50)
    page.get_by_role("button", name="Hold last reject").click()
    expect(page.locator(f"#live-pictures img[src*='/live/{last}/']")).to_have_js_property("naturalWidth", 56)


def test_a_long_reason_is_shown_whole_and_cameras_keep_their_places(station, page):
    station.change(cameras=("left", "right"))
    reason = "deep dent: dent 0.91, 14.2 mm long, in the zone 'sealing face'; " * 2 + "too many scratches: 7, limit 3"
    left, right = view(0.9, camera="left"), view(camera="right")
    for views in ((left, right), (right, left), (right,)):
        number = station.give("scrap", *views, reason=reason).part
        expect(page.locator("#verdict")).to_contain_text(f"Part {number}")
        expect(page.locator("#live-pictures .view-note")).to_have_text(["left", "right"])
    assert page.locator("#verdict, #verdict .reason").evaluate_all(
        "all => all.every(e => e.scrollHeight <= e.clientHeight + 1)"
    )


def test_the_loupe_follows_a_drag_and_set_up_follows_the_cameras(station, page):
    ramp = np.tile(np.linspace(0, 255, 1600).astype(np.uint8), (1200, 1))
    station.picture, station.picture_age_s = Picture(ramp, PIXEL_FORMATS["Mono8"]), 0
    station.change(cameras=("left", "right"))
    go(page, "Set-up")
    page.get_by_label("Camera", exact=True).select_option("right")
    expect(page.locator("#loupe")).to_be_visible()
    loupe_fits = "e => e.firstChild.naturalWidth <= e.clientWidth && e.firstChild.naturalHeight <= e.clientHeight"
    assert page.locator("#loupe-area").evaluate(loupe_fits)
    assert page.locator("#loupe-area").evaluate("e => e.clientHeight") > 150
    stage = page.locator("#setup-picture").bounding_box()
    page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2)
    page.mouse.down()
    page.mouse.move(0, stage["y"] + stage["height"] / 2, steps=3)
    expect(page.locator("#setup-picture .box")).to_have_css("left", "0px")
    page.mouse.up()

    station.picture_age_s = 300
    expect(page.locator("#setup-picture")).to_contain_text("Not live: this picture is 5 min old")
    with page.expect_request(re.compile("setup.*camera=top")):
        station.change(cameras=("top",))


def test_a_trend_line_breaks_at_a_stop(page):
    trend = page.request.get(f"{page.url}api/trends?span=2m").json()
    counts = {"accept": 0, "rework": 0, "scrap": 0, "uninspected": 0}
    trend["steps"] = [{"counts": {**counts, "accept": parts}} for parts in (3, 3, 0, 0, 3, 3)]
    page.route("**/api/trends*", lambda route: route.fulfill(json=trend))
    go(page, "Trends")
    expect(page.locator("#chart-yield .line")).to_have_count(2)


def test_a_part_has_an_address_a_raw_frame_and_a_mark_that_is_not_lost(station, page):
    number = stored(station)
    page.goto(f"{station.url}#rejects?text={number}&part={number}")
    page.reload()
    expect(page.get_by_label("Part number or reason")).to_have_value(str(number))
    dialog = page.locator("#part-dialog")
    expect(dialog).to_contain_text(str(datetime.now().year))
    with page.expect_download() as download:
        dialog.get_by_role("link", name="View 1").click()
    assert download.value.path().read_bytes() == raw_path(station.journal.folder, number, 0).read_bytes()

    right = dialog.get_by_role("button", name="Right")
    for _ in range(2):
        with page.expect_response("**/review"):
            right.click()
        expect(right).to_have_attribute("aria-pressed", "true")
    assert mark_of(station, number) == "right"
    dialog.get_by_role("button", name="Remove the mark").click()
    expect(right).to_have_attribute("aria-pressed", "false")
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(f"{station.url}#rejects?text={number}")


def test_review_outlasts_a_lost_connection_and_another_reviewer(station, page):
    stored(station)
    number = station.http.get("/api/review").json()["parts"][0]["part"]
    page.route("**/api/review*", lambda route: route.abort())
    go(page, "Review")
    expect(page.locator("#review-part")).to_have_text("The station does not answer.")
    page.unroute_all()
    expect(page.locator("#review-part dd").first).to_have_text(str(number))
    set_review(station.journal.folder, number, "wrong")
    page.locator("#review-part").get_by_role("button", name="Right").click()
    expect(page.locator("#toast")).to_contain_text("Someone else")
    assert mark_of(station, number) == "wrong"


def test_a_picture_on_its_way_to_the_disk_is_awaited(station, page):
    stored(station)
    writer = psutil.Process(station.journal._pictures._child.pid)
    writer.suspend()
    try:
        number = station.give("scrap", view(0.9)).part
        wait_until(lambda: station.http.get(f"/api/parts/{number}").is_success)
        page.goto(f"{station.url}#rejects?text={number}&part={number}")
        for place in (".tile", "#part-dialog"):
            expect(page.locator(place)).to_contain_text("being saved")
    finally:
        writer.resume()
    for place in (".tile", "#part-dialog"):
        expect(page.locator(f"{place} img")).to_have_js_property("naturalWidth", 48)


def test_filters_offer_marks_coils_and_other_recipes_classes(station, page):
    other = replace(RECIPE, number=2, classes=("burr", "scratch"))
    burr = view(0.9)
    burr = replace(burr, detections=replace(burr.detections, classes=other.classes))
    with_burr, on_coil = stored(station, burr, recipe=other), stored(station, strip=StripPlace("K9", 0, 1, 500))
    set_review(station.journal.folder, on_coil, "right")
    go(page, "Rejects")
    page.get_by_label("Class of defect").select_option("burr")
    expect(page.locator(".tile b")).to_have_text([f"Part {with_burr}"])
    page.get_by_label("Class of defect").select_option("")
    page.get_by_label("Coil", exact=True).select_option("K9")
    expect(page.locator(".tile b")).to_have_text([f"Part {on_coil}"])
    page.get_by_label("Mark", exact=True).select_option("wrong")
    expect(page.locator("#gallery-note")).to_have_text("No part matches.")


def test_older_events_can_be_reached(station, page):
    for index in range(60):
        station.journal.on_event(Event("reset", f"Event {index}."))
    wait_until(lambda: "Event 59." in station.http.get("/api/events").text)
    go(page, "Station")
    page.get_by_role("button", name="Older events").click()
    expect(page.locator("#events .row > span:last-child")).to_contain_text([f"Event {59 - n}." for n in range(60)])


def test_days_and_shifts_are_the_browsers_and_so_is_the_language(browser, station):
    day = (datetime.now(timezone.utc) - timedelta(days=3)).replace(hour=0, minute=0, second=0, microsecond=0)
    # In Shanghai these are 21:59 on one day, and 00:30 and 05:59 on the next.
    for verdict, hours, minutes in (("accept", 13, 59), ("scrap", 16, 30), ("accept", 21, 59)):
        stored(station, verdict=verdict, time=day + timedelta(hours=hours, minutes=minutes))
    next_day = f"{day + timedelta(days=1):%Y-%m-%d}"
    url = station.url
    with opened(browser, url, *PANEL, locale="de-DE", timezone_id="Asia/Shanghai") as page:
        expect(page.locator("#state")).to_have_text("Bereit")
        expect(page.locator("#translation-note")).to_have_text("Von einem Sprachmodell übersetzt")
        page.goto(f"{url}#rejects?day={next_day}")
        expect(page.locator(".tile small")).to_have_text([f"{day + timedelta(days=1):%d.%m.%Y}, 00:30:00"])
        assert f"{next_day}T00:30:00" in station.http.get(page.locator("#export").get_attribute("href")).text
        go(page, "Verlauf")
        page.get_by_role("button", name="Schichten").click()
        rows = page.locator("#shifts tr", has_text=f"{day:%d.%m.%Y}")
        expect(rows).to_have_count(3)
        figures = [row.locator("td").all_text_contents()[2:7] for row in rows.all()]
        assert figures == [list("21010"), list("11000"), list("00000")]


def test_a_long_coil_can_be_zoomed_listed_and_tapped_while_it_runs(station, page):
    station.change(recipe=replace(RECIPE, endless=True))
    many = tuple(dent(index / 10) for index in range(120))
    station.give("scrap", view(), strip=StripPlace("L", 0, 500, 500, many), starts_coil=True)
    number = stored(station, strip=StripPlace("L", 500, 500, 500, (dent(750),)))
    go(page, "Coil")
    page.get_by_role("button", name="Earlier defects").click()
    expect(page.locator("#coil-defects .row")).to_have_count(121)
    strip = page.evaluate("document.querySelector('#coil-map .strip').getBoundingClientRect().toJSON()")
    x_of, y = lambda metres: strip["x"] + strip["width"] * metres / 1000, strip["y"] + strip["height"] / 2

    page.mouse.move(x_of(750) + 10, y)
    page.mouse.down()
    with page.expect_response(re.compile(r"/api/coil$")):
        station.give("accept", view(), strip=StripPlace("L", 999, 1, 500))
    page.mouse.up()
    expect(page).to_have_url(re.compile(f"part={number}$"))
    page.get_by_role("button", name="Close").click()

    page.mouse.move(x_of(600), y)
    page.mouse.down()
    page.mouse.move(x_of(900), y, steps=3)
    page.mouse.up()
    expect(page.locator("#coil-defects .row")).to_have_count(1)
    page.reload()
    expect(page.locator("#coil-map .mark")).to_have_count(1)
    page.get_by_role("button", name="Whole coil").click()
    expect(page.locator("#coil-map .mark")).to_have_count(121)

    station.change(next_coil="L")
    expect(page.locator("#coil-summary")).to_have_text("L: 0.0 m, 0 defects")
    station.give("accept", view(), strip=StripPlace("L", 0, 1, 500), starts_coil=True)
    station.change(next_coil=None)
    expect(page.locator("#coil-summary")).to_have_text("L: 1.0 m, 0 defects")
    page.get_by_label("Coil to show").select_option(index=2)
    expect(page.locator("#coil-summary")).to_have_text("L: 1,000.0 m, 121 defects")


def test_restarts_of_the_page_and_of_the_station_leave_a_true_picture(browser, tmp_path):
    earlier = CoilMap("A", tmp_path / "A_20270101T080000_part1.json", RECIPE.classes)
    earlier.add(StripPlace("A", 0, 7, 500, (dent(2),)), inspected=True)
    earlier.save()
    with serving(coil_folders=[tmp_path]) as station, beating(station):
        started_at, port = time.monotonic(), station.http.base_url.port
        station.give("scrap", view(0.9, picture=noise(width=50)), strip=StripPlace("B", 0, 1, 500, (dent(0.5),)))
        page = browser.new_page()
        page.goto(station.url)
        expect(page.locator("#live-pictures img")).to_have_js_property("naturalWidth", 50)
        page.route("**/api/live*", lambda route: route.abort())
        station.give("uninspected", strip=StripPlace("B", 1, 1, 500))
        station.give("accept", view(), strip=StripPlace("B", 2, 1, 500))
        wait_until(lambda: station.http.get("/api/coil").json()["length_m"] == 3)
        page_process(station).kill()
        wait_until(lambda: "page_restarted" in station.faults)
        running_s = time.monotonic() - started_at
        assert station.http.get("/api/status").json()["uptime_ms"] >= 1000 * running_s - 1

        with opened(browser, station.url) as other:
            other.get_by_role("button", name="Hold last reject").click()
            expect(other.locator("#verdict")).to_contain_text("Held: part 2")
            expect(other.locator("#last-rejects-list .badge")).to_have_text(["2", "1"])
            go(other, "Coil")
            expect(other.locator("#coil-summary")).to_have_text("B: 3.0 m, 1 defect")
            expect(other.locator("#coil-map .unseen")).to_have_count(1)
            other.get_by_label("Coil to show").select_option(index=2)
            expect(other.locator("#coil-summary")).to_have_text("A: 7.0 m, 1 defect")
        ending = page_process(station)
    wait_until(lambda: not _listens_on(ending, port))

    with serving(port=port) as station, beating(station):
        station.give("scrap", view(0.9, picture=noise(width=60)))
        page.unroute_all()
        expect(page.locator("#live-pictures img")).to_have_js_property("naturalWidth", 60)
    page.close()


def test_an_old_password_asks_for_a_login_and_does_not_lock_out_the_new_one(browser, tmp_path):
    (tmp_path / "password").write_text("the new one")
    with serving(password_file=tmp_path / "password") as station, beating(station):
        login = {"username": "operator", "password": "the new one"}
        with opened(browser, station.url, http_credentials=login) as page:
            expect(page.locator("#state")).to_have_text("Ready")
            old, refused = {"authorization": "Basic b3BlcmF0b3I6dGhlIG9sZCBvbmU="}, []

            def with_old_password(route):
                reply = station.http.get(route.request.url, headers={**route.request.headers, **old})
                refused.append(reply.status_code)
                route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

            page.route("**/api/**", with_old_password)
            expect(page.locator("#verdict .word")).to_have_text("Login needed")
            while len(refused) < 14:
                page.wait_for_timeout(100)
            page.unroute_all(behavior="wait")
            assert set(refused) == {401}
            assert station.http.get("/api/status", auth=tuple(login.values())).status_code == 200

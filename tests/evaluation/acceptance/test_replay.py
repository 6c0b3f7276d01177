from dataclasses import replace
from pathlib import Path

import cv2
import pytest

from edgeinspect.config.loading import load_config
from edgeinspect.core.errors import DataError, ModelError
from edgeinspect.decision.picture_checks import FROZEN
from edgeinspect.evaluation.acceptance.replay import Replay
from edgeinspect.records.journal import Journal
from edgeinspect.records.reading import Records, set_review
from edgeinspect.station import lanes
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.recipe_archive import RecipeArchive
from edgeinspect.station.station import Station
from tests.evaluation.acceptance.known import command, save
from tests.stations import BAD, fail_next_frames, running, save_parts
from tests.tiny_models import RED, blob_model, part

LENIENT = "rules: [{name: two dents, class: dent, allowed: 1}]"
STRIP = """
scale: {mm_per_pixel: 1}
strip: {moves: up}
rules: [{name: long, class: dent, min_length_mm: 60}]
"""


@pytest.fixture
def configure(model):
    def write(text="", accepted_every=1, model=model):
        records = f"records: {{accepted_every: {accepted_every}}}"
        Path("edgeinspect.yaml").write_text(f"model: {model}\nbackend: onnxruntime\n{records}\n{text}\n")
        return load_config()

    return write


def record(config, folder):
    station, journal = Station(config, [folder]), Journal(config.records, blocking=True)
    station.run([journal, RecipeArchive(config.records, lambda: station.recipe)], journal.next_part_number)
    return stored_verdicts()


def stored_verdicts():
    with Records(Path("records")) as records:
        return "".join(stored.result.verdict.value[0] for stored in records.find())


def replay(*args):
    return command("replay", *args)[1]


def assert_reproduced(config):
    """Reasons and boxes too, and from the pictures wherever there are any."""
    with Records(config.records.folder) as records:
        replayed = list(Replay(Recipe(config.recipe()), records).run(records.find()))
    assert len(replayed) == len(stored_verdicts())
    for again in replayed:
        old = again.stored.result
        assert (again.flipped, again.decision.reason) == (False, old.reason)
        assert again.from_pictures == any(again.stored.pixel_formats)
        assert [view.detections.xyxy.tobytes() for view in again.views] == [
            view.detections.xyxy.tobytes() for view in old.views
        ]


def test_the_same_recipe_reproduces_parts_with_several_views_and_faults(configure):
    folder = save(Path("parts"), a_1="g", a_2="g", b_1="g", b_2="b", c_1="x", c_2="g", d_1="g", e_1="b", f_1="g")
    (folder / "e_2.png").write_text("no picture")
    (folder / "f_2.png").write_text("no picture")
    config = configure("part: {views: 2}\nfiles: {group_by: name}")
    assert record(config, folder) == "asuusu"
    assert_reproduced(config)
    # What befell a part is not mended by another model.
    assert replay("--model", blob_model("other.onnx"))["flipped"] == 0


def test_the_same_recipe_reproduces_a_cameras_bayer_parts_and_lost_frames(configure, monkeypatch):
    monkeypatch.setattr("edgeinspect.station.capture_mode.line_triggers", lambda *_, **__: True)
    save_parts(Path("belt"), "gb")
    camera = "{emulator_images: belt, trigger: software, pixel_format: BayerRG8, window: {width: 128, height: 128}}"
    config = configure(f"camera: {camera}\npart: {{frame_timeout_ms: 20000}}")
    journal = Journal(config.records, blocking=True)
    with running(config, listeners=[journal], next_part_number=journal.next_part_number) as (station, heard):
        for number in range(1, 5):
            if number == 3:
                fail_next_frames(station)
            station.trigger()
            heard.wait_for(number)
    assert set(stored_verdicts()) == set("asu")
    assert_reproduced(config)


def test_a_missed_deadline_and_a_frozen_picture_stay_but_picture_limits_are_tried_again(configure):
    Path("limits.yaml").write_text("cameras: {any: {min_brightness: 200}}")
    config = configure("picture: {reference: limits.yaml}")
    station, journal = Station(config, [save_parts(Path("parts"), "gggg")]), Journal(config.records, blocking=True)
    keep = journal.on_result

    def as_on_a_line(result):
        (view,) = result.views
        views = {1: replace(view, fault=FROZEN), 2: replace(view, fault="not inspected in time", stats=None)}
        keep(replace(result, views=(views.get(result.part, view),), fault="late" if result.part == 3 else None))

    journal.on_result = as_on_a_line
    station.run([journal], journal.next_part_number)
    configure()
    report = replay()
    assert (report["from_pictures"], [flip["part"] for flip in report["flips"]]) == (4, [4])


def test_a_strips_defects_are_joined_again_with_the_new_model(configure):
    Path("strip").mkdir()
    for number, blobs in enumerate([[(40, 88, 60, 128)], [(40, 0, 60, 40)], [], [(40, 88, 60, 128)]]):
        cv2.imwrite(f"strip/{number}.png", part(*blobs, seed=number))
    swapped = configure(STRIP, model=blob_model("swapped.onnx", ("rust", "dent"), min_scores={"rust": 0.99}))
    assert record(swapped, Path("strip")) == "aaaa"
    config = configure(STRIP)
    assert [(flip["part"], flip["after"]["verdict"]) for flip in replay()["flips"]] == [(2, "scrap")]
    Path("records").rename("earlier")
    assert record(config, Path("strip")) == "asaa"
    assert_reproduced(config)


def test_each_flip_is_shown_and_held_against_its_review(configure, cli):
    record(configure(), save_parts(Path("parts"), "gbbb"))
    set_review(Path("records"), 2, "wrong")
    set_review(Path("records"), 3, "right")
    configure(LENIENT)
    done = cli("replay", "--save", "flips")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 3)
    assert "parts/part2.png  scrap (dent: 1 found, 0 allowed) -> accept" in done.stdout
    assert "3 of 4 verdicts flip: 3 scrap to accept" in done.stderr
    assert len(list(Path("flips").glob("*.jpg"))) == 3
    assert replay("--reviewed")["reviewed"] == {"now right": 1, "now wrong": 1}
    with pytest.raises(DataError, match="No part of recipe 7"):
        replay("--stored-recipe", "7")


def test_parts_without_pictures_are_judged_only_where_their_detections_suffice(configure):
    Path("parts").mkdir()
    for number, blobs in enumerate([[], [BAD], [(*BAD, RED)]]):
        cv2.imwrite(f"parts/{number}.png", part(*blobs))
    assert record(configure(LENIENT, accepted_every=0), Path("parts")) == "aas"

    configure("", accepted_every=0)
    stricter_rules = replay()
    assert (stricter_rules["from_detections"], stricter_rules["changes"]) == (2, {"accept to scrap": 1})
    assert replay("--min-score", "0.99")["changes"] == {"scrap to accept": 1}
    for change in (("--min-score", "0.1"), ("--iou", "0.1"), ("--tile",), ("--model", blob_model("other.onnx"))):
        report = replay(*change)
        assert (report["replayed"], report["left_out"]) == (1, {"accept": 2})


def test_a_recipe_that_fails_its_golden_set_is_refused(configure):
    record(configure(), save_parts(Path("parts"), "b"))
    configure(f"{LENIENT}\nself_test: {{bad: parts}}")
    with pytest.raises(ModelError, match="known-bad"):
        replay()


def test_parts_that_are_replayed_in_lanes_keep_their_order_and_results(configure, monkeypatch):
    config = configure()
    assert record(config, save_parts(Path("parts"), "ggbgxgbg")) == "aasauasa"
    monkeypatch.setattr(lanes, "FEWEST_PARTS", 2)
    monkeypatch.setattr(lanes, "usable_cores", lambda: 2)
    assert_reproduced(config)

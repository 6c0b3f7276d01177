"""Values on their way from a picture to the JSON, the records, the CSV, replay and the acceptance report."""

import csv
import io
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgeinspect.app.known_parts import KnownParts
from edgeinspect.app.validation import validate
from edgeinspect.config.loading import default_config
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.verdicts import Verdict, WorstDefect
from edgeinspect.evaluation.acceptance.replay import Replay
from edgeinspect.records.export import csv_chunks
from edgeinspect.records.journal import Journal
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records
from edgeinspect.station.recipe import Recipe
from tests.gauged_parts import disc, judged, label, photograph
from tests.ports import free_port
from tests.stations import running, wait_until
from tests.tiny_models import RED, blob_model, part

AWKWARD = "=1+1,\"%_' <b>é"
KEYS = {
    "model": "none",
    "scale": {"mm_per_pixel": 0.1},
    "zones": {"bore": [10, 10, 190, 190], "label": [210, 10, 390, 190]},
    "measures": [{"name": "bore", "kind": "diameter", "zone": "bore", "min_mm": 11.8, "max_mm": 12.2}],
    "codes": [{"name": "serial", "zone": "label"}],
}


def save(path, bore_mm, text, seed=0):
    path.parent.mkdir(exist_ok=True)
    bore = photograph(disc(100 + 100j, bore_mm * 10), noise=4, seed=seed)
    cv2.imwrite(str(path), np.hstack([bore, label((text, "DataMatrix", 4, (100, 100)))]))


def with_limit(max_mm, **keys):
    return KEYS | {"measures": [KEYS["measures"][0] | {"max_mm": max_mm} | keys]}


def test_a_run_on_files_is_recorded_found_exported_and_replayed(cli, tmp_path):
    for number, (bore_mm, text) in enumerate([(12, "000123"), (12.1, AWKWARD), (12.4, "0001234")]):
        save(tmp_path / f"parts/{number}.png", bore_mm, text)
    (tmp_path / "edgeinspect.yaml").write_text(json.dumps(KEYS | {"records": {"folder": "records"}}))
    ran = cli("run", "parts", "--json", "--save", "drawn")
    parts = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [each["verdict"] for each in parts] == ["accept", "accept", "scrap"], ran.stderr
    assert "leaked" not in ran.stderr
    assert parts[1]["values"] == {"bore": pytest.approx(12.1, abs=0.01), "serial": AWKWARD}
    drawn = cv2.imread(str(min((tmp_path / "drawn").glob("*.jpg")))).astype(int)
    assert (drawn[100, 158:163, 0] - drawn[100, 158:163, 2]).max() > 20, "the circle is drawn in colour"

    rows = list(csv.DictReader(io.StringIO(cli("records", "--csv").stdout)))
    assert [float(row["bore"]) for row in rows] == [each["values"]["bore"] for each in parts]
    assert [row["serial"] for row in rows] == ["000123", f"'{AWKWARD}", "0001234"]

    with Records(tmp_path / "records") as records:
        for query, found in [
            (Query(serial="000123"), [1]),
            (Query(number="000123"), [1]),
            (Query(serial=AWKWARD), [2]),
            (Query(serial="%"), []),
            (Query(text="0123"), [1, 3]),
            (Query(text="%_'"), [2]),
        ]:
            assert [stored.row.part for stored in records.find(query)] == found

        def replayed(keys):
            without_pictures = [replace(each, row=each.row._replace(pictured=False)) for each in records.find()]
            replay = Replay(Recipe(default_config(**keys).recipe()), records)
            return [each.decision.verdict.value for each in replay.run(without_pictures)]

        assert replayed(with_limit(12.05)) == ["accept", "scrap", "scrap"]
        assert replayed(with_limit(12.5)) == ["accept"] * 3
        assert replayed(with_limit(12.5, pick="inner")) == [], "stored values cannot tell what another search finds"


def test_the_plcs_texts_go_with_their_own_part(tmp_path):
    save(tmp_path / "parts/0.png", 12, "SN-1")
    config = default_config(
        **KEYS | {"codes": [{"name": "plc_serial", "zone": "label", "match_plc": True}]},
        camera={"emulator_images": tmp_path / "parts", "trigger": "software"},
        line={"simulation": True, "modbus": {"port": free_port()}},
    )
    journal = Journal(RecordsConfig(folder=tmp_path / "records"))
    with running(config, listeners=[journal], next_part_number=journal.next_part_number) as (station, heard):
        wait_until(lambda: station.status().ready)
        for count, expected_text in enumerate(["SN-1", "SN-2", None], 1):
            station.trigger(count, serial=f"-body {count}", expected_text=expected_text)
            heard.wait_for(count)
    assert heard.verdicts == "asu"
    with Records(tmp_path / "records") as records:
        (stored,) = records.find(Query(serial="-body 2"))
        assert (stored.result.serial, stored.to_json()["expected_text"]) == ("-body 2", "SN-2")
        (row,) = csv.DictReader(io.StringIO("".join(csv_chunks([stored], values=records.value_names()))))
        assert (row["plc_serial"], row["value:plc_serial"]) == ("'-body 2", "SN-1")
        assert not any(each.flipped for each in Replay(Recipe(config.recipe()), records).run(records.find()))


def test_validate_gives_each_measures_repeatability(tmp_path):
    wobbles = (-0.05, 0, 0.05)  # Their standard deviation is 0.05.
    for name, bore_mm in (("good/a", 11.9), ("good/b", 12.1), ("bad/c", 12.5)):
        for shot, wobble in enumerate(wobbles):
            save(tmp_path / f"{name}_{shot}.png", bore_mm + wobble, "SN-1", seed=shot)
    config = default_config(**KEYS, acceptance={"repeats": "name"})
    validation = validate(config, KnownParts([tmp_path / "good"], [tmp_path / "bad"]))
    study = validation.results.to_json()["measures"]["bore"]
    assert (study["readings"], study["missed"]) == (9, 0)
    assert (study["repeatability"], study["share_of_tolerance"]) == pytest.approx((0.05, 0.75), rel=0.1)
    assert any("scatter of 'bore'" in caution for caution in validation.cautions)
    validation.save(tmp_path / "report.html")
    assert f"{study['repeatability']:.2g} mm" in (tmp_path / "report.html").read_text()


def test_the_worst_defect_is_the_largest_of_those_that_decide(tmp_path):
    rules = [
        {"name": "dents", "class": "dent", "min_length_mm": 4},
        {"name": "rust", "class": "rust", "verdict": "rework", "route": "polish"},
    ]
    model = blob_model(tmp_path / "blob.onnx", ("dent", "rust"), size=(128, 128))
    config = default_config(model=model, backend="onnxruntime", scale={"mm_per_pixel": 0.5}, rules=rules)
    recipe, rust = Recipe(config.recipe()), (80, 80, 108, 108, RED)

    def worst(*blobs):
        decision = judged(recipe, part(*blobs))[1]
        return decision.verdict, decision.worst_defect and replace(decision.worst_defect, score=1)

    dent = WorstDefect("dent", 1, 0, (60, 10, 80, 20), length_mm=10, width_mm=5, x_mm=35, y_mm=7.5)
    assert worst((10, 10, 20, 20), (60, 10, 80, 20), rust) == (Verdict.SCRAP, dent)
    assert worst((10, 10, 14, 14), rust)[1].label == "rust"
    assert worst() == (Verdict.ACCEPT, None)


PLATE_RECIPE = """\
model: none                                    # a recipe of other tools alone
scale: {mm_per_pixel: 0.1}
locate: {picture: master.png, zone: plate}     # zones are in this picture's pixels, and follow the part
zones: {plate: [360, 280, 920, 680], bore: [430, 350, 610, 530], label: [700, 330, 860, 490]}
measures: [{name: bore, kind: diameter, zone: bore, min_mm: 11.8, max_mm: 12.2}]
codes: [{name: serial, zone: label}]           # required unless it says otherwise
"""


def test_a_recipe_of_tools_alone_runs_as_it_is_typed(cli, tmp_path):
    def plate(name, degrees=0, bore_px=120, text="SN-000017"):
        scene = np.full((960, 1280), 50, np.uint8)
        scene[300:660, 380:900] = 200
        scene[340:540, 420:620] = photograph(disc(100 + 100j, bore_px), levels=(200, 50), noise=0)
        if text:
            scene[330:490, 700:860] = label((text, "DataMatrix", 6, (80, 80)), size=(160, 160), noise=0)
        turn = cv2.getRotationMatrix2D((620, 470), degrees, 1)
        turned = cv2.GaussianBlur(cv2.warpAffine(scene, turn, (1280, 960), borderValue=50), (0, 0), 0.8)
        cv2.imwrite(str(tmp_path / name), np.uint8(turned + np.random.default_rng(0).normal(0, 2, turned.shape)))

    (tmp_path / "edgeinspect.yaml").write_text(PLATE_RECIPE)
    (tmp_path / "parts").mkdir()
    plate("master.png")
    plate("parts/1.png")
    plate("parts/2.png", 143, text="SN-004711")
    plate("parts/3.png", -60, bore_px=124)
    plate("parts/4.png", 20, text="")
    cv2.imwrite(str(tmp_path / "parts/5.png"), photograph(disc(0, 0), levels=(50, 50)))
    parts = [json.loads(line) for line in cli("run", "parts", "--json").stdout.splitlines()]
    assert [each["verdict"] for each in parts] == ["accept", "accept", "scrap", "uninspected", "uninspected"]
    assert parts[1]["values"] == {"bore": pytest.approx(12, abs=0.02), "serial": "SN-004711"}

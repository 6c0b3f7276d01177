import json
from datetime import datetime, timezone

import cv2
import pytest

from edgeinspect.config.loading import default_config, load_config
from edgeinspect.core.errors import ConfigError, ImageError, SettingError
from edgeinspect.core.findings import Findings, Pose, ValueInfo
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import Decision, PartResult, Verdict
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records
from edgeinspect.records.rows import StoredPart, recipe_from_text, recipe_text, to_row
from edgeinspect.station import recipe as recipe_module
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.self_test import self_test
from edgeinspect.tools import build_tools
from edgeinspect.tools.tool import Tool
from tests.stations import save_parts
from tests.tiny_models import RED, blob_model, part

DENT = (90, 20, 110, 36)
QUARTER_TURN = Pose(64, 64, 90, 64, 64)


class Gives(Tool):
    name = "gives"
    values = (ValueInfo("bore", unit="mm", low=11.8, high=12.2), ValueInfo("serial", is_text=True))

    def __init__(self, *findings, outcomes=()):
        self.findings, self.outcomes = findings, outcomes

    def inspect(self, views):
        found = [self.findings[int(view.source)] for view in views]
        if None in found:
            raise ImageError("unreadable")
        return found

    def judge(self, views):
        return self.outcomes


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return blob_model(tmp_path_factory.mktemp("model") / "blob.onnx", ("dent", "rust"))


@pytest.fixture
def after(model, monkeypatch):
    """Makes a recipe in which a made-up tool runs before the model."""

    def make(tool, **keys):
        monkeypatch.setattr(
            recipe_module, "build_tools", lambda setup: [tool, *(build_tools(setup) if setup.config.model else ())]
        )
        return Recipe(default_config(**{"model": model, "backend": "onnxruntime", "threads": 1, **keys}).recipe())

    return make


def judged(recipe, *pictures):
    bgr = PIXEL_FORMATS["BGR8"]
    views = recipe.inspect([Frame(str(index), 0, Picture(each, bgr)) for index, each in enumerate(pictures)])
    return views, recipe.decide(views)


@pytest.mark.parametrize(("pose", "verdict"), [(None, "accept"), (QUARTER_TURN, "scrap")])
def test_a_zone_follows_the_pose(after, pose, verdict):
    rules = [{"name": "top left", "class": ["dent", "rust"], "zone": "corner"}]
    recipe = after(Gives(Findings(pose=pose)), zones={"corner": [10, 10, 50, 50]}, rules=rules)
    assert judged(recipe, part(DENT))[1].verdict == verdict


@pytest.mark.parametrize(
    ("region", "pose", "verdict"),
    [
        ({"masks": [[10, 10, 50, 50]]}, None, "scrap"),
        ({"masks": [[10, 10, 50, 50]]}, QUARTER_TURN, "accept"),
        ({"crop": [0, 0, 64, 64]}, None, "accept"),
        ({"crop": [0, 0, 64, 64]}, QUARTER_TURN, "scrap"),
        ({"crop": [0, 0, 64, 64]}, Pose(-20, 0), "uninspected"),
    ],
)
def test_a_region_follows_the_pose(after, region, pose, verdict):
    assert judged(after(Gives(Findings(pose=pose)), region=region), part(DENT))[1].verdict == verdict


@pytest.mark.parametrize(("keep_going", "verdict"), [(False, "uninspected"), (True, "scrap")])
def test_a_fault_stops_later_tools_unless_it_says_otherwise(after, keep_going, verdict):
    decision = judged(after(Gives(Findings(fault="part not found", keep_going=keep_going))), part(DENT))[1]
    assert decision.verdict == verdict and "part not found" in decision.reason


def test_an_error_on_one_view_leaves_the_others_inspected(after):
    views, decision = judged(after(Gives(None, Findings())), part(), part(DENT))
    assert [view.fault for view in views] == ["unreadable", None] and decision.verdict == "scrap"


@pytest.mark.parametrize(
    ("outcomes", "blobs", "expected"),
    [
        ([("scrap", "too wide")], [], ("scrap", "too wide", None)),
        ([("uninspected", "no code")], [DENT], ("uninspected", "no code", None)),
        ([("uninspected", "no code"), ("scrap", "too wide")], [], ("scrap", "too wide; also, no code", None)),
        ([("rework", "too narrow", "drill")], [DENT], ("rework", "too narrow", "drill")),
        ([("rework", "dull", "polish")], [DENT], ("rework", "dents: 1 found, 0 allowed; dull", "polish")),
    ],
)
def test_the_severest_outcome_of_tools_and_rules_wins(after, outcomes, blobs, expected):
    tool = Gives(Findings(), outcomes=[Decision(Verdict(verdict), *rest) for verdict, *rest in outcomes])
    rules = [{"name": "dents", "class": "dent", "verdict": "rework", "route": "polish"}]
    assert judged(after(tool, rules=rules, routes=["polish", "drill"]), part(*blobs))[1] == Decision(*expected)


def test_values_reach_the_json_and_the_records_without_a_model(after):
    marks = {"bore": ((1.0, 2.0), (3.0, 4.0))}
    second = Findings(pose=QUARTER_TURN, values={"bore": 12.4, "serial": "SN-17"}, marks=marks)
    recipe = after(Gives(Findings(values={"bore": 12.0, "serial": None}), second), model="none")
    views, decision = judged(recipe, part(), part())
    result = PartResult(1, decision.verdict, None, "", tuple(views), recipe.info, datetime.now(timezone.utc), 0, 0)
    assert result.to_json()["values"] == {"bore": 12.4, "serial": "SN-17"}
    assert (recipe.info.model, set(recipe.stages_ms)) == ("none", {"check", "gives"})
    stored = StoredPart(to_row(result, "here"), recipe_from_text(recipe_text(recipe.info)), None, 0).result
    assert (stored.values, stored.views[1].pose, stored.views[1].marks) == (result.values, QUARTER_TURN, marks)


def test_a_recipe_with_no_tool_at_all_is_refused():
    with pytest.raises(SettingError, match="no model and no other tool"):
        Recipe(default_config(model="none").recipe())


def test_two_models_share_one_list_of_classes_and_rules(model, tmp_path):
    config = tmp_path / "station.yaml"
    config.write_text(
        f"backend: onnxruntime\nmodels: [{model}, {{path: {model}, prefix: left_, region: {{crop: [0, 0, 64, 64]}}}}]\n"
        "rules: [{name: harmless, class: [dent, rust, left_dent], verdict: accept}]"
    )
    recipe = Recipe(load_config(config).recipe())
    assert recipe.info.classes == ("dent", "rust", "left_dent", "left_rust")
    assert judged(recipe, part((*DENT, RED)))[1].verdict == "accept"
    (view,), decision = judged(recipe, part((20, 20, 36, 36, RED)))
    assert sorted(view.detections.labels) == ["left_rust", "rust"] and decision.verdict == "scrap"


def test_a_recipes_own_models_replace_those_at_the_top():
    recipes = [{"number": 1}, {"number": 2, "model": "c.onnx"}, {"number": 3, "model": "none"}]
    config = default_config(models=["a.onnx", "b.onnx"], recipes=recipes)
    assert [[model.path.stem for model in each.model_list] for each in config.recipes] == [["a", "b"], ["c"], []]


def test_two_models_run_are_recorded_and_can_be_gone_back_to(model, tmp_path, cli):
    outlining = blob_model(tmp_path / "map.onnx", ("stain",), head="map")
    settings = "backend: onnxruntime\nrecords: {folder: records}\n"
    (tmp_path / "edgeinspect.yaml").write_text(f"{settings}models: [{model}, {outlining}]")
    save_parts(tmp_path / "parts", "gb")
    good, bad = map(json.loads, cli("run", "parts", "--json").stdout.splitlines())
    assert (good["verdict"], bad["verdict"]) == ("accept", "scrap")
    assert 0 < good["views"][0]["score"] < 0.01 and bad["views"][0]["score"] > 0.99
    found = bad["views"][0]["detections"]
    assert [(each["label"], "outline" in each) for each in found] == [("stain", True), ("dent", False)]
    with Records(tmp_path / "records") as records:
        stored = {each.row.part: each.to_json()["views"][0] for each in records.find(Query())}
    assert stored[2]["detections"] == found and stored[1]["score"] == good["views"][0]["score"]
    outlining.unlink()
    (tmp_path / "edgeinspect.yaml").write_text(f"{settings}as_run: '{bad['recipe']['checksum'][:8]}'")
    assert Recipe(load_config(tmp_path / "edgeinspect.yaml").recipe()).info.checksum == bad["recipe"]["checksum"]


def test_two_models_may_not_share_a_class_name(model):
    with pytest.raises(SettingError, match="two models have the class 'dent'"):
        Recipe(default_config(models=[model, model], backend="onnxruntime").recipe())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "a.onnx", "models": ["b.onnx"]}, "either `model` or `models`"),
        ({"model": "none", "models": ["b.onnx"]}, "either `model` or `models`"),
        ({"model": ["a.onnx", "b.onnx"]}, "under `models`"),
        ({"model": "none", "rules": [{"name": "any"}]}, "has no model"),
    ],
)
def test_models_that_are_named_wrongly_are_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        default_config(**keys)


def test_a_rule_is_held_to_its_own_model_s_region(model):
    def recipe(own, **keys):
        rules = [{"name": "corner", "class": "dent", "zone": "corner"}]
        given = {"backend": "onnxruntime", "threads": 1, "zones": {"corner": [80, 10, 120, 50]}, "rules": rules, **keys}
        return Recipe(default_config(models=[{"path": model, "region": own}], **given).recipe())

    with pytest.raises(SettingError, match="can never fire"):
        recipe({"crop": [0, 0, 64, 64]})
    assert judged(recipe({"crop": [64, 0, 128, 64]}, region={"crop": [0, 0, 64, 64]}), part(DENT))[1].verdict == "scrap"


@pytest.mark.parametrize("fault", [None, "blind"])
def test_a_known_bad_part_that_another_tool_rejects_does_not_prove_the_model(tmp_path, fault):
    model = blob_model(tmp_path / "bare.onnx", samples=False, fault=fault)
    cv2.imwrite(str(tmp_path / "bad.png"), part(DENT))
    measures = [{"name": "shade", "kind": "brightness", "zone": "all", "max": 1}]
    keys = {"zones": {"all": [0, 0, 64, 64]}, "measures": measures, "self_test": {"bad": tmp_path / "bad.png"}}
    recipe = Recipe(default_config(model=model, backend="onnxruntime", threads=1, **keys).recipe())
    assert self_test(recipe) is (fault is None)

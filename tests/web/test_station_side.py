"""What a real station tells the page about its recipes and cameras."""

import pytest

from edgeinspect.config.loading import default_config
from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.station.recipe import Recipe
from edgeinspect.web.messages import PartSummary
from tests.decision.test_judge import judge, view
from tests.line.stand_in import result
from tests.records import made_parts
from tests.stations import running, save_parts
from tests.tiny_models import blob_model


def test_a_refused_camera_setting_is_not_a_lost_camera_and_leaves_no_way_back(tmp_path):
    config = default_config(
        model=blob_model(tmp_path / "blob.onnx"),
        backend="onnxruntime",
        threads=1,
        camera={"emulator_images": save_parts(tmp_path / "served", "g"), "rate_hz": 5, "exposure_us": 100},
        part={"frame_timeout_ms": 20_000},
        recipes=[{"number": 1}, {"number": 2, "camera": {"exposure_us": 1}}, {"number": 3}],
    )
    with running(config) as (station, heard):
        with pytest.raises(EdgeInspectError, match="refuses ExposureTime"):
            station.request_recipe(2).result(60)
        heard.wait_for(len(heard.results) + 2)
        station.request_recipe(1).result(60)
        assert station.status().previous_recipe is None
        station.request_recipe(3).result(60)
        assert station.status().previous_recipe.number == 1
    assert not [event.message for event in heard.events if event.details.get("code") == "camera_lost"]


@pytest.mark.parametrize(
    ("cameras", "name"),
    [(("top", "side"), "side"), (("side", "top", "side"), "side, view 2"), (("top", "top"), "view 2")],
)
def test_a_fault_names_its_camera_where_there_are_several(cameras, name):
    views = [*(view(camera=camera) for camera in cameras[:-1]), view(camera=cameras[-1], fault="too dark")]
    assert judge().decide(views).reason == f"{name}: too dark"


def test_a_required_class_is_not_counted_among_the_defects(tmp_path):
    model = blob_model(tmp_path / "m.onnx", made_parts.RECIPE.classes)
    rules = [{"name": "marks", "class": "scratch", "exactly": 1}]
    views = made_parts.view(0.9), made_parts.view(0.9, label="scratch")
    with Recipe(default_config(model=model, backend="onnxruntime", rules=rules).recipe()) as recipe:
        assert PartSummary.of(result("scrap", 1, recipe=recipe.info, views=views)).labels == ["dent"]

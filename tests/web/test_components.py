from edgeinspect.config.loading import default_config
from edgeinspect.station.recipe import Recipe
from edgeinspect.web.messages import PartSummary
from tests.line.stand_in import result
from tests.records.made_parts import RECIPE, view
from tests.tiny_models import blob_model


def test_a_required_class_is_not_counted_among_the_defects(tmp_path):
    rules = [{"name": "marks", "class": "scratch", "exactly": 1}]
    config = default_config(model=blob_model(tmp_path / "m.onnx", RECIPE.classes), backend="onnxruntime", rules=rules)
    views = view(0.9), view(0.9, label="scratch")
    assert PartSummary.of(result("scrap", 1, recipe=Recipe(config.recipe()).info, views=views)).labels == ["dent"]

"""An edit changes what was asked for, and nothing else in the file."""

from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import edgeinspect.config
from edgeinspect.config.editing import ConfigDocument
from edgeinspect.config.loading import config_from_text
from edgeinspect.core.errors import ConfigError

PATH = Path("edgeinspect.yaml")
TYPED = """\
# Line 3
station: 010   # not a number
records: null
page:
    shifts: {Early: 06:00, Off: 14:00}
min_score: 0.50  # agreed with quality
iou: .45

# The camera
camera:
    device: 'basler0'  # the top one
    exposure_us: 500

    # gain_db: 3
# Rules
rules:
- name: dent   # the usual
  class: dent
  verdict: scrap
# The end
"""
SHARED = """\
model: a.onnx  # for all
camera: {device: basler0, exposure_us: 500}
region: {crop: [0, 0, 90, 90], masks: [[1, 1, 2, 2]]}
recipes:
  - number: 1  # caps
  - number: 2
    min_score: 0.3
"""


def edited(text, number=1, **changes):
    document = ConfigDocument(text, PATH)
    document.change(number, changes)
    return document.text


def comments(text):
    return [line.strip() for line in text.splitlines() if line.lstrip().startswith("#")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_value_changes_and_every_other_character_stays(newline):
    text = TYPED.replace("\n", newline)
    assert edited(text) == text
    camera = {"device": "basler0", "exposure_us": 700}
    assert edited(text, min_score=0.25, camera=camera) == text.replace("0.50", "0.25").replace("500", "700")


@pytest.mark.parametrize("key", ["iou", "camera", "rules"])
def test_the_comments_after_a_removed_key_stay(key):
    text = edited(TYPED, **{key: None})
    assert comments(text) == comments(TYPED) and key not in ConfigDocument(text, PATH).values


def test_the_template_keeps_its_comments_and_its_sections():
    template = Path(edgeinspect.config.__file__).with_name("template.yaml").read_text()
    template = template.replace("$model", "# model: x").replace("$camera", "basler0")
    text = edited(template, model="m.onnx", camera={"device": "basler0", "gain_db": 2}, part={"views": 2})
    recipe = config_from_text(text, PATH).recipe()
    assert (recipe.model.name, recipe.cameras[0].gain_db, recipe.part.views) == ("m.onnx", 2, 2)
    assert comments(text) == comments(template) and text.index("\n  gain_db") < text.index("---- Parts")


@pytest.mark.parametrize(
    "changes",
    [
        {"region": None},
        {"region": {"crop": [0, 0, 50, 50]}},
        {"model": "b.onnx"},
        {"model": None},
        {"models": ["a.onnx", "b.onnx"]},
        {"cameras": [{"device": "basler1"}, {"device": "basler2"}]},
    ],
)
@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_edit_of_a_shared_key_leaves_the_other_recipes_as_they_were(changes, number):
    changes = {"camera": {"device": "basler0", "exposure_us": 9}} | changes if "cameras" not in changes else changes
    text = edited(SHARED, number, **changes)
    old, new = config_from_text(SHARED, PATH), config_from_text(text, PATH)
    assert all(new.recipe(other) == old.recipe(other) for other in {1, 2} - {number})
    assert {key: ConfigDocument(text, PATH).recipe_values(number).get(key) for key in changes} == changes


def test_a_second_recipe_takes_nothing_from_the_first():
    text = edited(TYPED, 7, name="lid", model="lid.onnx")
    config = config_from_text(text, PATH)
    assert config.recipe(1).model_dump() == config_from_text(TYPED, PATH).recipe().model_dump()
    assert (config.recipe(7).rules, config.start_recipe, config.name, config.records) == ((), 1, "010", None)
    assert sorted(comments(text)) == sorted(comments(TYPED)) and "# agreed with quality" in text


def test_an_anchor_never_carries_an_edit_to_another_recipe():
    text = "recipes:\n  - {number: 1, region: &r {crop: [0, 0, 90, 90]}}\n  - {number: 2, region: *r}\n"
    config = config_from_text(edited(text, region={"crop": [0, 0, 50, 50]}), PATH)
    assert config.recipe(2) == config_from_text(text, PATH).recipe(2) != config.recipe(1)
    with pytest.raises(ConfigError, match="anchors"):
        edited("recipes:\n  - &first {number: 1, iou: 0.5}\n  - {<<: *first, number: 2}\n", iou=0.4)


TEXTS = st.text(max_size=12) | st.sampled_from(["null", "010", "1.5", "a: b", "# c", "~", "<<", "true", "a\n# b"])
VALUES = st.recursive(
    TEXTS | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
@given(VALUES, VALUES)
def test_any_value_is_read_back_as_it_was_given(first, second):
    text = edited(edited(TYPED, zones=first), zones=second)
    assert ConfigDocument(text, PATH).values == ConfigDocument(TYPED, PATH).values | {"zones": second}

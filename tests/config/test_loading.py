import contextlib
import errno
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.loading import load_config
from edgeinspect.core.errors import ConfigError

CLEAN = """\
model: models/a.onnx
min_score: {dent: 0.4}
camera:
  exposure_us: 2000
  features: {GainAuto: Off}
rules:
  - name: Beule groß
    class: [dent, no]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "station.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "station.yaml")

    return load


def test_paths_are_relative_to_the_file_and_words_stay_words(load, tmp_path):
    recipe = load(CLEAN).recipe()
    assert recipe.model == tmp_path / "models/a.onnx"
    assert recipe.cameras[0].features == {"GainAuto": "Off"}
    assert recipe.rules[0].classes == ("dent", "no")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("models/", "models\\"), "utf-8"),
        (CLEAN.replace("2000", "2e3").replace("0.4", '".4"'), "utf-8"),
        (CLEAN.replace("2000", "02000"), "utf-8"),
        (f"---\n{CLEAN}part:\n  # views: 2\niou:\n", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(load, text, encoding):
    assert load(text, encoding).recipe() == load(CLEAN).recipe()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nmodle: a.onnx", "line 2: modle: unknown key. Did you mean 'model'?"),
        ("recrods:", "line 1: recrods: unknown key. Did you mean 'records'?"),
        ("camera:\n\n  exposure: 5", "line 3: camera.exposure: unknown key. Did you mean 'exposure_us'?"),
        ("iou: 0,5", "line 1: iou: '0,5' cannot be read as a number"),
        ("min_score: 40", "line 1: min_score: must be less than or equal to 1"),
        ("min_score:\n  dent: 40", "line 2: min_score.dent: must be less than or equal to 1"),
        ("iou: true", "line 1: iou: expected a number"),
        ("iou: 0.5\niou: 0.6", "line 2: 'iou' is already set on line 1"),
        ("camera:\n\texposure_us: 5", "line 2: YAML does not allow a tab"),
        ('model: "C:\\models\\a.onnx"', "backslash"),
        ("name:\xa0a\niou: 1", "no-break space"),
        ("model:a.onnx", "space after the colon"),
        ("version: 2", "needs an upgrade"),
        ("camera: usb0", "names no camera"),
        ("rules:\n  - class: dent", "line 2: rules.name: this key is required"),
        ("rules:\n  - name: a\n    min_length_mm: 5", "line 3: rules.min_length_mm: millimetres need a scale"),
        ("rules:\n  - name: a\n    verdict: rework", "line 3: rules.verdict: rework needs a `route`"),
        ("rules:\n  - name: a\n    route: b", "line 3: rules.route: a route needs `verdict: rework`"),
        ("rules:\n  - {name: a, min_area_mm2: 5, max_area_mm2: 4}", "line 2: rules.max_area_mm2: no defect"),
        ("zones: {weld: [0, 0, 5, 5]}\nrules:\n  - {name: a, zone: wled}", "line 3: rules.zone: there is no zone"),
        ("rules:\n  - {name: a, verdict: accept}", "names its harmless classes"),
        ("recipes:\n  - number: 1\n  - number: 1", "line 3: recipes.number: two recipes have the number 1"),
        ("recipes:\n  - number: 1\n  - number: 2\n    iou: 7", "line 4: recipes.iou"),
        ("camera:\nrecipes:\n  - number: 1\n  - {number: 2, camera: {gain_db: 3}}", "line 3: recipes: another recipe"),
        ("a: " + "[" * 5000, "limit of 32 levels"),
        ("a: &a [*a]", "limit of 32 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "50000 values"),
        ("#" * 1_000_001, "limit of 1000 kB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert message in str(refusal.value)


def test_a_legacy_encoding_is_named(load):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load(CLEAN, "cp1252")


def test_recipes_are_laid_over_the_top_of_the_file(load):
    config = load(
        "camera: {exposure_us: 100, gain_db: 2}\ntile: true\nstart_recipe: 7\n"
        "recipes:\n  - {number: 3}\n  - {number: 7, tile: false, camera: {exposure_us: 900}}"
    )
    assert (config.recipe().cameras[0].exposure_us, config.recipe().cameras[0].gain_db) == (900, 2)
    assert (config.recipe().tile, bool(config.recipe(3).tile)) == (False, True)


def test_a_recipes_camera_settings_keep_the_device_that_the_top_names_in_short(load):
    config = load("camera: basler:123\nrecipes:\n  - {number: 1, camera: {gain_db: 2}}")
    assert config.recipe().cameras[0].device == "basler:123"
    config = load("camera: {gain_db: 2}\nrecipes:\n  - {number: 1, camera: 'basler:123'}")
    assert config.recipe().cameras[0].gain_db == 2


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("[[0, 0], [90, 0], [0, 90], [90, 90]]", "sides cross"),
        ("[0.1, 0.1, 0.9, 0.9]", "in pixels"),
        ("[[0, 0], [5, 5], [9, 9]]", "next to nothing"),
    ],
)
def test_a_zone_that_would_let_defects_through_is_refused(load, shape, message):
    with pytest.raises(ConfigError, match=f"line 2: zones.weld: .*{message}"):
        load(f"zones:\n  weld: {shape}")
    assert load("zones: {weld: [[0, 0], [90, 0], [90, 90], [40, 10], [0, 90], [0, 0]]}").recipe().zones


def test_a_heading_alone_switches_a_section_on(load):
    assert load("records:").records is not None
    assert load("records: false").records is load("records: null").records is load("").records is None


def test_the_working_folders_config_is_found(tmp_path, monkeypatch):
    (tmp_path / "edgeinspect.yaml").write_text("station: press 4")
    monkeypatch.chdir(tmp_path)
    assert load_config().name == "press 4"


def test_the_services_closed_folder_does_not_stop_another_user(tmp_path, monkeypatch):
    def stat(path, stat=os.stat, **options):
        if str(path).startswith("/etc/edgeinspect/"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return stat(path, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "stat", stat)
    assert load_config().path is None


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_the_example_configs_load(path):
    assert load_config(path).recipe().model.suffix == ".onnx"


PIECES = ["model", "camera", "cameras", "rules", "recipes", "zones", "tile", "line", "name", "number", "class", "a"]
PIECES += [": ", ":", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "1", "~", "true", "&a ", "*a", "<<", "!!int ", "? "]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_loads_or_gets_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_text(text)
    with contextlib.suppress(ConfigError):
        assert load_config(path).recipes

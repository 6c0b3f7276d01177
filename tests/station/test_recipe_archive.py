import json
import os
import shutil
from pathlib import Path

import pytest

from edgeinspect.config.loading import load_config
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Event
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.recipe_archive import RecipeArchive
from tests.stations import save_parts
from tests.tiny_models import blob_model

RECIPE = """
backend: onnxruntime
model: model.onnx
records:
camera: {name: top, exposure_us: 900, region: {crop: [0, 0, 120, 120], masks: [[0, 0, 9, 9]]}}
picture: {reference: reference.yaml}
scale: {mm_per_pixel: 0.5}
zones: {rim: [[0, 0], [99, 0], [99, 99]]}
self_test: {bad: parts/part2.png}
rules:
  - {name: polish, class: dent, zone: rim, min_length_mm: 2, verdict: rework, route: polish}
"""


@pytest.fixture
def station_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_model("model.onnx")
    save_parts(Path("parts"), "gb")
    Path("reference.yaml").write_text("cameras: {any: {min_brightness: 50}}")
    Path("edgeinspect.yaml").write_text(RECIPE)
    return tmp_path


def archive(recipe, configured=(), **settings):
    listener = RecipeArchive(RecordsConfig(**settings), lambda: recipe, lambda: configured)
    listener.on_event(Event("start", ""))
    listener.close()


def test_one_line_goes_back_after_a_restart_though_the_files_were_replaced(station_folder, cli):
    def run():
        parts = [json.loads(line) for line in cli("run", "parts", "--json").stdout.splitlines()]
        return [(part["verdict"], part["recipe"]["checksum"]) for part in parts]

    before = run()
    assert [verdict for verdict, _ in before] == ["accept", "rework"]
    blob_model("model.onnx", fault="blind")
    Path("reference.yaml").unlink()
    Path("edgeinspect.yaml").write_text(f"{RECIPE}min_score: 0.99\nas_run: {before[0][1][:8]}\n")
    assert run() == before


def test_the_archive_is_a_config_that_moves_with_the_records_and_holds_a_model_once(station_folder):
    recipes = [Recipe(load_config().recipe().model_copy(update={"min_score": score})) for score in (0.3, 0.4)]
    for recipe in recipes:
        archive(recipe)
    shutil.move("records", "moved")
    assert len(list(Path("moved").rglob("*.onnx"))) == 1
    for recipe in recipes:
        assert (
            Recipe(load_config(Path(f"moved/recipes/{recipe.info.checksum[:8]}.yaml")).recipe()).info.checksum
            == recipe.info.checksum
        )


def test_a_file_that_changed_after_loading_is_not_archived_as_the_one_that_ran(station_folder, caplog):
    recipe = Recipe(load_config().recipe())
    blob_model("model.onnx", fault="blind")
    archive(recipe)
    assert "changed after it was loaded" in caplog.text
    assert not list(Path("records/recipes").glob("*.yaml"))


def test_an_unknown_checksum_is_refused_with_the_known_ones(station_folder):
    recipe = Recipe(load_config().recipe())
    archive(recipe)
    Path("edgeinspect.yaml").write_text("records:\nas_run: 0badc0de\n")
    with pytest.raises(ConfigError, match=f"line 2: as_run: .*{recipe.info.checksum[:8]}"):
        load_config()


def test_the_recipes_used_longest_ago_make_way_but_not_one_that_the_config_names(station_folder):
    def going_back_to(checksum):
        Path("back.yaml").write_text(f"records:\nas_run: '{checksum}'\n")
        return load_config(Path("back.yaml")).recipes

    checksums, pinned = [], ()
    for version in range(5):
        recipe = Recipe(
            load_config().recipe().model_copy(update={"model": blob_model("m.onnx", trained_on=str(version))})
        )
        quota_bytes = 3.5 * Path("m.onnx").stat().st_size
        archive(recipe, pinned, recipes_gb=quota_bytes / 1e9)
        checksums.append(recipe.info.checksum[:8])
        pinned = pinned or going_back_to(checksums[0])
        os.utime(f"records/recipes/{checksums[-1]}.yaml", (version, version))
    kept = [checksums[0], *checksums[3:]]
    assert {path.stem for path in Path("records/recipes").glob("*.yaml")} == set(kept)
    assert sum(path.stat().st_size for path in Path("records").rglob("*.*")) < quota_bytes
    assert [Recipe(going_back_to(checksum)[0]).info.checksum[:8] for checksum in kept] == kept

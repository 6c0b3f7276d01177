"""What users stored with the first release opens whole, and their recipes keep their checksums."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from edgeinspect.config.acceptance import BaselineFile
from edgeinspect.config.loading import load_config
from edgeinspect.config.parsing import read_section
from edgeinspect.config.picture import PictureReference
from edgeinspect.config.scale import Calibration
from edgeinspect.inference.detector import Detector
from edgeinspect.records.reading import Records
from edgeinspect.station.recipe import Recipe

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def station_folder(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_holds(now, released):
    """Later versions may add keys, and must keep every released one with its value."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(now[key], value)
    elif isinstance(released, list):
        for pair in zip(now, released, strict=True):
            assert_holds(*pair)
    else:
        assert now == released


def assert_journal_is_whole():
    with Records(Path("records")) as records:
        parts = list(records.find())[: len(EXPECTED["parts"])]
        assert_holds([part.to_json() for part in parts], EXPECTED["parts"])
        assert_holds(records.events()[::-1][: len(EXPECTED["events"])], EXPECTED["events"])
        assert records.review_counts() == {"right": 1, "wrong": 1}
        for part in parts[:3]:
            (view,) = records.with_pictures(part).views
            np.testing.assert_array_equal(view.picture.to_bgr(), cv2.imread(view.source))


def test_the_journal_is_read_and_left_as_it_is():
    assert_journal_is_whole()
    assert Path("records/journal.sqlite").read_bytes() == (RELEASED / "records/journal.sqlite").read_bytes()


def test_a_station_goes_on_with_the_journal(cli):
    ran = cli("run", "parts/good", "parts/bad", "--json")
    parts = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [(part["part"], part["verdict"]) for part in parts] == [(9, "accept"), (10, "scrap"), (11, "rework")]
    assert_journal_is_whole()
    with Records(Path("records")) as records:
        assert records.get(10).pictured


def test_an_unchanged_recipe_keeps_its_checksum_unless_its_rules_decide_otherwise(monkeypatch):
    recipes = {recipe.name: Recipe(recipe) for recipe in load_config().recipes}
    changed = [name for name, recipe in recipes.items() if recipe.info.checksum != EXPECTED["checksums"][name]]
    assert changed == ["plates"] and recipes.keys() == EXPECTED["checksums"].keys()
    # It has a rule on length, which is now measured corner to corner. Nothing else has entered its checksum.
    monkeypatch.setattr(recipes["plates"]._judge, "rules_version", 1)
    assert recipes["plates"]._describe([]).checksum == EXPECTED["checksums"]["plates"]


@pytest.mark.parametrize(("number", "name"), [(1, "plates"), (2, "strip")])
def test_an_archived_recipe_runs_without_its_original_files(number, name):
    checksum, configured = EXPECTED["checksums"][name], Recipe(load_config().recipe(number)).info.checksum
    Path("blob.onnx").unlink()
    Path("reference.yaml").unlink()
    Path("edgeinspect.yaml").write_text(f"records:\nnumber: {number}\nas_run: '{checksum[:8]}'\n")
    recipe = Recipe(load_config().recipe())
    assert recipe.info.checksum == configured
    assert recipe.judge_files([Path("parts/bad/2.png")])[1].verdict == "scrap"


def test_an_exported_model_opens_and_runs():
    detector = Detector(Path("exported.onnx"), backend="onnxruntime")
    assert (tuple(detector.classes), detector.input_size) == (("dent", "rust"), (64, 64))
    assert not len(detector.detect(cv2.imread("parts/good/1.png")))


def test_a_checkpoint_gives_the_same_output():
    torch = pytest.importorskip("torch")
    from edgeinspect.training.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(Path("best.pt"))
    assert (checkpoint.network.classes, checkpoint.trained_on) == (("dent", "rust"), "random weights")
    with torch.no_grad():
        output = checkpoint.network(torch.linspace(0, 1, 3 * 64 * 64).reshape(1, 3, 64, 64))[-1]
    np.testing.assert_allclose(output.flatten(), EXPECTED["network_output"], atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "name"), [(Calibration, "calibration"), (PictureReference, "reference"), (BaselineFile, "baseline")]
)
def test_a_measured_file_keeps_every_value(kind, name):
    path = Path(f"{name}.yaml")
    released = yaml.safe_load(path.read_text())
    del released["version"]
    assert_holds(read_section(kind, path).model_dump(mode="json"), released)


def test_a_coil_map_has_the_same_form_and_an_earlier_one_is_left_alone(cli):
    (earlier,) = Path("coils").glob("*.json")
    cv2.imwrite("black.png", np.zeros((64, 64, 3), np.uint8))
    cli("run", "parts/good", "parts/bad", "black.png", "--recipe", 2)
    (later,) = set(Path("coils").glob("*.json")) - {earlier}
    assert earlier.read_bytes() == (RELEASED / earlier).read_bytes()
    released = json.loads(earlier.read_text())
    del released["coil"]
    assert_holds(json.loads(later.read_text()), released)

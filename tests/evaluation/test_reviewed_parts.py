import csv
import json

import numpy as np
import pytest

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.evaluation.reviewed_parts import export_reviewed
from edgeinspect.inference.appearance import UNFAMILIAR
from edgeinspect.records.reading import Records, set_review
from edgeinspect.system.images import read_picture
from tests.records.made_parts import noise, recording, view

PARTS = [
    ("scrap", [0.9], "right"),
    ("scrap", [0.3], "wrong"),
    ("accept", [], "right"),
    ("accept", [], "wrong"),
    ("scrap", [0.8], None),
]


@pytest.fixture
def folder(tmp_path):
    with recording(tmp_path / "records", accepted_every=1) as station:
        for seed, (verdict, scores, _) in enumerate(PARTS):
            station.give(verdict, view(*scores, picture=noise(seed, "BayerRG12"), label="scratch"))
    for number, (*_, review) in enumerate(PARTS, 1):
        set_review(tmp_path / "records", number, review)
    return tmp_path / "records"


def export(folder, to):
    with Records(folder) as records:
        return export_reviewed(records, records.find(), to)


def test_reviewed_parts_open_as_a_data_set_and_an_escape_is_not_taught_as_good(folder, tmp_path, cli):
    done = cli("records", "--folder", folder, "--dataset", "set", "--json")
    assert json.loads(done.stdout) == {"parts": 4, "model-labelled": 1, "good by review": 2, "needs boxes": 1}
    dataset = load_dataset(tmp_path / "set")
    images = {image.path.stem.partition("-part")[2]: image for image in dataset.select("all")}
    assert dataset.classes == ("dent", "scratch")
    assert {name: image.class_ids.tolist() for name, image in images.items()} == {"1_0": [1], "2_0": [], "3_0": []}
    np.testing.assert_allclose(images["1_0"].xyxy, view(0.9).detections.xyxy, atol=0.01)
    np.testing.assert_array_equal(read_picture(images["1_0"].path).to_bgr(), noise(0, "BayerRG12").to_bgr())
    assert len(list(tmp_path.glob("set/to-label/*part4_0.png"))) == 1
    with (tmp_path / "set/provenance.csv").open() as file:
        assert {row["part"]: row["labels"] for row in csv.DictReader(file)}["1"] == "model-labelled"


def test_a_second_export_adds_parts_and_keeps_corrections(folder, tmp_path):
    export(folder, tmp_path / "set")
    (corrected,) = tmp_path.glob("set/labels/train/*part1_0.txt")
    corrected.write_text("0 0.5 0.5 0.2 0.2\n")
    set_review(folder, 5, "right")
    assert export(folder, tmp_path / "set") == {"exported earlier": 4, "model-labelled": 1}
    assert corrected.read_text() == "0 0.5 0.5 0.2 0.2\n"


def test_a_review_that_was_changed_replaces_what_it_had_taught(folder, tmp_path):
    export(folder, tmp_path / "set")
    set_review(folder, 2, "right")
    set_review(folder, 3, "wrong")
    assert export(folder, tmp_path / "set") == {"exported earlier": 2, "model-labelled": 1, "needs boxes": 1}
    assert sorted(len(image.xyxy) for image in load_dataset(tmp_path / "set").select("all")) == [1, 1]


def test_a_folder_with_other_files_is_left_alone(folder, tmp_path):
    with pytest.raises(DataError, match="holds other files"):
        export(folder, tmp_path)


def test_labels_saved_beside_a_missed_part_are_trained_on(folder, tmp_path):
    export(folder, tmp_path / "set")
    (missed,) = tmp_path.glob("set/to-label/*.png")
    assert [image.path for image in load_dataset(tmp_path / "set").unboxed["train"]] == [missed]
    missed.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n")
    missed.with_name("classes.txt").write_text("scratch\n")
    for path in (tmp_path / "set", missed.parent):
        dataset = load_dataset(path)
        (image,) = (image for image in dataset.images if image.path == missed)
        assert dataset.classes[image.class_ids[0]] == "scratch"


def test_a_part_that_was_rightly_rejected_without_a_box_is_not_taught_as_good(tmp_path):
    with recording(tmp_path / "records") as station:
        station.give("scrap", view(picture=noise(0, "BayerRG12")))
    set_review(tmp_path / "records", 1, "right")
    assert export(tmp_path / "records", tmp_path / "set") == {"left out, with no defect to label": 1}
    assert not list(tmp_path.glob("set/**/*.png"))


def test_unfamiliar_pictures_wait_for_a_label_and_are_not_trained_on(folder, tmp_path, cli):
    with recording(folder) as station:
        for seed, fault in enumerate((f"{UNFAMILIAR}: it is much darker", "it is blurred"), 10):
            station.give("uninspected", view(picture=noise(seed), fault=fault))
    assert "unfamiliar" not in cli("records", "--folder", folder, "--dataset", "few", "--reviewed", "--json").stdout
    done = cli("records", "--folder", folder, "--dataset", "set", "--json")
    assert json.loads(done.stdout)["unfamiliar"] == 1
    (picture,) = tmp_path.glob("set/unfamiliar/*.png")
    np.testing.assert_array_equal(read_picture(picture).to_bgr(), noise(10).to_bgr())
    assert picture not in [image.path for image in load_dataset(tmp_path / "set").with_unboxed().images]
    moved = picture.rename(tmp_path / "set/images/train" / picture.name)
    (tmp_path / f"set/labels/train/{picture.stem}.txt").touch()
    assert export(folder, tmp_path / "set") == {"exported earlier": 5} and not picture.exists()
    assert [len(image.xyxy) for image in load_dataset(tmp_path / "set").images if image.path == moved] == [0]

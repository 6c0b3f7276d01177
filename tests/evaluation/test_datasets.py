import json
import shutil
from xml.etree import ElementTree

import pytest

from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.datasets import load_dataset
from tests.evaluation import sample_sets as sets
from tests.evaluation.sample_sets import PARTS, contents, findings, voc_text, write, write_image, write_set

DENT = ("dent", 20, 10, 60, 50)


def add_part(folder, name, *boxes):
    write(folder / f"{name}.xml", voc_text(boxes))
    return write_image(folder / f"{name}.png")


def stems(images):
    return sorted(image.path.stem for image in images)


def roboflow_set(folder, description):
    for split in ("train", "valid"):
        write_image(folder / split / "images" / f"{split}_1.jpg")
        write(folder / split / "labels" / f"{split}_1.txt", "1 0.2 0.3 0.2 0.4")
    write(folder / "data.yaml", description)
    return folder


@pytest.mark.parametrize(
    "splits",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "train: /content/drive/My Drive/set-3/train/images\nval: /content/drive/My Drive/set-3/valid/images/",
        "train: C:\\Users\\qa\\set\\train\\images\nval: C:\\Users\\qa\\set\\valid\\images",
        "path: /Users/qa/data\ntrain: [train/images]\nval: valid\ntest:",
        "train: Train/Images\nval: valid/images",
        "",
    ],
)
def test_data_yaml_from_another_computer(tmp_path, splits):
    roboflow_set(tmp_path, f"{splits}\nnames:\n  1: no\n  0: rust\n")
    for path in (tmp_path, tmp_path / "data.yaml"):
        dataset = load_dataset(path)
        assert dataset.classes == ("rust", "no")
        assert {split: stems(images) for split, images in dataset.splits.items()} == {
            "train": ["train_1"],
            "val": ["valid_1"],
        }
        assert contents(dataset)["valid_1"] == [("no", *DENT[1:])]


def test_data_yaml_may_point_to_a_folder_elsewhere(tmp_path):
    data = roboflow_set(tmp_path / "data", "names: [other]")
    description = write(tmp_path / "project/mine.yaml", f"path: {data}\ntrain: train/images\nnames: [rust, dent]")
    assert contents(load_dataset(description)) == {"train_1": [DENT]}


@pytest.mark.parametrize("part", ["valid", "valid/images"])
def test_one_split_of_a_set_can_be_named_alone(tmp_path, part):
    dataset = load_dataset(roboflow_set(tmp_path, "names: [rust, dent]") / part)
    assert contents(dataset) == {"valid_1": [DENT]}
    assert stems(dataset.select("val")) == stems(dataset.select()) == ["valid_1"]


def test_val_that_repeats_train_is_held_out_afresh(tmp_path):
    roboflow_set(tmp_path, "train: train/images\nval: train/images\nnames: [rust, dent]")
    for number in range(20):
        write_image(tmp_path / f"train/images/{number}.jpg")
    dataset = load_dataset(tmp_path)
    assert dataset.splits["val"] and not set(dataset.splits["val"]) & set(dataset.splits["train"])
    assert "repeats" in findings(dataset)["splits"][0]


def test_lists_of_names_split_pascal_voc(tmp_path):
    write_set(tmp_path, sets.write_voc)
    write(tmp_path / "ImageSets/Main/train.txt", "part 1\ngood\n")
    write(tmp_path / "ImageSets/Main/val.txt", "Träger.2\n")
    assert stems(load_dataset(tmp_path).splits["val"]) == ["Träger.2"]


def test_equal_names_in_different_folders_keep_their_own_labels(tmp_path):
    write(tmp_path / "classes.txt", "dent\nrust\n")
    for folder, line in {"train/a": "0 .2 .3 .2 .4", "train/b": "1 .2 .3 .2 .4", "val/a": None}.items():
        write_image(tmp_path / "images" / folder / "1.png")
        if line:
            write(tmp_path / "labels" / folder / "1.txt", line)
    assert [image.class_ids.tolist() for image in load_dataset(tmp_path).images] == [[0], [1], []]


def test_a_label_file_may_keep_its_images_suffix(tmp_path):
    write(tmp_path / "classes.txt", "dent")
    for image, labels in {"a.jpg": "a.jpg.txt", "b.bmp.jpg": "b.bmp.txt"}.items():
        write_image(tmp_path / image)
        write(tmp_path / labels, "0 .2 .3 .2 .4")
    assert contents(load_dataset(tmp_path)) == {"a": [DENT], "b.bmp": [DENT]}


def test_a_stale_filename_tag_does_not_take_another_images_labels(tmp_path):
    add_part(tmp_path, "old name", DENT)
    write(tmp_path / "deleted.xml", voc_text([]))
    assert contents(load_dataset(tmp_path)) == {"old name": [DENT]}


def test_a_label_file_that_fits_two_images_is_refused(tmp_path):
    write_image(tmp_path / "monday/1.png")
    write_image(tmp_path / "tuesday/1.png")
    write(tmp_path / "labels/1.xml", voc_text([DENT]))
    with pytest.raises(DataError, match="could belong to"):
        load_dataset(tmp_path)


def test_good_parts_beside_the_splits_join_them(tmp_path):
    add_part(tmp_path / "train", "a", DENT)
    add_part(tmp_path / "val", "b", DENT)
    for number in range(10):
        write_image(tmp_path / f"good/{number}.png")
    splits = load_dataset(tmp_path).splits
    assert len(splits["train"]) + len(splits["val"]) == 12 and min(map(len, splits.values())) > 1


def test_a_made_split_is_stable_and_keeps_duplicates_together(tmp_path):
    for number in range(40):
        shutil.copy(add_part(tmp_path / "first", f"part{number}", DENT), tmp_path / f"first/spare{number}.png")
    val = stems(load_dataset(tmp_path / "first").splits["val"])
    assert 6 <= len(val) <= 30
    assert {name[4:] for name in val if name[0] == "p"} == {name[5:] for name in val if name[0] == "s"}

    moved = (tmp_path / "first").rename(tmp_path / "second")
    for number in range(20):
        add_part(moved, f"new{number}", DENT)
    assert [name for name in stems(load_dataset(moved).splits["val"]) if name[0] != "n"] == val


def test_roboflows_augmented_copies_count_as_duplicates(tmp_path):
    for name in ("train/a_jpg.rf.01f3", "valid/a_jpg.rf.9c2e", "valid/b_jpg.rf.77aa"):
        add_part(tmp_path, name, DENT)
    assert findings(load_dataset(tmp_path)) == {
        "duplicates_across_splits": ("train/a_jpg.rf.01f3.png = valid/a_jpg.rf.9c2e.png",)
    }


def test_a_rare_class_is_on_both_sides_of_a_made_split(tmp_path):
    for name in "abcdefghij":
        for number in range(2):
            add_part(tmp_path, f"{name}{number}", (name, *DENT[1:]))
    assert [len(images) for images in load_dataset(tmp_path).splits.values()] == [10, 10]


def test_unsplit_data_is_scored_whole_unless_the_model_was_trained_on_it(tmp_path):
    dataset = load_dataset(write_set(tmp_path, sets.write_voc))
    assert dataset.split_to_score("other data") == "all"
    assert dataset.split_to_score(f"cylinders, {dataset.description}") == "val"
    with pytest.raises(DataError, match="no images in a split 'test'"):
        dataset.select("test")


def test_the_audit_names_each_fault(tmp_path):
    train, val = tmp_path / "train", tmp_path / "val"
    add_part(train, "twice", DENT, DENT, ("Dent ", 1, 1, 9, 9))
    add_part(train, "slip", ("scratch", 1, 1, 9, 9), ("scrach", 1, 1, 9, 9), ("grade1", 1, 1, 9, 9))
    add_part(train, "outside", ("dent", 150, 50, 260, 90), ("dent", 300, 0, 310, 10))
    add_part(train, "nowhere", ("dent", 5, 5, 5, 5))
    shutil.copy(add_part(val, "leaked", ("grade2", 1, 1, 9, 9)), train / "copy.png")
    write_image(add_part(train, "shrunk", DENT), (100, 50))
    write_image(add_part(train, "cropped", DENT), (100, 100))
    write(add_part(train, "broken", DENT), "not an image")
    add_part(train, "lost", DENT).unlink()

    dataset = load_dataset(tmp_path)

    expected = {
        "similar_classes": ["'scrach' and 'scratch'"],
        "merged_classes": ["'Dent' and 'dent'"],
        "unused_classes": ["grade2"],
        "duplicates_across_splits": ["train/copy.png = val/leaked.png"],
        "boxes_outside": ["outside.png"],
        "empty_boxes": ["nowhere.png", "outside.png"],
        "repeated_boxes": ["twice.png"],
        "unlabelled": ["copy.png"],
        "resized": ["shrunk.png"],
        "left_out": ["broken.png", "cropped.png", "nowhere.png"],
        "missing_images": ["lost.xml"],
    }
    assert list(findings(dataset)) == list(expected)
    for kind, cases in findings(dataset).items():
        assert all(part in case for part, case in zip(expected[kind], cases, strict=True))
    assert contents(dataset)["outside"] == [("dent", 150, 50, 200, 90)]
    assert contents(dataset)["shrunk"] == [("dent", 10, 5, 30, 25)]
    assert "train/copy.png = val/leaked.png" in dataset.report()


def test_classes_match_a_models_by_name(tmp_path):
    dataset = load_dataset(write_set(tmp_path, sets.write_yolo))
    matched = dataset.for_classes(["rust", "Paint_Loss"])
    assert matched.classes == ("rust", "Paint_Loss", "dent")
    assert matched.images[1].class_ids.tolist() == [2, 1]
    with pytest.raises(DataError, match="no class in common"):
        dataset.for_classes(["cat", "dog"])


def test_more_images_join_train_and_leave_val_as_it_was(tmp_path):
    first = load_dataset(write_set(tmp_path / "first", sets.write_yolo))
    add_part(tmp_path / "more", "new", ("rust", *DENT[1:]), ("Paint_loss", *DENT[1:]))
    shutil.copy(first.splits["val"][0].path, tmp_path / "more/leak.png")

    both = first.with_more(load_dataset(tmp_path / "more"))

    assert both.splits["val"] == first.splits["val"]
    assert stems(both.splits["train"]) == sorted([*stems(first.splits["train"]), "new"])
    assert contents(both)["new"] == [("rust", *DENT[1:]), ("paint loss", *DENT[1:])]
    assert first.split_to_score(both.description) == "val"


def test_classes_without_names_match_by_number(tmp_path):
    (write_set(tmp_path, sets.write_yolo) / "data.yaml").unlink()
    dataset = load_dataset(tmp_path)
    assert "unnamed_classes" in findings(dataset)
    assert contents(dataset.for_classes(sets.CLASSES)) == PARTS


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("neu-det", {"train": (1440, 3365), "val": (180, 419)}),
        ("magnetic-tile", {"train": (864, 283), "val": (202, 73)}),
        ("gc10-det", {"train": (598, 1004), "val": (130, 190)}),
        ("gc10-det-full-size", {"unsplit": (10, 15)}),
        ("pku-market-pcb", {"unsplit": (15, 67)}),
    ],
)
def test_public_data_sets(shared, name, counts):
    given = load_dataset(shared / "data" / name).given
    assert {split: (len(images), sum(len(i.xyxy) for i in images)) for split, images in given.items()} == counts


def test_one_job_exported_as_cvat_and_as_coco_gives_the_same_boxes(shared, tmp_path):
    files = [shared / "data/label-files" / name for name in ("cvat/street_boxes.xml", "coco/street_instances.json")]
    for image in ElementTree.parse(files[0]).iter("image"):
        write_image(tmp_path / image.get("name"), (int(image.get("width")), int(image.get("height"))))
    from_cvat, from_coco = (contents(load_dataset(shutil.copy(file, tmp_path))) for file in files)
    # The COCO export holds two of the five classes.
    assert from_coco == {name: [b for b in boxes if b[0] in ("Car", "Person")] for name, boxes in from_cvat.items()}
    assert [sum(map(len, export.values())) for export in (from_cvat, from_coco)] == [125, 100]


def test_the_other_real_label_files(shared, tmp_path):
    samples = shared / "data/label-files"
    write_image(tmp_path / "cat.jpg", (1100, 618))
    cvat = load_dataset(shutil.copy(samples / "cvat/box_and_polyline.xml", tmp_path))
    assert contents(cvat) == {"cat": [("cat", 278.2, 37.77, 827.68, 595.27)]}

    export = samples / "label-studio/vendor_fixture_rectangles.json"
    for task in json.loads(export.read_text()):
        write_image(tmp_path / f"{task['data']['image'][1:]}.jpg", (280, 280))
    label_studio = load_dataset(shutil.copy(export, tmp_path))
    assert contents(label_studio)["image1"][0] == ("parasites", 106.08, 200.95, 116.79, 213.7)

    for name, label in {"handwritten.yaml": "mouse", "roboflow_gc10_absolute_paths.yaml": "crescent_gap"}.items():
        folder = roboflow_set(tmp_path / f"set of {name}", (samples / "data-yaml" / name).read_bytes())
        assert contents(load_dataset(folder))["train_1"] == [(label, *DENT[1:])]

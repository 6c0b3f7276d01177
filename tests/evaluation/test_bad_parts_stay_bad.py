"""However a bad part is labelled or filed, it does not become a good one."""

import json
import math
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from edgeinspect.config.recipe import FilesConfig
from edgeinspect.core.errors import DataError
from edgeinspect.evaluation.acceptance.known_parts import labelled_parts
from edgeinspect.evaluation.datasets import defect_pixels, load_dataset, load_folders
from tests.evaluation import sample_sets as sets
from tests.evaluation.sample_sets import contents, findings, voc_text, write, write_image
from tests.tiny_models import blob_model

BOX = (20, 10, 60, 50)
DENT = ("dent", *BOX)
YOLO_DENT = "0 0.2 0.3 0.2 0.4"
REGION = sets.label_studio_region(*DENT)
BARE = {key: REGION[key] for key in ("x", "y", "width", "height")}


def drawn(*boxes, value=255, size=(200, 100), dtype=np.uint8):
    pixels = np.zeros(size[::-1], dtype)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = value
    return Image.fromarray(pixels)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def truth(dataset):
    """The class names of each picture's defects, by its path."""
    whole = dataset.with_unboxed()
    return {
        str(image.path.relative_to(whole.root)): [whole.classes[index] for index in whole.class_ids_of(image)]
        for image in whole.images
    }


def label_studio(folder, name, *values):
    task = {"data": {"image": f"/data/upload/1/{name}"}, "annotations": [{"result": [{"value": v} for v in values]}]}
    write(folder / f"export {name}.json", json.dumps([task]))


@pytest.mark.parametrize(
    "values",
    [
        [{**BARE, "rectanglelabels": []}],
        [BARE, {**BARE, "choices": ["deep"]}],
        [{"points": [[1, 1], [9, 1], [5, 9]]}],
        [{"rle": [1, 2], "brushlabels": ["dent"]}],
        [REGION, {**BARE, "x": 50}],
        [{"choices": ["NG"]}],
    ],
)
def test_a_label_studio_mark_without_a_class_or_a_box_is_bad_and_reported(tmp_path, values):
    write_image(tmp_path / "a.png")
    label_studio(tmp_path, "0a1b2c3d-a.png", *values)
    dataset = load_dataset(tmp_path)
    assert not dataset.images and not dataset.splits["train"]
    assert dataset.with_unboxed().images[0].bad
    assert "a.png" in findings(dataset)["unboxed"][0]


def test_a_label_studio_box_may_have_its_class_in_a_second_result(tmp_path):
    write_image(tmp_path / "a.png")
    label_studio(tmp_path, "a.png", BARE, {**BARE, "labels": ["dent"]}, {"choices": ["night"]})
    assert contents(load_dataset(tmp_path)) == {"a": [DENT]}


@pytest.mark.parametrize("as_yolo", [False, True])
@pytest.mark.parametrize(
    ("stem", "uploaded"),
    [
        ("part (2)", "0a1b2c3d-part_2"),
        ("Träger #1, links", "0a1b2c3d-Träger_1_links"),
        ("a", "0a1b2c3d-a_Xy12AbC"),
        ("a b", "0a1b2c3d__a%20b"),
        ("20270102-part", "0a1b2c3d-20270102-part"),
        ("0a1b2c3d-a", "a"),
    ],
)
def test_renamed_uploads_find_their_pictures(tmp_path, stem, uploaded, as_yolo):
    write_image(tmp_path / f"images/{stem}.png")
    if as_yolo:
        write(tmp_path / "classes.txt", "dent")
        write(tmp_path / f"labels/{uploaded}.txt", YOLO_DENT)
    else:
        label_studio(tmp_path, f"{uploaded}.png", REGION)
    assert contents(load_dataset(tmp_path)) == {stem: [DENT]}


def test_an_upload_that_fits_two_pictures_is_refused(tmp_path):
    write_image(tmp_path / "part (2).png")
    write_image(tmp_path / "part_2.png")
    label_studio(tmp_path, "0a1b2c3d-part_2.png", REGION)
    with pytest.raises(DataError, match="could belong to"):
        load_dataset(tmp_path)


def test_pictures_named_by_date_do_not_take_each_others_labels(tmp_path):
    write_image(tmp_path / "20270102-1.png")
    write(tmp_path / "labels/20270101-1.txt", YOLO_DENT)
    assert list(findings(load_dataset(tmp_path))) == ["unnamed_classes", "unlabelled", "missing_images"]


def test_a_folders_name_says_whether_its_unlabelled_pictures_are_bad(tmp_path):
    bad = ["bad", "NG", "nok", "Not OK", "n.i.O", "Bad Parts", "ng_line2", "defects", "def_front", "不良品", "NoGood"]
    good = ["good", "OK", "no_defect", "defect-free", "non-defective", "spring", "monday", "steel defects", "io"]
    for number, folder in enumerate([*bad, *good, "rejects/rust", "rejects/first pass", "defects/ok", "dent"]):
        write_image(tmp_path / str(number) / folder / "1.png")
    write(write_image(tmp_path / "a.png").with_suffix(".xml"), voc_text([DENT]))
    found = {
        name.partition("/")[2].removesuffix("/1.png"): names for name, names in truth(load_dataset(tmp_path)).items()
    }
    expected = {name: ["defect"] * (name in bad) for name in [*bad, *good, "defects/ok"]}
    assert found == expected | {
        "rejects/first pass": ["first pass"],
        "rejects/rust": ["rust"],
        "dent": ["dent"],
        "": ["dent"],
    }


def test_an_empty_label_file_does_not_make_a_picture_in_a_bad_folder_good(tmp_path):
    write(write_image(tmp_path / "bad/1.png").with_suffix(".txt"), "")
    assert truth(load_dataset(tmp_path)) == {"bad/1.png": ["defect"]}
    assert truth(load_dataset(tmp_path / "bad")) == {"1.png": ["defect"]}


def test_a_data_sets_title_does_not_make_its_good_parts_bad(tmp_path):
    sets.write_set(tmp_path / "defects", sets.write_voc)
    assert contents(load_dataset(tmp_path)) == contents(load_dataset(tmp_path / "defects")) == sets.PARTS


def test_of_two_label_files_the_one_with_a_defect_counts(tmp_path):
    write(write_image(tmp_path / "a.png").with_suffix(".xml"), voc_text([]))
    write(tmp_path / "a.txt", YOLO_DENT)
    assert contents(load_dataset(tmp_path)) == {"a": [("0", *BOX)]}


def test_mvtecs_layout(tmp_path):
    for folder in ("train/good", "test/good", "test/crack", "test/cut", "test/glue"):
        write_image(tmp_path / folder / "000.png")
    save(tmp_path / "ground_truth/crack/000_mask.png", drawn(BOX))
    save(tmp_path / "ground_truth/cut/000_mask.png", drawn((0, 0, 5, 5), (100, 50, 200, 100)))
    dataset = load_dataset(tmp_path)
    expected = {f"test/{name}/000.png": [name] for name in ("crack", "cut", "glue")}
    assert truth(dataset) == expected | {"train/good/000.png": [], "test/good/000.png": []}
    assert sorted(len(image.xyxy) for image in dataset.images) == [0, 0, 1, 2]


@pytest.mark.parametrize("name", ["masks/1.png", "masks/dent/1_mask.png", "bad/dent/1_mask.png", "bad/dent/1.png"])
@pytest.mark.parametrize(
    "mask",
    [
        *(drawn(BOX).convert(mode) for mode in ("1", "L", "P", "RGB", "RGBA")),
        drawn(BOX, value=1),
        drawn(BOX, value=1, dtype=np.uint16),
        drawn((10, 5, 30, 25), size=(100, 50)),
        Image.merge("RGB", [drawn(), drawn(), drawn(BOX, value=128)]),
        Image.merge("LA", [drawn(), drawn(BOX)]),
    ],
)
def test_any_mask_gives_a_box_and_an_outline(tmp_path, name, mask):
    write_image(tmp_path / "good/1.jpg")
    write_image(tmp_path / "bad/dent/1.jpg")
    save(tmp_path / name, mask)
    masks = tmp_path / "masks" if name.startswith("masks") else None
    for dataset in (load_dataset(tmp_path), load_folders(tmp_path / "good", tmp_path / "bad", masks)):
        assert truth(dataset) == {"bad/dent/1.jpg": ["dent"], "good/1.jpg": []}
        image = dataset.images[0]
        assert image.xyxy.tolist() == [list(BOX)]
        np.testing.assert_allclose([image.outlines[0].min(0), image.outlines[0].max(0)], [BOX[:2], BOX[2:]], atol=1)
        np.testing.assert_array_equal(defect_pixels(image), np.asarray(drawn(BOX)) > 0)


def test_a_masks_colours_name_classes(tmp_path):
    write_image(tmp_path / "JPEGImages/a.jpg")
    save(tmp_path / "SegmentationClass/a.png", Image.merge("RGB", [drawn(BOX), drawn((60, 10, 70, 20)), drawn()]))
    write(
        tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndent:255,0,0::\nrust:0,255,0::"
    )
    assert sorted(contents(load_dataset(tmp_path))["a"]) == [DENT, ("rust", 60, 10, 70, 20)]


def test_a_damaged_or_ambiguous_mask_is_refused(tmp_path):
    write_image(tmp_path / "bad/dent/1.jpg")
    write(tmp_path / "masks/1.png", "damaged")
    with pytest.raises(DataError, match="cannot be read"):
        load_dataset(tmp_path)
    write_image(tmp_path / "bad/rust/1.jpg")
    with pytest.raises(DataError, match="could belong to"):
        load_dataset(tmp_path)


def test_three_folders_of_any_name(tmp_path):
    for name in ("x/1", "x/y/boxed", "x/y/blank", "x/y/masked", "x/y/rust/2"):
        write_image(tmp_path / f"{name}.png")
    write(tmp_path / "x/y/boxed.xml", voc_text([DENT]))
    save(tmp_path / "z/blank.png", drawn())
    save(tmp_path / "z/masked.png", drawn(BOX))
    dataset = load_folders(tmp_path / "x", tmp_path / "x/y", tmp_path / "z")
    expected = {"x/1.png": [], "x/y/boxed.png": ["dent"], "x/y/blank.png": ["defect"], "x/y/rust/2.png": ["rust"]}
    assert truth(dataset) == expected | {"x/y/masked.png": ["defect"]}
    assert [len(image.xyxy) for image in dataset.images] == [0, 1, 1, 0, 0]
    for folders, cause in {("x", "x"): "apart", ("x", "none"): "not a folder"}.items():
        with pytest.raises(DataError, match=cause):
            load_folders(*(tmp_path / name for name in folders))


def test_pictures_without_boxes_keep_their_side_and_survive_merging(tmp_path):
    for number in range(12):
        for folder in ("first/good", "first/bad", "more/bad"):
            write_image(tmp_path / folder / f"{number}.png")
    first = load_dataset(tmp_path / "first")
    assert set(first.splits["val"]) < set(first.with_unboxed().splits["val"])
    assert first.description == first.with_unboxed().description
    both = first.with_more(load_dataset(tmp_path / "more"))
    assert len(both.images) == 12 and len(both.with_unboxed().images) == 36
    assert set(both.with_unboxed().splits["val"]) == set(first.with_unboxed().splits["val"])


def labelme(*shapes):
    shapes = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "..\\old.png", "imageWidth": 200, "imageHeight": 100})


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("rectangle", [[60, 50], [20, 10]]),
        ("rotation", [[40, 10], [60, 30], [40, 50], [20, 30]]),
        ("polygon", [[20, 10], [60, 20], [30, 50]]),
        ("circle", [[40, 30], [52, 46]]),
        ("linestrip", [[20, 50], [30, 10], [60, 20]]),
    ],
)
def test_labelme_shapes(tmp_path, kind, points):
    write(write_image(tmp_path / "a.png").with_suffix(".json"), labelme(("dent", kind, points)))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a": [DENT]}
    assert [outline.tolist() for outline in dataset.images[0].outlines.values()] == [points] * (kind == "polygon")


@pytest.mark.parametrize("other", [labelme(("rust", "rectangle", [[1, 1], [9, 9]])), '{"objects": [1]}'])
def test_a_yolo_export_is_used_beside_the_files_that_it_was_made_from(tmp_path, other):
    write(write_image(tmp_path / "a.png").with_suffix(".json"), other)
    write(tmp_path / "a.txt", YOLO_DENT)
    write(tmp_path / "classes.txt", "dent")
    assert contents(load_dataset(tmp_path)) == {"a": [DENT]}


@pytest.mark.parametrize(
    "line",
    [
        f"{YOLO_DENT} 17",
        f"{YOLO_DENT} 0.93 17",
        f"{YOLO_DENT} 0.93 1",
        f"{YOLO_DENT} dent",
        f"{YOLO_DENT} 0.15 0.2 2 0.25 0.4 2",
        f"{YOLO_DENT} -90",
        f"{YOLO_DENT} {math.pi / 2}",
        "0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 0.93",
        "0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 17",
        "0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 0.93 17",
        "YOLO_OBB\n0 40 30 40 40 90",
    ],
)
def test_extra_columns_in_yolo_files(tmp_path, line):
    write(write_image(tmp_path / "a.png").with_suffix(".txt"), line)
    assert contents(load_dataset(tmp_path)) == {"a": [("0", *BOX)]}


def test_a_yolo_box_turns_in_pixels_and_the_audit_says_so(tmp_path):
    write(write_image(tmp_path / "a.png").with_suffix(".txt"), "0 0.3 0.5 0.2 0.2 -90")
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == {"a": [("0", 50, 30, 70, 70)]}
    assert "degrees" in findings(dataset)["extra_columns"][0]


@pytest.mark.parametrize(
    "shape",
    [
        f"<robndbox><cx>60</cx><cy>50</cy><w>40</w><h>20</h><angle>{math.pi / 2}</angle></robndbox>",
        "<bndbox><xmin>40</xmin><ymin>40</ymin><xmax>80</xmax><ymax>60</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<polygon><x1>50</x1><y1>30</y1><x2>70</x2><y2>40</y2><x3>60</x3><y3>70</y3></polygon>",
        "<polygon><pt><x>50</x><y>30</y></pt><pt><x>70</x><y>40</y></pt><pt><x>60</x><y>70</y></pt></polygon>",
    ],
)
def test_turned_boxes_and_polygons_in_voc_files(tmp_path, shape):
    write_image(tmp_path / "a.png")
    write(tmp_path / "a.xml", f"<annotation><object><name>dent</name>{shape}</object></annotation>")
    assert contents(load_dataset(tmp_path)) == {"a": [("dent", 50, 30, 70, 70)]}


def test_no_audit_line_is_long(tmp_path):
    first = write(tmp_path / "0.png", cv2.imencode(".png", np.zeros((100, 200), np.uint8))[1].tobytes())
    for number in range(1, 200):
        shutil.copy(first, tmp_path / f"{number}.png")
    write(tmp_path / "0.xml", voc_text([("long" * 5000, 150, 50, 260, 90)]))
    report = load_dataset(tmp_path).report()
    assert "197 more" in report and max(map(len, report.splitlines())) < 1200


@pytest.mark.parametrize(("job", "boxed"), [("bottle", 10), ("casting", 0), ("commutator", 10), ("wood", 10)])
def test_the_public_jobs(shared, job, boxed):
    images = load_dataset(shared / "data/jobs" / job / "teach").with_unboxed().images
    assert (len(images), sum(i.bad for i in images), sum(bool(i.outlines) for i in images)) == (60, 10, boxed)


def test_eval_and_validate_count_a_bad_part_without_boxes_as_bad(tmp_path, cli):
    for name in ("set/good/1.png", "set/ng/2.png", "set/3.png"):
        write_image(tmp_path / name)
    model = blob_model(tmp_path / "model.onnx")
    write(tmp_path / "set/3.xml", voc_text([("defect", *BOX)]))
    figures = json.loads(cli("eval", model, "--data", tmp_path / "set", "--no-charts", "--json").stdout)
    assert (figures["parts"]["bad"], figures["parts"]["good"]) == (2, 1)
    dataset = load_dataset(tmp_path / "set").with_unboxed()
    parts = labelled_parts(dataset.images, dataset.classes, FilesConfig())
    assert {part.name: part.bad for part in parts} == {"1.png": False, "2.png": True, "3.png": True}


@pytest.mark.parametrize(
    ("folder", "bad"),
    [
        *((name, True) for name in ("NG No.1", "No.2 NG", "bad_no_cap", "no_label_NG", "rejects without labels")),
        *((name, False) for name in ("OK No.1", "no_defects", "defect-free", "not rejected", "defective_no")),
    ],
)
def test_only_a_negation_of_the_word_itself_makes_a_bad_folder_good(tmp_path, folder, bad):
    write_image(tmp_path / "good/a.png")
    write_image(tmp_path / folder / "b.png")
    assert bool(truth(load_dataset(tmp_path))[f"{folder}/b.png"]) == bad


@pytest.mark.parametrize("name", ["N-OK", "n_ok", "nicht i.O.", "nicht_ok", "n i.O."])
def test_a_folder_that_negates_good_holds_bad_parts(tmp_path, name):
    for folder in ("OK", name):
        write_image(tmp_path / folder / "a.png")
    assert truth(load_dataset(tmp_path)) == {"OK/a.png": [], f"{name}/a.png": ["defect"]}


def test_a_bad_tag_survives_an_empty_label_file_in_another_format(tmp_path):
    write_image(tmp_path / "a.png")
    write(tmp_path / "a.json", json.dumps({"shapes": [], "imagePath": "a.png", "flags": {"NG": True}}))
    write(tmp_path / "a.txt", "")
    write(tmp_path / "classes.txt", "dent")
    assert truth(load_dataset(tmp_path)) == {"a.png": ["defect"]}

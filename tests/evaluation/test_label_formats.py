import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeinspect.core.errors import DataError, EdgeInspectError
from edgeinspect.evaluation.datasets import YoloWriter, load_dataset
from edgeinspect.evaluation.datasets.formats.reading import MAX_LABEL_FILE_MB
from edgeinspect.system.images import is_image, read_picture
from tests.damage import JSON_VALUES, with_a_value_replaced
from tests.evaluation import sample_sets as sets
from tests.evaluation.sample_sets import PARTS, contents, findings, shares_tmp_path, write, write_image, write_set

every_format = pytest.mark.parametrize("write_labels", sets.WRITERS)


def label_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and not is_image(path))


@every_format
def test_every_format_gives_the_same_boxes(tmp_path, write_labels):
    dataset = load_dataset(write_set(tmp_path, write_labels))
    assert dataset.classes == sets.CLASSES
    assert contents(dataset) == PARTS
    assert not dataset.findings


@every_format
def test_files_saved_by_notepad_give_the_same_boxes(tmp_path, write_labels):
    for path in label_files(write_set(tmp_path, write_labels)):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n\r\n")
    assert contents(load_dataset(tmp_path)) == PARTS


@pytest.mark.parametrize(
    "line",
    [
        "0\t0.2\t0.3\t0.2\t0.4",
        "0.0  2e-1 .3 0.2 0.4 # checked",
        "0 0,2 0,3 0,2 0,4",
        "0,0.2,0.3,0.2,0.4",
        "0, 0.2, 0.3, 0.2, 0.4",
        "0;0,2;0,3;0,2;0,4",
        "0 0.2 0.3 0.2 0.4 0.93",
        "0 0.1 0.1 0.3 0.2 0.2 0.5",
    ],
)
def test_yolo_lines_as_tools_write_them(tmp_path, line):
    write(write_set(tmp_path, sets.write_yolo) / "labels/good.txt", line)
    assert contents(load_dataset(tmp_path))["good"] == [("dent", 20, 10, 60, 50)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 40 30 40 40", "not pixels"),
        ("2 0.2 0.3 0.2 0.4", "class 2 is not among the 2 names"),
        ("dent 0.2 0.3 0.2 0.4", "'dent' stands where a number belongs"),
        ("0 0.2 0.3 0.2", "a box takes 4"),
        ("0 nan 0.3 0.2 0.4", "'nan'"),
        ("-1 0.2 0.3 0.2 0.4", "no class number"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    write(write_set(tmp_path, sets.write_yolo) / "labels/good.txt", f"\n{line}")
    with pytest.raises(DataError, match=rf"good\.txt, line 2: .*{cause}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ('<polygon label="dent" points="10,20;50,25;30,60"/>', (10, 20, 50, 60)),
        ('<box label="dent" xtl="40" ytl="40" xbr="80" ybr="60" rotation="90"/>', (50, 30, 70, 70)),
        ('<ellipse label="dent" cx="60" cy="50" rx="20" ry="10" rotation="90"/>', (50, 30, 70, 70)),
        ('<mask label="dent" rle="1" left="5" top="6" width="10" height="20"/><tag label="night"/>', (5, 6, 15, 26)),
    ],
)
def test_cvat_shapes_become_boxes(tmp_path, shape, box):
    write_image(tmp_path / "a.png")
    write(tmp_path / "annotations.xml", f'<annotations><image name="a.png">{shape}</image></annotations>')
    assert contents(load_dataset(tmp_path)) == {"a": [("dent", *box)]}


def test_cvat_tracks_label_a_videos_frames(tmp_path):
    shapes = ""
    for frame in range(2):
        write_image(tmp_path / f"frame_00000{frame}.png")
        shapes += f'<box frame="{frame}" outside="{frame}" xtl="1" ytl="2" xbr="30" ybr="40"/>'
    write(tmp_path / "annotations.xml", f'<annotations><track label="dent">{shapes}</track></annotations>')
    assert contents(load_dataset(tmp_path)) == {"frame_000000": [("dent", 1, 2, 30, 40)], "frame_000001": []}


def test_label_studio_takes_the_latest_annotation_and_leaves_out_unlabelled_tasks(tmp_path):
    tasks = sets.label_studio_content()
    turned = {**sets.label_studio_region("dent", 100, 20, 140, 30), "rotation": 90}
    result = {"original_width": 200, "original_height": 100, "value": turned}
    tasks[0]["annotations"].append({"updated_at": "2026-01-01", "result": [result]})
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["annotations"] = []
    dataset = load_dataset(write_set(tmp_path, lambda folder: write(folder / "export.json", json.dumps(tasks))))
    assert contents(dataset) == {"part 1": [("dent", 90, 20, 100, 60)]}
    assert len(findings(dataset)["left_out"]) == 2


def test_labels_in_an_unknown_format_do_not_turn_bad_parts_into_good_ones(tmp_path):
    write_image(tmp_path / "a.png")
    write(tmp_path / "a.json", '{"shapes": [{"label": "dent"}]}')
    with pytest.raises(DataError, match=r"a\.json is in a label format that is not read"):
        load_dataset(tmp_path)


def test_key_points_are_not_read_as_a_polygon(tmp_path):
    write(write_set(tmp_path, sets.write_yolo) / "labels/good.txt", "0 0.2 0.3 0.2 0.4 0.1 0.1 2 0.3 0.5 2")
    write(tmp_path / "data.yaml", "names: [dent, paint loss]\nkpt_shape: [2, 3]")
    with pytest.raises(DataError, match="pose labels"):
        load_dataset(tmp_path)


def test_a_coco_category_without_a_name_is_no_class_called_none(tmp_path):
    content = sets.coco_content()
    content["categories"][-1]["name"] = None
    with pytest.raises(DataError, match="has no name"):
        load_dataset(write_set(tmp_path, lambda folder: write(folder / "labels.json", json.dumps(content))))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_photo_lying_on_its_side_turn_with_it(tmp_path, orientation, suffix):
    pixels = np.zeros((100, 200), np.uint8)
    pixels[8:48, 16:64] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}", exif=exif)
    write(tmp_path / "a.xml", sets.voc_text([("dent", 16, 8, 64, 48)]))

    (image,) = load_dataset(tmp_path).images

    picture = read_picture(image.path)
    rows, columns = np.nonzero(picture.to_bgr()[..., 0] > 127)
    assert image.size == picture.size
    assert image.xyxy[0].tolist() == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def test_a_label_file_past_the_limit_is_refused_unread(tmp_path):
    write_image(tmp_path / "a.png")
    with (tmp_path / "labels.json").open("wb") as file:
        file.truncate((MAX_LABEL_FILE_MB + 1) * 2**20)
    with pytest.raises(DataError, match="the limit for a label file"):
        load_dataset(tmp_path)


def check_loads_or_explains(folder):
    with suppress(EdgeInspectError):
        dataset = load_dataset(folder)
        assert dataset.report()
        for image in dataset.images:
            assert (image.xyxy >= 0).all() and (image.xyxy[:, 2:] <= image.size).all()
            assert (image.xyxy[:, 2:] > image.xyxy[:, :2]).all()
            assert (image.class_ids < len(dataset.classes)).all()


@every_format
@shares_tmp_path
@given(data=st.data())
def test_a_damaged_file_gives_sound_boxes_or_a_message(tmp_path, write_labels, data):
    path = data.draw(st.sampled_from(label_files(write_set(tmp_path, write_labels))))
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    insert = data.draw(st.binary(max_size=3) | st.sampled_from([b"-", b"e999", b"9999", b",", b'"', b"[", b"\n"]))
    path.write_bytes(content[:start] + insert + content[start + data.draw(st.integers(0, 6)) :])
    check_loads_or_explains(tmp_path)


@pytest.mark.parametrize("make_content", [sets.coco_content, sets.label_studio_content])
@shares_tmp_path
@given(data=st.data(), value=JSON_VALUES)
def test_json_with_any_value_replaced_gives_sound_boxes_or_a_message(tmp_path, make_content, data, value):
    content = with_a_value_replaced(make_content(), data, value)
    check_loads_or_explains(write_set(tmp_path, lambda folder: write(folder / "labels.json", json.dumps(content))))


@shares_tmp_path
@given(
    names=st.lists(st.sampled_from(["no", "010", "1.10", "null", "a: b", "Çizik", "#1"]), min_size=2, unique=True),
    corner=st.tuples(st.integers(0, 150), st.integers(0, 50)),
    size=st.tuples(st.integers(1, 50), st.integers(1, 50)),
)
def test_what_is_written_is_read_back(tmp_path_factory, names, corner, size):
    folder = tmp_path_factory.mktemp("written")
    box = (*corner, corner[0] + size[0], corner[1] + size[1])
    bad = YoloWriter(folder, names).add("bad", np.zeros((100, 200), np.uint8), np.array([box]), np.array([1]), "train")
    YoloWriter(folder, names).add("good", bad, np.empty((0, 4)), np.empty(0), "val")

    dataset = load_dataset(folder)

    assert dataset.classes == tuple(names)
    assert contents(dataset) == {"bad": [(names[1], *box)], "good": []}
    assert [image.path.stem for image in dataset.splits["val"]] == ["good"]


def test_the_writer_leaves_another_data_set_alone(tmp_path):
    with pytest.raises(DataError, match="other classes"):
        YoloWriter(write_set(tmp_path, sets.write_yolo), ["rust"])

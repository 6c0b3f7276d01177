import json
import os

import cv2
import numpy as np
import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.records.coil_maps import CoilMaps
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.station import Station
from tests.stations import BAD, Heard, run_to_the_end, save_parts
from tests.tiny_models import blob_model, part


def save_video(path, pictures):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 25, pictures[0].shape[1::-1])
    for picture in pictures:
        writer.write(picture)
    writer.release()
    return path


def test_output_that_is_not_finite_costs_that_part_alone(configure, tmp_path):
    folder = save_parts(tmp_path / "parts", "ggb")
    cv2.imwrite(str(folder / "part2.png"), part((5, 5, 20, 20, (255, 255, 255))))
    config = configure(model=blob_model(tmp_path / "nan.onnx", fault="nan_on_white"))
    assert run_to_the_end(config, [folder]).verdicts == "aus"


def test_files_are_grouped_by_folder_and_a_missing_or_surplus_view_shifts_nothing(configure, tmp_path):
    for name, views in {"p1": "gg", "p2": "g", "p3": "ggg", "p4": "b", "p5": "gx", "p10": "gg"}.items():
        save_parts(tmp_path / "parts" / name, views)
    heard = run_to_the_end(configure(files={"group_by": "folder"}, part={"views": 2}), [tmp_path / "parts"])
    assert heard.verdicts == "auusua"
    assert heard.results[1].reason == "it has 1 pictures, and a part has 2"


def test_files_are_grouped_by_name_and_given_to_the_camera_that_they_mention(configure, tmp_path):
    for name, bad in {"7_top": False, "7_side": True, "8_top": True, "8_side": False}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), part(*[BAD] * bad))
    config = configure(
        files={"group_by": "name"},
        cameras=[{"name": "top"}, {"name": "side", "device": "basler1"}],
        rules=[{"name": "dent on top", "class": "dent", "camera": "top"}],
    )
    assert run_to_the_end(config, [tmp_path]).verdicts == "as"
    (tmp_path / "7_side.png").unlink()
    cv2.imwrite(str(tmp_path / "7_top.bmp"), part())
    assert run_to_the_end(config, [tmp_path]).verdicts == "us"


def test_grouping_needs_the_number_of_views(configure, tmp_path):
    with pytest.raises(ConfigError, match="how many pictures"):
        Station(configure(files={"group_by": "folder"}), [tmp_path])


def test_a_video_gives_a_part_a_frame_and_says_when_it_is_cut_off(configure, tmp_path):
    video = save_video(tmp_path / "http:clip.avi", [part(*[BAD] * (number % 2)) for number in range(20)])
    assert run_to_the_end(configure(), [video]).verdicts == "as" * 10
    os.truncate(video, video.stat().st_size // 2)
    assert "cut off" in run_to_the_end(configure(), [video]).results[-1].reason


def test_presence_counts_each_part_of_a_video_once_and_runs_no_inference_between(configure, tmp_path):
    cv2.imwrite(str(tmp_path / "empty.png"), part())
    pictures = []
    for bad in (False, True, False):
        for left in range(-60, 140, 10):
            blobs = [(max(left, 0), 30, max(left + 50, 0), 100, (215, 215, 215))]
            pictures.append(part(*blobs, *[(max(left + 15, 0), 50, max(left + 35, 0), 70)] * bad))
    video = save_video(tmp_path / "belt.avi", pictures)
    heard = run_to_the_end(configure(part={"presence": {"empty": tmp_path / "empty.png"}}), [video])
    assert heard.verdicts == "asa"


def test_a_strip_is_mapped_and_a_defect_across_frames_is_judged_whole(configure, tmp_path):
    coil = part((40, 100, 60, 160), (90, 400, 100, 410), size=(128, 640))
    coil[512:] = 0
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(np.split(coil, 5)):
        cv2.imwrite(str(tmp_path / "frames" / f"{number}.png"), frame)
    config = configure(
        scale={"mm_per_pixel": 1}, strip={}, rules=[{"name": "long", "class": "dent", "min_length_mm": 50}]
    )
    maps = CoilMaps(lambda: tmp_path / "maps", blocking=True)
    assert run_to_the_end(config, [tmp_path / "frames"], listeners=[maps]).verdicts == "asaau"
    (path,) = (tmp_path / "maps").glob("*.json")
    mapped = json.loads(path.read_text())
    assert (mapped["length_m"], mapped["uninspected_m"]) == (0.64, [[0.512, 0.64]])
    spans = [[*defect["along_m"], *defect["across_mm"]] for defect in mapped["defects"]]
    np.testing.assert_allclose(spans, [[0.1, 0.16, 40, 60], [0.4, 0.41, 90, 100]], rtol=0.02)
    assert cv2.imread(str(path.with_suffix(".png"))).std() > 5


@pytest.mark.parametrize(
    ("keys", "verdicts"), [({}, "aasua"), ({"part": {"views": 2}, "files": {"group_by": "folder"}}, "auu")]
)
def test_a_subfolder_that_cannot_be_read_is_uninspected_and_the_run_goes_on(
    configure, tmp_path, monkeypatch, keys, verdicts
):
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    for name, pattern in {"a": "gg", "b": "b" * (not keys), "locked": "g", "m": "g"}.items():
        save_parts(tmp_path / "parts" / name, pattern)
    monkeypatch.setattr(os, "scandir", refusing)
    heard = run_to_the_end(configure(**keys), [tmp_path / "parts"])
    assert heard.verdicts == verdicts
    assert heard.results[-2].views[0].fault == "this folder cannot be read. Check its permissions"


def test_large_files_and_videos_keep_their_order(configure, tmp_path):
    for number, letter in enumerate("gbgbbgg"):
        cv2.imwrite(str(tmp_path / f"{number}.png"), part(*[(200, 200, 400, 400)] * (letter == "b"), size=(640, 640)))
    video = save_video(tmp_path / "clip.avi", [part(BAD), part()])
    assert run_to_the_end(configure(), [tmp_path, video, tmp_path / "1.png"]).verdicts == "asassaa" + "sa" + "s"
    assert run_to_the_end(configure(), [tmp_path], max_parts=2).verdicts == "as"


def test_a_video_that_cannot_be_opened_is_uninspected_and_the_run_goes_on(configure, tmp_path):
    video = save_video(tmp_path / "clip.avi", [part()])
    station, heard = Station(configure(), [video, save_parts(tmp_path / "parts", "g")]), Heard()
    video.unlink()
    station.run([heard])
    assert heard.verdicts == "ua"


def test_a_file_that_meets_a_change_over_waits_for_it(configure, tmp_path, monkeypatch):
    config = configure(recipes=[{"number": 1}, {"number": 2, "min_score": 0.5}])
    station, heard, changes = Station(config, [save_parts(tmp_path / "parts", "gb")]), Heard(), []
    submit = Pipeline.submit

    def changing_first(*args):
        changes[:] = changes or [station.request_recipe(2)]
        return submit(*args)

    monkeypatch.setattr(Pipeline, "submit", changing_first)
    station.run([heard])
    assert (heard.verdicts, heard.results[0].recipe.number) == ("as", 2)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from edgeinspect import Detections, Detector
from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.errors import ImageError
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.inference.geometry import placements, tile_grid
from edgeinspect.inference.seams import MAX_MERGED, merge_tiles
from tests.tiny_models import blob_model, part

overlaps = st.sampled_from([0, 0.1, 0.2, 0.5, 0.75])


def seen_by_tiles(defects, windows, class_ids=None):
    """What a perfect detector reports in each tile: the part of each defect that the tile holds."""
    defects = np.array(defects, np.float32).reshape(-1, 4)
    class_ids = np.array(class_ids or [0] * len(defects))
    found = []
    for window in windows:
        pieces = np.clip(defects, window[:2] * 2, window[2:] * 2).astype(np.float32)
        tile = Detections(pieces, np.full(len(pieces), 0.9, np.float32), class_ids, ("a", "b"))
        found.append(tile[(pieces[:, 2:] > pieces[:, :2]).all(axis=1)])
    return found


@given(st.integers(1, 700), st.integers(1, 300), overlaps)
def test_tiles_cover_the_window_and_overlap_enough(width, height, overlap):
    grid = np.array(tile_grid((5, 9, 5 + width, 9 + height), (64, 48), overlap))
    assert (grid[:, 2:] - grid[:, :2] == (min(width, 64), min(height, 48))).all()
    assert (*grid[0, :2], *grid[-1, 2:]) == (5, 9, 5 + width, 9 + height)
    for axis, side in enumerate((64, 48)):
        assert (np.diff(np.unique(grid[:, axis])) <= side * (1 - overlap)).all()


@given(st.integers(0, 250), st.integers(0, 150), st.integers(1, 300), st.integers(1, 200), overlaps)
def test_a_defect_anywhere_and_of_any_size_comes_out_once_and_whole(left, top, width, height, overlap):
    defect = [left, top, min(left + width, 300), min(top + height, 200)]
    windows = tile_grid((0, 0, 300, 200), (64, 64), overlap)
    assert merge_tiles(seen_by_tiles([defect], windows), windows).xyxy.tolist() == [defect]


@pytest.mark.parametrize(
    ("defects", "class_ids"),
    [
        ([[40, 10, 70, 20], [40, 22, 70, 32]], [0, 0]),
        ([[40, 10, 70, 30], [40, 10, 70, 30]], [0, 1]),
        ([[30, 10, 56, 20], [58, 10, 90, 20]], [0, 0]),
        ([[20, 5, 100, 60], [52, 20, 60, 28]], [0, 0]),
    ],
    ids=["side by side", "two classes", "end to end", "one inside another"],
)
def test_neighbours_on_a_seam_stay_two(defects, class_ids):
    windows = [(0, 0, 64, 64), (48, 0, 112, 64)]
    assert sorted(merge_tiles(seen_by_tiles(defects, windows, class_ids), windows).xyxy.tolist()) == defects


def test_too_many_boxes_are_reported_as_a_cap():
    windows = tile_grid((0, 0, 640, 640), (64, 64), 0)
    specks = [[x, y, x + 2, y + 2] for x in range(4, 640, 12) for y in range(4, 640, 12)]
    assert len(specks) > MAX_MERGED
    assert merge_tiles(seen_by_tiles(specks, windows), windows).capped
    assert not merge_tiles(seen_by_tiles(specks[:500], windows), windows).capped


def test_tiles_find_a_speck_that_shrinking_loses(tmp_path):
    model = blob_model(tmp_path / "tiled.onnx", tiled=True)
    board = part((411, 207, 414, 210), size=(700, 400))
    assert Detector(model, backend="onnxruntime").detect(board).xyxy.tolist() == [[411, 207, 414, 210]]
    assert len(Detector(model, backend="onnxruntime", tile=False).detect(board)) == 0


def test_masked_tiles_are_left_out():
    region = RegionConfig(masks=([0, 0, 128, 64],))
    assert [each.window for each in placements((192, 64), (64, 64), region, TileConfig(overlap=0))] == [
        (128, 0, 192, 64)
    ]


@pytest.mark.parametrize(
    ("size", "region", "message"),
    [
        ((100, 100), RegionConfig(crop=(0, 0, 101, 50)), "outside the 100x100 picture"),
        ((100, 100), RegionConfig(masks=([0, 0, 100, 100],)), "cover the whole picture"),
        ((9000, 9000), None, "the limit is 4096"),
    ],
)
def test_a_picture_that_cannot_be_covered_is_an_error(size, region, message):
    with pytest.raises(ImageError, match=message):
        placements(size, (64, 64), region, TileConfig())


@pytest.mark.parametrize(
    "fields", [{"crop": [50, 0, 20, 9]}, {"masks": [[9, 9, 9, 20]]}, {"masks": [[[0, 0], [5, 5]]]}]
)
def test_shapes_without_area_are_refused(fields):
    with pytest.raises(ValidationError):
        RegionConfig(**fields)


@pytest.mark.parametrize("side", [224, 640])
def test_the_labelled_defects_of_real_boards_survive_tiling(shared, side):
    for board in load_dataset(shared / "data/pku-market-pcb").select("all"):
        windows = tile_grid((0, 0, *board.size), (side, side), TileConfig().overlap)
        assert sorted(merge_tiles(seen_by_tiles(board.xyxy, windows), windows).xyxy.tolist()) == sorted(
            board.xyxy.tolist()
        )

import math

import cv2
import numpy as np
import pytest

from edgeinspect import Detector
from edgeinspect.config.loading import default_config
from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.core.errors import InferenceError, ModelError
from edgeinspect.core.frames import Frame
from edgeinspect.decision.geometry import outline_sizes
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.evaluation.heat_maps import explain
from edgeinspect.evaluation.runs import run_detector
from edgeinspect.evaluation.score_maps import ScoreMaps
from edgeinspect.inference.decode import Thresholds, sigmoid
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.maps import find_regions
from edgeinspect.records.drawing import annotated
from edgeinspect.station.recipe import Recipe
from tests.tiny_models import DARK, RED, blob_model, part

HALF = Thresholds(["a"], [0.5])


def regions(cells, frame=(80, 80), region=None, depth=0, thresholds=HALF):
    """Decodes a 10x10 map of stride 8 that is -6 but for `cells`, which is by (row, column)."""
    logits = np.full((1, 10, 10), -6, np.float32)
    for cell, value in cells.items():
        logits[0][cell] = value
    return find_regions(placements(frame, (80, 80), region), [logits], 8, thresholds, depth)


def test_a_clean_map_still_has_a_score():
    found = regions({(2, 3): -4})
    assert len(found) == 0 and found.score == pytest.approx(1 / (1 + math.exp(4)))


def test_a_cell_just_at_its_threshold_is_a_region_of_about_that_cell():
    found = regions({(2, 3): 0}, frame=(160, 160))
    assert found.scores.tolist() == [0.5] == [found.score]
    np.testing.assert_allclose(found.xyxy, [[48, 32, 64, 48]], atol=0.01)


@pytest.mark.parametrize(("depth", "rights"), [(0, [16, 48]), (2, [64])])
def test_depth_extends_and_joins_regions_but_makes_none(depth, rights):
    found = regions({(4, column): -1 for column in range(8)} | {(4, 1): 0.2, (4, 5): 0.1, (8, 8): -1}, depth=depth)
    np.testing.assert_allclose(found.xyxy[:, 2], rights, atol=3.5)


def test_a_faint_diagonal_is_one_whole_region():
    found = regions({(index, index): 0.5 for index in range(1, 9)})
    np.testing.assert_allclose(found.xyxy, [[10, 10, 70, 70]], atol=3)


def test_cells_in_padding_or_under_masks_do_not_count():
    assert regions({(0, 3): 9}, frame=(80, 60)).score < 0.01
    assert len(regions({(1, 3): 9}, frame=(80, 60))) == 1
    assert regions({(2, 3): 9}, region=RegionConfig(masks=([20, 12, 36, 28],))).score < 0.01


def test_too_many_regions_are_capped():
    logits = np.full((1, 40, 40), -6, np.float32)
    logits[0, ::2, ::2] = 3
    found = find_regions(placements((160, 160), (160, 160)), [logits], 4, HALF)
    assert found.capped and len(found) == 300


@pytest.mark.parametrize(("tile", "within"), [(None, 1), (TileConfig(), 1), (TileConfig(overlap=0), 5)])
def test_an_outline_follows_the_contour_to_a_fraction_of_a_cell(tile, within):
    """Where tiles do not overlap, nothing is known of the half cell beside a seam."""
    size = (100, 100) if tile else (300, 300)
    view, random = placements((300, 300), size, None, tile), np.random.default_rng(0)
    for x, y, radius in random.uniform((100, 100, 20), (200, 200, 80), (10, 3)):
        centres = (np.arange(-(-size[0] // 8)) + 0.5) * 8
        maps = [radius - np.hypot(centres + each.origin[0] - x, centres[:, None] + each.origin[1] - y) for each in view]
        (outline,) = find_regions(view, [each[None].astype(np.float32) for each in maps], 8, HALF).outlines
        assert np.abs(np.hypot(*(outline - (x, y)).T) - radius).max() < within
        assert outline_sizes(outline)[2] == pytest.approx(math.pi * radius**2, rel=0.05) and len(outline) < 50


def test_on_noise_every_passing_cell_is_in_an_outline():
    view = placements((190, 150), (60, 60), None, TileConfig())
    for random in map(np.random.default_rng, range(5)):
        maps = random.normal(-4, 2, (len(view), 2, 8, 8)).astype(np.float32)
        found = find_regions(view, maps, 8, Thresholds("ab", [0.5, 0.7]), depth=1)
        assert found.scores[0] == found.score == sigmoid(maps).max() and (found.xyxy[:, 2:] > found.xyxy[:, :2]).all()
        for tile, row, column in np.argwhere(maps[:, 0] >= 0):
            centre = np.minimum(view[tile].origin + (np.array([column, row]) + 0.5) * 8, (190, 150)).tolist()
            depths = [cv2.pointPolygonTest(each, centre, True) for each in found[found.class_ids == 0].outlines]
            assert max(depths) > -8


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.onnx"
    return blob_model(path, ("scratch", "rust"), size=(128, 128), head="map", min_scores={"scratch": 0.5, "rust": 0.5})


def scratched(size=(128, 128)):
    """A scratch of 70 by 8 pixels at 45 degrees."""
    corners = cv2.boxPoints(((size[0] / 2, size[1] / 2), (69, 7), 45)) - 0.5
    return cv2.fillPoly(part(size=size), [(corners * 16).round().astype(np.int32)], DARK, shift=4)


@pytest.mark.parametrize("size", [(128, 128), (256, 256)], ids=["whole", "across four tiles"])
@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"min_length_mm": 67}, "scrap"),
        ({"min_length_mm": 73}, "accept"),
        ({"min_width_mm": 11}, "accept"),
        ({"min_area_mm2": 450}, "scrap"),
        ({"min_area_mm2": 700}, "accept"),
        ({"allowed_area_mm2": 700}, "accept"),
        ({"zone": "beside"}, "accept"),
        ({"zone": "across"}, "scrap"),
        ({"outside_zone": "along"}, "accept"),
        ({"outside_zone": "across"}, "scrap"),
    ],
    ids=str,
)
def test_rules_and_zones_go_by_the_outline(model, size, rule, verdict):
    shapes = {"beside": ((20, -20), (12, 12), 0), "across": ((0, 0), (4, 60), 45), "along": ((0, 0), (84, 20), 45)}
    zones = {name: (cv2.boxPoints(shape) + size[0] / 2).tolist() for name, shape in shapes.items()}
    keys = {"model": model, "backend": "onnxruntime", "threads": 1, "scale": {"mm_per_pixel": 1}, "zones": zones}
    rules = [{"name": "scratches", "class": "scratch", **rule}]
    with Recipe(default_config(**keys, rules=rules, tile={"overlap": 0}).recipe()) as recipe:
        views = recipe.inspect([Frame("part", 0, as_sent(scratched(size), "BGR8"))])
        assert len(views[0].to_json()["detections"][0]["outline"]) >= 4
        assert recipe.decide(views).verdict == verdict


def test_a_bent_scratch_is_measured_along_its_course():
    angles = np.linspace(0, math.pi, 30)
    arc = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    sizes = outline_sizes(np.vstack([21 * arc, 19 * arc[::-1]]))
    np.testing.assert_allclose(sizes, [20 * math.pi, 2, 40 * math.pi], rtol=0.05)


@pytest.mark.parametrize("radius", [100, 400])
def test_a_thin_curved_region_keeps_its_length(radius):
    x, y = np.meshgrid(*[(np.arange(120) + 0.5) * 8 - 480] * 2)
    logits = np.minimum(6 - np.abs(np.hypot(x, y) - radius), y).astype(np.float32)
    (outline,) = find_regions(placements((960, 960), (960, 960)), [logits[None]], 8, HALF).outlines
    length, _, area = outline_sizes(outline)
    assert length == pytest.approx(math.pi * radius, rel=0.1) and area == pytest.approx(12 * math.pi * radius, rel=0.2)


def test_a_model_that_learnt_from_boxes_gives_no_outline(tmp_path):
    found = Detector(blob_model(tmp_path / "m.onnx", head="map", outlines=False), backend="onnxruntime").detect(
        scratched()
    )
    assert list(found.to_json()[0]) == ["label", "score", "xyxy"]


def test_a_broken_map_model_is_caught(tmp_path):
    with pytest.raises(InferenceError, match="not finite"):
        Detector(blob_model(tmp_path / "nan.onnx", head="map", fault="nan"), backend="onnxruntime").detect(part())
    blind = blob_model(tmp_path / "blind.onnx", head="map", fault="blind", min_scores={"dent": 0.9999})
    with pytest.raises(ModelError, match="test pattern"):
        Detector(blind, backend="onnxruntime").self_test()


def test_eval_explain_and_drawing_show_the_lines_regions(model):
    picture = as_sent(part((20, 20, 44, 36), (80, 80, 100, 100, RED)), "BGR8")
    run = run_detector(Detector(model, backend="onnxruntime"), [picture])
    np.testing.assert_allclose(run.reported[0].xyxy, [[20, 20, 44, 36], [80, 80, 100, 100]], atol=1)
    explanation = explain(picture, ScoreMaps(model))
    assert run.faint[0].to_json() == explanation.detections.to_json() == run.reported[0].to_json()
    assert explanation.heat[28, 32] > 0.9 > 0.1 > explanation.heat[60, 60]
    scratch = as_sent(scratched(), "BGR8")
    changed = (annotated(scratch, explain(scratch, ScoreMaps(model)).detections) != scratch.pixels).any(axis=2)
    assert changed[60:68, 55:73].any() and not changed[80:95, 33:48].any()

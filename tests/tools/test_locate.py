import json

import cv2
import numpy as np
import onnx
import pytest

from benchmarks.made_parts import draw, photograph
from edgeinspect.building.pictures import choose_pictures
from edgeinspect.config.archive import archived_path
from edgeinspect.config.loading import default_config
from edgeinspect.config.parsing import read_section
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ConfigError, ImageError
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Frame
from edgeinspect.core.manifest import MANIFEST_KEY, PAD_GREY
from edgeinspect.evaluation.as_taught import as_taught
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.evaluation.datasets import load_dataset
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.recipe_archive import RecipeArchive
from edgeinspect.tools.locate.alignment import Alignment
from edgeinspect.tools.locate.master import Master
from edgeinspect.tools.locate.model_pictures import ModelPictures
from tests.tiny_models import blob_model

MASTER, MOVED = Pose(200, 160, 0, 200, 160), Pose(350.4, 270.7, 125, 200, 160)
ZONES = {"plate": [90, 80, 310, 240], "end": [230, 95, 295, 160]}
REGION = {"crop": [100, 90, 300, 230], "masks": [[125, 115, 185, 175], [215, 175, 285, 215]]}
CRACK, ELSEWHERE = (262, 128), (130, 203)


def shot(pose, *spots, shape="plate", name="BGR8"):
    """A bright part on a grey belt. Its spots are dark, and are given in the master's pixels."""
    scene = 90 + draw(shape, [pose] if pose else []) * 0.6
    for x, y in pose.to_frame(spots) if spots else ():
        cv2.circle(scene, (round(x - 0.5), round(y - 0.5)), 19, 10, -1)
    grey = photograph(scene, np.random.default_rng(0), noise=2, uneven=0.05)
    return as_sent(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), name)


@pytest.fixture
def config(tmp_path):
    cv2.imwrite(str(tmp_path / "master.png"), shot(MASTER).pixels)

    def make(locate=(), **keys):
        locate = {"picture": tmp_path / "master.png", "zone": "plate", **dict(locate)} if locate is not None else None
        given = {"model": "none", "backend": "onnxruntime", "threads": 1, "locate": locate, "zones": ZONES, **keys}
        return default_config(**given).recipe()

    return make


def mark_as_taught(path, recipe):
    model = onnx.load(path)
    entry = next(entry for entry in model.metadata_props if entry.key == MANIFEST_KEY)
    manifest = json.loads(entry.value)
    manifest["input"] |= ModelPictures(recipe).as_taught
    entry.value = json.dumps(manifest)
    onnx.save(model, path)


@pytest.fixture
def aligned_model(tmp_path, config):
    def make(**fields):
        path = blob_model(tmp_path / "aligned.onnx", size=(128, 96), **fields)
        mark_as_taught(path, config(region=REGION))
        return path

    return make


def judged(recipe, picture, camera=None):
    (view,) = views = recipe.inspect([Frame("part", 0, picture, camera=camera)])
    return view, recipe.decide(views)


def test_a_crack_that_lies_aside_is_still_in_its_zone(config, tmp_path):
    model = blob_model(tmp_path / "blob.onnx", size=(320, 256), head="map")
    recipe = Recipe(config(model=model, rules=[{"name": "cracked end", "zone": "end"}]))
    view, decision = judged(recipe, shot(MOVED, CRACK))
    assert decision.verdict == "scrap"
    assert np.allclose(view.marks["zone end"][0], MOVED.to_frame([ZONES["end"][:2]]), atol=0.2)
    view, decision = judged(recipe, shot(MOVED, ELSEWHERE))
    assert decision.verdict == "accept" and len(view.detections) == 1


def test_a_run_accepts_only_a_located_part(config, cli, tmp_path):
    (tmp_path / "line.yaml").write_text(f"model: none\nlocate: {{picture: master.png, zone: plate}}\nzones: {ZONES}\n")
    (tmp_path / "parts").mkdir()
    for name, picture in enumerate([shot(MOVED), shot(None), shot(MOVED, shape="washer")]):
        cv2.imwrite(str(tmp_path / f"parts/{name}.png"), picture.pixels)
    output = cli("run", "parts", "--config", "line.yaml", "--json").stdout
    parts = [part for part in map(json.loads, output.splitlines()) if "verdict" in part]
    assert [part["verdict"] for part in parts] == ["accept", "uninspected", "uninspected"]
    assert np.allclose(Pose(**parts[0]["views"][0]["pose"]).to_frame([MASTER[:2]]), [MOVED[:2]], atol=0.1)


def test_a_zone_that_follows_the_part_out_of_the_picture_never_accepts(config, tmp_path):
    zones = {**ZONES, "beside": [300, 100, 420, 200]}
    recipe = Recipe(config(model=blob_model(tmp_path / "m.onnx"), zones=zones, rules=[{"name": "x", "zone": "beside"}]))
    assert judged(recipe, shot(Pose(300, 200)))[1].verdict == "accept"
    assert "'beside' reaches outside" in judged(recipe, shot(Pose(500, 200)))[1].reason


def test_the_master_is_in_the_checksum_and_the_archive(config, tmp_path):
    recipe, records = Recipe(config()), RecordsConfig(folder=tmp_path / "records")
    RecipeArchive(records, lambda: recipe)._keep(recipe.config, recipe.info)
    cv2.imwrite(str(tmp_path / "master.png"), shot(Pose(201, 160)).pixels)
    newer = Recipe(config())
    archived = Recipe(read_section(RecipeConfig, archived_path(records.folder, recipe.info.checksum)))
    assert archived.info.checksum == recipe.info.checksum != newer.info.checksum
    assert not newer.finds_no_more_than(archived) and archived.finds_no_more_than(archived)


@pytest.mark.parametrize(
    ("locate", "keys", "message"),
    [
        ({"zone": "plat"}, {}, "no zone 'plat'"),
        ({"picture": "nowhere.png"}, {}, "missing"),
        ({"camera": "top"}, {}, "no camera 'top'"),
        ({"min_score": 0.1}, {}, "0.4"),
        ({}, {"zones": {"plate": [400, 300, 600, 450]}}, "no clear edges"),
        ({}, {"zones": {"plate": [1400, 300, 1600, 450]}}, "lies outside"),
    ],
)
def test_a_careless_setting_is_refused(config, locate, keys, message):
    with pytest.raises(ConfigError, match=message):
        Recipe(config(locate, **keys))


def test_a_zone_to_one_side_of_a_symmetric_part_needs_a_word_on_which_way_it_lies(config, tmp_path):
    cv2.imwrite(str(tmp_path / "master.png"), shot(MASTER, shape="blank").pixels)
    with pytest.raises(ConfigError, match=r"180 degrees, so the zone 'end'"):
        Recipe(config())
    middle = {"plate": ZONES["plate"], "middle": [170, 130, 230, 190]}
    for allowed in (config({"symmetric": True}), config({"max_angle_deg": 45}), config(zones=middle)):
        assert judged(Recipe(allowed), shot(Pose(300, 250, 20), shape="blank"))[1].verdict == "accept"


def test_only_the_named_camera_is_located(config):
    cameras = [{"name": "top", "device": "basler0"}, {"name": "side", "device": "basler1"}]
    recipe = Recipe(config({"camera": "top"}, cameras=cameras))
    assert judged(recipe, shot(None), "top")[0].fault and not recipe.info.knows_its_parts
    assert judged(recipe, shot(MOVED), "side")[0].pose is None


@pytest.mark.parametrize("name", ["BGR8", "Mono8", "Mono12p", "RGB10", "BayerGR8", "BayerRG12Packed", "NV12", "YUYV"])
def test_an_aligned_picture_is_the_master_s_crop_with_its_masks(config, name):
    pictures = ModelPictures(config(region=REGION))
    aligned = pictures.picture(shot(MOVED, name=name)).to_bgr().astype(int)
    expected = shot(MASTER).pixels[90:230, 100:300].copy()
    expected[25:85, 25:85] = expected[85:125, 115:185] = PAD_GREY
    assert np.abs(aligned - expected).mean() < 6
    assert np.abs(aligned[25:85, 25:85] - PAD_GREY).max() <= 1


@pytest.mark.parametrize("name", ["BGR8", "Mono12p", "BayerGR8", "NV12"])
@pytest.mark.parametrize("pose", [MOVED, Pose(118, 92, 3, 200, 160), Pose(520, 390, 181, 200, 160)])
def test_a_part_that_is_shrunk_before_it_is_turned_gives_the_same_input(config, name, pose):
    pictures, frame, size = ModelPictures(config(region=REGION)), shot(pose, CRACK, name=name), (64, 48)
    shrunk, whole = pictures.picture(frame, size), pictures.picture(frame)
    assert shrunk.size == (64, 45)
    assert np.abs(letterbox(shrunk, size)[0].astype(int) - letterbox(whole, size)[0]).mean() < 2


def test_a_shrunk_parts_findings_go_back_to_their_place(config):
    recipe = config(region=REGION)
    alignment = Alignment(recipe.region, (640, 480), Master(recipe), (64, 48))
    dark = np.argwhere(alignment.picture(shot(MOVED, CRACK), MOVED).pixels[..., 0] < 60)[:, ::-1] + 0.5
    found = Detections(np.float32([[*dark.mean(axis=0)] * 2]), np.ones(1), np.zeros(1, int), ("crack",))
    assert np.allclose(alignment.to_frame(found, MOVED, (640, 480)).xyxy[:, :2], MOVED.to_frame([CRACK]), atol=1)


def test_a_mask_is_mapped_as_its_picture_is(config):
    pictures, frame = ModelPictures(config(region=REGION)), shot(MOVED, CRACK)
    marked = pictures.mask(frame, np.uint8(frame.pixels[..., 0] < 60) * 255)
    assert np.allclose(np.argwhere(marked).mean(axis=0)[::-1] + 0.5 + (100, 90), CRACK, atol=0.75)
    assert np.mean((marked > 0) == (pictures.picture(frame).pixels[..., 0] < 60)) > 0.995
    with pytest.raises(ImageError, match="not found"):
        pictures.picture(shot(None))


def test_without_locate_teaching_is_shown_the_plain_crop(config):
    pictures, frame = ModelPictures(config(None, region={"crop": REGION["crop"]})), shot(MOVED)
    assert np.array_equal(pictures.picture(frame).pixels, frame.pixels[90:230, 100:300])
    assert pictures.as_taught == {"crop": (100, 90, 300, 230), "masks": ()}


@pytest.mark.parametrize("head", [{}, {"head": "map"}])
def test_an_aligned_model_s_findings_lie_on_the_frame_s_defect(config, aligned_model, head):
    recipe = Recipe(config(model=aligned_model(**head), region=REGION))
    recipe.warm_up([(None, shot(None))])
    view, decision = judged(recipe, shot(MOVED, CRACK))
    assert decision.verdict == "scrap" and "align" in recipe.stages_ms
    for box, outline in zip(view.detections.xyxy, view.detections.each_outline, strict=True):
        assert np.abs(box.reshape(2, 2).mean(axis=0) - MOVED.to_frame([CRACK])).max() < (6 if head else 20)
        assert outline is None or np.allclose([*outline.min(axis=0), *outline.max(axis=0)], box)
        assert (outline is not None) == bool(head)
    assert judged(recipe, shot(MOVED))[1].verdict == judged(recipe, shot(MOVED, (250, 195)))[1].verdict == "accept"


def test_an_aligned_model_runs_only_as_it_was_taught(config, aligned_model, tmp_path):
    model = aligned_model()
    with pytest.raises(ConfigError, match="Add the `locate`"):
        Recipe(config(None, model=model, region=REGION))
    with pytest.raises(ConfigError, match=r"in the crop \[100, 90, 300, 230\]"):
        Recipe(config(model=model))
    cv2.imwrite(str(tmp_path / "master.png"), shot(Pose(203, 160)).pixels)
    with pytest.raises(ConfigError, match="another master"):
        Recipe(config(model=model, region=REGION))


def test_counted_things_follow_the_part_and_do_not_raise_its_score(config, tmp_path):
    model = blob_model(tmp_path / "pins.onnx", ("pin",), size=(320, 256), head="map")
    recipe = Recipe(config(model=model, rules=[{"name": "pin", "class": "pin", "zone": "end", "exactly": 1}]))
    view, decision = judged(recipe, shot(MOVED, CRACK))
    assert decision.verdict == "accept" and view.score == 0
    assert judged(recipe, shot(MOVED, ELSEWHERE))[1].reason == "pin: 0 found, exactly 1 required"


def test_eval_and_build_align_the_pictures_and_labels_of_an_aligned_model(aligned_model, cli, tmp_path):
    model, parts = aligned_model(), tmp_path / "parts"
    parts.mkdir()
    for number, pose in enumerate(Pose(300 + 9 * turn, 250, 90 * turn, 200, 160) for turn in range(4)):
        cv2.imwrite(str(parts / f"{number}.png"), shot(pose, CRACK).pixels)
        ((x, y),) = pose.to_frame([CRACK])
        (parts / f"{number}.txt").write_text(f"0 {x / 640} {y / 480} {38 / 640} {38 / 480}")
    assert "taught on aligned parts. Add --config" in " ".join(cli("eval", model, "--data", parts).stderr.split())
    path = tmp_path / "line.yaml"
    path.write_text(
        json.dumps({"locate": {"picture": "master.png", "zone": "plate"}, "zones": ZONES, "region": REGION})
    )
    done = cli("eval", model, "--data", parts, "--config", path, "--backend", "onnxruntime", "--no-charts", "--json")
    assert json.loads(done.stdout)["map50"] > 0.99
    with Detector(model, backend="onnxruntime") as detector, as_taught(detector, path) as aligned:
        chosen = choose_pictures(load_dataset(parts), detector, aligned)
    assert chosen.typical_picture.size == (128, 90)


def test_eval_counts_a_defect_outside_the_crop_as_missed_and_ignores_what_is_masked(aligned_model, cli, tmp_path):
    model, parts, path = aligned_model(), tmp_path / "parts", tmp_path / "line.yaml"
    parts.mkdir()
    for name, place in (("inside", CRACK), ("outside", (340, 160))):
        cv2.imwrite(str(parts / f"{name}.png"), shot(MOVED, place).pixels)
        ((x, y),) = MOVED.to_frame([place])
        (parts / f"{name}.txt").write_text(f"0 {x / 640} {y / 480} {20 / 640} {20 / 480}")
    path.write_text(
        json.dumps({"locate": {"picture": "master.png", "zone": "plate"}, "zones": ZONES, "region": REGION})
    )
    done = cli("eval", model, "--data", parts, "--config", path, "--backend", "onnxruntime", "--no-charts", "--json")
    assert json.loads(done.stdout)["parts"].items() >= {"bad": 2, "bad_with_nothing_found": 1, "good": 0}.items()
    with Detector(model, backend="onnxruntime") as detector, as_taught(detector, path):
        assert len(detector.region.masks) == len(REGION["masks"])


def test_the_crop_that_a_model_was_taught_with_follows_the_part(config, tmp_path):
    path = blob_model(tmp_path / "cropped.onnx", size=(256, 256), head="map")
    mark_as_taught(path, config(None, region={"crop": REGION["crop"]}))
    aside = Pose(440, 320, 0, 200, 160)
    view, _ = judged(Recipe(config(model=path)), shot(aside, CRACK))
    assert np.abs(view.detections.xyxy.reshape(-1, 2, 2).mean(axis=1) - aside.to_frame([CRACK])).max(axis=1).min() < 6

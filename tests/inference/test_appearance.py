"""A model vouches only for pictures that are like its parts."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from benchmarks import spoiling
from edgeinspect import Detector
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.appearance import APPEARANCE_KEY, Appearance
from edgeinspect.inference.backends import ONNX_BACKENDS, is_installed
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.learn_appearance import _limit, store_appearance
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.inference.patches import FEATURES, patch_features, summarise
from edgeinspect.sources.rendered.parts import render_part
from tests.tiny_models import RED, blob_model, brightness_model, planks

ENGINES = Path(__file__).parents[2] / "engines"
SPOILINGS = (*spoiling.DESIGNED_ON, *spoiling.HELD_OUT)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("planks") / "planks.onnx"
    return blob_model(path, ("dent", "rust"), size=(128, 128), knows=planks(range(10)))


@pytest.fixture(scope="module")
def detector(model):
    with Detector(model, backend="onnxruntime", threads=1) as detector:
        yield detector


def summary_of(pixels):
    return summarise(patch_features(*letterbox(Picture(pixels, PIXEL_FORMATS["BGR8"]), (128, 128))))


def test_unseen_parts_are_known_also_under_a_dimmer_or_brighter_lamp(detector):
    for pixels in planks(range(100, 140)):
        for gain in (1, 0.9, 1.1):
            assert detector.detect(cv2.convertScaleAbs(pixels, alpha=gain)).unfamiliar is None


@pytest.mark.parametrize("spoil", SPOILINGS, ids=lambda spoil: spoil.__name__)
def test_a_spoilt_picture_is_unfamiliar(detector, spoil):
    random = np.random.default_rng(0)
    assert all(detector.detect(spoil(pixels, random)).unfamiliar for pixels in planks(range(200, 204)))


def test_the_guards_alone_stop_the_common_faults(detector):
    stored, random = detector.appearances[0].model_dump() | {"limit": 1e6}, np.random.default_rng(0)
    guarded, unguarded = Appearance(**stored), Appearance(**stored | {"guards_float16_base64": ""})
    (pixels,) = planks([204])
    assert guarded.knows(summary_of(pixels))
    for spoil in (spoiling.lamp_off, spoiling.defocus, spoiling.fogged_lens, spoiling.half_covered):
        spoilt = summary_of(spoil(pixels, random))
        assert unguarded.knows(spoilt) and not guarded.knows(spoilt), spoil.__name__


@pytest.mark.parametrize(("faults_at", "limit"), [(6, 8.4), (12, 12), (50, 14)])
def test_the_limit_widens_only_into_a_gap_before_the_faults(faults_at, limit):
    assert _limit(np.full(10, 4.0), np.full(100, faults_at)) == pytest.approx(limit)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (spoiling.lamp_off, "too dark"),
        (spoiling.paper, "no part in view"),
        (spoiling.defocus, "out of focus"),
        (spoiling.glare, "too bright"),
        (lambda pixels, _: pixels[..., ::-1].copy(), "colours differ"),
    ],
)
def test_the_reason_names_the_likely_cause(detector, spoil, words):
    assert words in detector.detect(spoil(planks([300])[0], np.random.default_rng(0))).unfamiliar


def test_the_right_pixel_format_is_known_and_a_wrong_order_depth_or_grey_is_not(detector):
    (pixels,) = planks([301])
    mosaic = as_sent(pixels, "BayerRG12").pixels
    assert detector.detect(mosaic, "BayerRG12").unfamiliar is None
    for wrong in ("BayerBG12", "BayerGR12", "BayerGB12", "BayerRG16", "BayerRG10"):
        assert detector.detect(mosaic, wrong).unfamiliar, wrong
    assert "learnt from colour" in detector.detect(pixels[..., 1].copy()).unfamiliar
    assert "colour" in detector.detect(pixels[..., [1, 1, 1]].copy()).unfamiliar
    assert detector.needs_colour()


def test_three_equal_channels_are_grey_even_where_the_parts_have_little_colour(tmp_path):
    pale = [cv2.merge([pixels[..., 1]] * 3) for pixels in planks(range(11))]
    for pixels in pale[1:]:
        pixels[:32, :32, 2] = 200
    model = blob_model(tmp_path / "pale.onnx", knows=pale[1:])
    with Detector(model, backend="onnxruntime") as detector:
        assert "learnt from colour" in detector.detect(pale[0]).unfamiliar


def test_a_defect_that_the_model_found_does_not_make_its_picture_unfamiliar(detector):
    (pixels,) = planks([302])
    for corner in (20, 100, 180):
        pixels[corner : corner + 56, corner : corner + 56] = RED
    found = detector.detect(pixels)
    assert (found.labels, found.unfamiliar) == (["rust"] * 3, None)
    detector.min_scores = 0.99
    try:
        assert detector.detect(pixels).unfamiliar
    finally:
        detector.min_scores = None


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float16])
def test_a_patchs_features_follow_their_definition_in_any_input_type_and_width(dtype):
    (placement,) = placements((21, 8), (21, 8))
    planes = np.empty((3, 8, 21))
    planes[:] = np.reshape([200, 100, 50], (3, 1, 1))
    planes[1, :, 8:16] += 40 * np.cos(np.pi * (np.arange(8) + 0.5) / 8)
    planes = planes.round().astype(dtype) if dtype is np.uint8 else (planes / 255).astype(dtype)
    flat, wavy = (dict(zip(FEATURES, row, strict=True)) for row in patch_features(planes, placement)[[0, -1]])
    assert flat["brightness"] == pytest.approx(np.log(100**2 + 8**2), abs=2e-3)
    assert flat["red"] == pytest.approx(1.5 * np.log((200**2 + 8**2) / (100**2 + 8**2)), abs=3e-3)
    assert flat["fine detail"] == flat["coarse detail"] == pytest.approx(np.log(0.5), abs=1e-3)
    assert wavy["coarse direction"] == pytest.approx(np.log(40 * 4 / 0.5), abs=0.02)


def test_padding_and_masks_are_not_judged(detector):
    (pixels,) = planks([303])
    assert detector.detect(pixels[:150]).unfamiliar is None
    pixels[:, :100] = 255
    assert detector.detect(pixels).unfamiliar
    assert detector.detect(pixels, region=RegionConfig(masks=[[0, 0, 102, 256]])).unfamiliar is None


def test_each_of_several_views_and_tiled_frames_get_their_own_answer(tmp_path):
    model = blob_model(tmp_path / "tiled.onnx", tiled=True, size=(128, 128), knows=planks(range(10)))
    good, other = planks([304, 305])
    frames = [good, cv2.GaussianBlur(other, (0, 0), 4), other]
    with Detector(model, backend="onnxruntime", threads=2) as detector:
        found = detector.detect_many([Picture(pixels, PIXEL_FORMATS["BGR8"]) for pixels in frames])
    assert [bool(each.unfamiliar) for each in found] == [False, True, False]


@pytest.mark.parametrize("backend", list(filter(is_installed, ONNX_BACKENDS)))
def test_someone_elses_model_with_a_float_input_can_learn_from_five_pictures(tmp_path, backend):
    model = brightness_model(tmp_path / "foreign.onnx")
    store_appearance(model, [Picture(pixels, PIXEL_FORMATS["BGR8"]) for pixels in planks(range(5))])
    with Detector(model, backend=backend, min_score=0.99) as detector:
        assert not any(detector.detect(pixels).unfamiliar for pixels in planks(range(100, 110)))
        assert detector.detect(spoiling.paper(planks([0])[0], np.random.default_rng(0))).unfamiliar


@pytest.mark.parametrize("knows", [None, "anything"])
def test_a_strip_that_shrinks_to_a_sliver_is_not_vouched_for_unless_it_is_tiled(tmp_path, knows):
    model, strip = blob_model(tmp_path / "blob.onnx", knows=knows), np.tile(planks([0])[0][:200, :200], (25, 1, 1))
    with Detector(model, backend="onnxruntime") as whole, Detector(model, backend="onnxruntime", tile=True) as tiled:
        assert "sliver" in whole.detect(strip).unfamiliar
        assert "sliver" in whole.detect(strip.transpose(1, 0, 2).copy()).unfamiliar
        assert whole.detect(strip[:600]).unfamiliar is tiled.detect(strip).unfamiliar is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"means_float32_base64": "AAAA"}, "damaged"),
        ({"guards_float16_base64": "AAAA"}, "damaged"),
        ({"clusters": 9}, "damaged"),
        ({"format_version": 2}, "newer"),
    ],
)
def test_a_damaged_or_newer_appearance_is_refused(model, tmp_path, change, words):
    graph = onnx.load(model)
    entry = next(entry for entry in graph.metadata_props if entry.key == APPEARANCE_KEY)
    entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(graph, tmp_path / "changed.onnx")
    with pytest.raises(ModelError, match=words):
        Detector(tmp_path / "changed.onnx")


def test_export_adds_appearance_to_an_onnx_model_and_takes_its_pictures_out(cli, tmp_path):
    blob_model(tmp_path / "old.onnx", knows=None)
    (tmp_path / "parts").mkdir()
    for number, pixels in enumerate(planks(range(12))):
        cv2.imwrite(str(tmp_path / "parts" / f"{number}.png"), pixels)
    done = cli("export", "old.onnx", "--data", "parts", "-o", "new.onnx")
    assert done.returncode == 0, done.stderr
    with Detector(tmp_path / "new.onnx", backend="onnxruntime") as detector:
        assert [appearance.pictures for appearance in detector.appearances] == [12]
        assert detector.self_test() and not detector.manifest.picture_samples


@pytest.mark.parametrize("path", sorted(ENGINES.glob("*.onnx")), ids=lambda path: path.stem)
def test_a_shipped_model_knows_its_parts_and_holds_no_picture_of_them(path):
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert metadata[APPEARANCE_KEY]["pictures"] >= 300
    assert metadata["edgeinspect"]["pattern_samples"] and not metadata["edgeinspect"]["picture_samples"]


@pytest.mark.parametrize(("kind", "other"), [("bamboo", "cylinder"), ("cylinder", "bamboo")])
def test_the_demonstration_models_know_their_own_product_only(kind, other):
    with Detector(ENGINES / f"{kind}-fast.onnx", threads=1) as detector:
        mosaic = as_sent(render_part(kind, 7, bad=False).bgr, "BayerRG8").pixels
        assert detector.detect(mosaic, "BayerRG8").unfamiliar is None
        assert detector.detect(render_part(other, 7, bad=False).bgr).unfamiliar

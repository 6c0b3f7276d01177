"""The contract that every back end keeps."""

import importlib.util
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from edgeinspect import Detector
from edgeinspect.building.engine_builder import Candidate, EngineBuilder
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.errors import InferenceError, ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference import backends
from edgeinspect.inference.cuda import ADAPTERS
from edgeinspect.inference.engine_file import PLAN_FILE, write_engine
from edgeinspect.inference.model_file import open_model
from tests.gpus import need_cuda, need_tensorrt, plan_of
from tests.tiny_models import BLUE, RED, blob_model, brightness_model, part, planks, ultralytics_engine

CLASSES = ("dent", "rust", "paint")
PART = part((10, 12, 40, 30), (80, 76, 100, 110, RED), (20, 90, 40, 110, BLUE))
BOXES = {"dent": [10, 12, 40, 30], "rust": [80, 76, 100, 110], "paint": [20, 90, 40, 110]}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "sound": blob_model(folder / "sound.onnx", CLASSES),
        "blind": blob_model(folder / "blind.onnx", CLASSES, fault="blind"),
        "nan_on_white": blob_model(folder / "nan.onnx", CLASSES, fault="nan_on_white"),
        "map": blob_model(folder / "map.onnx", CLASSES, head="map"),
        "planks": blob_model(folder / "planks.onnx", CLASSES, size=(128, 128), knows=planks(range(10))),
        "foreign": brightness_model(folder / "foreign.onnx"),
    }


@pytest.fixture(
    params=[
        *(name for name, info in backends.BACKENDS.items() if not info.on_gpu),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ADAPTERS),
    ]
)
def load(request, models, monkeypatch):
    """Opens one of the models on the back end under test."""
    if request.param in ADAPTERS:
        cuda = need_cuda(request.param)
        monkeypatch.setattr(need_tensorrt(), "open_cuda", lambda: cuda)
        timing_cache = models["sound"].with_name("gpu.timing")
        return lambda name, **options: Detector(plan_of(models[name], timing_cache), backend="tensorrt", **options)
    if not backends.is_installed(request.param):
        pytest.skip(f"needs the extra {request.param}")
    return lambda name, **options: Detector(
        engine_of(models[name], request.param), backend=request.param, threads=2, **options
    )


@cache
def engine_of(path, backend):
    if backends.BACKENDS[backend].runs_onnx:
        return path
    if backend == "ncnn" and not importlib.util.find_spec("pnnx"):
        pytest.skip("needs pnnx")
    return EngineBuilder(open_model(path)).write(path.with_suffix(f".{backend}.engine"), Candidate(backend, "fp32"))


def assert_boxes(found, expected, within=0.01):
    assert sorted(found.labels) == sorted(expected)
    np.testing.assert_allclose(found.xyxy, [expected[label] for label in found.labels], atol=within)


def test_finds_each_class_in_any_pixel_format(load):
    with load("sound") as detector:
        assert detector.self_test()
        assert (detector.classes, detector.input_size, detector.precision) == (CLASSES, (64, 64), "fp32")
        assert_boxes(detector.detect(PART), BOXES)
        for name in ("RGB8", "BayerRG8", "BayerBG12", "BayerGR10p", "BayerGB12Packed"):
            assert_boxes(detector.detect(as_sent(PART, name).pixels, name), BOXES, within=2)
        assert len(detector.detect(part())) == 0
        assert min(detector.stages_ms.values()) >= 0 and detector.time_network_ms() > 0


def test_knows_its_parts_and_excuses_only_the_defects_that_it_found(load):
    good, rusty = planks([301, 302])
    for corner in (20, 100, 180):
        rusty[corner : corner + 56, corner : corner + 56] = RED
    pictures = [Picture(pixels, PIXEL_FORMATS["BGR8"]) for pixels in (good, good // 12, rusty, 255 - good, good)]
    with load("planks") as detector:
        for found in (detector.detect_many(pictures), [detector.detect(picture.pixels) for picture in pictures]):
            assert [bool(each.unfamiliar) for each in found] == [False, True, False, True, False]
        detector.min_scores = 0.99
        assert detector.detect(rusty).unfamiliar


def test_says_what_it_runs_on_and_in_which_precisions(load):
    with load("foreign") as detector:
        module = backends.backend_module(detector.backend)
    assert module.library_version() and module.device_name() and module.precisions()[-1] == "fp32"


def test_reads_a_foreign_model_with_a_float_input(load):
    with load("foreign") as detector:
        assert not detector.self_test()
        found = detector.detect(np.full((128, 128), 204, np.uint8))
    assert_boxes(found, {"b": [30, 52, 50, 68]})
    assert found.scores[0] == pytest.approx(0.8, abs=1e-4)


def test_a_map_gives_outlines_and_joins_them_across_tiles(load):
    with load("map", tile=True) as detector:
        assert detector.self_test()
        found = detector.detect(PART)
    assert_boxes(found, BOXES, within=3)
    assert all(len(outline) >= 4 for outline in found.outlines)


@pytest.mark.parametrize(("model", "score"), [("sound", 0.000335), ("map", 0.002473), ("foreign", 0.2)])
def test_a_picture_without_detections_has_a_score(load, model, score):
    with load(model, min_score=0.5) as detector:
        found = detector.detect(np.full((64, 64), 51, np.uint8) if model == "foreign" else part())
    assert len(found) == 0 and found.score == pytest.approx(score, rel=0.01)


def test_results_outlive_later_calls(load):
    with load("sound") as detector:
        first = detector.detect(PART)
        detector.detect(part((60, 60, 90, 70)))
    assert_boxes(first, BOXES)


def test_views_and_threads_each_get_their_own_result(load):
    boxes = [[4 + 8 * number, 10, 24 + 8 * number, 40] for number in range(9)]
    pictures = [as_sent(part(box), "BGR8") for box in boxes]
    with load("sound") as detector, ThreadPoolExecutor(4) as threads:
        together = detector.detect_many(pictures)
        apart = list(
            threads.map(lambda picture: detector.prefetch(picture) or detector.detect(picture.pixels), pictures)
        )
    for found, box in zip(together + apart, boxes * 2, strict=True):
        assert_boxes(found, {"dent": box})


def test_tiles_crops_and_masks(load):
    picture = part((50, 40, 76, 60), (200, 100, 204, 105, RED), (130, 150, 140, 160, BLUE), size=(260, 180))
    with load("sound", tile=True) as detector:
        whole = {"dent": [50, 40, 76, 60], "rust": [200, 100, 204, 105], "paint": [130, 150, 140, 160]}
        assert_boxes(detector.detect(picture), whole)
        region = RegionConfig(crop=(100, 0, 260, 180), masks=([120, 140, 150, 170],))
        assert_boxes(detector.detect(picture, region=region), {"rust": whole["rust"]})


def test_output_that_is_not_finite_fails_that_frame_only(load):
    white = as_sent(part((8, 8, 20, 20, (255, 255, 255))), "BGR8")
    with load("nan_on_white") as detector:
        for views in ([white], [as_sent(PART, "BGR8"), white, white, as_sent(PART, "BGR8")]):
            with pytest.raises(InferenceError, match="not finite"):
                detector.detect_many(views)
            assert_boxes(detector.detect(PART), BOXES)


def test_a_blind_model_fails_its_self_test(load):
    with load("blind") as detector, pytest.raises(ModelError, match="misses 'dent'"):
        detector.self_test()


def test_openvino_keeps_full_precision(models):
    pytest.importorskip("edgeinspect.inference.backends.openvino")
    picture = part((10, 12, 40, 30))
    scores = [Detector(models["sound"], backend=name).detect(picture).scores for name in backends.ONNX_BACKENDS]
    np.testing.assert_allclose(*scores, atol=1e-6)
    compiled = Detector(models["sound"])._runner._network._request.get_compiled_model()
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"


def test_openvino_gets_only_the_stub_of_its_telemetry():
    pytest.importorskip("edgeinspect.inference.backends.openvino")
    script = """if True:
        import edgeinspect.inference.backends.openvino
        from openvino.tools.ovc.telemetry_utils import tm
        assert tm.__name__.endswith("telemetry_stub"), tm"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_openvino_flattens_a_map_in_onnxs_order(models):
    pytest.importorskip("edgeinspect.inference.backends.openvino")
    pixels, outputs = np.random.default_rng(0).integers(0, 256, (1, 3, 64, 64)), []
    for name in backends.ONNX_BACKENDS:
        network = backends.backend_module(name).load(open_model(models["foreign"]), pixels.shape, 1)
        network.input[...] = pixels if network.input.dtype == np.uint8 else pixels / 255
        outputs.append(network.run()["output0"].copy())
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_without_openvino_the_default_is_onnx_runtime(models, monkeypatch):
    monkeypatch.setattr(
        backends, "find_spec", lambda name: None if name == "openvino" else importlib.util.find_spec(name)
    )
    assert Detector(models["sound"]).backend == "onnxruntime"


@pytest.mark.gpu
def test_an_ultralytics_engine_takes_its_classes_from_its_header(models, tmp_path):
    plan = plan_of(models["foreign"]).read_bytes()
    header = {"names": {"0": "nick", "1": "burr"}, "task": "detect", "imgsz": [64, 64]}
    assert Detector(ultralytics_engine(tmp_path / "best.engine", header, plan)).detect(part()).labels == ["burr"]


@pytest.mark.gpu
def test_a_plan_from_elsewhere_names_both_sides_and_the_command(models, tmp_path):
    engine = open_model(plan_of(models["foreign"]))
    plan = engine.files[PLAN_FILE]
    record = engine.record.model_copy(update={"library_version": "7.1.3", "device": "Xavier (sm_72)"})
    write_engine(tmp_path / "old.plan", record, {PLAN_FILE: plan[:8] + bytes(8) + plan[16:]})
    with pytest.raises(
        ModelError, match=r"7\.1\.3 on Xavier.*this is TensorRT .*sm_.*edgeinspect build .*foreign.onnx"
    ):
        Detector(tmp_path / "old.plan")

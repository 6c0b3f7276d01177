"""Plan building: with TensorRT-RTX, whose real parser and builder need no GPU, and with TensorRT where there is one."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from edgeinspect import Detector
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.building.build import build_engine
from edgeinspect.building.fp16 import to_fp16
from edgeinspect.building.graphs import simplified
from edgeinspect.building.int8 import STYLES, calibrate, to_int8
from edgeinspect.building.tensorrt import build_plan
from edgeinspect.core.errors import ModelError
from edgeinspect.inference.description import input_shape
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.self_test import pattern_picture
from tests.gpus import need_tensorrt
from tests.teaching.parts import write_plates
from tests.tiny_models import blob_model

SHIPPED = sorted(Path(__file__).parents[2].glob("engines/*.onnx"))
PRECISIONS = ["fp32", "fp16", "int8"]


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx_bindings", reason="needs the extra cuda-check")


def graph_at(path, precision):
    model = open_model(path)
    shape = input_shape(model)
    graph = simplified(onnx.load(path), shape)
    if precision == "int8":
        picture, tensor = pattern_picture(shape[:1:-1]), np.empty(shape, model.input.dtype)
        letterbox_into(tensor[0], picture, placements(picture.size, picture.size)[0])
        graph = to_int8(graph, calibrate(graph, [tensor]), STYLES["tensorrt"])
    return (graph if precision == "fp32" else to_fp16(graph)).SerializeToString(), shape


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_every_shipped_model_builds(rtx, path, precision):
    assert len(build_plan(*graph_at(path, precision), tensorrt=rtx)) > 10_000


@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_ultralytics_export_builds(rtx, shared, precision):
    assert len(build_plan(*graph_at(shared / "peer-models/neu-small.onnx", precision), tensorrt=rtx)) > 10_000


@pytest.mark.slow
@pytest.mark.parametrize("fast", [False, True], ids=["default", "fast"])
def test_a_taught_model_builds(rtx, tmp_path, backbones, fast):
    good, model = write_plates(tmp_path / "good", range(6)), tmp_path / "plates.onnx"
    for seed, fault in ((100, "scratch"), (110, "stain")):
        write_plates(tmp_path / "bad" / fault, range(seed, seed + 2), fault)
    teach_from_folders(good, model, bad=tmp_path / "bad", fast=fast)
    for precision in PRECISIONS:
        assert len(build_plan(*graph_at(model, precision), tensorrt=rtx)) > 10_000


def test_an_open_input_shape_is_fixed(rtx, tmp_path):
    model = onnx.load(blob_model(tmp_path / "blob.onnx", samples=False))
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    (tmp_path / "blob.plan").write_bytes(build_plan(model.SerializeToString(), (1, 3, 64, 64), tensorrt=rtx))
    assert open_model(tmp_path / "blob.plan").built_for == "tensorrt"


def test_a_refusal_names_the_operator(rtx, tmp_path):
    model = onnx.load(blob_model(tmp_path / "blob.onnx", samples=False))
    model.graph.node[2].op_type = "Mystery"
    with pytest.raises(ModelError, match=r"cannot read this model.*Mystery"):
        build_plan(model.SerializeToString(), (1, 3, 64, 64), tensorrt=rtx)


@pytest.mark.gpu
def test_the_timing_cache_is_kept_and_a_damaged_one_replaced(tmp_path):
    need_tensorrt()
    model, cache = blob_model(tmp_path / "blob.onnx", samples=False).read_bytes(), tmp_path / "gpu.timing"
    cache.write_bytes(b"not a cache" * 20)
    assert build_plan(model, (1, 3, 64, 64), cache)
    kept = cache.read_bytes()
    assert len(kept) > 100 and b"not a cache" not in kept
    assert build_plan(model, (1, 3, 64, 64), cache)
    assert len(cache.read_bytes()) == len(kept)


@pytest.mark.gpu
@pytest.mark.timeout(900)
@pytest.mark.parametrize("fast", [False, True], ids=["default", "fast"])
def test_a_taught_model_judges_alike_as_a_plan(tmp_path, backbones, fast):
    need_tensorrt()
    write_plates(tmp_path / "good", range(12))
    write_plates(tmp_path / "new", range(50, 53))
    write_plates(tmp_path / "new", range(100, 103), "scratch")
    model, plan = tmp_path / "plates.onnx", tmp_path / "plates.plan"
    teach_from_folders(tmp_path / "good", model, fast=fast)
    assert build_engine(model, plan, precision="fp16").kept
    pictures = [cv2.imread(str(path)) for path in sorted((tmp_path / "new").iterdir())]
    with Detector(model, backend="onnxruntime") as reference, Detector(plan) as engine:
        for picture in pictures:
            given, expected = engine.detect(picture), reference.detect(picture)
            assert given.score == pytest.approx(expected.score, abs=0.03) and given.unfamiliar == expected.unfamiliar
        assert engine.detect(pictures[0] // 12).unfamiliar

"""A taught model notices the smallest change, so teaching must see the very pixels that the line does."""

import cv2
import numpy as np
import onnxruntime
import pytest

from edgeinspect import Detector
from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.building.build import build_engine
from edgeinspect.config.loading import default_config
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets import load_folders
from edgeinspect.evaluation.heat_maps import explain
from edgeinspect.evaluation.score_maps import ScoreMaps
from edgeinspect.inference.decode import sigmoid
from edgeinspect.station.recipe import Recipe
from edgeinspect.system.frame_images import as_png
from edgeinspect.teaching.graph import INPUT
from edgeinspect.teaching.inputs import Reader, read_views
from tests.teaching.parts import plate

REGION = {"crop": [11, 10, 182, 182], "masks": [[[162, 19], [162, 23], [167, 31], [172, 32], [172, 19]]]}
SAVERS = {
    "capture": as_png,
    "raw": lambda frame: cv2.imencode(".png", frame.pixels)[1].data,
    "viewer": lambda frame: cv2.imencode(".png", frame.to_bgr())[1].data,
}


@pytest.mark.usefixtures("backbones")
@pytest.mark.parametrize(
    ("saver", "settings"),
    [
        ("capture", {}),
        (
            "capture",
            {"region": REGION, "locate": {"picture": "0.png", "zone": "part"}, "zones": {"part": [15, 15, 177, 177]}},
        ),
        ("raw", {"region": REGION, "files": {"pixel_format": "BayerRG8"}}),
        ("viewer", {"region": REGION, "camera": {"device": "basler0", "pixel_format": "BayerRG8"}}),
    ],
)
def test_teaching_and_the_line_score_a_frame_alike(tmp_path, monkeypatch, saver, settings):
    frames = [encoded_as(plate(seed)[0], PIXEL_FORMATS["BayerRG8"]) for seed in range(5)]
    for seed, frame in enumerate(frames):
        (tmp_path / f"{seed}.png").write_bytes(SAVERS[saver](frame))
    monkeypatch.chdir(tmp_path)
    recipe = default_config(**settings, backend="onnxruntime").recipe()
    report = teach_from_folders(tmp_path, tmp_path / "m.onnx", fast=True, config=recipe)
    images = sorted(load_folders(tmp_path).images, key=lambda image: image.path)
    session = onnxruntime.InferenceSession(report.model)
    logits = [
        session.run(None, {INPUT: each[None]})[0].max() for each in read_views(images, Reader(recipe), report.plan)
    ]
    with Recipe(recipe.model_copy(update={"model": report.model})) as line:
        views = [line.inspect([line.from_its_camera(Frame("part", 0, frame))])[0] for frame in frames]
    assert [view.fault for view in views] == [None] * 5
    assert [view.score for view in views] == pytest.approx(sigmoid(np.array(logits)), abs=0.01)


def test_a_model_keeps_its_region_for_the_commands_that_have_none(job, tmp_path):
    recipe = default_config(region=REGION).recipe()
    model = teach_from_folders(job / "good", tmp_path / "m.onnx", fast=True, config=recipe).model
    good, bad = plate(500)[0], plate(501, "stain")[0]
    good[:8], good[22:28, 165:170] = 0, 255  # Outside the crop, and under the mask.
    with Detector(model) as detector:
        found = detector.detect(good)
        assert (len(found), found.unfamiliar, found.score) == (
            0,
            None,
            detector.detect(good, region=recipe.region).score,
        )
        assert len(detector.detect(bad)) and len(detector.detect(good, region=RegionConfig()))
    assert explain(Picture(good, PIXEL_FORMATS["BGR8"]), ScoreMaps(model)).heat.max() < 0.5
    for data in (job, None):
        precision = "int8" if data else "fp32"
        built = build_engine(
            model, tmp_path / precision / "m.engine", backend="onnxruntime", precision=precision, data=data, threads=1
        )
        with Detector(built.engine) as engine:
            assert engine.detect(good).score == pytest.approx(found.score, abs=0.04)

"""A taught model notices the smallest change, so teaching must see the very pixels that the line does."""

import cv2
import numpy as np
import onnxruntime
import pytest

from edgeinspect.app.teaching import teach_from_folders
from edgeinspect.config.loading import default_config
from edgeinspect.core.frames import Frame
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets import load_folders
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

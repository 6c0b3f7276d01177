import subprocess
import sys

import cv2
import numpy as np
import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.heat_maps import explain
from edgeinspect.evaluation.score_maps import ScoreMaps
from edgeinspect.system.images import read_picture
from tests.tiny_models import RED, blob_model, part


@pytest.mark.parametrize("tiled", [False, True])
def test_the_heat_lies_on_the_defects_in_the_frames_own_pixels(tiled, tmp_path):
    model = blob_model(tmp_path / "m.onnx", ("dent", "rust"), tiled=tiled)
    picture = Picture(part((20, 30, 44, 54), (140, 60, 164, 84, RED), size=(192, 112)), PIXEL_FORMATS["BGR8"])
    both, rust = (explain(picture, ScoreMaps(model, only)) for only in (None, "rust"))
    assert both.heat.shape == (112, 192)
    assert min(both.heat[30:54, 20:44].max(), both.heat[60:84, 140:164].max(), rust.heat[60:84, 140:164].max()) > 0.7
    assert max(both.heat[:, 76:108].max(), rust.heat[:, :108].max()) < 0.1
    assert (len(both.detections), len(rust.detections)) == (2, 1)
    with pytest.raises(ConfigError, match="Did you mean 'rust'"):
        ScoreMaps(model, "rost")


def test_a_peers_export_is_hottest_within_its_best_box(shared):
    picture = read_picture(next((shared / "data/neu-det/val/images").rglob("patches*")))
    explanation = explain(picture, ScoreMaps(next((shared / "peer-models").rglob("*yolo11n*.onnx"))))
    y, x = np.unravel_index(explanation.heat.argmax(), explanation.heat.shape)
    left, top, right, bottom = explanation.detections.xyxy[0]
    assert left <= x <= right
    assert top <= y <= bottom


def test_the_command_needs_no_torch_and_goes_on_past_a_damaged_picture(tmp_path):
    blob_model(tmp_path / "m.onnx")
    for folder in "ab":
        (tmp_path / "parts" / folder).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "parts" / folder / "1.png"), part((20, 30, 44, 54)))
    (tmp_path / "parts/0.png").write_bytes(b"damaged")
    program = "import sys; sys.modules['torch'] = None; from edgeinspect.cli.main import main; main()"
    command = [sys.executable, "-c", program, "explain", "m.onnx", "parts"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "0.png: the file is empty, damaged" in done.stderr
    assert [cv2.imread(str(path)).shape for path in tmp_path.glob("runs/explain/*.png")] == [(640, 1280, 3)] * 2
    assert "not empty" in subprocess.run([*command, "-o", "parts"], cwd=tmp_path, capture_output=True, text=True).stderr

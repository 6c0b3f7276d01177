import cv2
import numpy as np
import pytest

from edgeinspect.app.calibration import SQUARES, calibrate
from edgeinspect.config.parsing import write_section
from edgeinspect.decision.geometry import Scale
from tests.gauged_parts import judged, mono, recipe_with

SIZE = (640, 480)


def on_the_table(pixels, distortion):
    """Where each pixel looks, in millimetres, by OpenCV's own model of a camera. This one is tilted by 10 degrees."""
    camera = np.array([[700, 0, 326], [0, 700, 236], [0, 0, 1.0]])
    points = np.dstack([pixels.real, pixels.imag]).reshape(-1, 1, 2)
    x, y = cv2.undistortPoints(points, camera, np.array([distortion, 0, 0, 0.0])).reshape(-1, 2).T
    tilt = np.radians(10)
    return (150 * (x + 1j * y / np.cos(tilt)) / (1 - y * np.tan(tilt))).reshape(pixels.shape)


def seen(depth_mm, distortion):
    """A picture that is dark where `depth_mm`, the distance inside a shape on the table, is positive."""
    x, y = (np.arange(side) + 0.5 for side in SIZE)
    dark = np.clip(0.5 + depth_mm(on_the_table(x + 1j * y[:, None], distortion)) / 0.4, 0, 1)
    grey = cv2.GaussianBlur(220 - 180 * dark, (0, 0), 0.7) + np.random.default_rng(0).normal(0, 1.5, dark.shape)
    return grey.round().astype(np.uint8)


def chessboard(mm):
    x, y = mm.real / 10 + SQUARES[0] / 2, mm.imag / 10 + SQUARES[1] / 2
    on_board = (x > 0) & (x < SQUARES[0]) & (y > 0) & (y < SQUARES[1])
    across, down = (np.clip(np.sin(np.pi * places) * 10 / np.pi, -0.2, 0.2) for places in (x, y))
    return np.where(on_board, across * down / 0.2, -1)


@pytest.mark.parametrize("distortion", [-0.25, 0.1])
def test_a_circle_in_the_corner_of_a_distorting_lens_has_its_true_size(tmp_path, distortion):
    calibration = calibrate(mono(seen(chessboard, distortion)), 10)
    assert calibration.worst_error_mm < 0.04
    write_section(calibration, tmp_path / "calibration.yaml", "")
    recipe = recipe_with(
        scale={"calibration": tmp_path / "calibration.yaml"},
        zones={"corner": [450, 290, 630, 470]},
        measures=[{"name": "bore", "kind": "diameter", "zone": "corner"}],
    )
    view, _ = judged(recipe, seen(lambda mm: 12 - np.abs(mm - (48 + 32j)), distortion))
    assert view.values["bore"] == pytest.approx(24, abs=0.04)  # That is a fifth of a pixel.
    scale, corners = Scale.calibrated(calibration), np.array([[0.0, 0], [640, 480], [300, 200]])
    assert scale.points_px(scale.points_mm(corners)) == pytest.approx(corners, abs=0.01)
    assert "another frame size" in judged(recipe, np.pad(view.seen.pixels, 8, mode="edge"))[1].reason


def test_a_perfect_lens_gets_no_correction():
    assert calibrate(mono(seen(chessboard, 0)), 10).lens is None

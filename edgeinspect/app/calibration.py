"""Measures a camera's scale and tilt from a picture of a printed chessboard."""

import cv2
import numpy as np

from edgeinspect.config.scale import Calibration
from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture

SQUARES = (11, 8)
_CORNERS = (SQUARES[0] - 1, SQUARES[1] - 1)
_SEARCH_SIDE = 1600
_WORST_ERROR_IN_SQUARES = 0.1


def target_svg(square_mm: float) -> str:
    """The chessboard, at its true size when printed at 100%. With 20 mm squares it fits A4 and Letter."""
    columns, rows = SQUARES
    squares = "".join(f"M{x} {y}h1v1h-1z" for y in range(rows) for x in range(y % 2, columns, 2))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{(columns + 2) * square_mm:g}mm" '
        f'height="{(rows + 2) * square_mm:g}mm" viewBox="-1 -1 {columns + 2} {rows + 2}">'
        f'<rect x="-1" y="-1" width="{columns + 2}" height="{rows + 2}" fill="white"/><path d="{squares}"/>'
        f'<text y="{rows + 0.85}" font-size="0.2" font-family="sans-serif">Print at 100%, then check with a rule: '
        f"{columns} squares are {columns * square_mm:g} mm.</text></svg>\n"
    )


def calibrate(picture: Picture, square_mm: float) -> Calibration:
    corners = _find_corners(cv2.cvtColor(picture.to_bgr(), cv2.COLOR_BGR2GRAY))
    true_mm = np.mgrid[: _CORNERS[0], : _CORNERS[1]].T.reshape(-1, 1, 2) * float(square_mm)
    homography = cv2.findHomography(corners, true_mm)[0]
    error_mm = float(np.linalg.norm(cv2.perspectiveTransform(corners, homography) - true_mm, axis=2).max())
    if error_mm > _WORST_ERROR_IN_SQUARES * square_mm:
        raise ImageError(f"The target's corners are up to {error_mm:.1f} mm off a flat grid. Lay it flat.")
    return Calibration(frame_size=picture.size, pixels_to_mm=homography.tolist(), worst_error_mm=round(error_mm, 3))


def _find_corners(grey: np.ndarray) -> np.ndarray:
    shrink = min(1.0, _SEARCH_SIDE / max(grey.shape))
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    found, corners = cv2.findChessboardCornersSB(small, _CORNERS, flags=cv2.CALIB_CB_ACCURACY)
    if not found:
        raise ImageError(
            f"No chessboard of {SQUARES[0]} by {SQUARES[1]} squares was found. "
            "Print the one from `edgeinspect calibrate --target target.svg`, and get all of it in view and in focus."
        )
    # OpenCV puts whole coordinates at pixels' centres, and boxes have them at pixels' corners.
    return (corners.reshape(-1, 1, 2).astype(float) + 0.5) / shrink

"""Measures a camera's scale, tilt and lens distortion from a picture of a printed chessboard."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.config.scale import Calibration, LensCalibration
from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.decision.geometry import Lens, Scale

SQUARES = (11, 8)
_CORNERS = (SQUARES[0] - 1, SQUARES[1] - 1)
_SEARCH_SIDE = 1600
_WORST_ERROR_IN_SQUARES = 0.1
_LENS_TERMS = (1, 3, 4)
"""This many of k1, the centre's two coordinates and k2 are fitted, in turn."""
_WORTHWHILE = 0.8
"""More terms are used only if they cut the error to this share. Others would fit noise, and be wrong off the target."""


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
    true_mm = np.mgrid[: _CORNERS[0], : _CORNERS[1]].T.reshape(-1, 2) * float(square_mm)
    best = _fit(corners, true_mm, picture.size, 0)
    for terms in _LENS_TERMS:
        fit = _fit(corners, true_mm, picture.size, terms)
        if fit.is_plausible and np.linalg.norm(fit.errors_mm) < _WORTHWHILE * np.linalg.norm(best.errors_mm):
            best = fit
    error_mm, lens = float(best.errors_mm.max()), best.scale.lens
    if error_mm > _WORST_ERROR_IN_SQUARES * square_mm:
        raise ImageError(f"The target's corners are up to {error_mm:.1f} mm off a flat grid. Lay it flat.")
    return Calibration(
        frame_size=picture.size,
        lens=_stored(lens) if lens else None,
        pixels_to_mm=best.scale.pixels_to_mm.tolist(),
        worst_error_mm=round(error_mm, 3),
    )


def _stored(lens: Lens) -> LensCalibration:
    return LensCalibration(centre=(lens.centre.real, lens.centre.imag), radius=lens.radius, k1=lens.k1, k2=lens.k2)


class _Fit(NamedTuple):
    scale: Scale
    errors_mm: np.ndarray

    @property
    def is_plausible(self) -> bool:
        """The lens is centred near the frame's middle, and folds no part of the frame back on itself."""
        lens, (width, height) = self.scale.lens, self.scale.frame_size or (0, 0)
        if lens is None:
            return True
        radii = np.linspace(0, 1.2, 100)
        centred = abs(lens.centre - complex(width, height) / 2) < 0.2 * lens.radius
        return centred and bool((np.diff(radii * lens.stretch(radii)) > 0).all())


def _fit(corners: np.ndarray, true_mm: np.ndarray, size: tuple[int, int], lens_terms: int) -> _Fit:
    """Fits the homography and the lens together, by Gauss-Newton steps of least squares."""
    middle, radius = complex(*size) / 2, math.hypot(*size) / 2
    # The unknowns correct a first homography in coordinates of about 1, so that one step size suits them all.
    to_unit = np.array([[1, 0, -middle.real], [0, 1, -middle.imag], [0, 0, radius]]) / radius
    from_unit = cv2.findHomography(corners, true_mm)[0] @ np.linalg.inv(to_unit)

    def scale_of(unknowns: np.ndarray) -> Scale:
        k1, x, y, k2 = np.pad(unknowns[8:], (0, 4 - lens_terms)).tolist()
        lens = Lens(middle + complex(x, y) * radius, radius, k1, k2) if lens_terms else None
        return Scale(from_unit @ (np.eye(3) + np.append(unknowns[:8], 0).reshape(3, 3)) @ to_unit, size, lens)

    def errors(unknowns: np.ndarray) -> np.ndarray:
        return (scale_of(unknowns).points_mm(corners) - true_mm).ravel()

    unknowns, nudge = np.zeros(8 + lens_terms), 1e-6
    for _ in range(12):
        now = errors(unknowns)
        slopes = np.array([errors(unknowns + change) - now for change in nudge * np.eye(len(unknowns))]).T / nudge
        unknowns -= np.linalg.lstsq(slopes, now, rcond=1e-7)[0]
    return _Fit(scale_of(unknowns), np.hypot(*errors(unknowns).reshape(-1, 2).T))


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
    return (corners.reshape(-1, 2).astype(float) + 0.5) / shrink

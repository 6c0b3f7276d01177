"""A steel plate with a bore, four brass rivets and a DataMatrix code, lying anyhow on a belt."""

from typing import Literal

import cv2
import numpy as np
import zxingcpp

SIZE = (1280, 960)
MM_PER_PIXEL = 0.1
BORE_MM = 12.0

Flaw = Literal["wide bore", "missing rivet", "wrong code"]

_MIDDLE, _HALF = (640, 480), (260, 180)
_BORE, _CODE = 520 + 440j, (780, 410)
_RIVETS = (430 + 610j, 570 + 610j, 710 + 610j, 850 + 610j)
_BELT, _STEEL, _BRASS = (38, 36, 32), (176, 172, 168), (56, 160, 208)
_WINDOW = np.s_[280:680, 360:920]


def render_plate(seed: int | None, flaw: Flaw | None = None) -> np.ndarray:
    """Returns a BGR picture. Without a seed it is the master picture: a perfect plate, upright in the middle."""
    random = np.random.default_rng(seed or 0)
    bore_mm = BORE_MM + (0 if seed is None else random.uniform(-0.08, 0.08)) + 0.35 * (flaw == "wide bore")
    rivets = np.delete(_RIVETS, random.integers(4)) if flaw == "missing rivet" else np.array(_RIVETS)
    text = "SAMPLE" if flaw == "wrong code" else f"SN-{seed or 0:06}"
    scene: np.ndarray = np.full((*SIZE[::-1], 3), _BELT, np.uint8)
    scene[_WINDOW] = _plate(bore_mm, rivets, text, random)
    if seed is not None:
        move: np.ndarray = cv2.getRotationMatrix2D(_MIDDLE, random.uniform(-180, 180), 1)
        move[:, 2] += random.uniform(-1, 1, 2) * (220, 100)
        scene = cv2.warpAffine(scene, move, SIZE, borderValue=_BELT)
    light = np.linspace(random.uniform(0.85, 1.1), random.uniform(0.85, 1.1), SIZE[0], dtype=np.float32)[:, None]
    noise = 2 * random.standard_normal((*SIZE[::-1], 1), np.float32)
    return cv2.convertScaleAbs(cv2.GaussianBlur(scene, (0, 0), 0.7) * light + noise)


def _plate(bore_mm: float, rivets: np.ndarray, text: str, random: np.random.Generator) -> np.ndarray:
    y, x = np.mgrid[_WINDOW] + 0.5
    points, across, down = x + 1j * y, x - _MIDDLE[0], y - _MIDDLE[1]
    brushed = cv2.GaussianBlur(random.normal(0, 14, x.shape), (0, 0), sigmaX=14, sigmaY=0.8)
    colour = brushed[..., None] + _STEEL

    def paint(depth: np.ndarray, bgr: object) -> None:
        """Paints where `depth`, the distance inside a shape in pixels, is positive."""
        cover = np.clip(depth + 0.5, 0, 1)[..., None]
        colour[:] += cover * (np.asarray(bgr) - colour)

    chamfer = (across + down + sum(_HALF) - 55) / np.sqrt(2)
    paint(-np.minimum(np.minimum(_HALF[0] - np.abs(across), _HALF[1] - np.abs(down)), chamfer), _BELT)
    paint(bore_mm / MM_PER_PIXEL / 2 - np.abs(points - _BORE), _BELT)
    paint(9 - np.abs(points[..., None] - _RIVETS).min(axis=2), _BELT)
    from_rivet = np.abs(points[..., None] - rivets).min(axis=2)
    paint(20 - from_rivet, (1.1 - 0.35 * (from_rivet[..., None] / 20) ** 2) * _BRASS)

    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.DataMatrix, force_square=True)
    ink = np.array(zxingcpp.write_barcode_to_image(code, scale=6, add_quiet_zones=False)) < 128
    left, top = (at - part.start - len(ink) // 2 for at, part in zip(_CODE, _WINDOW[::-1], strict=True))
    colour[top : top + len(ink), left : left + len(ink)][ink] *= 0.3
    return colour.round().clip(0, 255).astype(np.uint8)

"""Reads DataMatrix, QR and bar codes with zxing-cpp, and checks their text."""

import cmath
import math
import re
from collections.abc import Iterator, Sequence
from typing import get_args

import cv2
import numpy as np
import zxingcpp

from edgeinspect.config.codes import CodeConfig, UsualFormat
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ImageError
from edgeinspect.core.findings import Findings, ValueInfo
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.tools.tool import Tool, ToolSetup
from edgeinspect.tools.unread_code import shows_another_code, squared_slopes
from edgeinspect.tools.zones import Window, Zone, as_mark, as_xy

_LONGEST_IN_A_REASON = 80
_SQUARE, _EDGE_LEVELS, _SHARE_OF_ANOTHER_CODE = np.ones((3, 3), np.uint8), 60, 0.2
_BEND, _NOISE_AFTER_DEMOSAIC = np.array([1, -2, 1], np.float32), 0.42
_SURELY_PRINT = 90
_PRINT_DEVIATIONS, _LEAST_PRINT = 1.6, 24
"""Even the smallest code has so many places, on every other row and column, that stand so far out of the noise."""
_LARGEST_TO_ZOOM = 400
"""A zone with a side of more pixels is not tried at twice its size, which would take too long."""


def build(setup: ToolSetup) -> list["CodeTool"]:
    return [CodeTool(code, setup.config) for code in setup.config.codes]


class CodeTool(Tool):
    """Reads one code. It need only show in one of a part's views, but those that show it must agree."""

    name = "code"

    def __init__(self, code: CodeConfig, recipe: RecipeConfig) -> None:
        self._code = code
        self._zone = None if code.zone is None else Zone(code.zone, recipe.zones[code.zone])
        self._formats = ",".join(code.formats or get_args(UsualFormat))
        self.values = (ValueInfo(code.name, is_text=True),)
        self.knows_the_part = code.required and (recipe.pictures_a_part == 1 or not recipe.model_list)

    def inspect(self, views: Sequence[View]) -> list[Findings]:
        return [self._findings(view) if self._code.applies_to(view.camera) else Findings() for view in views]

    def judge(self, views: Sequence[View]) -> Iterator[Decision]:
        code, texts = self._code, self._texts(views)
        if len(texts) > 1:
            yield Decision(Verdict.UNINSPECTED, f"{code.name}: the views show different codes, {_quoted(*texts)}")
        elif not texts and code.required:
            yield Decision(Verdict.UNINSPECTED, f"{code.name}: no code was read")
        elif texts and code.pattern is not None and not re.fullmatch(code.pattern, texts[0]):
            yield self._reject(f"{_quoted(*texts)} does not match {code.pattern}")

    def compare(self, views: Sequence[View], expected_text: str) -> Iterator[Decision]:
        texts = self._texts(views)
        if not self._code.match_plc or len(texts) > 1:
            return
        if not texts:
            if expected_text:  # Even a code that is not required must be there when the PLC names it.
                reason = f"{self._code.name}: no code was read, and the PLC expects {_quoted(expected_text)}"
                yield Decision(Verdict.UNINSPECTED, reason)
        elif not expected_text:
            yield Decision(Verdict.UNINSPECTED, f"{self._code.name}: the PLC gave no text to match")
        elif texts[0] != expected_text:
            yield self._reject(f"{_quoted(*texts)} was read, and the PLC expects {_quoted(expected_text)}")

    def _reject(self, reason: str) -> Decision:
        return Decision(Verdict(self._code.verdict), f"{self._code.name}: {reason}", self._code.route)

    def _texts(self, views: Sequence[View]) -> list[str]:
        return sorted({text for view in views if isinstance(text := view.values.get(self._code.name), str)})

    def _findings(self, view: View) -> Findings:
        name, (width, height) = self._code.name, view.seen.size
        zone = self._zone or Zone("", [(0, 0), (width, 0), (width, height), (0, height)])
        try:
            window = zone.window(view.seen, view.pose if self._zone else None, margin=2)
        except ImageError as error:
            return Findings(values={name: None}, fault=f"{name}: {error}", keep_going=True)
        found, has_unread = self._read(window)
        if len(found) == 1 and not has_unread:
            ((text, (corners, *_)),) = found.items()
            return Findings(values={name: text}, marks={name: as_mark([*corners, corners[0]])})
        several = found and (self._code.required or self._code.match_plc or self._code.pattern is not None)
        codes = _quoted(*sorted(found))
        held = f"{codes}, and another code that cannot be read" if has_unread else f"different codes, {codes}"
        fault = f"{name}: the zone holds {held}" if several else None
        outline = as_mark([*window.corners, window.corners[0]])
        return Findings(values={name: None}, marks={name: outline}, fault=fault, keep_going=True)

    def _read(self, window: Window) -> tuple[dict[str, list[list[complex]]], bool]:
        """Returns each text in the zone with its codes' corners in the frame, and whether a code went unread."""
        zone = as_xy(np.array(window.corners), np.float32)
        # This is not kept, since zxing-cpp prints a page of warnings about any object of its own that is alive at exit.
        formats = zxingcpp.barcode_formats_from_str(self._formats)
        found: dict[str, list[list[complex]]] = {}
        for pixels, step, origin in _attempts(window):
            for code in zxingcpp.read_barcodes(pixels, formats):
                at = code.position
                points = at.top_left, at.top_right, at.bottom_right, at.bottom_left
                corners = [origin + step * complex(point.x, point.y) for point in points]
                middle = sum(corners) / 4
                if code.text and cv2.pointPolygonTest(zone, (middle.real, middle.imag), measureDist=False) >= 0:
                    found.setdefault(code.text, []).append(corners)
            if len(found) > 1:
                return found, False
            # A second code may only yield to a later attempt.
            if found and not _has_more_print(pixels[::2, ::2], (np.array(*found.values())[0] - origin) / step / 2):
                return found, False
        if not found:
            return found, False
        read = as_xy(np.array(*found.values()) - window.origin)
        return found, shows_another_code(_stretched(window), window.mask(), read)


def _has_more_print(pixels: np.ndarray, corners: np.ndarray) -> bool:
    """Returns True if there are enough edges outside the code at these corners to make another one."""
    edges = (cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _SQUARE) > _EDGE_LEVELS).astype(np.uint8)
    in_all, middle = cv2.countNonZero(edges), corners.mean()
    cv2.fillConvexPoly(edges, as_xy(middle + 1.15 * (corners - middle), np.int32), (0,))
    return cv2.countNonZero(edges) > _SHARE_OF_ANOTHER_CODE * in_all


def _stretched(window: Window) -> np.ndarray:
    grey = window.grey()
    low, high, *_ = cv2.minMaxLoc(grey)
    gain = 255 / max(high - low, 1)
    return cv2.convertScaleAbs(grey, alpha=gain, beta=-low * gain)


def _is_blank(grey: np.ndarray, is_mosaic: bool) -> bool:
    """Tells whether it shows only noise and shading, in which the decoder would search for longest."""
    # A demosaic shares each pixel's noise with its neighbours.
    raw, kept = (grey[::2, ::2], _NOISE_AFTER_DEMOSAIC) if is_mosaic else (grey, 1)
    # Immerkaer's estimate of the noise (1996). The filter is blind to shading, and to upright and level edges.
    noise = cv2.norm(cv2.sepFilter2D(raw, cv2.CV_16S, _BEND, _BEND), cv2.NORM_L1) / raw.size * math.sqrt(math.pi / 72)
    steps = cv2.morphologyEx(cv2.blur(grey, (4, 4))[::2, ::2], cv2.MORPH_GRADIENT, _SQUARE)
    return int(np.count_nonzero(steps > min(_PRINT_DEVIATIONS * noise / kept, _SURELY_PRINT))) < _LEAST_PRINT


def _attempts(window: Window) -> Iterator[tuple[np.ndarray, complex, complex]]:
    """Yields pictures of the zone, the likeliest first. Point p of each lies at `origin + step * p` in the frame."""
    grey = _stretched(window)
    if _is_blank(grey, window.raw.pixel_format.is_bayer):
        return
    upright = _turned(grey, window, window.turn)
    yield upright
    yield cv2.GaussianBlur(upright[0], (0, 0), 1.2), *upright[1:]  # For noise, and for codes made of dots.
    if max(upright[0].shape) <= _LARGEST_TO_ZOOM:
        yield _turned(grey, window, window.turn / 2)
    # Bars are only read along rows and columns.
    yield _turned(grey, window, cmath.rect(1, cmath.phase(squared_slopes(grey).sum()) / 2))


def _turned(grey: np.ndarray, window: Window, step: complex) -> tuple[np.ndarray, complex, complex]:
    corners = np.array(window.corners) / step
    left, top = corners.real.min(), corners.imag.min()
    size = math.ceil(corners.real.max() - left), math.ceil(corners.imag.max() - top)
    origin = complex(left, top) * step
    first = origin - window.origin + (step - 1) * (0.5 + 0.5j)
    matrix = np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE), step, origin


def _quoted(*texts: str) -> str:
    shortened = (text if len(text) <= _LONGEST_IN_A_REASON else f"{text[:_LONGEST_IN_A_REASON]}..." for text in texts)
    return " and ".join(f"'{text}'" for text in shortened)

"""The coarse search, which tries every place and angle in a small picture by the directions of its edges.

The idea of one response map for each direction is from Hinterstoisser et al., "Gradient Response Maps for Real-Time
Detection of Textureless Objects" (2012).
"""

import math
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeinspect.inference.simd import INDEX, U8, Value, compiled
from edgeinspect.tools.locate.edges import Edges
from edgeinspect.tools.locate.pictures import Level

_DIRECTIONS = 16
_FULL_RESPONSE = 5
_POINTS = 255 // _FULL_RESPONSE
"""So many responses add up within a byte."""
_LANES = 128
_CODES = 128
"""A pixel's direction is coded as 1 to this number, or as 0 if it is on no edge."""
_MOST_PLACES = 10
_FAINTEST = 0.15
"""An edge needs this share of the master's strength."""


class Search:
    def __init__(self, edges: Edges, step: int, max_angle: float = math.pi) -> None:
        """`edges` lie around the origin, and were taken from a level of this `step`."""
        edges = edges[edges.spread_order(_POINTS)]
        radius = np.abs(edges.points).max() / step
        steps = math.ceil(max_angle * radius / 1.6)
        angles = np.linspace(-max_angle, max_angle, 2 * steps + 1)
        self._turns = np.exp(1j * (angles[1:] if max_angle == math.pi else angles))
        cells = np.round(self._turns[:, None] * edges.points / step)
        self._cells = cells.real.astype(np.int64), cells.imag.astype(np.int64)
        self._maps = _direction_numbers(self._turns[:, None] * edges.normals)
        self._margin = math.ceil(radius) + 1
        self._least_strength = _FAINTEST * float(np.median(edges.strengths))

    def __call__(self, level: Level, least_score: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the shifts and turns of the best places, with up to two angles for each."""
        margin, points = self._margin, self._maps.shape[1]
        codes = _direction_codes(level.pixels, self._least_strength)
        # Only a place with enough edges around it can hold the part, so a plain background costs next to nothing.
        around = cv2.boxFilter((codes > 0).view(np.uint8), cv2.CV_16U, (2 * margin + 1,) * 2, normalize=False)
        left, top, width, height = cv2.boundingRect((around >= least_score * points / 2).view(np.uint8))
        if not width:
            return np.empty(0, complex), np.empty(0, complex)
        # The last rows give the kernel's vectors room to overrun.
        stride, spare = width + 2 * margin, 1 + _LANES // width
        padded = cv2.copyMakeBorder(codes, margin, margin + spare, margin, margin, cv2.BORDER_CONSTANT, value=0)
        maps = _responses(padded[top : top + height + 2 * margin + spare, left : left + stride])
        offsets = (self._maps * maps.shape[1] + self._cells[1] + margin) * stride + self._cells[0] + margin
        best = np.zeros(height * stride + _LANES, np.uint8)
        _kernel()(
            maps=maps.ctypes.data,
            offsets=offsets.ctypes.data,
            angles=len(offsets),
            points=points,
            best=best.ctypes.data,
            places=height * stride,
        )
        scores = best[: height * stride].reshape(height, stride)[:, :width]
        least = math.ceil(least_score * _FULL_RESPONSE * points)
        rows, columns = _peaks(scores, least)
        by_angle = maps.ravel()[(rows * stride + columns)[:, None, None] + offsets].sum(axis=2, dtype=np.int32)
        places, angles = np.nonzero(_best_two(by_angle) & (by_angle >= least))
        return level.point_at(left + columns[places], top + rows[places]), self._turns[angles]


class AngleSweep:
    """Tries every angle about a nearly symmetric part's axis, by the details that the coarse search is blind to."""

    STEPS = 360

    def __init__(self, master: Level, axis: complex, edges: Edges, weights: np.ndarray) -> None:
        """`weights` says how well each edge tells the angle."""
        spokes = (edges.points - axis) / master.step
        self._weights = weights.astype(np.float32)
        self._least_strength = _FAINTEST * float(np.median(edges.strengths))
        self._first_ring = max(int(np.abs(spokes).min()) - 1, 0)
        rings = np.arange(self._first_ring, np.abs(spokes).max() + 2)
        self._polar = (rings[:, None] * np.exp(2j * np.pi * np.arange(self.STEPS) / self.STEPS)).astype(np.complex64)
        self._rings = np.round(np.abs(spokes)).astype(int) - self._first_ring
        self._columns = np.round(np.angle(spokes) / (2 * np.pi) * self.STEPS).astype(int) % self.STEPS
        outward = edges.normals * np.exp(-1j * np.angle(spokes))
        self._maps = _direction_numbers(outward.imag * np.abs(spokes) * 2 * np.pi / self.STEPS + 1j * outward.real)

    def __call__(self, level: Level, axis: complex, size: float, max_angle: float) -> np.ndarray:
        """Returns the two best turns about the point `axis` of the frame, for a part of `size` times the master's."""
        indices = self._polar * np.float32(size) + np.complex64(level.index_of(np.array(axis)))
        polar = level.sample(indices.real.copy(), indices.imag.copy())
        maps = _responses(_direction_codes(polar, self._least_strength))
        rows = maps[self._maps, self._rings]
        turned = sliding_window_view(np.hstack([rows, rows]), self.STEPS, axis=1)[np.arange(len(rows)), self._columns]
        turns = np.exp(2j * np.pi * np.arange(self.STEPS) / self.STEPS)
        scores = cv2.blur((self._weights @ turned)[None], (3, 1)) * (np.abs(np.angle(turns)) <= max_angle)
        return size * turns[_best_two(scores)[0] & (scores[0] > 0)]


def _peaks(scores: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the highest local maxima. A flat top counts once."""
    rows, columns = np.nonzero((scores >= least) & (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))))
    order = np.argsort(~scores[rows, columns], kind="stable")[: 8 * _MOST_PLACES]
    places = columns[order] + 1j * rows[order]
    repeated = np.tril(np.abs(places[:, None] - places) < 3, -1).any(axis=1)
    order = order[~repeated][:_MOST_PLACES]
    return rows[order], columns[order]


def _best_two(curves: np.ndarray) -> np.ndarray:
    """Marks each row's highest point, and its highest other peak if that comes near."""
    ring = np.concatenate([curves[:, -1:], curves, curves[:, :1]], axis=1)
    peaks = curves * ((curves >= ring[:, :-2]) & (curves > ring[:, 2:]))
    each, first = np.arange(len(curves)), curves.argmax(axis=1)
    peaks[each, first] = 0
    second = peaks.argmax(axis=1)
    marks = np.zeros(curves.shape, bool)
    marks[each, second] = peaks[each, second] >= 0.75 * curves[each, first]
    marks[each, first] = True
    return marks


def _direction_numbers(normals: np.ndarray) -> np.ndarray:
    return np.round(np.angle(normals) / (2 * np.pi) * _DIRECTIONS).astype(int) % _DIRECTIONS


def _direction_codes(grey: np.ndarray, least_strength: float) -> np.ndarray:
    across, down = (cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
    strengths, angles = cv2.cartToPolar(across, down)
    return cv2.convertScaleAbs(angles, alpha=_CODES / (2 * np.pi), beta=1) * (strengths > 8 * least_strength)


def _responses(codes: np.ndarray) -> np.ndarray:
    """For each direction, how well every pixel agrees with it."""
    maps = np.empty((_DIRECTIONS, *codes.shape), np.uint8)
    for table, target in zip(_response_tables(), maps, strict=True):
        cv2.LUT(codes, table, target)
    return maps


@cache
def _response_tables() -> np.ndarray:
    turns = (np.arange(256) - 1) / _CODES - np.arange(_DIRECTIONS)[:, None] / _DIRECTIONS
    degrees = np.abs((turns + 0.5) % 1 - 0.5) * 360
    tables = np.round(np.interp(degrees, [15, 50], [_FULL_RESPONSE, 0])).astype(np.uint8)
    tables[:, 0] = 0
    return tables


@cache
def _kernel() -> Callable[..., None]:
    return compiled(_best_over_angles)


def _best_over_angles(*, maps: Value, offsets: Value, angles: Value, points: Value, best: Value, places: Value) -> None:
    """Raises each byte of `best` to the highest sum of responses at any angle. It works on whole vectors of places."""

    def total(place: Value, row: Value) -> Value:
        def response(point: Value) -> Value:
            return (maps + place + (row + point * 8).load(INDEX)).load(U8, _LANES)

        return points.sum(response, (place & 0).cast(U8).broadcast(_LANES))

    for place in places.loop(_LANES):
        for angle in angles.loop():
            score, so_far = total(place, offsets + angle * points * 8), (best + place).load(U8, _LANES)
            (best + place).store(score.where(so_far.less_than(score), so_far))

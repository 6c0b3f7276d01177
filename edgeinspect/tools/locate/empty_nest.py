"""Tells a part from the nest, pallet or fixture that it lay in for the master, whose edges match as well without it.

No picture says which edges are the part's. So a match is refused if a whole piece of the master has vanished, while
what is left has not moved or still has its outline. A cover takes some of the outline, and other print leaves edges.
"""

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.tools.locate.edges import Edges, edges_in
from edgeinspect.tools.locate.pattern import Area
from edgeinspect.tools.locate.pictures import Level
from edgeinspect.tools.zones import as_xy

_FAINT_SHARE, _LEAST_STRENGTH = 0.08, 3.0
"""The part's edges may be far fainter than the fixture's."""
_MOST_EDGES, _LEAST_EDGES = 4000, 10
_VANISHED = 0.35
"""An edge has vanished if it keeps less than this share of its contrast."""
_OUTLINE_DEPTH, _WHOLE_OUTLINE = 2.5, 0.85
_WHOLE_PIECE, _WHOLE_MOVED_PIECE = 0.7, 0.75
"""Of the edges within a missing piece, this share is gone. A part that moves also loses highlights."""
_SHARE_OF_A_ZONE, _SHARE_OF_A_PALLET, _LEAST_AREA = 0.15, 0.014, 20
_NEXT_TO_NONE, _FEW = 0.005, 0.04
_ACROSS = np.arange(-2, 3)


class EmptyNestCheck:
    def __init__(self, master: Level, area: Area, hull: np.ndarray, *, has_zone: bool) -> None:
        """`hull` lies around the area's centre. Without a zone, the part may be any small piece of the master."""
        self._centre, self._radius, self._step, self._has_zone = area.centre, area.radius, master.step, has_zone
        everywhere = np.ones(master.pixels.shape, bool)
        edges = area.edges(master, _FAINT_SHARE) if has_zone else edges_in(master, everywhere, _FAINT_SHARE)
        edges = edges[np.argsort(-edges.strengths)[:_MOST_EDGES]]
        edges = edges[edges.strengths >= min(_LEAST_STRENGTH, edges.strengths[0] / 2)].moved(-area.centre)
        corners = as_xy(hull, np.float32)
        self._area = cv2.contourArea(corners) / master.step**2
        depths = [cv2.pointPolygonTest(corners, point, measureDist=True) for point in as_xy(edges.points).tolist()]
        self._depths, self._edges = np.array(depths) / master.step, edges
        self._on_outline = (np.abs(self._depths) <= _OUTLINE_DEPTH) & (edges.strengths >= edges.strengths[0] / 4)
        self._slopes, self._greys = _seen(master, edges, area.centre, 1)
        cells = np.round(as_xy(edges.points) / master.step).astype(int)
        self._cells = cells - cells.min(axis=0) + 2

    def __call__(self, level: Level, shift: complex, turn: complex) -> None:
        """Raises ImageError if what matched at this pose may be an empty nest."""
        slopes, greys = _seen(level, self._edges, shift, turn)
        unmoved = abs(shift - self._centre) + abs(turn - 1) * self._radius < 1.5 * self._step
        matched = self._depths >= -_OUTLINE_DEPTH
        kept = slopes / np.maximum(self._slopes, 1e-3)
        contrast = np.average(np.clip(kept, 0, None), weights=self._slopes**2 * matched)
        if contrast < _VANISHED * greys[matched].sum() / self._greys[matched].sum():
            raise ImageError("part not found: its outline is far fainter than in the master, as in an empty nest")
        vanished = (kept < _VANISHED * contrast) & (matched | unmoved)
        if not (unmoved or vanished[self._on_outline].sum() <= (1 - _WHOLE_OUTLINE) * self._on_outline.sum()):
            return
        on_a_pallet = 0 if unmoved else _SHARE_OF_A_PALLET * np.pi * (self._radius / self._step) ** 2
        least_area = max(_SHARE_OF_A_ZONE * self._area if self._has_zone else on_a_pallet, _LEAST_AREA)
        if self._holds_a_piece(vanished, least_area, unmoved=unmoved):
            remedy = (
                "Draw locate.zone around the part alone" if self._has_zone else "Give locate a zone around the part"
            )
            raise ImageError(f"part not found: a piece of the master is missing, as from an empty nest. {remedy}")

    def _holds_a_piece(self, vanished: np.ndarray, least_area: float, *, unmoved: bool) -> bool:
        """Tells whether a run of vanished edges spans this area, with few edges left within it, and few others gone."""
        if np.count_nonzero(vanished) < _LEAST_EDGES:
            return False
        columns, rows = self._cells.T
        plane = np.zeros((rows.max() + 3, columns.max() + 3), np.uint8)
        plane[rows[vanished], columns[vanished]] = 1
        runs = cv2.findContours(cv2.dilate(plane, np.ones((3, 3))), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        for hull in map(cv2.convexHull, runs):
            if cv2.contourArea(hull) < least_area:
                continue
            span = cv2.erode(cv2.fillConvexPoly(np.zeros_like(plane), hull, (1,)), np.ones((3, 3)))
            within = span[rows, columns] > 0
            normals = self._edges.normals[within & vanished]
            if len(normals) < max((_WHOLE_PIECE if unmoved else _WHOLE_MOVED_PIECE) * within.sum(), _LEAST_EDGES):
                continue
            # A highlight also comes and goes. But it is a streak, and other edges of that part change with it.
            faces_all_ways = abs(normals.mean()) < 0.5 and abs((normals**2).mean()) < 0.8
            elsewhere = vanished[~within].sum() / max((~within).sum(), 1)
            if unmoved and (elsewhere <= _NEXT_TO_NONE or (faces_all_ways and elsewhere <= _FEW)):
                return True
            if faces_all_ways and elsewhere <= _NEXT_TO_NONE and not (within & self._on_outline).any():
                return True
        return False


def _seen(level: Level, edges: Edges, shift: complex, turn: complex) -> tuple[np.ndarray, np.ndarray]:
    """Returns the steepest slope within a pixel of each edge, and the grey level on it."""
    indices = level.index_of(shift + turn * (edges.points + level.step * _ACROSS[:, None] * edges.normals))
    samples = level.sample(indices.real.astype(np.float32), indices.imag.astype(np.float32)).astype(np.float32)
    return (samples[2:] - samples[:-2]).max(axis=0), samples[2]

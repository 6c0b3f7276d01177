"""From maps of logits to outlined regions. A frame's tiles are laid together first, so regions cross their seams."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.inference.decode import Thresholds, logit, sigmoid
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.nms import MAX_DETECTIONS

_FEW_POINTS = 100
_FINE_SIDE = 600
"""A region is enlarged 3 to 9 times, to about this many pixels."""
_ROUNDING = 1e-3
_WARP, _NAN = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (np.nan,)


def find_regions(
    view: Sequence[Placement], maps: Sequence[np.ndarray], stride: int, thresholds: Thresholds, depth: float = 0.0
) -> Detections:
    """One frame's detections, in its pixels. `maps` has the (classes, rows, columns) float32 logits of each placement.

    A region needs one cell at its class's threshold, and extends down to `depth` logits below that.
    """
    shown = [_without_hidden(logits, placement, stride) for placement, logits in zip(view, maps, strict=True)]
    best = sigmoid(np.max([logits.max(axis=(1, 2)) for logits in shown], axis=0))
    score = float(best.max())
    regions: list[tuple[float, int, int]] = []
    mosaics = {}
    for class_id in np.flatnonzero(best >= thresholds.scores).tolist():
        threshold = thresholds.scores[class_id]
        planes = [[logits[class_id] for logits in each] for each in (maps, shown)]
        mosaics[class_id] = mosaic = _Mosaic(view, *planes, stride=stride, floor=logit(threshold) - depth - _ROUNDING)
        passed = np.flatnonzero(mosaic.peaks >= threshold)
        regions += [(peak, class_id, at + 1) for at, peak in zip(passed.tolist(), mosaic.peaks[passed], strict=True)]
    if not regions:
        return Detections.empty(thresholds.classes, score)
    peaks, class_ids, numbers = zip(*sorted(regions, key=lambda region: -region[0])[:MAX_DETECTIONS], strict=True)
    outlines = tuple(mosaics[class_id].outline(number) for class_id, number in zip(class_ids, numbers, strict=True))
    return Detections(
        np.array([[*outline.min(axis=0), *outline.max(axis=0)] for outline in outlines], np.float32),
        np.array(peaks, np.float32),
        np.array(class_ids, np.int64),
        thresholds.classes,
        capped=len(regions) > MAX_DETECTIONS,
        score=score,
        outlines=outlines,
    )


def _without_hidden(logits: np.ndarray, placement: Placement, stride: int) -> np.ndarray:
    hidden = _hidden_cells(placement, stride)
    return logits if hidden is None else logits + hidden


@lru_cache(maxsize=256)
def _hidden_cells(placement: Placement, stride: int) -> np.ndarray | None:
    """Minus infinity for the cells that lie wholly in padding or under masks, else 0. None if there are none."""
    shown = placement.visible
    for axis in (0, 1):
        shown = np.maximum.reduceat(shown, np.arange(0, shown.shape[axis], stride), axis=axis)
    return None if shown.all() else np.where(shown, 0, -np.inf).astype(np.float32)


class _Mosaic:
    """One class's maps on one grid, which finds the regions. Outlines are traced on the maps at their exact places."""

    def __init__(
        self,
        view: Sequence[Placement],
        maps: Sequence[np.ndarray],
        shown: Sequence[np.ndarray],
        *,
        stride: int,
        floor: float,
    ) -> None:
        self._maps, self._floor = maps, floor
        origins, windows = np.array([tile.origin for tile in view]), np.array([tile.window for tile in view])
        self._limits = windows[:, :2].min(axis=0), windows[:, 2:].max(axis=0)
        self._origin, self._cell_size = origins.min(axis=0), view[0].scale * stride
        self._offsets = (origins - self._origin) / self._cell_size
        corners, (rows, columns) = self._offsets.round().astype(int), maps[0].shape
        self._grid = np.full(np.add(corners.max(axis=0)[::-1], (rows, columns)), -np.inf, np.float32)
        for (left, top), logits in zip(corners.tolist(), shown, strict=True):
            cells = self._grid[top : top + rows, left : left + columns]
            np.maximum(cells, logits, out=cells)
        inside = self._grid >= floor
        count, self._numbers, self._boxes, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
        peaks = np.full(count, -np.inf, np.float32)
        np.maximum.at(peaks, self._numbers[inside].astype(np.intp), self._grid[inside])
        self.peaks = sigmoid(peaks[1:])
        """The best score of each region. Regions are numbered from 1."""

    def outline(self, number: int) -> np.ndarray:
        """A region's outer edge, as (k, 2) float32 pixels of the frame."""
        left, top, width, height = self._boxes[number, :4].tolist()
        around = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
        corner = np.array([around[1].start, around[0].start])
        own = self._numbers[around] == number
        # An odd factor puts a pixel at the centre of each cell.
        zoom = min(max(_FINE_SIDE // max(own.shape), 3), 9) | 1
        fine = self._enlarged(corner, own.shape, zoom)
        near = cv2.dilate(own.view(np.uint8), np.ones((3, 3), np.uint8)) & np.isfinite(self._grid[around])
        inside = _repeated(near, zoom) & (fine >= self._floor)
        x, y = peak = cv2.minMaxLoc(fine, _repeated(own.view(np.uint8), zoom))[3]
        half = zoom // 2
        inside[max(y - half, 0) : y + half + 1, max(x - half, 0) : x + half + 1] = 1
        edges = _edges(inside)
        if len(edges) > 1:  # Between diagonal neighbours, the enlarged logits can dip below the floor.
            edges = _edges(cv2.polylines(inside, _links(own) * zoom + half, False, (1,), 2))
        edge = max(edges, key=lambda each: cv2.pointPolygonTest(each, peak, measureDist=False))
        points = (_simplified(edge) / zoom + corner) * self._cell_size + self._origin
        return np.clip(points, *self._limits).astype(np.float32)

    def _enlarged(self, corner: np.ndarray, shape: tuple[int, ...], zoom: int) -> np.ndarray:
        """Some of the grid's cells, bilinearly enlarged. Where tiles overlap, the higher logit counts."""
        size = np.array(shape[::-1]) * zoom
        fine = np.full(size[::-1], -np.inf, np.float32)
        rims = fine.copy()
        starts = (self._offsets - corner) * zoom
        ends = starts + np.array(self._maps[0].shape[::-1]) * zoom
        firsts, lasts = (np.clip(edge.round(), 0, size).astype(int) for edge in (starts, ends))
        for tile in np.flatnonzero((lasts > firsts).all(axis=1)).tolist():
            (left, top), (right, bottom) = firsts[tile].tolist(), lasts[tile].tolist()
            x, y = (firsts[tile] + 0.5 - starts[tile]) / zoom - 0.5
            to_map, part = np.array([[1 / zoom, 0, x], [0, 1 / zoom, y]]), np.s_[top:bottom, left:right]
            # The outer half of a tile's outer cells can only repeat their values, so it counts where no tile is better.
            for target, border in ((fine, cv2.BORDER_CONSTANT), (rims, cv2.BORDER_REPLICATE)):
                warped = cv2.warpAffine(
                    self._maps[tile], to_map, (right - left, bottom - top), None, _WARP, border, _NAN
                )
                np.fmax(target[part], warped, out=target[part])
        return np.where(fine > -np.inf, fine, rims)


def _repeated(cells: np.ndarray, zoom: int) -> np.ndarray:
    return cells.repeat(zoom, axis=1).repeat(zoom, axis=0)


def _edges(inside: np.ndarray) -> Sequence[np.ndarray]:
    """Outer contours along the pixels' corners. OpenCV's run through their centres, which makes a shape too small."""
    corners = cv2.dilate(cv2.copyMakeBorder(inside, 0, 1, 0, 1, cv2.BORDER_CONSTANT), np.ones((2, 2), np.uint8))
    return cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _links(cells: np.ndarray) -> np.ndarray:
    """(n, 2, 2) int32: the (x, y) of each pair of neighbouring cells."""
    points, padded = np.argwhere(cells)[:, ::-1], np.pad(cells, 1)
    steps = np.array([(1, 0), (0, 1), (1, 1), (-1, 1)])
    pairs = np.stack(np.broadcast_arrays(points[:, None], points[:, None] + steps), axis=2).reshape(-1, 2, 2)
    return pairs[padded[pairs[:, 1, 1] + 1, pairs[:, 1, 0] + 1]].astype(np.int32)


def _simplified(edge: np.ndarray) -> np.ndarray:
    """Drops points until few are left, but not so far that a thin shape would lose a tenth of its area."""
    points, least_area = edge, 0.9 * cv2.contourArea(edge)
    for tolerance in (1, 1.5, 2, 3, 5, 8):
        if cv2.contourArea(fewer := cv2.approxPolyDP(edge, tolerance, closed=True)) < least_area:
            break
        points = fewer
        if len(points) <= _FEW_POINTS:
            break
    return points[:, 0]

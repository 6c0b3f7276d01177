"""Finds out from good pictures whether the parts are long, alike, and lie any way round on a plain background.

Only such parts are straightened. For any others, the place or the way round may be the very fault to find.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgeinspect.core.frames import Picture
from edgeinspect.inference.geometry import Size
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.teaching.graph import INPUT, GraphWriter
from edgeinspect.teaching.straightening import Straightening, add_difference, inside_and_rim, silhouette_places

_PROBE_SIDE, _PROBE_VIEW = 384, (48, 16)
_SIDE_STEP = 16
_LEAST_SIDE = 64
_MOST_ON_RIM, _LEAST_IN_ONE_PIECE = 0.05, 0.9
_LEAST_ELONGATION = 1.5
_MOST_AGREEMENT = 0.75
"""The length of the mean of the parts' headings: 1 if all lie one way, or are only half or quarter turns apart."""
_MOST_UNEXPLAINED = 0.25
"""The share of a straightened picture's variance by which it may differ from the median one."""
_MARGIN = 0.07
"""Around the part, as a share of its length."""


@dataclass(frozen=True)
class LoosePart:
    picture_size: Size
    contrast: float
    reach: tuple[float, float, float]
    """Like the window of a `Straightening`, but in the pictures' pixels."""

    @property
    def size(self) -> tuple[float, float]:
        """The width and height of the view that holds the part, in the pictures' pixels."""
        return self.reach[0] + self.reach[1], 2 * self.reach[2]

    def straightening(self, view: Size, most_pixels: float) -> Straightening:
        """The input has as much detail as the view can use. The window is widened to the view's proportions."""
        zoom = float(min(np.divide(view, self.size)))
        scale = min(1, zoom, math.sqrt(most_pixels / math.prod(self.picture_size)))
        spare = (view[0] / zoom - self.size[0]) / 2
        reach = self.reach[0] + spare, self.reach[1] + spare, view[1] / zoom / 2
        behind, ahead, aside = (2 * each / max(self.picture_size) for each in reach)
        return Straightening(_input_size(self.picture_size, scale), self.contrast, (behind, ahead, aside))


class Probes:
    """Keeps a small copy of each good picture."""

    def __init__(self) -> None:
        self._sizes: list[Size] = []
        self._inputs: list[np.ndarray] = []

    def add(self, picture: Picture) -> None:
        self._sizes.append(picture.size)
        self._inputs.append(letterbox(picture, self._size)[0])

    @property
    def _size(self) -> Size:
        return _input_size(self._sizes[0], _PROBE_SIDE / max(self._sizes[0]))

    def loose_part(self) -> LoosePart | None:
        if len(set(self._sizes)) > 1 or min(self._size) < _LEAST_SIDE:
            return None
        graph = GraphWriter(3, self._size)
        differences = _run(graph, {"difference": add_difference(graph)}, self._inputs)[0][..., 0]
        levels = differences.astype(np.uint8).reshape(len(differences), -1)
        contrast = max(cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0], 1)
        silhouettes = differences > contrast
        on_rim = silhouettes[:, inside_and_rim(self._size)[1]].mean()
        if on_rim > _MOST_ON_RIM or min(map(_share_of_largest_piece, silhouettes)) < _LEAST_IN_ONE_PIECE:
            return None

        trial = Straightening(self._size, contrast, (1, 1, 1))
        centres, alongs, _ = (
            each.reshape(-1, 2) @ (1, 1j) for each in _run(graph, trial.add_lie(graph)._asdict(), self._inputs)
        )
        places = silhouette_places(self._size)[0] @ (1, 1j)
        straight = [
            (places[each] - centre) / along for each, centre, along in zip(silhouettes, centres, alongs, strict=True)
        ]
        reaches = [np.percentile([-each.real, each.real, np.abs(each.imag)], 99.9, axis=1) for each in straight]
        behind, ahead, aside = np.percentile(reaches, 90, axis=0).tolist()
        is_long = all(each.real.std() > _LEAST_ELONGATION * each.imag.std() for each in straight)
        if not is_long or max(abs(np.mean(alongs**fold)) for fold in (1, 2, 4)) > _MOST_AGREEMENT:
            return None

        margin = _MARGIN * (behind + ahead)
        trial = replace(trial, window=(behind + margin, ahead + margin, aside + margin))
        if not self._look_alike(trial):
            return None
        behind, ahead, aside = (reach * max(self._sizes[0]) / 2 for reach in trial.window)
        return LoosePart(self._sizes[0], contrast, (behind, ahead, aside))

    def _look_alike(self, trial: Straightening) -> bool:
        graph = GraphWriter(3, self._size)
        view = trial.add_view(graph, trial.add_lie(graph), graph.pixels, (_PROBE_VIEW[0] * 4, _PROBE_VIEW[1] * 4))
        coarse = graph.add("AveragePool", view, kernel_shape=[4, 4], strides=[4, 4])
        (views,) = _run(graph, {"view": coarse}, self._inputs)
        views -= views.mean(axis=(2, 3), keepdims=True)
        unexplained = np.square(views - np.median(views, axis=0)).sum(axis=(1, 2, 3)) / np.square(views).sum(
            axis=(1, 2, 3)
        )
        return bool(np.percentile(unexplained, 80) < _MOST_UNEXPLAINED)


def _share_of_largest_piece(silhouette: np.ndarray) -> float:
    areas = cv2.connectedComponentsWithStats(cv2.dilate(silhouette.view(np.uint8), np.ones((3, 3))))[2][
        1:, cv2.CC_STAT_AREA
    ]
    return areas.max() / areas.sum() if len(areas) else 0.0


def _run(graph: GraphWriter, outputs: dict[str, str], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    session = graph.session(outputs)
    return [
        np.concatenate(each)
        for each in zip(*(session.run(None, {INPUT: planes[None]}) for planes in inputs), strict=True)
    ]


def _input_size(picture_size: Size, scale: float) -> Size:
    """Returns whole cells, in which the letterbox pads less than one."""
    longer = max(round(max(picture_size) * scale / _SIDE_STEP), 1)
    width, height = (math.ceil(longer * side / max(picture_size)) * _SIDE_STEP for side in picture_size)
    return width, height

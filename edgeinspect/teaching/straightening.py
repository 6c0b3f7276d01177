"""Turns a long part that lies anyhow on a plain background, so that the backbones always see it the same way.

Its place and heading come from the moments of its silhouette. That takes only sums, so it is part of the graph.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeinspect.inference.geometry import Size
from edgeinspect.teaching.graph import INPUT, GraphWriter

MAP_STRIDE = 8
"""The scores are turned back onto cells of this size, which is finer than their own."""
_PADDING = 8
"""The letterbox may pad this many pixels at each side."""
_TINY = 1e-4


class Lie(NamedTuple):
    """Tensors whose last axis is x and y, in halves of the input's longer side, from its middle."""

    centre: str
    along: str
    across: str


@dataclass(frozen=True)
class Straightening:
    input_size: Size
    contrast: float
    """A pixel that differs from the background by this many grey levels belongs to the part."""
    window: tuple[float, float, float]
    """How far the view reaches behind the part's centre, ahead of it and to each side, in the units of a `Lie`."""

    def add_lie(self, graph: GraphWriter) -> Lie:
        """The part points the way in which its silhouette is skewed."""
        part = graph.add("Div", add_difference(graph), self.contrast / 2)
        part = graph.add("Relu", graph.add("Min", graph.add("Sub", part, 1.5), 1.0))
        area = graph.add("Add", graph.add("ReduceMean", part, axes=[1, 2]), _TINY)

        def mean(values: str | np.ndarray) -> str:
            return graph.add("Div", graph.add("ReduceMean", graph.add("Mul", part, values), axes=[1, 2]), area)

        def swapped(pairs: str) -> str:
            return graph.add("Gather", pairs, [1, 0], axis=3)

        def sign(values: str) -> str:
            return graph.add("Sign", graph.add("Add", graph.add("Sign", values), 0.5))

        places = silhouette_places(self.input_size)
        centre = mean(places)
        offsets = graph.add("Sub", places, centre)
        # As a complex number, the mean square of the offsets has twice the angle of the part's axis.
        real = mean(_dot(graph, graph.add("Mul", offsets, offsets), np.array([1, -1])))
        imaginary = mean(_dot(graph, offsets, swapped(offsets)))
        double = _unit(graph, graph.add("Concat", real, imaginary, axis=3))
        # Each of these two halves the angle, and vanishes where the other does not.
        first = graph.add("Add", double, np.array([1, 0]))
        second = swapped(graph.add("Add", graph.add("Mul", double, np.array([-1, 1])), np.array([1, 0])))
        axis = _unit(graph, graph.add("Add", first, graph.add("Mul", second, sign(imaginary))))
        reach = _dot(graph, offsets, axis)
        along = graph.add("Mul", axis, sign(mean(graph.add("Mul", reach, graph.add("Mul", reach, reach)))))
        return Lie(centre, along, graph.add("Mul", swapped(along), np.array([-1, 1])))

    def centre_in(self, planes: np.ndarray) -> tuple[int, int]:
        """Returns the pixel at the part's centre in a uint8 (channels, height, width) input."""
        graph = GraphWriter(len(planes), self.input_size)
        (centre,) = graph.session({"centre": self.add_lie(graph).centre}).run(None, {INPUT: planes[None]})
        x, y = ((centre.ravel() * max(self.input_size) + self.input_size) / 2).tolist()
        return round(x), round(y)

    def add_view(self, graph: GraphWriter, lie: Lie, planes: str, size: Size) -> str:
        """Returns the window on the input's `planes`, with `size` pixels. Beyond the input, its border is repeated."""
        behind, ahead, aside = self.window
        columns = _middles(size[0]) * (ahead + behind) / 2 + (ahead - behind) / 2
        on_axis = graph.add("Add", lie.centre, graph.add("Mul", lie.along, columns[:, None]))
        beside = graph.add("Mul", lie.across, _middles(size[1])[:, None, None] * aside)
        to_sides = max(self.input_size) / np.array(self.input_size)
        grid = graph.add("Add", graph.add("Mul", on_axis, to_sides), graph.add("Mul", beside, to_sides))
        return graph.add("Round", graph.add("GridSample", planes, grid, padding_mode="border"))

    def add_turned_back(self, graph: GraphWriter, lie: Lie, scores: str) -> str:
        """Lays the view's planes of scores over the input, with zero around them. Their highest value is kept."""
        behind, ahead, aside = self.window
        offsets = graph.add("Sub", _places(self.input_size, MAP_STRIDE), lie.centre)
        in_view = graph.add("Concat", _dot(graph, offsets, lie.along), _dot(graph, offsets, lie.across), axis=3)
        in_view = graph.add("Sub", in_view, np.array([(ahead - behind) / 2, 0]))
        grid = graph.add("Div", in_view, np.array([(ahead + behind) / 2, aside]))
        laid = graph.add("GridSample", scores, grid, mode="nearest")
        highest = graph.add("ReduceMax", scores)
        # The highest cell may lie beyond the input's border.
        lost = graph.add("Sub", highest, graph.add("ReduceMax", laid))
        return graph.add("Add", laid, lost)


class Straightener:
    """Does for teaching what the finished model does. Threads may share it."""

    def __init__(self, straightening: Straightening, channels: int, view_size: Size) -> None:
        graph = GraphWriter(channels, straightening.input_size)
        view = straightening.add_view(graph, straightening.add_lie(graph), graph.picture_input("planes"), view_size)
        self._session = graph.session({"view": view})

    def __call__(self, picture: np.ndarray, planes: np.ndarray) -> np.ndarray:
        """Turns `planes` as the part in `picture` lies. All are uint8 (channels, height, width)."""
        return self._session.run(None, {INPUT: picture[None], "planes": planes[None]})[0][0].astype(np.uint8)


def add_difference(graph: GraphWriter) -> str:
    """Returns how far a coarse copy of the input differs from the colour along its border, as (1, rows, columns, 1)."""
    size = graph.width, graph.height
    step = _coarse_step(size)
    coarse = graph.add("AveragePool", graph.pixels, kernel_shape=[step] * 2, strides=[step] * 2)
    inside, rim = inside_and_rim(size)
    background = graph.add("Div", graph.add("ReduceMean", graph.add("Mul", coarse, rim), axes=[2, 3]), rim.mean())
    difference = graph.add("ReduceMean", graph.add("Abs", graph.add("Sub", coarse, background)), axes=[1])
    return graph.add("Transpose", graph.add("Mul", difference, inside), perm=[0, 2, 3, 1])


def inside_and_rim(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Marks the coarse pixels that cannot be padding, and the outermost of those."""
    step = _coarse_step(size)
    rows, columns = (np.minimum(np.arange(side // step), np.arange(side // step)[::-1]) for side in size[::-1])
    depth = np.minimum.outer(rows, columns) - _PADDING // step
    return depth >= 0, depth == 0


def silhouette_places(size: Size) -> np.ndarray:
    return _places(size, _coarse_step(size))


def _coarse_step(size: Size) -> int:
    return 4 if max(size) <= 640 else 8


def _places(size: Size, step: int) -> np.ndarray:
    """Returns the middles of cells of `step` pixels as (1, rows, columns, 2), in the units of a `Lie`."""
    return np.dstack(np.meshgrid(*(_middles(side // step) * side / max(size) for side in size)))[None]


def _middles(count: int) -> np.ndarray:
    """Returns the middles of `count` cells that span -1 to 1."""
    return (np.arange(count) + 0.5) * 2 / count - 1


def _dot(graph: GraphWriter, pairs: str, others: str | np.ndarray) -> str:
    return graph.add("ReduceSum", graph.add("Mul", pairs, others), [-1])


def _unit(graph: GraphWriter, pair: str) -> str:
    """Scaling by the larger number first keeps the squares within the range of FP16 engines."""
    larger = graph.add("Max", graph.add("ReduceMax", graph.add("Abs", pair), axes=[3]), _TINY)
    scaled = graph.add("Div", pair, larger)
    return graph.add("Div", scaled, graph.add("Sqrt", graph.add("Max", graph.squared_length(scaled), _TINY)))

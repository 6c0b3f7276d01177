"""The pretrained features of each cell of a picture. Teaching and the finished model share this part of the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from edgeinspect.evaluation.threads import in_threads
from edgeinspect.teaching.backbones import weights
from edgeinspect.teaching.dinov2 import add_dinov2
from edgeinspect.teaching.focus import Focus
from edgeinspect.teaching.graph import INPUT, GraphWriter
from edgeinspect.teaching.mobilenet import add_mobilenet
from edgeinspect.teaching.straightening import Straightening

STRIDE = 16
SMALL, LARGE = "mobilenet_v3", "dinov2_small"
DEEPEST_WIDTH = 112
"""The small backbone's last features are those of its deepest block."""
_SMALL_WIDTH = 40 + 80 + DEEPEST_WIDTH
# Earlier blocks miss faint, wide defects, and later ones miss fine ones.
_LARGE_BLOCKS = (7, 8)
_CHOSEN = "chosen"


@dataclass(frozen=True)
class InputPlan:
    channels: Literal[1, 3]
    grid: tuple[int, int]
    """Cells down and across."""
    tiles: tuple[int, int] = (1, 1)
    straightening: Straightening | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) of the model's input."""
        return self.straightening.input_size if self.straightening else self.view_size

    @property
    def view_size(self) -> tuple[int, int]:
        """The (width, height) of what the backbones see."""
        return self.grid[1] * STRIDE, self.grid[0] * STRIDE

    @property
    def cells(self) -> int:
        return self.grid[0] * self.grid[1]

    @cached_property
    def focus(self) -> Focus:
        return Focus(self.grid, self.tiles)


def add_large_features(graph: GraphWriter, plan: InputPlan, chosen: str) -> list[str]:
    """Returns the large backbone's tensors, each (1, chosen cells, width)."""
    return add_dinov2(graph, weights(LARGE), STRIDE, plan.tiles, chosen, _LARGE_BLOCKS)


def add_small_features(graph: GraphWriter) -> str:
    """Returns (1, cells, width)."""
    blocks = add_mobilenet(graph, weights(SMALL))
    fine = graph.add("AveragePool", blocks["2.2"], kernel_shape=[2, 2], strides=[2, 2])
    return graph.as_rows(graph.add("Concat", fine, blocks["3.3"], blocks["4.1"], axis=1), _SMALL_WIDTH)


class Extractor:
    """Runs one backbone on many pictures, a picture on each core."""

    def __init__(self, backbone: str, plan: InputPlan) -> None:
        graph = GraphWriter(plan.channels, plan.view_size)
        if backbone == LARGE:
            tensors = add_large_features(graph, plan, graph.integer_input(_CHOSEN, plan.focus.shape))
        else:
            tensors = [add_small_features(graph)]
        self._session = graph.session({f"features_{number}": name for number, name in enumerate(tensors)})

    def __call__(
        self,
        pictures: Sequence[np.ndarray],
        done: Callable[[], object] = lambda: None,
        chosen: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """Returns float16 (pictures, cells, width) for each tensor. `done` is called after each picture.

        The large backbone needs the cells that `Focus` has `chosen`, and gives only theirs.
        """
        stores = [np.empty((len(pictures), *output.shape[1:]), np.float16) for output in self._session.get_outputs()]

        def extract(number: int) -> None:
            given = {INPUT: pictures[number][None]} | ({} if chosen is None else {_CHOSEN: chosen[number]})
            for store, features in zip(stores, self._session.run(None, given), strict=True):
                store[number] = features[0]

        in_threads(extract, len(pictures), done)
        return stores

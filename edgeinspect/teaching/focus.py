"""Chooses the cells that the large backbone sees: those that the small one finds least familiar.

The rest are mostly background. Leaving them out saves the large backbone two fifths of its time.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edgeinspect.teaching.graph import GraphWriter

_SHARE = 2 / 3


@dataclass(frozen=True)
class Focus:
    grid: tuple[int, int]
    tiles: tuple[int, int]

    @cached_property
    def tile_cells(self) -> np.ndarray:
        """The numbers of each tile's cells, as (tiles, cells)."""
        (rows, columns), (down, across) = self.grid, self.tiles
        numbers = np.arange(rows * columns, dtype=np.int64).reshape(down, rows // down, across, -1)
        return numbers.swapaxes(1, 2).reshape(down * across, -1)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of tiles, and of the cells that are chosen in each."""
        return len(self.tile_cells), round(_SHARE * self.tile_cells.shape[1])

    def chosen(self, distances: np.ndarray) -> np.ndarray:
        """Takes the small backbone's (pictures, cells), and returns the cells' numbers as (pictures, *shape)."""
        planes = distances.reshape(-1, *self.grid)
        # An unusual cell's neighbours are its context.
        interest = np.array([each + cv2.blur(each, (3, 3), borderType=cv2.BORDER_CONSTANT) for each in planes])
        order = np.argsort(-interest.reshape(distances.shape)[:, self.tile_cells], axis=2)
        return np.take_along_axis(self.tile_cells[None], order[..., : self.shape[1]], axis=2)

    def add_to(self, graph: GraphWriter, distances: str) -> str:
        """Does the same for one picture's (1, cells, 1)."""
        planes = graph.as_planes(distances, self.grid)
        around = graph.add("AveragePool", planes, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
        interest = graph.add("Reshape", graph.add("Add", planes, around), [-1])
        order = graph.highest(graph.add("Gather", interest, self.tile_cells.tolist()), self.shape[1])[1]
        return graph.add("GatherElements", self.tile_cells.tolist(), order, axis=1)


def on_grid(values: np.ndarray, chosen: np.ndarray, elsewhere: np.ndarray | float, cells: int) -> np.ndarray:
    """Lays one picture's values, of which there is a row for each chosen cell, among all its cells."""
    laid = np.full((cells, *values.shape[1:]), elsewhere, np.float32)
    laid[chosen.ravel()] = values
    return laid


def add_on_grid(
    graph: GraphWriter, values: str, chosen: str, elsewhere: str | np.ndarray, cells: int, width: int
) -> str:
    """Does the same from (1, chosen, width) to (1, cells, width). `elsewhere` holds one number."""
    blank = graph.add("Expand", graph.add("Reshape", elsewhere, [1, 1]), [cells, width])
    places, rows = graph.add("Reshape", chosen, [-1, 1]), graph.add("Reshape", values, [-1, width])
    return graph.add("Reshape", graph.add("ScatterND", blank, places, rows), [1, cells, width])

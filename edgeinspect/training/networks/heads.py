"""The last layer, and what its raw outputs mean.

A *place* is one prediction: a cell of a level, and for the anchor head one of its anchors. Places are numbered level
by level, row by row.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

DEFAULT_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}
ACROSS, DOWN = 3, 2

Mirror = tuple[int, ...]
"""The axes of a batch to reverse."""


class Head(nn.Module):
    """One biased 1x1 convolution a level."""

    places_per_cell: int

    def __init__(self, inputs: Sequence[int], strides: Sequence[int], values_per_place: int) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.values_per_place = values_per_place
        self.convs = nn.ModuleList(nn.Conv2d(width, self.places_per_cell * values_per_place, 1) for width in inputs)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [conv(x) for conv, x in zip(self.convs, maps, strict=True)]

    def by_place(self, outputs: Sequence[Tensor]) -> Tensor:
        """(batch, places, values) in 32 bits."""
        flat = [level.permute(0, 2, 3, 1).reshape(len(level), -1, self.values_per_place) for level in outputs]
        return torch.cat(flat, 1).float()

    def geometry(self, width: int, height: int) -> Tensor:
        """(places, 5) for an input of this size: the cell's centre, its stride, and the anchor's width and height."""
        levels = []
        for level, stride in enumerate(self.strides):
            grid = torch.empty(height // stride, width // stride, self.places_per_cell, 5)
            grid[..., 0] = (torch.arange(width // stride)[:, None] + 0.5) * stride
            grid[..., 1] = (torch.arange(height // stride)[:, None, None] + 0.5) * stride
            grid[..., 2] = stride
            grid[..., 3:] = self.anchors[level].cpu() if isinstance(self, AnchorHead) else stride
            levels.append(grid.reshape(-1, 5))
        return torch.cat(levels)

    def mirrored(self, output: Tensor, mirror: Mirror) -> Tensor:
        """One level's output, with every box where the mirror puts it."""
        values = list(output.flip(mirror).split([1, 1, 1, 1, self.values_per_place - 4] * self.places_per_cell, 1))
        for first in range(0, len(values), 5):
            values[first : first + 4] = self.mirrored_box(values[first : first + 4], mirror)
        return torch.cat(values, 1)

    def mirrored_box(self, values: list[Tensor], mirror: Mirror) -> list[Tensor]:
        """A place's first four values."""
        raise NotImplementedError

    def boxes(self, values: Tensor, geometry: Tensor) -> Tensor:
        """Left, top, right and bottom. The differentiable twin of the runtime's decode; a test holds them equal."""
        raise NotImplementedError

    def scores(self, values: Tensor) -> Tensor:
        """One for each class."""
        raise NotImplementedError


class AnchorHead(Head):
    """YOLOv5's: x, y, width, height, objectness and classes for each of three anchors."""

    places_per_cell = 3
    anchors: Tensor

    def __init__(self, inputs: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__(inputs, strides, 5 + classes)
        self.register_buffer("anchors", torch.tensor([DEFAULT_ANCHORS[stride] for stride in strides]).float())
        for conv, stride in zip(self.convs, strides, strict=True):
            bias = conv.get_parameter("bias").data.view(3, -1)
            bias[:, 4] += math.log(8 / (640 / stride) ** 2)
            bias[:, 5:] += math.log(0.6 / (classes - 0.99999))

    def mirrored_box(self, values: list[Tensor], mirror: Mirror) -> list[Tensor]:
        x, y, *size = values
        return [-x if ACROSS in mirror else x, -y if DOWN in mirror else y, *size]

    def boxes(self, values: Tensor, geometry: Tensor) -> Tensor:
        unit = values[..., :4].sigmoid() * 2
        centre = geometry[..., :2] + (unit[..., :2] - 1) * geometry[..., 2:3]
        half = unit[..., 2:].square() * geometry[..., 3:] / 2
        return torch.cat((centre - half, centre + half), -1)

    def scores(self, values: Tensor) -> Tensor:
        objectness = values[..., 4:5].sigmoid()
        return objectness if self.values_per_place == 6 else objectness * values[..., 5:].sigmoid()


class DistanceHead(Head):
    """Distances in strides from the cell's centre to the four sides, then the classes."""

    places_per_cell = 1

    def __init__(self, inputs: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__(inputs, strides, 4 + classes)
        for conv in self.convs:
            bias = conv.get_parameter("bias").data
            bias[:4] = 2
            bias[4:] = math.log(0.005)

    def mirrored_box(self, values: list[Tensor], mirror: Mirror) -> list[Tensor]:
        left, right = values[2::-2] if ACROSS in mirror else values[::2]
        top, bottom = values[3::-2] if DOWN in mirror else values[1::2]
        return [left, top, right, bottom]

    def boxes(self, values: Tensor, geometry: Tensor) -> Tensor:
        reach = values[..., :4] * geometry[..., 2:3]
        return torch.cat((geometry[..., :2] - reach[..., :2], geometry[..., :2] + reach[..., 2:]), -1)

    def scores(self, values: Tensor) -> Tensor:
        return values[..., 4:].sigmoid()

"""Defines the last layer, and what its raw outputs mean.

A *place* is one prediction: a cell of a level, and for the anchor head one of its anchors. Places are numbered level
by level, row by row.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinspect.training.networks.fusion import enlarge

DEFAULT_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}
ACROSS, DOWN = 3, 2
QUARTERS = 4
# In cells of 16 pixels.
NEARBY_CELLS, VOTING_CELLS = 5, 11
# In cells of 4 pixels.
CLOSING_CELLS = 5
# A defect is outlined at this logit, which errs on the large side, or if it is faint this far below its highest cell.
EDGE_LOGIT, FAINT_MARGIN = -1.0, 1.5
# Keeps the scores of clear defects apart, short of 1.
TEMPERATURE = 2.0
STEEPNESS, LOWEST_LOGIT = 6.0, -12.0

Mirror = tuple[int, ...]
"""A mirror lists the axes of a batch to reverse."""


class Head(nn.Module):
    """A head has one 1x1 convolution with a bias for each level."""

    places_per_cell: int

    def __init__(self, inputs: Sequence[int], strides: Sequence[int], values_per_place: int) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.values_per_place = values_per_place
        self.convs = nn.ModuleList(nn.Conv2d(width, self.places_per_cell * values_per_place, 1) for width in inputs)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [conv(x) for conv, x in zip(self.convs, maps, strict=True)]

    def finished(self, outputs: list[Tensor]) -> list[Tensor]:
        """Returns the outputs as the exported model gives them."""
        return outputs

    def by_place(self, outputs: Sequence[Tensor]) -> Tensor:
        """Returns the outputs as (batch, places, values), in 32 bits."""
        flat = [level.permute(0, 2, 3, 1).reshape(len(level), -1, self.values_per_place) for level in outputs]
        return torch.cat(flat, 1).float()

    def geometry(self, width: int, height: int) -> Tensor:
        """Returns a row for each place: its cell's centre and stride, and its anchor's width and height."""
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
        """Returns one level's output, with every box where the mirror puts it."""
        values = list(output.flip(mirror).split([1, 1, 1, 1, self.values_per_place - 4] * self.places_per_cell, 1))
        for first in range(0, len(values), 5):
            values[first : first + 4] = self.mirrored_box(values[first : first + 4], mirror)
        return torch.cat(values, 1)

    def mirrored_box(self, values: list[Tensor], mirror: Mirror) -> list[Tensor]:
        """Mirrors the four values that give a place's box."""
        raise NotImplementedError

    def boxes(self, values: Tensor, geometry: Tensor) -> Tensor:
        """Returns left, top, right and bottom, as the runtime's decode does, but with gradients."""
        raise NotImplementedError

    def scores(self, values: Tensor) -> Tensor:
        """Returns a score for each class."""
        raise NotImplementedError


class AnchorHead(Head):
    """As in YOLOv5, a cell gives x, y, width, height, objectness and classes for each of three anchors."""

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
    """A cell gives the distances in strides from its centre to the four sides, then the classes."""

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


class MapHead(Head):
    """A cell gives a defect logit for each of its four quarters, then the logits of its class."""

    places_per_cell = 1

    def __init__(self, inputs: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__(inputs, strides, QUARTERS + classes)
        weight, bias = (tensor.data for tensor in self.convs.parameters())
        weight[:QUARTERS] = weight[0].clone()
        bias[:QUARTERS], bias[QUARTERS:] = math.log(0.02), 0

    @staticmethod
    def split(output: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the defect logits at the head's stride, and the classes' logits at twice that."""
        return F.pixel_shuffle(output[:, :QUARTERS], 2), output[:, QUARTERS:]

    def mirrored(self, output: Tensor, mirror: Mirror) -> Tensor:
        values = output.flip(mirror).split([1] * QUARTERS + [self.values_per_place - QUARTERS], 1)
        swap = (ACROSS in mirror) + 2 * (DOWN in mirror)
        return torch.cat([*(values[quarter ^ swap] for quarter in range(QUARTERS)), values[-1]], 1)

    def finished(self, outputs: list[Tensor]) -> list[Tensor]:
        """Returns one map of logits for each class. Doubt between classes does not lower the highest cell.

        A region takes the highest logit nearby, and falls off steeply where the network stops seeing a defect. So its
        outline stays the same whichever threshold is chosen for the verdict.
        """
        logits, class_logits = self.split(outputs[0])
        highest = F.max_pool2d(F.max_pool2d(logits, 4), NEARBY_CELLS, 1, NEARBY_CELLS // 2)
        edge = (highest - FAINT_MARGIN).clamp(max=EDGE_LOGIT)
        # A scratch that fell into pieces would measure short, so small gaps are closed.
        window = CLOSING_CELLS, 1, CLOSING_CELLS // 2
        closed = -F.max_pool2d(-F.max_pool2d(logits, *window), *window)
        regions = enlarge(highest / TEMPERATURE, 4) - STEEPNESS * (enlarge(edge, 4) - closed).relu()
        if class_logits.shape[1] > 1:
            # The class is voted over a wide area, so that one defect is not cut into pieces of several.
            votes = class_logits.softmax(1) * F.avg_pool2d(logits.clamp(min=LOWEST_LOGIT).sigmoid(), 2)
            votes = F.avg_pool2d(F.avg_pool2d(votes, 2), VOTING_CELLS, 1, VOTING_CELLS // 2).clamp(min=1e-9).log()
            behind = votes.amax(1, keepdim=True) - votes
            regions = regions - enlarge(behind * 4 * STEEPNESS, 4)
        return [regions.clamp(min=LOWEST_LOGIT)]

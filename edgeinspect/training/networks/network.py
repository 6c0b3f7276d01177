"""Builds a network from its table, and folds it for inference."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

from edgeinspect.training.networks.architectures import find_architecture
from edgeinspect.training.networks.attention import ECA
from edgeinspect.training.networks.convolutions import Conv, RepVGG
from edgeinspect.training.networks.heads import AnchorHead, DistanceHead, Head, MapHead

LARGEST_STRIDE = 32

_Module = TypeVar("_Module", bound=nn.Module)


class Network(nn.Module):
    """Takes (batch, channels, height, width) from 0 to 1, and gives raw logits for each level."""

    def __init__(self, architecture: str, classes: Sequence[str], channels: int = 3) -> None:
        super().__init__()
        self.architecture = architecture
        self.classes = tuple(classes)
        self.channels = channels
        self.table = find_architecture(architecture)
        self.layers = nn.ModuleList()
        widths: dict[str, int] = {}
        width = channels
        for row in self.table.layers:
            inputs = [widths[source] for source in row.sources]
            outputs = row.width or sum(inputs) or width
            self.layers.append(row.block(inputs or width, outputs, *row.arguments))
            widths[row.name] = width = outputs
        self.head = self.new_head([widths[name] for name in self.table.outputs])

    def new_head(self, widths: Sequence[int]) -> Head:
        kind = {"anchors": AnchorHead, "distances": DistanceHead, "map": MapHead}[self.table.head]
        return kind(widths, list(self.table.outputs.values()), len(self.classes))

    def features(self, x: Tensor) -> list[Tensor]:
        """Returns the maps that the head reads."""
        named: dict[str, Tensor] = {}
        for row, layer in zip(self.table.layers, self.layers, strict=True):
            named[row.name] = x = layer([named[source] for source in row.sources] or x)
        return [named[name] for name in self.table.outputs]

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.head(self.features(x))


@torch.no_grad()
def folded(network: _Module) -> _Module:
    """Returns a copy with the same outputs, in which BatchNorm, RepVGG and ECA have become plain convolutions."""
    network = deepcopy(network).eval()
    _fold_children(network)
    return network.eval()


def _fold_children(parent: nn.Module) -> None:
    width = 0
    for name, child in parent.named_children():
        if isinstance(child, Conv | RepVGG):
            merged = child.folded()
            width = len(merged.get_parameter("0.weight"))
            setattr(parent, name, merged)
        elif isinstance(child, ECA):  # It follows a convolution, whose width pruning may have changed.
            setattr(parent, name, child.banded(width))
        else:
            _fold_children(child)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def count_gflops(network: Network, width: int = 640, height: int = 640) -> float:
    """Counts twice the multiply-adds of the folded network's convolutions, as the papers do."""
    network = folded(network).cpu()
    multiply_adds = []
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(
                lambda conv, _, output: multiply_adds.append(output.numel() * conv.weight[0].numel())
            )
    network(torch.zeros(1, network.channels, height, width))
    return 2 * sum(multiply_adds) / 1e9

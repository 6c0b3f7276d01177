"""These blocks keep or halve the resolution, and make up most of each backbone and neck."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinspect.training.networks.attention import CBAM, ECA
from edgeinspect.training.networks.convolutions import Activation, Conv, GhostConv, PartialConv, ReluConv


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class C3(nn.Module):
    """Splits into two halves, passes one through the units, and joins them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, shortcut: bool = True) -> None:
        super().__init__()
        half = outputs // 2
        chain = Residual if shortcut else nn.Sequential
        self.main = Conv(inputs, half)
        self.units = nn.Sequential(*(chain(*self.unit(half)) for _ in range(repeats)))
        self.bypass = Conv(inputs, half)
        self.join = Conv(2 * half, outputs)

    @staticmethod
    def unit(channels: int) -> list[nn.Module]:
        return [Conv(channels, channels), Conv(channels, channels, 3)]

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat((self.units(self.main(x)), self.bypass(x)), 1))


class C3Ghost(C3):
    def __init__(self, inputs: int, outputs: int, repeats: int, shortcut: bool = True) -> None:
        super().__init__(inputs, outputs, repeats)  # Ghost bottlenecks add their input in the neck too.

    @staticmethod
    def unit(channels: int) -> list[nn.Module]:
        return [GhostConv(channels, channels // 2), GhostConv(channels // 2, channels, activation=nn.Identity)]


class ECAC3(C3):
    @staticmethod
    def unit(channels: int) -> list[nn.Module]:
        return [*C3.unit(channels), ECA(channels)]


class C3Faster(C3):
    @staticmethod
    def unit(channels: int) -> list[nn.Module]:
        return [PartialConv(channels), Conv(channels, 2 * channels), nn.Conv2d(2 * channels, channels, 1, bias=False)]


class C2f(nn.Module):
    """Opens with two half-width convolutions: the same parameters as one and a split, with no copy."""

    def __init__(self, inputs: int, outputs: int, repeats: int, shortcut: bool = True) -> None:
        super().__init__()
        half = outputs // 2
        chain = Residual if shortcut else nn.Sequential
        self.bypass = Conv(inputs, half)
        self.main = Conv(inputs, half)
        self.units = nn.ModuleList(chain(Conv(half, half, 3), Conv(half, half, 3)) for _ in range(repeats))
        self.join = Conv((2 + repeats) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.bypass(x), self.main(x)]
        for unit in self.units:
            maps.append(unit(maps[-1]))
        return self.join(torch.cat(maps, 1))


class SPPF(nn.Module):
    """Three chained max pools widen the view."""

    def __init__(self, inputs: int, outputs: int, activation: Activation = nn.SiLU) -> None:
        super().__init__()
        self.narrow = Conv(inputs, inputs // 2, activation=activation)
        self.join = Conv(inputs // 2 * 4, outputs, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.narrow(x)]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        return self.join(torch.cat(maps, 1))


class SPPFA(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(SPPF(inputs, outputs), CBAM(outputs))


class CSBL(nn.Sequential):
    """Applies a depthwise-separable convolution, and then CBAM."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        half = outputs // 2
        super().__init__(
            Conv(inputs, half), Conv(half, half, 3, stride, groups=half), Conv(half, outputs), CBAM(outputs)
        )


class PlainUnit(nn.Module):
    """Adds its input to two 3x3 convolutions before the last ReLU, so that INT8 back ends run it as two calls."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = ReluConv(channels, channels, 3)
        self.second = Conv(channels, channels, 3, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(self.first(x)) + x)


class PlainStage(nn.Sequential):
    """Halves the resolution, then runs the units."""

    def __init__(self, inputs: int, outputs: int, repeats: int) -> None:
        super().__init__(ReluConv(inputs, outputs, 3, 2), *(PlainUnit(outputs) for _ in range(repeats)))

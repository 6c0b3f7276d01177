"""These blocks change resolution or join maps. One that takes several maps gets them and their widths as lists."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinspect.training.networks.convolutions import Conv, ReluConv


def enlarge(x: Tensor, factor: int = 2) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # Autocast would widen a plain copy to 32 bits.
        return F.interpolate(x, scale_factor=float(factor))


class Nearest(nn.Module):
    def __init__(self, inputs: int, outputs: int, factor: int = 2) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return enlarge(x, self.factor)


class Concat(nn.Module):
    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1)


class WeightedConcat(nn.Module):
    """Scales each map by a learned share before joining them, as in BiFPN (Tan et al.)."""

    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(len(inputs)))

    def forward(self, maps: list[Tensor]) -> Tensor:
        shares = self.shares.relu() / (self.shares.relu().sum() + 1e-4)
        return torch.cat([x * shares[index] for index, x in enumerate(maps)], 1)


class CARAFE(nn.Module):
    """Doubles the resolution with a predicted 5x5 kernel for each new pixel (Wang et al.)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.compress = Conv(inputs, 64)
        self.encode = Conv(64, 25 * 4, 3, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = (int(size) for size in x.shape[1:])
        kernels = self.encode(self.compress(x)).permute(0, 2, 3, 1).reshape(-1, 25, 4).transpose(1, 2).softmax(2)
        padded = F.pad(x, (2, 2, 2, 2)).permute(0, 2, 3, 1)
        if self.training:
            taps = padded.unfold(1, 5, 1).unfold(2, 5, 1).permute(0, 1, 2, 4, 5, 3)
        else:  # `unfold` exports as chains of Gather.
            taps = torch.cat([padded[:, y : y + height, x : x + width] for y in range(5) for x in range(5)], 3)
        pixels = (kernels @ taps.reshape(-1, 25, channels)).reshape(-1, width, 2, 2 * channels)
        return pixels.transpose(1, 2).reshape(-1, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class ASFF(nn.Module):
    """Brings every level to one level's shape and mixes them pixel by pixel (after Liu et al.)."""

    def __init__(self, inputs: list[int], outputs: int, level: int) -> None:
        super().__init__()
        self.resize = nn.ModuleList(self._resizer(width, outputs, index - level) for index, width in enumerate(inputs))
        self.describe = nn.ModuleList(Conv(outputs, 16) for _ in inputs)
        self.weigh = nn.Conv2d(16 * len(inputs), len(inputs), 1)

    @staticmethod
    def _resizer(inputs: int, outputs: int, levels_coarser: int) -> nn.Module:
        if levels_coarser < 0:
            return nn.Sequential(nn.MaxPool2d(2**-levels_coarser), Conv(inputs, outputs))
        if levels_coarser > 0:
            return nn.Sequential(Conv(inputs, outputs), Nearest(outputs, outputs, 2**levels_coarser))
        return nn.Identity()

    def forward(self, maps: list[Tensor]) -> Tensor:
        maps = [resize(x) for resize, x in zip(self.resize, maps, strict=True)]
        described = torch.cat([describe(x) for describe, x in zip(self.describe, maps, strict=True)], 1)
        weights = self.weigh(described).softmax(1).to(described.dtype).split(1, 1)
        first, *others = (x * weight for x, weight in zip(maps, weights, strict=True))
        return sum(others, first)


class TopDown(nn.Module):
    """Adds a coarse map to a finer one and mixes them. Unlike a concatenation, the sum fuses into a convolution."""

    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()
        self.coarse = Conv(inputs[0], outputs, activation=nn.Identity)
        self.fine = Conv(inputs[1], outputs, activation=nn.Identity)
        self.mix = ReluConv(outputs, outputs, 3)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.mix(F.relu(self.fine(maps[1]) + enlarge(self.coarse(maps[0]))))

"""Defines single convolutions with their normalisation, which can be folded into them for inference."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

Activation = Callable[[], nn.Module]


def batch_norm(channels: int) -> nn.BatchNorm2d:
    # With YOLOv5's 0.03, a short run ends before the statistics settle. The weight average smooths them anyway.
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.25)


class Conv(nn.Module):
    """Applies a convolution, BatchNorm and an activation. The papers call this CBS."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        activation: Activation = nn.SiLU,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=bias)
        self.norm: nn.Module = batch_norm(outputs)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))

    def folded(self) -> nn.Sequential:
        return nn.Sequential(_fused(self.conv, self.norm), self.activation)


class ReluConv(Conv):
    """INT8 back ends fuse ReLU into the convolution; SiLU costs them a pass of its own."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, activation=nn.ReLU)


class GhostConv(nn.Module):
    """Makes half the channels by convolution, and the rest from those by a depthwise one (Han et al., GhostNet)."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, activation: Activation = nn.SiLU
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.primary = Conv(inputs, half, kernel, stride, activation=activation)
        self.cheap = Conv(half, half, 5, groups=half, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat((primary, self.cheap(primary)), 1)


class PartialConv(nn.Module):
    """Convolves the first quarter of the channels, and passes the rest on (Chen et al., FasterNet)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels // 4, channels // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        convolved, passed = x.split([self.conv.in_channels, int(x.shape[1]) - self.conv.in_channels], 1)
        return torch.cat((self.conv(convolved), passed), 1)


class RepVGG(nn.Module):
    """Trains as three branches, which fold into one 3x3 convolution (Ding et al.)."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.square = Conv(inputs, outputs, 3, stride, activation=nn.Identity)
        self.point = Conv(inputs, outputs, 1, stride, activation=nn.Identity)
        self.identity = batch_norm(outputs) if stride == 1 and inputs == outputs else None

    def forward(self, x: Tensor) -> Tensor:
        total = self.square(x) + self.point(x)
        return F.relu(total if self.identity is None else total + self.identity(x))

    def folded(self) -> nn.Sequential:
        merged, point = _fused(self.square.conv, self.square.norm), _fused(self.point.conv, self.point.norm)
        branches = [point]
        if self.identity is not None:
            one_hot = nn.Conv2d(point.in_channels, point.out_channels, 1, bias=False).to(point.weight.device)
            nn.init.dirac_(one_hot.weight)
            branches.append(_fused(one_hot.eval(), self.identity))
        for branch in branches:
            merged.weight.data += F.pad(branch.weight.data, (1, 1, 1, 1))
            merged.get_parameter("bias").data += branch.get_parameter("bias").data
        return nn.Sequential(merged, nn.ReLU())


def _fused(conv: nn.Conv2d, norm: nn.Module) -> nn.Conv2d:
    assert isinstance(norm, nn.BatchNorm2d)
    return fuse_conv_bn_eval(conv, norm)

"""These gates reweight a map's channels or positions."""

import math

import torch
from torch import Tensor, nn

from edgeinspect.training.networks.convolutions import Conv


class ECA(nn.Module):
    """Efficient channel attention (Wang et al.) is a 1-D convolution across the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = int((math.log2(channels) + 1) / 2) | 1
        self.conv = nn.Conv1d(1, 1, taps, padding=taps // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.conv(x.mean((2, 3))[:, None]).sigmoid()
        return x * gate[:, 0, :, None, None]

    def banded(self, channels: int) -> "ChannelGate":
        """Returns this gate as a 1x1 convolution, which needs no reshaping and so fuses in TensorRT."""
        device = self.conv.weight.device
        conv = nn.Conv2d(channels, channels, 1, bias=False, device=device)
        responses = self.conv(torch.eye(channels, device=device)[:, None])
        conv.weight.data = responses.detach()[:, 0].T[:, :, None, None].contiguous()
        return ChannelGate(conv)


class ChannelGate(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(x.mean((2, 3), keepdim=True)).sigmoid()


class CoordinateAttention(nn.Module):
    """Gates each row and each column (Hou et al.)."""

    def __init__(self, inputs: int, outputs: int, reduction: int) -> None:
        super().__init__()
        hidden = max(8, inputs // reduction)
        self.shared = Conv(inputs, hidden, activation=nn.Hardswish, bias=True)
        self.row_gate = nn.Conv2d(hidden, outputs, 1)
        self.column_gate = nn.Conv2d(hidden, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.mean(3, keepdim=True), x.mean(2, keepdim=True)
        if self.training:  # BatchNorm must see both strips at once.
            strip = self.shared(torch.cat((rows, columns.transpose(2, 3)), 2))
            rows, columns = strip[:, :, : x.shape[2]], strip[:, :, x.shape[2] :].transpose(2, 3)
        else:
            rows, columns = self.shared(rows), self.shared(columns)
        return x * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid()


class CBAM(nn.Module):
    """Gates the channels, and then the positions (Woo et al.)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // 16
        self.channel_gate = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False), nn.ReLU(), nn.Conv2d(hidden, channels, 1, bias=False)
        )
        self.spatial_gate = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        by_mean = self.channel_gate(x.mean((2, 3), keepdim=True))
        by_max = self.channel_gate(x.amax((2, 3), keepdim=True))
        x = x * (by_mean + by_max).sigmoid()
        return x * self.spatial_gate(torch.cat((x.mean(1, keepdim=True), x.amax(1, keepdim=True)), 1)).sigmoid()

"""`outline` is MobileNetV3-large (Howard et al.) to stride 16, and a neck that ends at stride 8.

Blocks have no BatchNorm and no squeeze-and-excitation: `pretrained.py` folds both into the convolutions. So a cell's
output depends on its surroundings alone, and what is learnt from crops holds for whole pictures.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.training.networks.fusion import enlarge

# Keeps the noise of a black picture from being amplified into a texture.
DARKEST_LEVEL = 0.02
INPUT_GAIN = 3.0


def brightness(x: Tensor) -> Tensor:
    """Returns the root mean square of each picture's pixels, as (batch, 1, 1, 1). Padding does not count."""
    shown = ((x - PAD_GREY / 255).abs() * 255).clamp(max=1)
    squares, share = ((shown * values).mean((2, 3), keepdim=True).mean(1, keepdim=True) for values in (x * x, 1))
    return (squares / (share + 1e-4) + DARKEST_LEVEL**2).sqrt()


class Exposure(nn.Module):
    """Scales each picture to one brightness. Training crops arrive scaled, by the brightness of their whole picture."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return (x * INPUT_GAIN if self.training else x * (INPUT_GAIN / brightness(x))) - INPUT_GAIN


class Stem(nn.Module):
    """The stem is the first convolution, and the block after it that has no expansion."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, 3, 2, 1)
        self.depthwise = nn.Conv2d(outputs, outputs, 3, 1, 1, groups=outputs)
        self.project = nn.Conv2d(outputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = F.hardswish(self.first(x))
        return self.project(self.depthwise(x).relu_()).add_(x)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int, kernel: int, stride: int, swish: bool) -> None:
        super().__init__()
        self.expand = nn.Conv2d(inputs, hidden, 1)
        self.depthwise = nn.Conv2d(hidden, hidden, kernel, stride, kernel // 2, groups=hidden)
        self.project = nn.Conv2d(hidden, outputs, 1)
        self.activation = nn.Hardswish() if swish else nn.ReLU(inplace=True)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.activation(self.depthwise(self.activation(self.expand(x)))))
        return y.add_(x) if self.residual else y


class WideNeck(nn.Module):
    """Joins strides 16 and 8, with a wider view from stride 32: a faint patch shows only beside its surroundings."""

    def __init__(self, inputs: list[int], outputs: int) -> None:
        super().__init__()
        wide = 2 * outputs
        self.coarse = nn.Conv2d(inputs[0], wide, 1)
        self.fine = nn.Conv2d(inputs[1], outputs, 1)
        self.context = nn.Sequential(
            nn.AvgPool2d(2), nn.Conv2d(wide, wide, 3, padding=1), nn.ReLU(), nn.Conv2d(wide, wide, 3, padding=1)
        )
        self.narrow = nn.Conv2d(wide, outputs, 3, padding=1)
        self.mix = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        coarse = self.coarse(maps[0]).relu()
        coarse = self.narrow(torch.relu(coarse + enlarge(self.context(coarse))))
        return self.mix(torch.relu(enlarge(coarse) + self.fine(maps[1]))).relu()

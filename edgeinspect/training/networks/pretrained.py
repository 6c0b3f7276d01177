"""Puts MobileNetV3's ImageNet weights into an `outline` network."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinspect.training.networks.mobile import InvertedResidual, Stem, WideNeck
from edgeinspect.training.networks.network import Network

# timm's names for the blocks after the stem.
BLOCKS = ("1.0", "1.1", "2.0", "2.1", "2.2", "3.0", "3.1", "3.2", "3.3", "4.0", "4.1")
BATCH_NORM_EPSILON = 1e-5


@torch.no_grad()
def load_trunk(network: Network, arrays: Mapping[str, np.ndarray], crops: Tensor) -> None:
    """Loads the weights, which have timm's names, and adapts them to a batch of the job's training crops.

    One job's pictures are much alike, so each squeeze-and-excitation gate is fixed at its mean over the crops.
    """
    weights = {name: torch.tensor(array) for name, array in arrays.items()}
    exposure, stem, *blocks, neck = network.train().layers
    assert isinstance(stem, Stem) and isinstance(neck, WideNeck)
    _fold(stem.first, weights, "conv_stem", "bn1")
    _fold(stem.depthwise, weights, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    _fold(stem.project, weights, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    x = stem(exposure(crops))
    by_width = {}
    for name, block in zip(BLOCKS, blocks, strict=True):
        assert isinstance(block, InvertedResidual)
        _load_block(block, weights, f"blocks.{name}", x)
        x = block(x)
        by_width[x.shape[1]] = x
    for conv in neck.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, a=0.5)
            conv.get_parameter("bias").zero_()
    for conv in (neck.coarse, neck.fine):
        _standardise(conv, by_width[conv.in_channels])


def _load_block(block: InvertedResidual, weights: dict[str, Tensor], name: str, x: Tensor) -> None:
    _fold(block.expand, weights, f"{name}.conv_pw", f"{name}.bn1")
    _fold(block.depthwise, weights, f"{name}.conv_dw", f"{name}.bn2")
    _fold(block.project, weights, f"{name}.conv_pwl", f"{name}.bn3")
    if f"{name}.se.conv_reduce.weight" in weights:
        gate = block.activation(block.depthwise(block.activation(block.expand(x)))).mean((2, 3), keepdim=True)
        for part, activation in (("reduce", F.relu), ("expand", F.hardsigmoid)):
            conv = f"{name}.se.conv_{part}"
            gate = activation(F.conv2d(gate, weights[f"{conv}.weight"], weights[f"{conv}.bias"]))
        block.project.weight.mul_(gate.mean(0))


def _fold(conv: nn.Conv2d, weights: dict[str, Tensor], conv_name: str, norm: str) -> None:
    factor = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + BATCH_NORM_EPSILON).sqrt()
    kernel = weights[f"{conv_name}.weight"] * factor[:, None, None, None]
    conv.weight.copy_(kernel.sum(1, keepdim=True) if conv.in_channels == 1 else kernel)
    conv.get_parameter("bias").copy_(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * factor)


def _standardise(conv: nn.Conv2d, x: Tensor) -> None:
    """Scales a new convolution so that its outputs on `x` have a mean of 0 and a spread of 1."""
    y = conv(x)
    spread = y.std((0, 2, 3)).mean() + 1e-3
    conv.weight.div_(spread)
    conv.get_parameter("bias").copy_(-y.mean((0, 2, 3)) / spread)

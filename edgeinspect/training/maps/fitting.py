"""Tunes an `outline` network, one batch at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from edgeinspect.training.maps.crops import Crop
from edgeinspect.training.maps.loss import map_losses
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import Hyperparameters

# The layers before this one stay as they are. They see edges and grain, and would take a third of a step's time.
FIRST_TUNED_LAYER = 5
# The neck and the head are new, and learn this many times as fast as the trunk.
NEW_LAYERS_FACTOR = 4
MAX_GRADIENT_NORM = 1.0


def stacked(crops: Sequence[Crop]) -> Tensor:
    return torch.from_numpy(np.stack([crop.pixels for crop in crops])).permute(0, 3, 1, 2)


class Fitter:
    """Folding BatchNorm leaves a kernel's rows at very different scales, so Adam works on rows of one size."""

    def __init__(self, network: Network, hyper: Hyperparameters, device: torch.device) -> None:
        self._network = network.requires_grad_(False).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._hyper, self._device = hyper, device
        self._scales: dict[str, Tensor] = {}
        self._tuned: dict[str, Tensor] = {}
        trunk: list[Tensor] = []
        new: list[Tensor] = []
        for name, weight in network.named_parameters():
            layer = len(network.layers) if name.startswith("head.") else int(name.split(".")[1])
            if layer >= FIRST_TUNED_LAYER:
                rows = weight.square().mean((1, 2, 3), keepdim=True).sqrt() if weight.dim() == 4 else weight.new_ones(1)
                self._scales[name] = rows.clamp(min=1e-4)
                self._tuned[name] = (weight / self._scales[name]).requires_grad_()
                (new if layer >= len(network.layers) - 1 else trunk).append(self._tuned[name])
        self._optimiser = torch.optim.Adam([{"params": trunk}, {"params": new}], betas=(hyper.momentum, 0.99))

    def step(self, crops: Sequence[Crop], progress: float) -> Tensor:
        """Returns the outline's loss and the verdict's."""
        labels = torch.from_numpy(np.stack([crop.labels for crop in crops]))[:, None].to(self._device)
        bad = torch.tensor([crop.bad for crop in crops], device=self._device)
        unboxed_classes = torch.tensor([crop.unboxed_class for crop in crops], device=self._device)
        (output,) = functional_call(self._network.train(), self._weights(), stacked(crops).to(self._device))
        losses = map_losses(output, labels, bad, unboxed_classes)
        self._optimiser.zero_grad()
        losses.sum().backward()
        if torch.nn.utils.clip_grad_norm_(list(self._tuned.values()), MAX_GRADIENT_NORM).isfinite():
            share = min(1, 0.05 + progress * 20) * (1 - (1 - self._hyper.final_rate_share) * progress)
            for group, factor in zip(self._optimiser.param_groups, (1, NEW_LAYERS_FACTOR), strict=True):
                group["lr"] = self._hyper.learning_rate * share * factor
            self._optimiser.step()
        return losses.detach()

    @torch.no_grad()
    def network(self) -> Network:
        """The network that was given, with the weights as they now stand, in evaluation mode."""
        self._network.load_state_dict(self._weights(), strict=False)
        return self._network.eval()

    def state(self) -> dict[str, Any]:
        """With the network that the fit began from, this is all that an exact resume needs."""
        return {"tuned": {name: t.detach() for name, t in self._tuned.items()}, "adam": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, values in state["tuned"].items():
            self._tuned[name].data.copy_(values)
        self._optimiser.load_state_dict(state["adam"])

    def _weights(self) -> dict[str, Tensor]:
        return {name: values * self._scales[name] for name, values in self._tuned.items()}

"""The optimiser and the weight average, over one flat buffer.

Every parameter is a view into that buffer, so a step is a few large operations, ranks share gradients in one call,
and nothing reads a value back from the device, which a step that is replayed as a CUDA graph must not do.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby

import torch
from torch import Tensor, nn

from edgeinspect.training.networks.network import Network
from edgeinspect.training.precision import fastest_float
from edgeinspect.training.settings import Hyperparameters

MAX_GRADIENT_NORM = 10.0
ADAM_BETA2 = 0.99
# In values. CUDA's kernels fault on a tensor that does not start on 16 bytes.
ALIGNMENT = 8
# The average weighs step t by t to this power, so it spans the same share of a short run as of a long one.
AVERAGING_POWER = 7


class Optimiser:
    """Muon (Jordan et al.) for the dense kernels with Adam for the rest, or Nesterov SGD for all."""

    def __init__(self, network: Network, hyper: Hyperparameters) -> None:
        self.hyper = hyper
        self._network = network
        self._average = deepcopy(network).eval().requires_grad_(False)
        named = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
        shapes = {name: _matrix_shape(name, tensor) for name, tensor in named.items()}
        names = sorted(named, key=lambda name: shapes[name], reverse=True)
        statistics = [name for name, _ in network.named_buffers() if name.endswith(("running_mean", "running_var"))]
        self._averaged_names = names + statistics
        self.parameters = [named[name] for name in names]
        self._weights = _flatten(network, self._averaged_names)
        self._averaged = _flatten(self._average, self._averaged_names)

        decays = [torch.full((_room(p),), hyper.weight_decay * (p.dim() > 1)) for p in self.parameters]
        self._decay = torch.cat(decays).to(self._weights.device)
        self.gradient = torch.zeros_like(self._decay)
        for parameter, view in zip(self.parameters, _views(self.gradient, self.parameters), strict=True):
            parameter.grad = view
        self._matrices = [(len(list(same)), *shape) for shape, same in groupby(shapes[n] for n in names) if shape]
        self._matrix_values = sum(count * rows * columns for count, rows, columns in self._matrices)
        self._momentum = torch.zeros_like(self.gradient)
        self._variance = torch.zeros_like(self.gradient[self._matrix_values :])
        self._steps = self.gradient.new_zeros(())
        self.progress = self.gradient.new_zeros(())
        """The share of the schedule that is done. The trainer sets it."""
        self._loss_scale = self.gradient.new_tensor(256.0)

    def state(self) -> list[Tensor]:
        """Live tensors: with the place in the schedule, all that an exact resume needs."""
        return [self._weights, self._averaged, self._momentum, self._variance, self._steps, self._loss_scale]

    def averaged_network(self) -> Network:
        """Live: it changes with the next step."""
        averaged = set(self._averaged_names)
        others = {name: tensor for name, tensor in self._network.state_dict().items() if name not in averaged}
        self._average.load_state_dict(others, strict=False)
        return self._average

    def backward(self, loss: Tensor) -> None:
        """Sets the gradients. The loss is scaled so that 16-bit gradients do not vanish."""
        gradients = torch.autograd.grad(loss * self._loss_scale, self.parameters, materialize_grads=True)
        torch.cat([_in_a_row(gradient) for gradient in gradients], out=self.gradient)
        self.gradient.div_(self._loss_scale)

    @torch.no_grad()
    def step(self) -> None:
        norm = torch.linalg.vector_norm(self.gradient)
        finite = norm.isfinite()
        self._loss_scale.mul_(torch.where(finite, 1.002, 0.5)).clamp_(1, 65536)
        gradient = torch.where(finite, self.gradient * (MAX_GRADIENT_NORM / norm).clamp(max=1), 0)
        self._steps += 1
        weights = self._weights[: len(gradient)]
        direction = self._sgd(gradient, weights) if self.hyper.optimiser == "sgd" else self._muon(gradient, weights)
        weights.sub_(direction.mul_(self._learning_rate()))
        # One overflow in a forward pass would stay in BatchNorm's statistics for good.
        statistics = self._weights[len(gradient) :]
        statistics.copy_(torch.where(statistics.isfinite(), statistics, self._averaged[len(gradient) :]))
        self._averaged.lerp_(self._weights, 1 - (1 - 1 / self._steps) ** (AVERAGING_POWER + 1))

    def _learning_rate(self) -> Tensor:
        # A very short run warms up in its first tenth.
        warmth = torch.maximum(self._steps / self.hyper.warmup_steps, self.progress * 10).clamp(max=1)
        return self.hyper.learning_rate * warmth * (1 - (1 - self.hyper.final_rate_share) * self.progress)

    def _sgd(self, gradient: Tensor, weights: Tensor) -> Tensor:
        gradient.addcmul_(weights, self._decay)
        self._momentum.mul_(self.hyper.momentum).add_(gradient)
        return gradient.add_(self._momentum, alpha=self.hyper.momentum)

    def _muon(self, gradient: Tensor, weights: Tensor) -> Tensor:
        self._momentum.lerp_(gradient, 1 - self.hyper.momentum)
        self._variance.lerp_(gradient[self._matrix_values :].square(), 1 - ADAM_BETA2)
        direction = gradient.lerp_(self._momentum, self.hyper.momentum)
        start = 0
        for count, rows, columns in self._matrices:
            matrices = direction[start : start + count * rows * columns].view(count, rows, columns)
            # Scaled to Adam's usual step, so that one learning rate serves both (Liu et al., Moonlight).
            torch.mul(orthogonalised(matrices), 0.2 * max(rows, columns) ** 0.5, out=matrices)
            start += matrices.numel()
        seen = 1 - (self._steps * math.log(ADAM_BETA2)).exp()
        direction[start:].div_((self._variance / seen).sqrt_().add_(1e-8))
        return direction.addcmul_(weights, self._decay)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought near 1, by five Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    x = x.to(fastest_float(x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


def _matrix_shape(name: str, parameter: Tensor) -> tuple[int, ...]:
    """Rows and columns of a kernel that mixes hidden channels; empty for the stem, depthwise kernels and the head."""
    if (
        parameter.dim() != 4
        or min(parameter.shape[:2]) < 8
        or parameter.numel() % ALIGNMENT
        or name.startswith("head.")
    ):
        return ()
    return len(parameter), parameter[0].numel()


def _in_memory_order(tensor: Tensor) -> Tensor:
    """Kernels are stored channels-last, which tensor cores and oneDNN both prefer."""
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def _room(tensor: Tensor) -> int:
    return tensor.numel() + -tensor.numel() % ALIGNMENT


def _in_a_row(tensor: Tensor) -> Tensor:
    row, padding = _in_memory_order(tensor).reshape(-1), _room(tensor) - tensor.numel()
    return nn.functional.pad(row, (0, padding)) if padding else row


def _views(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = flat.split([_room(tensor) for tensor in like])
    views = [piece[: t.numel()].view(_in_memory_order(t).shape) for piece, t in zip(pieces, like, strict=True)]
    return [view.permute(0, 3, 1, 2) if view.dim() == 4 else view for view in views]


def _flatten(module: nn.Module, names: Sequence[str]) -> Tensor:
    by_name = module.state_dict(keep_vars=True)
    tensors = [by_name[name] for name in names]
    flat = torch.cat([_in_a_row(tensor.detach()) for tensor in tensors])
    for tensor, view in zip(tensors, _views(flat, tensors), strict=True):
        tensor.data = view
    return flat

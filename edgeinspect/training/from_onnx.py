"""Turns one of our exported models back into a network that can be trained on."""

import re
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from edgeinspect.core.errors import ModelError
from edgeinspect.inference.description import manifest_of
from edgeinspect.inference.model_file import open_model
from edgeinspect.training.checkpoints import Checkpoint, Judgement, load_checkpoint, take_widths
from edgeinspect.training.networks.architectures import ARCHITECTURES
from edgeinspect.training.networks.attention import ECA
from edgeinspect.training.networks.convolutions import Conv, RepVGG
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import default_hyperparameters

# BatchNorm undoes a kernel's scale, but the optimiser's steps are sized for about this one.
KERNEL_RMS = 0.05


def load_weights(path: Path) -> Checkpoint:
    """Loads a checkpoint, a run's folder or an exported model."""
    return _from_model(path) if path.suffix.lower() == ".onnx" else load_checkpoint(path)


def _from_model(path: Path) -> Checkpoint:
    file = open_model(path)
    manifest = None if file.built_for else manifest_of(file)
    if manifest is None or manifest.architecture not in ARCHITECTURES:
        raise ModelError(
            f"{path} was not exported by `edgeinspect train`, so it cannot be trained on. For an engine, give the "
            "model that it was built from. For a taught model, run `edgeinspect teach` again with all the pictures."
        )
    network = Network(manifest.architecture, manifest.classes, manifest.input.channels)
    stored = _stored_tensors(onnx.load(path).graph)
    stored["head.anchors"] = torch.tensor([level.anchors for level in manifest.levels])
    try:
        weights = _unfolded(network, "", stored)
        take_widths(network, weights)
        network.load_state_dict(weights)
    except (KeyError, RuntimeError) as error:
        raise ModelError(f"{path} does not hold all of its network's weights. Train on from its checkpoint.") from error
    return Checkpoint(
        network.eval(),
        manifest.input,
        manifest.trained_on,
        manifest.demonstration,
        hyperparameters=default_hyperparameters(manifest.architecture),
        judgement=Judgement(manifest.min_scores, manifest.unusable, manifest.thresholds_chosen_on),
        trained_pictures=manifest.trained_pictures,
        outlines=manifest.outlines,
        unfolded=True,
    )


def _stored_tensors(graph: onnx.GraphProto) -> dict[str, Tensor]:
    """By their names in the folded network. The exporter stores equal tensors once, and copies them by Identity."""
    tensors = {
        tensor.name.removesuffix(".fp16"): torch.tensor(numpy_helper.to_array(tensor)).float()
        for tensor in graph.initializer
    }
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    return {re.sub(r"^(network\.)+", "", name): tensor for name, tensor in tensors.items()}


def _unfolded(module: nn.Module, prefix: str, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """The module's state, such that it computes what its folded form did."""
    if isinstance(module, Conv):
        return _conv_state(module, prefix, stored[f"{prefix}0.weight"], stored[f"{prefix}0.bias"])
    if isinstance(module, RepVGG):
        kernel, bias = stored[f"{prefix}0.weight"], stored[f"{prefix}0.bias"]
        silent = torch.zeros_like(bias)
        state = _conv_state(module.square, f"{prefix}square.", kernel, bias)
        state |= _conv_state(module.point, f"{prefix}point.", kernel[..., 1:2, 1:2], silent)
        state[f"{prefix}point.norm.weight"] = silent
        return state | (_norm_state(module.identity, f"{prefix}identity.", silent, silent) if module.identity else {})
    if isinstance(module, ECA):
        taps = module.conv.kernel_size[0]
        return {f"{prefix}conv.weight": stored[f"{prefix}conv.weight"][taps // 2, :taps].reshape(1, 1, taps)}
    state = {prefix + name: stored[prefix + name] for name in module.state_dict() if "." not in name}
    for name, child in module.named_children():
        state |= _unfolded(child, f"{prefix}{name}.", stored)
    return state


def _conv_state(module: Conv, prefix: str, kernel: Tensor, bias: Tensor) -> dict[str, Tensor]:
    gain = kernel.square().mean((1, 2, 3)).sqrt().clamp(min=1e-8) / KERNEL_RMS
    state = {f"{prefix}conv.weight": kernel / gain[:, None, None, None]}
    if module.conv.bias is not None:
        state[f"{prefix}conv.bias"] = torch.zeros_like(bias)
    return state | _norm_state(module.norm, f"{prefix}norm.", gain, bias)


def _norm_state(norm: nn.Module, prefix: str, gain: Tensor, bias: Tensor) -> dict[str, Tensor]:
    assert isinstance(norm, nn.BatchNorm2d)
    statistics = {"running_mean": torch.zeros_like(bias), "running_var": torch.full_like(bias, 1 - norm.eps)}
    state = {"weight": gain, "bias": bias, "num_batches_tracked": torch.tensor(0), **statistics}
    return {prefix + name: tensor for name, tensor in state.items()}


@torch.no_grad()
def measure_statistics(network: Network, pictures: Tensor) -> None:
    """Gives each BatchNorm the statistics of these pictures, without changing what the network computes.

    Training normalises by each batch's statistics, so without this its first step would undo the unfolded weights.
    """

    def measure(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        old_mean, old_variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
        gain = norm.weight / (old_variance + norm.eps).sqrt()
        norm.bias.add_(gain * (mean - old_mean))
        norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        old_mean.copy_(mean)
        old_variance.copy_(variance)

    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    network.eval()(pictures)
    for hook in hooks:
        hook.remove()

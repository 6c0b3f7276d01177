from copy import deepcopy
from itertools import islice

import pytest
import torch
from torch import nn

from edgeinspect.core.manifest import ModelInput
from edgeinspect.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from edgeinspect.training.compression.coupling import channel_groups, pruner_for
from edgeinspect.training.compression.methods import METHODS
from edgeinspect.training.compression.penalty import Penalty
from edgeinspect.training.compression.pruning import MultiplyAdds, cuts, weight_count
from edgeinspect.training.compression.stages import Milliseconds, Parameters, pruned_in_stages
from edgeinspect.training.export import export
from edgeinspect.training.networks.network import Network, count_gflops, count_parameters

FAMILIES = ["gldd-n", "bamboo-n", "lfpd-n", "fast"]
PICTURES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def with_gradients(architecture):
    torch.manual_seed(0)
    network = Network(architecture, ["a", "b"])
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0  # One pass then leaves statistics that carry a signal to the outputs.
            nn.init.uniform_(norm.weight, 0.5, 1.5)
    sum(level.square().mean() for level in network(PICTURES)).backward()
    return Checkpoint(network.eval(), ModelInput(width=64, height=64, channels=3))


@pytest.mark.parametrize(
    ("architecture", "method"),
    [
        # By default each method meets two of the families.
        pytest.param(architecture, method, marks=[pytest.mark.slow] * ((row + column) % 2))
        for row, architecture in enumerate(FAMILIES)
        for column, method in enumerate(METHODS)
    ],
)
def test_every_method_cuts_every_family(architecture, method):
    network = with_gradients(architecture).network
    before, shapes = count_parameters(network), [level.shape for level in network(PICTURES)]
    if METHODS[method].has_penalty:
        Penalty(METHODS[method])(network)
    assert len(list(islice(cuts(network, METHODS[method], weight_count), 5))) == 5
    assert count_parameters(network) < before
    assert [level.shape for level in network(PICTURES)] == shapes


@pytest.mark.parametrize("architecture", [*FAMILIES, pytest.param("ghost-ca-bifpn-n", marks=pytest.mark.slow)])
def test_the_narrowest_network_reloads_and_exports(architecture, tmp_path):
    checkpoint = with_gradients(architecture)
    before = count_parameters(checkpoint.network)
    assert Parameters().prune(checkpoint, METHODS["lamp"], 0) < 0.4 * before
    save_checkpoint(checkpoint, tmp_path / "pruned.pt")
    reloaded = load_checkpoint(tmp_path / "pruned.pt")
    for ours, theirs in zip(checkpoint.network(PICTURES), reloaded.network(PICTURES), strict=True):
        assert torch.allclose(ours, theirs, atol=0.02)
    export(reloaded, tmp_path / "pruned.onnx")  # It checks itself against PyTorch.


@pytest.mark.parametrize("architecture", ["ghost-n", "bamboo-n", "fast"])
def test_cutting_channels_that_nothing_reads_changes_no_output(architecture):
    """So no index slips in a concatenation or a sum, Ghost's included."""
    network = with_gradients(architecture).network
    pruner = pruner_for(network, METHODS["l1"])
    roots = [group[0].dep for group in channel_groups(pruner)]
    for root in roots:
        for dep, indices in pruner.DG.get_pruning_group(root.layer, root.handler, [1, 2]):
            if isinstance(dep.layer, nn.Conv2d) and not pruner.DG.is_out_channel_pruning_fn(dep.handler):
                dep.layer.weight.data[:, indices] = 0
    before, size = network(PICTURES), count_parameters(network)
    for root in roots:
        pruner.DG.get_pruning_group(root.layer, root.handler, [1, 2]).prune()
    assert count_parameters(network) < size
    for ours, theirs in zip(network(PICTURES), before, strict=True):
        assert theirs.std(0).mean() > 0.01
        assert torch.allclose(ours, theirs, atol=1e-3)


def test_the_weakest_channels_go_first():
    network = with_gradients("fast").network
    norm = network.get_submodule("layers.1.norm")
    norm.weight.data[4:12] = 1e-4
    kept = norm.weight.data[norm.weight > 1e-3].clone()
    next(cuts(network, METHODS["slim"], MultiplyAdds(network)))
    assert torch.equal(norm.weight, kept)


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.has_penalty])
def test_a_penalty_adds_a_pull_towards_zero_to_the_losss_gradient(method):
    network = with_gradients("fast").network
    penalty = Penalty(METHODS[method])
    for _ in range(2):  # The second call uses what the first worked out.
        before = [parameter.grad.clone() for parameter in network.parameters()]
        penalty(network)
        pulls = torch.cat([((p.grad - g) * p).flatten() for p, g in zip(network.parameters(), before, strict=True)])
        assert pulls.min() > -1e-6
        assert pulls.sum() > 1e-3


def test_pruning_by_time_stops_on_the_clock_and_not_on_the_work():
    def clock_ms(checkpoint):
        return 1 + count_gflops(checkpoint.network)

    checkpoint = with_gradients("fast")
    limit, spare = clock_ms(checkpoint) / 2, deepcopy(checkpoint)
    assert (
        0.85 * limit < Milliseconds(clock_ms).prune(checkpoint, METHODS["l1"], limit) == clock_ms(checkpoint) <= limit
    )
    assert Milliseconds(clock_ms).prune(spare, METHODS["l1"], 0.5) > 1


@pytest.mark.parametrize("method", ["group-taylor", "growing-reg"])
def test_stages_reach_their_limits_and_recover(method, trained, tuner):
    original = load_checkpoint(trained)
    size = count_parameters(original.network)
    stages = list(pruned_in_stages(original, METHODS[method], Parameters(), [0.7 * size, 0.5 * size], tuner))
    assert [count_parameters(stage.network) / size for stage, _ in stages] == pytest.approx([0.68, 0.48], abs=0.02)
    assert stages[-1][0].figures["map50"] > 0.8
    assert count_parameters(original.network) == size

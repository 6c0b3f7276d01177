import pytest
import torch
from torch import nn
from torch.nn import functional as F

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.manifest import ModelInput
from edgeinspect.inference.decode import Thresholds, decode, heads_of
from edgeinspect.training.checkpoints import Checkpoint
from edgeinspect.training.networks.architectures import ARCHITECTURES
from edgeinspect.training.networks.attention import ECA, ChannelGate, CoordinateAttention
from edgeinspect.training.networks.convolutions import RepVGG
from edgeinspect.training.networks.fusion import CARAFE
from edgeinspect.training.networks.network import Network, count_gflops, count_parameters, folded


def with_statistics(module):
    """In evaluation mode, with BatchNorms that are far from the identity."""
    torch.manual_seed(0)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean.normal_(0, 0.1)
            norm.running_var.uniform_(0.1, 0.4)
            norm.weight.data.uniform_(0.7, 1.3)
            norm.bias.data.normal_(0, 0.2)
    return module.eval().requires_grad_(False)


def count_folded(network):
    """ECA's banded matrix repeats a few taps, and the papers count the taps."""
    after = folded(network)
    bands = sum(count_parameters(gate) for gate in after.modules() if isinstance(gate, ChannelGate))
    return count_parameters(after) - bands + sum(count_parameters(m) for m in network.modules() if isinstance(m, ECA))


@pytest.mark.parametrize(
    ("name", "classes", "as_built", "after_folding", "gflops"),
    [
        ("gldd", 1, 3_974_929, 3_967_377, 10.73),
        ("bamboo", 5, 6_886_250, 6_876_010, 15.17),
        ("bamboo-r32", 5, 6_122_906, 6_113_658, 15.13),
        ("lfpd", 6, 6_575_026, 6_386_874, 14.06),
        ("lfpd-n", 6, 1_763_394, 1_712_602, 3.94),
        ("yolov5s", 1, 7_022_326, 7_012_822, 15.75),
    ],
)
def test_sizes_are_the_papers(name, classes, as_built, after_folding, gflops):
    network = Network(name, "abcdef"[:classes])
    assert count_parameters(network) == as_built
    assert count_folded(network) == after_folding
    assert count_gflops(network) == pytest.approx(gflops, abs=0.01)


@pytest.mark.parametrize(
    ("name", "millions", "gflops"),
    [
        ("ghost", 3.676, 8.03),
        ("eca", 7.013, 15.75),
        ("p34", 5.232, 14.33),
        ("p34-ghost", 2.805, 7.33),
        ("ghost-eca", 4.838, 11.42),
    ],
)
def test_sizes_of_the_cylinder_papers_ablations(name, millions, gflops):
    network = Network(name, ["defect"])
    assert count_folded(network) / 1e6 == pytest.approx(millions, abs=0.001)
    assert count_gflops(network) == pytest.approx(gflops, abs=0.01)


@pytest.mark.parametrize(
    ("name", "gflops"), [("ghost-c2f-backbone", 15.13), ("ghost-c2f-neck", 12.12), ("ghost-c2f-both", 19.18)]
)
def test_work_of_the_bamboo_papers_ablations(name, gflops):
    assert count_gflops(Network(name, "abcde")) == pytest.approx(gflops, abs=0.01)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name.endswith("-n")])
def test_folding_changes_no_output(name):
    network = with_statistics(Network(name, "ab"))
    x = torch.rand(2, 3, 64, 96) * torch.tensor([1, 30]).view(2, 1, 1, 1)
    after = folded(network)
    assert not any(isinstance(module, nn.BatchNorm2d | RepVGG | ECA) for module in after.modules())
    for stride, before, same in zip(network.head.strides, network(x), after(x), strict=True):
        assert before.shape[2:] == (64 // stride, 96 // stride)
        assert not torch.allclose(before[0], before[1], atol=1e-4)
        torch.testing.assert_close(same, before, atol=1e-4 * float(before.abs().max()), rtol=0)


def test_repvgg_folds_its_identity_branch():
    block, x = with_statistics(RepVGG(8, 8)), torch.randn(2, 8, 6, 6)
    torch.testing.assert_close(block.folded()(x), block(x), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("training", [True, False])
def test_carafe_follows_its_definition(training):
    block, x = with_statistics(CARAFE(6, 6)), torch.randn(2, 6, 4, 5)
    block.training = training
    weights = F.pixel_shuffle(block.encode(block.compress(x)), 2).softmax(1)
    neighbourhoods = F.interpolate(F.unfold(x, 5, padding=2).view(2, -1, 4, 5), scale_factor=2).view(2, 6, 25, 8, 10)
    torch.testing.assert_close(block(x), (neighbourhoods * weights[:, None]).sum(2))


def test_coordinate_attention_is_the_same_with_its_strips_apart():
    block, x = with_statistics(CoordinateAttention(16, 16, 1)), torch.randn(2, 16, 4, 7)
    apart = block(x)
    block.training = True
    torch.testing.assert_close(block(x), apart)


@pytest.mark.parametrize(("name", "classes"), [("fast-n", "ab"), ("gldd-n", "ab"), ("yolov5s-n", "a")])
def test_the_loss_and_the_runtime_read_outputs_alike(name, classes):
    network = Network(name, classes)
    head, manifest = network.head, Checkpoint(network, ModelInput(width=96, height=64, channels=3)).manifest()
    shapes = [(1, head.places_per_cell * head.values_per_place, 64 // stride, 96 // stride) for stride in head.strides]
    torch.manual_seed(0)
    outputs = [torch.rand(shape) * 3 for shape in shapes]
    named = {level.output: output[0].numpy() for level, output in zip(manifest.levels, outputs, strict=True)}
    found = decode(named, heads_of(manifest), Thresholds(classes, [0.001] * len(classes)))
    values = head.by_place(outputs)[0]
    boxes = head.boxes(values, head.geometry(96, 64)).repeat_interleave(len(classes), 0)
    ours = torch.cat((boxes, head.scores(values).reshape(-1, 1) * 100), 1)
    theirs = torch.cat((torch.tensor(found.xyxy), torch.tensor(found.scores)[:, None] * 100), 1)
    assert len(ours) == len(theirs)
    assert (ours[:, None] - theirs).abs().amax(2).amin(1).max() < 0.01


def test_a_misspelt_architecture_is_named():
    with pytest.raises(ConfigError, match="Did you mean 'lfpd'"):
        Network("lfdp", "a")

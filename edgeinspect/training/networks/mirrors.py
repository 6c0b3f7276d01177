"""A network's outputs on mirrored pictures, mirrored back. They differ by chance, so their mean is the better guess."""

from collections.abc import Sequence

from torch import Tensor, nn

from edgeinspect.training.networks.heads import ACROSS, DOWN, Mirror
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import Hyperparameters


def trained_mirrors(hyper: Hyperparameters) -> list[Mirror]:
    """Those that training takes to leave a part what it is. The first changes nothing."""
    mirrors: list[Mirror] = [()]
    for axis, share in ((ACROSS, hyper.flip_left_right), (DOWN, hyper.flip_up_down)):
        mirrors += [(*mirror, axis) for mirror in mirrors if share]
    return mirrors


def in_mirror(network: Network, x: Tensor, mirror: Mirror) -> list[Tensor]:
    if not mirror:
        return network(x)
    return [network.head.mirrored(level, mirror) for level in network(x.flip(mirror))]


class MeanOfMirrors(nn.Module):
    """One pass for each mirror rather than a batch, which ncnn does not have."""

    def __init__(self, network: Network, mirrors: Sequence[Mirror]) -> None:
        super().__init__()
        self.network, self.mirrors = network, mirrors

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = zip(*(in_mirror(self.network, x, mirror) for mirror in self.mirrors), strict=True)
        return [sum(others, first) * (1 / len(self.mirrors)) for first, *others in levels]

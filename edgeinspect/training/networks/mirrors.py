"""Averages a network's outputs over mirror images of a picture, since their errors partly cancel."""

from torch import Tensor, nn

from edgeinspect.core.errors import ConfigError
from edgeinspect.training.networks.heads import ACROSS, DOWN, Mirror
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import Hyperparameters


def _trained_mirrors(hyper: Hyperparameters) -> list[Mirror]:
    """Returns the mirrors that the network was trained with. The first changes nothing."""
    mirrors: list[Mirror] = [()]
    for axis, share in ((ACROSS, hyper.flip_left_right), (DOWN, hyper.flip_up_down)):
        mirrors += [(*mirror, axis) for mirror in mirrors if share]
    if len(mirrors) == 1:
        raise ConfigError("This model was trained without flips, so it cannot judge a mirror image. Omit --mirrors.")
    return mirrors


class MeanOfMirrors(nn.Module):
    """Runs one pass for each mirror, because ncnn has no batches."""

    def __init__(self, network: Network, hyper: Hyperparameters) -> None:
        super().__init__()
        self.network, self.mirrors = network, _trained_mirrors(hyper)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = zip(*(self._in_mirror(x, mirror) for mirror in self.mirrors), strict=True)
        return [sum(others, first) * (1 / len(self.mirrors)) for first, *others in levels]

    def _in_mirror(self, x: Tensor, mirror: Mirror) -> list[Tensor]:
        if not mirror:
            return self.network(x)
        return [self.network.head.mirrored(level, mirror) for level in self.network(x.flip(mirror))]

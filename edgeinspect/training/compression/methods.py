"""The eight pruning methods of the YOLO-LFPD paper, as Torch-Pruning's rankings and penalties."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch_pruning as tp
from torch_pruning import importance

from edgeinspect.core.errors import ConfigError, did_you_mean


@dataclass(frozen=True)
class Method:
    ranking: Callable[[], importance.Importance]
    pruner: Callable[..., tp.BasePruner] = tp.BasePruner
    """Any other than the plain one has a penalty, which drives weak channels towards zero before they are cut."""
    needs_gradients: bool = False

    @property
    def has_penalty(self) -> bool:
        return self.pruner is not tp.BasePruner


METHODS = {
    "l1": Method(partial(importance.MagnitudeImportance, p=1)),
    "lamp": Method(importance.LAMPImportance),
    "slim": Method(importance.BNScaleImportance, partial(tp.BNScalePruner, reg=2e-3)),
    "group-slim": Method(importance.BNScaleImportance, partial(tp.BNScalePruner, reg=2e-3, group_lasso=True)),
    "group-norm": Method(importance.GroupMagnitudeImportance),
    "group-sl": Method(
        partial(importance.GroupMagnitudeImportance, normalizer="max"), partial(tp.GroupNormPruner, reg=5e-4)
    ),
    "growing-reg": Method(importance.GroupMagnitudeImportance, partial(tp.GrowingRegPruner, reg=5e-4, delta_reg=5e-4)),
    "group-taylor": Method(importance.GroupTaylorImportance, needs_gradients=True),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ConfigError(f"There is no pruning method '{name}'. {did_you_mean(name, METHODS)}")
    return METHODS[name]

"""A trained network on disk. It holds tensors and plain values alone, so loading runs no code."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edgeinspect.core.errors import ModelError
from edgeinspect.core.manifest import Level, Manifest, ModelInput
from edgeinspect.system.atomic_files import replacing
from edgeinspect.training.networks.heads import AnchorHead
from edgeinspect.training.networks.network import Network
from edgeinspect.training.settings import Hyperparameters

FORMAT_VERSION = 1
VERSION_KEY = "edgeinspect_checkpoint"
BEST, LAST = "best.pt", "last.pt"


@dataclass(frozen=True)
class Judgement:
    """What parts that the network did not learn from have shown."""

    min_scores: dict[str, float] = field(default_factory=dict)
    unusable: str = ""
    thresholds_chosen_on: str = ""


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    input: ModelInput
    trained_on: str = ""
    demonstration: bool = False
    data: Path | None = None
    """Where the data lay, so that export can find self-test pictures."""
    figures: dict[str, float] = field(default_factory=dict)
    """`epoch`, and figures such as `map50` on held-out pictures."""
    resume: dict[str, Any] | None = None
    """The trainer's state. Only last.pt has it."""
    int8_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """What quantisation-aware training learned, for the manifest."""
    hyperparameters: Hyperparameters = field(default_factory=Hyperparameters)
    crop: int | None = None
    more_data: tuple[Path, ...] = ()
    """How it was trained, so that fine-tuning and compression go on alike."""
    judgement: Judgement = field(default_factory=Judgement)
    trained_pictures: str = ""
    outlines: bool = True
    """These two are the manifest's."""
    unfolded: bool = False
    """Read from an exported model, so its BatchNorm layers have no statistics yet."""

    def manifest(self) -> Manifest:
        head = self.network.head
        anchors = head.anchors.tolist() if isinstance(head, AnchorHead) else [()] * len(head.strides)
        levels = zip(head.strides, anchors, strict=True)
        return Manifest(
            architecture=self.network.architecture,
            classes=self.network.classes,
            input=self.input,
            head=self.network.table.head,
            levels=tuple(Level(output=f"stride{stride}", stride=stride, anchors=sizes) for stride, sizes in levels),
            trained_on=self.trained_on,
            demonstration=self.demonstration,
            int8_ranges=self.int8_ranges,
            min_scores=self.judgement.min_scores,
            thresholds_chosen_on=self.judgement.thresholds_chosen_on,
            unusable=self.judgement.unusable,
            trained_pictures=self.trained_pictures,
            outlines=self.outlines,
        )


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    network = checkpoint.network
    contents = {
        VERSION_KEY: FORMAT_VERSION,
        "architecture": network.architecture,
        "classes": list(network.classes),
        "input": checkpoint.input.model_dump(),
        "weights": {name: _stored(tensor) for name, tensor in network.state_dict().items()},
        "trained_on": checkpoint.trained_on,
        "demonstration": checkpoint.demonstration,
        "data": checkpoint.data and str(checkpoint.data),
        "more_data": [str(folder) for folder in checkpoint.more_data],
        "figures": checkpoint.figures,
        "resume": checkpoint.resume,
        "hyperparameters": checkpoint.hyperparameters.model_dump(),
        "crop": checkpoint.crop,
        "int8_ranges": checkpoint.int8_ranges,
        "judgement": asdict(checkpoint.judgement),
        "trained_pictures": checkpoint.trained_pictures,
        "outlines": checkpoint.outlines,
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(contents, file)


def _stored(tensor: Tensor) -> Tensor:
    """Kernels in 16 bits. BatchNorm's variances can leave that range, and are few."""
    return tensor.to("cpu", torch.float16 if tensor.dim() == 4 else tensor.dtype, copy=True).contiguous()


def checkpoint_file(path: Path) -> Path:
    """A run's folder stands for its best checkpoint."""
    return path / BEST if path.is_dir() else path


def load_checkpoint(path: Path) -> Checkpoint:
    """The network comes on the CPU, in evaluation mode, at the widths that it was saved with."""
    path = checkpoint_file(path)
    remedy = "Give the folder, best.pt or last.pt of a training run that has finished an epoch."
    not_ours = f"{path} is not an edgeinspect checkpoint, or is damaged. {remedy}"
    if not path.is_file():
        raise ModelError(f"There is no checkpoint {path}. {remedy}")
    with path.open("rb") as file:
        try:
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
            raise ModelError(not_ours) from error
    if not isinstance(contents, dict) or VERSION_KEY not in contents:
        raise ModelError(not_ours)
    if contents[VERSION_KEY] > FORMAT_VERSION:
        raise ModelError(f"{path} was written by a newer edgeinspect. Upgrade edgeinspect to read it.")
    try:
        return _from_contents(contents)
    except (RuntimeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(not_ours) from error


def _from_contents(contents: dict[str, Any]) -> Checkpoint:
    model_input = ModelInput(**contents["input"])
    network = Network(contents["architecture"], contents["classes"], model_input.channels)
    take_widths(network, contents["weights"])
    network.load_state_dict(contents["weights"])
    return Checkpoint(
        network.eval(),
        model_input,
        contents["trained_on"],
        contents["demonstration"],
        contents["data"] and Path(contents["data"]),
        contents["figures"],
        contents["resume"],
        contents["int8_ranges"],
        Hyperparameters(**contents["hyperparameters"]),
        contents["crop"],
        tuple(map(Path, contents["more_data"])),
        Judgement(**contents.get("judgement", {})),
        contents.get("trained_pictures", ""),
        contents.get("outlines", True),
    )


def take_widths(network: Network, weights: dict[str, Tensor]) -> None:
    """Pruning changes only channel counts, and the stored tensors' shapes give them."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        tensor.data = tensor.new_empty(weights[name].shape)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.num_features = len(module.weight)
        elif isinstance(module, nn.Conv2d):
            module.out_channels = len(module.weight)
            module.groups = module.out_channels if module.groups > 1 else 1
            module.in_channels = module.weight.shape[1] * module.groups

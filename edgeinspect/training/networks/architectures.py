"""Defines every architecture as a table of layers. docs/models.md says where each comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import nn

from edgeinspect.core.errors import ConfigError, did_you_mean
from edgeinspect.training.networks.attention import CoordinateAttention
from edgeinspect.training.networks.convolutions import Conv, GhostConv, ReluConv, RepVGG
from edgeinspect.training.networks.fusion import ASFF, CARAFE, Concat, Nearest, TopDown, WeightedConcat
from edgeinspect.training.networks.mobile import Exposure, InvertedResidual, Stem, WideNeck
from edgeinspect.training.networks.stages import C3, CSBL, ECAC3, SPPF, SPPFA, C2f, C3Faster, C3Ghost, PlainStage

Block = Callable[..., nn.Module]


@dataclass(frozen=True)
class Layer:
    """A layer is built as `block(input widths, width, *arguments)`."""

    block: Block
    width: int | None = None
    """By default it is as wide as its inputs together."""
    arguments: tuple[Any, ...] = ()
    name: str = ""
    sources: tuple[str, ...] = ()
    """These name earlier layers. By default it reads the one before."""


@dataclass(frozen=True)
class Architecture:
    layers: tuple[Layer, ...]
    outputs: dict[str, int]
    """These layers feed the head, and each has its stride."""
    head: Literal["anchors", "distances", "map"] = "anchors"

    def halved(self) -> "Architecture":
        return replace(self, layers=tuple(replace(row, width=row.width and row.width // 2) for row in self.layers))


def _yolo(
    *,
    conv: Block = Conv,
    backbone: Block = C3,
    neck: Block = C3,
    attention_reduction: int | None = None,
    with_p5: bool = True,
    bifpn: bool = False,
) -> Architecture:
    """Returns YOLOv5s, changed by the switches of the cylinder and bamboo papers."""
    join = WeightedConcat if bifpn else Concat
    attention = [Layer(CoordinateAttention, 512, (attention_reduction,))] if attention_reduction else []
    layers = [
        Layer(Conv, 32, (6, 2)),
        Layer(conv, 64, (3, 2)),
        Layer(backbone, 64, (1,)),
        Layer(conv, 128, (3, 2)),
        Layer(backbone, 128, (2,), "c3"),
        Layer(conv, 256, (3, 2)),
        Layer(backbone, 256, (3,), "c4"),
        Layer(conv, 512, (3, 2)),
        Layer(backbone, 512, (1,)),
        *attention,
        Layer(SPPF, 512),
        Layer(conv, 256, name="lateral5"),
        Layer(Nearest, name="up4"),
        Layer(join, sources=("up4", "c4")),
        Layer(neck, 256, (1, False)),
        Layer(conv, 128, name="lateral4"),
        Layer(Nearest, name="up3"),
        Layer(join, sources=("up3", "c3")),
        Layer(neck, 128, (1, False), "p3"),
        Layer(conv, 128, (3, 2), "down4"),
        Layer(join, sources=("down4", "lateral4", "c4") if bifpn else ("down4", "lateral4")),
        Layer(neck, 256, (1, False), "p4"),
    ]
    if not with_p5:
        return Architecture(tuple(layers), {"p3": 8, "p4": 16})
    layers += [
        Layer(conv, 256, (3, 2), "down5"),
        Layer(join, sources=("down5", "lateral5")),
        Layer(neck, 512, (1, False), "p5"),
    ]
    return Architecture(tuple(layers), {"p3": 8, "p4": 16, "p5": 32})


def _ghost(**switches: Any) -> Architecture:
    return _yolo(**{"conv": GhostConv, "backbone": C3Ghost, "neck": C3Ghost, **switches})


# A reconstruction: the paper names these blocks and prints the totals, but gives no wiring.
_LFPD = Architecture(
    (
        Layer(Conv, 32, (6, 2)),
        Layer(RepVGG, 64, (2,)),
        Layer(C3Faster, 64, (1,)),
        Layer(RepVGG, 128, (2,)),
        Layer(C3Faster, 128, (2,), "c3"),
        Layer(RepVGG, 256, (2,)),
        Layer(C3Faster, 256, (3,), "c4"),
        Layer(RepVGG, 512, (2,)),
        Layer(C3Faster, 512, (1,)),
        Layer(SPPFA, 512),
        Layer(Conv, 256, name="lateral5"),
        Layer(CARAFE, name="up4"),
        Layer(Concat, sources=("up4", "c4")),
        Layer(C3, 256, (1, False)),
        Layer(Conv, 128, name="lateral4"),
        Layer(CARAFE, name="up3"),
        Layer(Concat, sources=("up3", "c3")),
        Layer(C3, 128, (1, False), "n3"),
        Layer(CSBL, 128, (2,), "down4"),
        Layer(Concat, sources=("down4", "lateral4")),
        Layer(C3, 256, (1, False), "n4"),
        Layer(CSBL, 256, (2,), "down5"),
        Layer(Concat, sources=("down5", "lateral5")),
        Layer(C3, 512, (1, False), "n5"),
        Layer(ASFF, 128, (0,), "p3", ("n3", "n4", "n5")),
        Layer(ASFF, 256, (1,), "p4", ("n3", "n4", "n5")),
        Layer(ASFF, 512, (2,), "p5", ("n3", "n4", "n5")),
    ),
    {"p3": 8, "p4": 16, "p5": 32},
)


def _fast(widths: tuple[int, int, int, int], repeats: tuple[int, int, int], neck: tuple[int, int]) -> Architecture:
    """INT8 hardware runs few, dense layers best. `widths` are for strides 4 to 32, and `neck` for 16 and 8."""
    layers = (
        Layer(ReluConv, widths[0] // 2, (3, 2)),
        Layer(ReluConv, widths[0], (3, 2)),
        Layer(PlainStage, widths[1], (repeats[0],), "c3"),
        Layer(PlainStage, widths[2], (repeats[1],), "c4"),
        Layer(PlainStage, widths[3], (repeats[2],)),
        Layer(SPPF, widths[3], (nn.ReLU,), "p5"),
        Layer(TopDown, neck[0], name="p4", sources=("p5", "c4")),
        Layer(TopDown, neck[1], name="p3", sources=("p4", "c3")),
    )
    return Architecture(layers, {"p3": 8, "p4": 16, "p5": 32}, "distances")


# A block's arguments are its hidden width, kernel and stride, and whether it has hard swish for ReLU.
_OUTLINE = Architecture(
    (
        Layer(Exposure),
        Layer(Stem, 16),
        Layer(InvertedResidual, 24, (64, 3, 2, False)),
        Layer(InvertedResidual, 24, (72, 3, 1, False)),
        Layer(InvertedResidual, 40, (72, 5, 2, False)),
        Layer(InvertedResidual, 40, (120, 5, 1, False)),
        Layer(InvertedResidual, 40, (120, 5, 1, False), "c3"),
        Layer(InvertedResidual, 80, (240, 3, 2, True)),
        Layer(InvertedResidual, 80, (200, 3, 1, True)),
        Layer(InvertedResidual, 80, (184, 3, 1, True)),
        Layer(InvertedResidual, 80, (184, 3, 1, True)),
        Layer(InvertedResidual, 112, (480, 3, 1, True)),
        Layer(InvertedResidual, 112, (672, 3, 1, True), "c4"),
        Layer(WideNeck, 32, name="p3", sources=("c4", "c3")),
    ),
    {"p3": 4},  # The head gives two by two cells for each of the neck's.
    "map",
)

_PAPERS = {
    "yolov5s": _yolo(),
    "gldd": _ghost(backbone=ECAC3, with_p5=False),
    "bamboo": _ghost(backbone=C2f, attention_reduction=1),
    "lfpd": _LFPD,
    # The cylinder paper's ablations.
    "ghost": _ghost(),
    "eca": _yolo(backbone=ECAC3),
    "p34": _yolo(with_p5=False),
    "p34-ghost": _ghost(with_p5=False),
    "ghost-eca": _ghost(backbone=ECAC3),
    # The bamboo paper's.
    "ghost-ca": _ghost(attention_reduction=1),
    "ghost-ca-bifpn": _ghost(attention_reduction=1, bifpn=True),
    "ghost-c2f-backbone": _ghost(backbone=C2f),
    "ghost-c2f-neck": _ghost(neck=C2f),
    "ghost-c2f-both": _ghost(backbone=C2f, neck=C2f),
    "ghost-c2f-neck-ca": _ghost(neck=C2f, attention_reduction=1),
    "ghost-c2f-both-ca": _ghost(backbone=C2f, neck=C2f, attention_reduction=1),
    "bamboo-r32": _ghost(backbone=C2f, attention_reduction=32),
}

ARCHITECTURES = {
    "outline": _OUTLINE,
    "fast-n": _fast((16, 32, 64, 96), (1, 1, 1), (48, 32)),
    "fast": _fast((32, 48, 96, 128), (1, 1, 1), (64, 32)),
    "fast-m": _fast((32, 64, 128, 192), (1, 2, 1), (96, 64)),
    "fast-l": _fast((64, 128, 192, 256), (2, 3, 2), (192, 128)),
    **_PAPERS,
    **{f"{name}-n": table.halved() for name, table in _PAPERS.items()},
}


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise ConfigError(f"There is no architecture '{name}'. {did_you_mean(name, ARCHITECTURES)}")
    return ARCHITECTURES[name]

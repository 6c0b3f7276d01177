"""MobileNetV3-large (Howard et al., 2019) as ONNX operators, as far as stride 16."""

from collections.abc import Mapping

import numpy as np

from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.teaching.backbones import IMAGENET_DEVIATION, IMAGENET_MEAN
from edgeinspect.teaching.graph import GraphWriter

Weights = Mapping[str, np.ndarray]

# The blocks that widen, filter and narrow again: their names, strides and activations.
_BLOCKS = (
    ("1.0", 2, "Relu"),
    ("1.1", 1, "Relu"),
    ("2.0", 2, "Relu"),
    ("2.1", 1, "Relu"),
    ("2.2", 1, "Relu"),
    ("3.0", 2, "HardSwish"),
    ("3.1", 1, "HardSwish"),
    ("3.2", 1, "HardSwish"),
    ("3.3", 1, "HardSwish"),
    ("4.0", 1, "HardSwish"),
    ("4.1", 1, "HardSwish"),
)


def add_mobilenet(graph: GraphWriter, weights: Weights) -> dict[str, str]:
    """Returns each block's output by its name in timm, such as "2.2", as (1, channels, rows, columns)."""
    stem = dict(weights)
    kernel = weights["conv_stem.weight"] / IMAGENET_DEVIATION[:, None, None]
    grey = graph.channels == 1
    stem["conv_stem.weight"] = kernel.sum(axis=1, keepdims=True) if grey else kernel
    stem["bn1.running_mean"] = weights["bn1.running_mean"] + kernel.sum(axis=(2, 3)) @ (IMAGENET_MEAN - PAD_GREY)
    # The convolution pads with zeros, which should be grey and not a black frame around the picture.
    cells = graph.add("Sub", graph.pixels, float(PAD_GREY))
    cells = graph.add("HardSwish", _convolution(graph, stem, cells, "conv_stem", "bn1", 2))
    inner = graph.add("Relu", _convolution(graph, weights, cells, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    cells = graph.add("Add", cells, _convolution(graph, weights, inner, "blocks.0.0.conv_pw", "blocks.0.0.bn2"))
    outputs = {}
    for name, stride, activation in _BLOCKS:
        at = f"blocks.{name}."
        inner = graph.add(activation, _convolution(graph, weights, cells, at + "conv_pw", at + "bn1"))
        inner = graph.add(activation, _convolution(graph, weights, inner, at + "conv_dw", at + "bn2", stride))
        if at + "se.conv_reduce.weight" in weights:
            inner = _squeeze_and_excite(graph, weights, inner, at + "se.")
        inner = _convolution(graph, weights, inner, at + "conv_pwl", at + "bn3")
        outputs[name] = cells = inner if name.endswith(".0") else graph.add("Add", cells, inner)
    return outputs


def _convolution(graph: GraphWriter, weights: Weights, cells: str, layer: str, norm: str, stride: int = 1) -> str:
    kernel = weights[f"{layer}.weight"]
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return graph.add(
        "Conv",
        cells,
        kernel * scale[:, None, None, None],
        bias,
        strides=[stride] * 2,
        pads=[kernel.shape[-1] // 2] * 4,
        group=len(kernel) if layer.endswith("_dw") else 1,
    )


def _squeeze_and_excite(graph: GraphWriter, weights: Weights, cells: str, at: str) -> str:
    def pointwise(tensor: str, layer: str) -> str:
        return graph.add("Conv", tensor, weights[f"{at}{layer}.weight"], weights[f"{at}{layer}.bias"])

    hidden = graph.add("Relu", pointwise(graph.add("GlobalAveragePool", cells), "conv_reduce"))
    return graph.add("Mul", cells, graph.add("HardSigmoid", pointwise(hidden, "conv_expand"), alpha=1 / 6))

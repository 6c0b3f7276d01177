"""Measures the range of values that each tensor takes on real pictures."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, ValueInfoProto

from edgeinspect.building.graphs import Graph, cpu_session, pixel_tensors
from edgeinspect.building.int8.placement import place, quantisable_layers
from edgeinspect.core.errors import ModelError

Range = tuple[float, float]

PEAK_QUANTILE = 0.99
"""A range ends at this quantile of the pictures' peaks. Defects make the peaks, so more clipping costs accuracy."""


@dataclass(frozen=True)
class TensorStatistics:
    ranges: dict[str, Range]
    channel_means: dict[str, np.ndarray]
    """These are the means of each layer's input channels."""


def calibrate(
    model: ModelProto, inputs: Iterable[np.ndarray], trained_ranges: Mapping[str, Range] | None = None
) -> TensorStatistics:
    """Runs a simplified model on `inputs`, which come from the runtime's letterbox, and measures its tensors.

    `trained_ranges` are those of quantisation-aware training, for the input of each convolution, by its kernel's name.
    """
    probed = deepcopy(model)
    graph = Graph(probed)
    layers = quantisable_layers(probed)
    if not layers:
        raise ModelError("The model has no layer that can be INT8.")
    group_of = place(graph, layers, between_all=True).group_of
    names = list(group_of)
    averaged = {graph.producer[layer].input[0] for layer in layers}
    del probed.graph.output[:]
    probed.graph.output.extend(ValueInfoProto(name=name) for name in names)
    session = cpu_session(probed)
    extremes = []
    means: dict[str, list[np.ndarray]] = {name: [] for name in averaged}
    for tensor in inputs:
        values = session.run(names, {graph.input.name: tensor})
        extremes.append([(value.min(), value.max()) for value in values])
        for name, value in zip(names, values, strict=True):
            if name in averaged:
                means[name].append(value.mean(axis=(0, *range(2, value.ndim))))
    lows = np.quantile(np.array(extremes)[..., 0], 1 - PEAK_QUANTILE, axis=0)
    highs = np.quantile(np.array(extremes)[..., 1], PEAK_QUANTILE, axis=0)
    ranges = {
        name: (min(float(low), 0), max(float(high), 0)) for name, low, high in zip(names, lows, highs, strict=True)
    }
    trained = {
        conv.input[0]: trained_ranges[conv.input[1]]
        for conv in map(graph.producer.__getitem__, layers)
        if trained_ranges and conv.input[1] in trained_ranges
    }
    # Tensors that share a scale get the widest range among them, so the trained range replaces them all.
    ranges |= {member: span for name, span in trained.items() for member in group_of[name]} | trained
    # Pixels keep their whole range: the line may be brighter one day than in these pictures.
    ranges |= {name: (0, white) for name, white in pixel_tensors(graph).items() if name in ranges}
    return TensorStatistics(ranges, {name: np.mean(seen, axis=0) for name, seen in means.items()})

"""The values that each tensor takes on real pictures."""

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
"""Of the pictures' own peaks. Defects make the peaks, so clipping more than a rare glint costs accuracy."""


@dataclass(frozen=True)
class Calibration:
    ranges: dict[str, Range]
    channel_means: dict[str, np.ndarray]
    """Of each convolution's input."""


def calibrate(
    model: ModelProto, inputs: Iterable[np.ndarray], trained_ranges: Mapping[str, Range] | None = None
) -> Calibration:
    """`model` is simplified, and each of `inputs` is a tensor that it takes, from the runtime's letterbox.

    `trained_ranges` are those of quantisation-aware training, for the input of each convolution, by its kernel's name.
    """
    probed = deepcopy(model)
    graph = Graph(probed)
    layers = quantisable_layers(probed)
    if not layers:
        raise ModelError("The model has no convolution that can be INT8.")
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
                means[name].append(value.mean(axis=(0, 2, 3)))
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
    # Tensors that share a scale get the widest range among them, so the measured ones must give way.
    ranges |= {member: span for name, span in trained.items() for member in group_of[name]} | trained
    # Pixels keep their whole range: the line may be brighter one day than in these pictures.
    ranges |= {name: (0, white) for name, white in pixel_tensors(graph).items() if name in ranges}
    return Calibration(ranges, {name: np.mean(seen, axis=0) for name, seen in means.items()})

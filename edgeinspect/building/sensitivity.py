"""Finds the layers that INT8 harms most."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from edgeinspect.building.guard import score_gaps
from edgeinspect.building.int8 import quantisable_layers
from edgeinspect.building.pictures import as_picture
from edgeinspect.building.workshop import Workshop
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.inference.detector import Detector

MOST_BLOCKS = 32
"""A deep network is probed a few neighbouring layers at a time."""
PROBE_PIXELS, FEWEST_PROBES, MOST_PROBES = 2e6, 6, 24
_WATCHED, _FAINT = 0.05, 0.01


def most_sensitive_first(
    workshop: Workshop, symmetric: bool, folder: Path, say: Callable[[str], None]
) -> list[list[str]]:
    """Blocks of layers, by how far the detections move when that block alone is INT8.

    It looks at calibration pictures, so that the guard's own stay unseen.
    """
    inputs = workshop.calibration_inputs
    count = int(np.clip(PROBE_PIXELS / inputs[0][0, 0].size, FEWEST_PROBES, MOST_PROBES))
    pictures = [as_picture(tensor[0]) for tensor in inputs[:count]]
    style = "tensorrt" if symmetric else "openvino"
    layers = quantisable_layers(workshop.graph)
    blocks = [block.tolist() for block in np.array_split(layers, min(len(layers), MOST_BLOCKS))]
    probe = folder / "probe.onnx"

    def detect(model: Path) -> list[Detections]:
        with Detector(model, backend="onnxruntime", min_score=_FAINT, tile=False) as detector:
            return detector.detect_many(pictures)

    reference = detect(workshop.model.path)
    watched = [found[found.scores >= _WATCHED] for found in reference]
    weights = np.concatenate([found.scores for found in watched])
    harm = []
    for number, block in enumerate(blocks, 1):
        say(f"Looking for sensitive layers: {number} of {len(blocks)}")
        onnx.save(workshop.quantised(style, set(layers) - set(block)), probe)
        try:
            found = detect(probe)
        except InferenceError:
            harm.append(np.inf)
            continue
        invented = score_gaps([boxes[boxes.scores >= _WATCHED] for boxes in found], reference)
        harm.append(np.minimum(score_gaps(watched, found), weights).sum() + np.minimum(invented, _WATCHED).sum())
    return [blocks[index] for index in np.argsort(harm, kind="stable")[::-1]]

"""Finds the layers that lose most accuracy as INT8."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import onnx

from edgeinspect.building.engine_builder import EngineBuilder
from edgeinspect.building.guard import score_gaps
from edgeinspect.building.int8 import quantisable_layers
from edgeinspect.building.pictures import as_picture
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import InferenceError
from edgeinspect.inference.description import manifest_of
from edgeinspect.inference.detector import Detector

MAX_BLOCKS = 32
"""A deep network is probed a few neighbouring layers at a time."""
LARGE_BYTES, LARGE_BLOCKS = 20e6, 8
"""Each probe and each try of a larger model is slow, so it gets fewer of both."""
DOMINANT_SHARE = 1 / 3
"""If no block has this share of the error, then it is spread, and one or two blocks in float cannot help much."""
PROBE_PIXELS, MIN_PROBES, MAX_PROBES = 2e6, 6, 24
_COMPARED_SCORE, _MIN_SCORE = 0.05, 0.01


def float_layers_to_try(
    builder: EngineBuilder, symmetric: bool, folder: Path, progress: Callable[[str], None]
) -> list[tuple[str, ...]]:
    """Lists the layers of the 1, 2, 4, ... worst blocks. A large model whose error is spread gets only the last."""
    large = builder.graph.ByteSize() > LARGE_BYTES
    layers = quantisable_layers(builder.graph)
    blocks = [
        block.tolist() for block in np.array_split(layers, min(len(layers), LARGE_BLOCKS if large else MAX_BLOCKS))
    ]
    errors = _errors(builder, blocks, symmetric, folder, progress)
    worst_first = [blocks[index] for index in np.argsort(errors, kind="stable")[::-1]]
    counts = [2**power for power in range((len(blocks) - 1).bit_length())]
    if large and max(errors) < DOMINANT_SHARE * sum(errors):
        counts = counts[-1:]
    return [tuple(chain(*worst_first[:count])) for count in counts]


def _errors(
    builder: EngineBuilder, blocks: list[list[str]], symmetric: bool, folder: Path, progress: Callable[[str], None]
) -> list[float]:
    """Measures how far the detections move when each block alone is INT8.

    It uses the calibration pictures, so that the accuracy guard's pictures play no part in the choice.
    """
    inputs = builder.calibration_inputs
    count = int(np.clip(PROBE_PIXELS / inputs[0][0, 0].size, MIN_PROBES, MAX_PROBES))
    pictures = [as_picture(tensor[0]) for tensor in inputs[:count]]
    style = "tensorrt" if symmetric else "openvino"
    probe = folder / "probe.onnx"

    def detect(model: Path) -> list[Detections]:
        with Detector(model, backend="onnxruntime", min_score=_MIN_SCORE, tile=False) as detector:
            return detector.detect_many(pictures)

    reference = detect(builder.model.path)
    compared = [found[found.scores >= _COMPARED_SCORE] for found in reference]
    weights = np.concatenate([found.scores for found in compared])
    manifest, errors = manifest_of(builder.model), []
    for number, block in enumerate(blocks, 1):
        progress(f"Looking for sensitive layers: {number} of {len(blocks)}")
        onnx.save(builder.quantised(style, set(chain(*blocks)) - set(block)), probe)
        try:
            found = detect(probe)
        except InferenceError:
            errors.append(np.inf)
            continue
        if manifest and manifest.head == "map":
            errors.append(
                sum(abs((one.score or 0) - (other.score or 0)) for one, other in zip(found, reference, strict=True))
            )
            continue
        extra = score_gaps([boxes[boxes.scores >= _COMPARED_SCORE] for boxes in found], reference)
        errors.append(np.minimum(score_gaps(compared, found), weights).sum() + np.minimum(extra, _COMPARED_SCORE).sum())
    return errors

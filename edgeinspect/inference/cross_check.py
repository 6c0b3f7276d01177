"""Checks a back end against ONNX Runtime, on a model that carries no record of its right outputs."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from edgeinspect.inference.backends import Session
from edgeinspect.inference.decode import HeadSpec, Layout, sigmoid

_BLOCKS_A_SIDE = (4, 16)
# Sound FP32 runs agree to three decimals. Quantised ones round differently on each back end.
_MOST_SCORE_GAP = {"fp32": 0.01, "fp16": 0.03, "int8": 0.1}
_MOST_BOX_GAP = 0.03
"""The mean gap between box coordinates, as a share of the input's longer side."""


def disagreement(network: Session, reference: Session, heads: Sequence[HeadSpec], precision: str) -> str | None:
    """How two loaded copies of a model differ on test pictures, or None if they agree."""
    side = max(network.input.shape[2:])
    for pixels in _test_pictures(network.input.shape):
        (boxes, scores), (right_boxes, right_scores) = (_run(each, pixels, heads) for each in (network, reference))
        if not (np.isfinite(scores).all() or np.isfinite(right_scores).all()):
            continue  # Each frame's own check reports a broken model.
        if not (gap := np.abs(scores - right_scores).max()) <= _MOST_SCORE_GAP[precision]:
            return f"its scores differ from ONNX Runtime's by up to {gap:.2f}"
        if boxes.size and (gap := np.abs(boxes - right_boxes).mean()) > _MOST_BOX_GAP * side:
            return f"its boxes differ from ONNX Runtime's by {gap:.0f} pixels on average"
    return None


def _test_pictures(shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Yields coarse and fine blocks of random colour, which raise a detector's scores more than noise does."""
    random = np.random.RandomState(0)
    for blocks in _BLOCKS_A_SIDE:
        planes = random.randint(0, 255, (shape[1], blocks, blocks)).astype(np.uint8)
        yield np.stack([cv2.resize(plane, (shape[3], shape[2]), interpolation=cv2.INTER_NEAREST) for plane in planes])


def _run(network: Session, pixels: np.ndarray, heads: Sequence[HeadSpec]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes in pixels, where they can be compared, and the values that run from 0 to 1."""
    network.input[:] = pixels if network.input.dtype == np.uint8 else pixels / np.float32(255)
    outputs, head = network.run(), heads[0]
    if head.layout.is_logits:
        logits = np.concatenate([outputs[level.output][0].ravel() for level in heads])
        return np.empty(0), sigmoid(logits.astype(np.float32))
    table = outputs[head.output][0].astype(np.float32)
    if head.layout is Layout.FINAL:
        # Rows whose scores tie come in any order, and NMS may keep either of two. The best score is stable.
        return np.empty(0), table[:, 4].max(keepdims=True)
    table = table.T if head.layout is Layout.CLASS_ROWS else table
    return table[:, :4], table[:, 4:]

"""Finds a quantised graph that rounds its scores away, and so calls every part clean.

A quantiser does that when it gives one scale to a table of scores and boxes, whose pixels run to hundreds. The
arguments are ONNX's bare protobuf messages, since its helpers are slow to import.
"""

from typing import Any

import numpy as np

COARSEST_STEP = 0.1
_FLOAT_TYPES = {1: "<f4", 10: "<f2"}  # By ONNX's numbers
_MOVERS = frozenset(
    {"Cast", "Concat", "DequantizeLinear", "Flatten", "Gather", "GatherElements", "Identity", "QuantizeLinear"}
    | {"ReduceMax", "Reshape", "Slice", "Split", "Squeeze", "TopK", "Transpose", "Unsqueeze"}
)
"""Operators whose outputs are some of their inputs' values."""


def coarse_step(graph: Any) -> float | None:
    """The step to which scores from 0 to 1 are rounded, if it is over COARSEST_STEP."""
    constants = {weights.name: weights for weights in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    steps: dict[str, float] = {}
    scores: set[str] = set()
    for node in graph.node:
        if node.op_type == "Sigmoid":
            scores.update(node.output)
        if node.op_type not in _MOVERS:
            continue
        sources = node.input if node.op_type == "Concat" else node.input[:1]
        # Boxes may be coarse, so a joined table is as fine as its finest part.
        step = min(steps.get(name, 0) for name in sources)
        if node.op_type.endswith("uantizeLinear"):
            step = max(step, _finest(constants.get(node.input[1])))
        if not scores.isdisjoint(sources):
            if step > COARSEST_STEP:
                return step
            scores.update(node.output[:1] if node.op_type == "TopK" else node.output)
        steps |= dict.fromkeys(node.output, step)
    step = min((steps.get(output.name, 0) for output in graph.output), default=0)
    return step if step > COARSEST_STEP else None


def _finest(scale: Any) -> float:
    if scale is None or scale.data_type not in _FLOAT_TYPES:
        return 0
    values = [*np.frombuffer(scale.raw_data, _FLOAT_TYPES[scale.data_type]), *scale.float_data]
    return float(min(values, default=0))

"""Keeps an ONNX graph from swallowing values that are not finite, which would leave a bad part looking clean.

The arguments are ONNX's bare protobuf messages, since its helpers are slow to import.
"""

import math
from typing import Any

import numpy as np

_FLOAT, _FLOAT16 = 1, 10  # ONNX's numbers for these types
_DTYPES = {_FLOAT: "<f4", _FLOAT16: "<f2"}
_SELECTORS = frozenset({"NonMaxSuppression", "NonZero", "TopK"})
_PREFIX = "finite/"


def broken_weights(graph: Any) -> str | None:
    """The name of weights that are not finite. On some back ends a ReLU turns their NaN into a plausible zero."""
    for weights in graph.initializer:
        # A lone infinity is only a limit, such as a Clip's.
        if weights.data_type in _DTYPES and math.prod(weights.dims) > 1:
            values = np.frombuffer(weights.raw_data, _DTYPES[weights.data_type])
            if not (np.isfinite(values).all() and np.isfinite(weights.float_data).all()):
                return weights.name
    return None


def expose_dropped_values(graph: Any) -> bool:
    """Where the graph itself picks its best boxes, makes its outputs NaN whenever what it picks from is not finite.

    Returns whether it changed the graph. Sound results stay the same to the bit.
    """
    if not any(node.op_type in _SELECTORS for node in graph.node) or graph.node[-1].name.startswith(_PREFIX):
        return False
    outputs = [output for output in graph.output if output.type.tensor_type.elem_type in _DTYPES]
    if not (watched := _last_convolutions(graph)):
        return False
    renamed = {output.name: f"{_PREFIX}unchecked/{output.name}" for output in outputs}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]

    def add(operator: str, *inputs: str, output: str = "", **integers: int) -> str:
        name = f"{_PREFIX}{len(graph.node)}"
        node = graph.node.add(op_type=operator, name=name, input=inputs, output=[output or name])
        for key, value in integers.items():
            node.attribute.add(name=key, i=value, type="INT")
        return node.output[0]

    def constant(name: str, value: float, kind: int) -> str:
        raw = np.array(value, _DTYPES[kind]).tobytes()
        return graph.initializer.add(name=f"{_PREFIX}{name}", data_type=kind, raw_data=raw).name

    total = add("Sum", *(add("ReduceMean", add("Cast", name, to=_FLOAT), keepdims=0) for name in watched))
    # An optimiser may fold `total * 0` away. It cannot fold a comparison, which is false for NaN.
    finite = add("Less", add("Abs", total), constant("limit", 1e38, _FLOAT))
    for output in outputs:
        nan = constant(f"nan/{output.name}", math.nan, output.type.tensor_type.elem_type)
        add("Where", finite, renamed[output.name], nan, output=output.name)
    return True


def _last_convolutions(graph: Any) -> list[str]:
    """The results of those that no other follows: the network's raw scores and boxes."""
    feeding: set[str] = set()
    last = []
    for node in reversed(graph.node):
        feeds = not feeding.isdisjoint(node.output)
        if node.op_type == "Conv" and not feeds:
            last.append(node.output[0])
        if node.op_type == "Conv" or feeds:
            feeding.update(node.input)
    return last

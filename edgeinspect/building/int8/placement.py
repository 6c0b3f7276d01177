"""Decides which tensors become 8-bit, and which of them must share a scale."""

from collections.abc import Collection
from dataclasses import dataclass, field

from onnx import ModelProto, NodeProto, TensorProto

from edgeinspect.building.graphs import Graph
from edgeinspect.core.manifest import MANIFEST_KEY, Manifest

# These only move values about. Quantising ahead of them lets the convolution before write 8-bit values directly.
DATA_MOVEMENT = frozenset({"Concat", "MaxPool", "Resize", "Split", "Slice", "DepthToSpace", "SpaceToDepth"})
LAYERS = frozenset({"Conv", "Gemm"})
ARITHMETIC = frozenset({"Add", "Mul", "Sigmoid", "LeakyRelu"})


@dataclass
class QuantisedTensors:
    group_of: dict[str, list[str]] = field(default_factory=dict)
    """This maps each 8-bit tensor to all the tensors that share its scale."""
    moved: set[str] = field(default_factory=set)
    """These tensors are the outputs of `DATA_MOVEMENT` operators on 8-bit tensors."""

    def join(self, first: str, second: str) -> None:
        group = self.group_of[first]
        if self.group_of[second] is not group:
            group += self.group_of[second]
            self.group_of.update(dict.fromkeys(group, group))


def quantisable_layers(model: ModelProto) -> list[str]:
    """Returns the convolutions and matrix products that are worth running in INT8, in the graph's order.

    Attention gates work on one row, column or point, and box decoding has one output channel: both cost next to
    nothing and need their precision.
    """
    graph = Graph(model)
    manifests = [Manifest.model_validate_json(each.value) for each in model.metadata_props if each.key == MANIFEST_KEY]
    with_convolutions = all(manifest.int8_convolutions for manifest in manifests)

    def is_worth_it(node: NodeProto) -> bool:
        weights, data = graph.constants[node.input[1]].dims, graph.shape(node.input[0])
        if node.op_type == "Conv":
            return with_convolutions and len(weights) == 4 and weights[0] > 1 and 1 not in data[2:]
        is_plain = all(each.f == 1 if each.name in ("alpha", "beta") else not each.i for each in node.attribute)
        return is_plain and min(weights) > 1 and 1 not in data

    return [
        node.output[0]
        for node in graph.nodes
        if node.op_type in LAYERS
        and all(graph.element_type(name) == TensorProto.FLOAT and name in graph.constants for name in node.input[1:])
        and is_worth_it(node)
    ]


def place(graph: Graph, layers: Collection[str], between_all: bool) -> QuantisedTensors:
    """Finds the 8-bit tensors, from each layer's input backwards. `between_all` adds those at activations and sums."""
    placement = QuantisedTensors()
    waiting = [graph.producer[layer].input[0] for layer in layers]
    joins = []
    while waiting:
        name = waiting.pop()
        if name in placement.group_of:
            continue
        placement.group_of[name] = [name]
        node = graph.producer.get(name)
        if node is not None and node.op_type == "Relu" and between_all:
            # A range that starts at zero does the ReLU's work, so it merges with the operator before it.
            before = graph.producer.get(node.input[0])
            node = before if before is not None and before.op_type in ARITHMETIC else node
        if node is None:
            continue
        if node.op_type in DATA_MOVEMENT:
            sources = _computed_inputs(graph, node)
            placement.moved.add(name)
            waiting += sources
            joins += [(name, source) for source in sources]
        elif between_all and node.op_type in ARITHMETIC and len(_computed_inputs(graph, node)) == len(node.input):
            waiting += node.input
    for first, second in joins:
        placement.join(first, second)
    return placement


def _computed_inputs(graph: Graph, node: NodeProto) -> list[str]:
    names = node.input if node.op_type in ("Concat", *ARITHMETIC) else node.input[:1]
    return [name for name in names if name not in graph.constants or node.op_type == "Concat"]

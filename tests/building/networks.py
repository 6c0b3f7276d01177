"""Small networks with real convolutions, for the passes that change precision."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeinspect.evaluation.datasets import YoloWriter
from tests.tiny_models import DARK, RED, TinyGraph, blob_model, part

CLASSES = ("dent", "rust")
SHAPE = (1, 3, 32, 32)


def mixed_network(dtype=np.uint8):
    """Random weights stored as FP16, through every kind of operator that the detectors use."""
    random, graph = np.random.default_rng(0), TinyGraph()

    def conv(tensor, inputs, outputs, side=3, stride=1, group=1):
        shape = (outputs, inputs // group, side, side)
        kernel = (random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))).astype(np.float16)
        graph.weights.append(numpy_helper.from_array(kernel, f"kernel{len(graph.weights)}"))
        weights = graph("Cast", graph.weights[-1].name, to=TensorProto.FLOAT)
        geometry = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [stride] * 2, "group": group}
        return graph("Conv", tensor, weights, random.normal(size=outputs) / 10, **geometry)

    def silu(tensor):
        return graph("Mul", tensor, graph("Sigmoid", tensor))

    pixels = graph("Div", graph("Cast", "images", to=TensorProto.FLOAT), 255.0) if dtype == np.uint8 else "images"
    stem = graph("Relu", conv(pixels, 3, 16, stride=2))
    residual = graph("Relu", graph("Add", stem, silu(conv(stem, 16, 16, group=16))))
    summary = graph("Add", graph("GlobalAveragePool", residual), graph("ReduceMax", residual, axes=[2, 3]))
    gate = graph("Sigmoid", conv(summary, 16, 16, side=1))
    deep = silu(conv(graph("Mul", residual, gate), 16, 16, stride=2))
    pooled = graph("MaxPool", deep, kernel_shape=[3, 3], pads=[1] * 4)
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    joined = graph("Concat", graph("Resize", pooled, "", np.float32([1, 1, 2, 2]), **nearest), residual, axis=1)
    graph(
        "Mul",
        graph("Sigmoid", conv(graph("Relu", conv(joined, 32, 16, side=1)), 16, 6, side=1)),
        1000.0,
        output="boxes",
    )
    graph("Identity", conv(deep, 16, 6), output="logits")
    return graph.model(dtype, SHAPE, {"boxes": (np.float32, (1, 6, 16, 16)), "logits": (np.float32, (1, 6, 8, 8))})


def layered_blob_model(path, outlier=1, **options):
    """The blob detector behind four convolutions that pass the picture on unchanged.

    The input of "layer2" has a spare channel, `outlier` times as large as the others, which ruins its INT8 scale.
    """
    model = onnx.load(blob_model(path, CLASSES, **options))
    cast, *rest = model.graph.node
    nodes, tensor = [helper.make_node("Cast", ["images"], ["pixels"], to=TensorProto.FLOAT)], "pixels"
    for layer, (outputs, inputs) in enumerate([(4, 3), (4, 4), (4, 4), (3, 4)]):
        kernel = np.eye(outputs, inputs, dtype=np.float32)
        kernel[3:], kernel[:, 3:] = 0, 0
        kernel[3:, 0] = outlier if layer == 1 else 1
        model.graph.initializer.append(numpy_helper.from_array(kernel[..., None, None], f"kernel{layer}"))
        nodes.append(helper.make_node("Conv", [tensor, f"kernel{layer}"], [f"layer{layer}"], kernel_shape=[1, 1]))
        tensor = cast.output[0] if layer == 3 else f"active{layer}"
        nodes.append(helper.make_node("Relu", [f"layer{layer}"], [tensor]))
    old = model.graph
    model.graph.CopyFrom(helper.make_graph(nodes + rest, "layered", old.input, old.output, old.initializer))
    onnx.save(model, path)
    return path


def write_parts(folder, count=18, size=(128, 128), labelled=True, bad=True):
    """Two thirds of them have a defect, unless none is `bad`."""
    writer, random = YoloWriter(folder, CLASSES, ".png"), np.random.default_rng(1)
    for number in range(count):
        corner = random.integers(8, np.array(size) - 32)
        boxes = np.array([[*corner, *(corner + 24)]] if bad and number % 3 < 2 else [], int).reshape(-1, 4)
        picture = part(*[(*box, (DARK, RED)[number % 3]) for box in boxes], size=size, seed=number)
        kept = boxes[: int(labelled)]
        writer.add(f"part{number}", picture, kept, np.full(len(kept), number % 3))
    return folder

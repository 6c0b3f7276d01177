"""Small hand-built ONNX detectors that really look at the picture, and pictures for them.

The first class is a dark blob, the second a red one, the third a blue one and the fourth a green one. A blob is found
once, with its true box, if it is between about 3 and 30 pixels across in the network's input.
"""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import MANIFEST_KEY, Level, Manifest, ModelInput
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.inference.appearance import APPEARANCE_KEY
from edgeinspect.inference.learn_appearance import learn_appearance, store_appearance
from edgeinspect.inference.samples import record_samples

DARK, RED, BLUE, GREEN = (20, 20, 20), (30, 30, 220), (220, 30, 30), (30, 220, 30)
"""BGR colours of the first four classes."""
STRIDE = 4
_REACH = 32
# A pixel belongs to a class where weights . RGB + bias is positive.
_CLASS_WEIGHTS = [(-1 / 3, -1 / 3, -1 / 3), (1, -0.5, -0.5), (-0.5, -0.5, 1), (-0.5, 1, -0.5)]
_CLASS_BIASES = [70.1, -90, -90, -90]  # With 70, how a processor rounds the thirds would decide a grey of 69.


def part(*blobs, size=(128, 128), seed=0):
    """A BGR picture of a lightly textured grey part. Each blob is (left, top, right, bottom[, BGR colour])."""
    grey = np.random.default_rng(seed).integers(130, 170, size[::-1], dtype=np.uint8)
    picture = np.repeat(grey[..., None], 3, axis=2)
    for left, top, right, bottom, *colour in blobs:
        picture[top:bottom, left:right] = colour[0] if colour else DARK
    return picture


def planks(seeds):
    """BGR pictures of good parts with a colour, a grain and a darker edge, which a model can learn to know."""
    pictures = []
    for random in map(np.random.default_rng, seeds):
        fine, coarse = (cv2.GaussianBlur(random.normal(size=(256, 256)), (0, 0), sigma) for sigma in (1.2, 5))
        light = (1 + 0.25 * fine + 0.5 * coarse) * random.uniform(0.95, 1.05)
        light[:, -random.integers(40, 60) :] *= 0.75
        pictures.append((light[..., None] * (115, 145, 170)).clip(0, 255).astype(np.uint8))
    return pictures


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


def blob_model(
    path, classes=("dent",), *, size=(64, 64), channels=3, samples=True, fault=None, knows="anything", **manifest_fields
):
    """Writes a detector in our format and returns its path. Blobs score 0.95.

    With `head="map"`, a cell's logit runs from -6 to 6 with the share of it that a blob of any size covers.

    `fault` is "blind" (finds nothing; its samples are those of a sound model), "nan" (always), or "nan_on_white" (only
    when the picture has a pure white pixel, so it passes its self-test).

    `knows` is "anything" (no picture is unfamiliar to it, so it may drive a line), BGR pictures of its parts, or None.
    """
    path = Path(path)
    manifest = Manifest(
        architecture="blob",
        classes=tuple(classes),
        input=ModelInput(width=size[0], height=size[1], channels=channels, tiled=manifest_fields.pop("tiled", False)),
        head=manifest_fields.pop("head", "distances"),
        levels=(Level(output="level0", stride=STRIDE),),
        **manifest_fields,
    )
    _save(path, _blob_graph(manifest, None), manifest)
    if samples:
        pictures = part((20, 20, 34, 32), size=size), part(size=size)
        manifest = record_samples(path, [Picture(pixels, PIXEL_FORMATS["BGR8"]) for pixels in pictures])
    if fault:
        _save(path, _blob_graph(manifest, fault), manifest)
    if isinstance(knows, str):
        model = onnx.load(path)
        model.metadata_props.add(key=APPEARANCE_KEY, value=_any_appearance())
        path.write_bytes(model.SerializeToString())
    elif knows is not None:
        store_appearance(path, [Picture(pixels, PIXEL_FORMATS["BGR8"]) for pixels in knows])
    return path


@cache
def _any_appearance():
    learnt = learn_appearance([(Picture(part(), PIXEL_FORMATS["BGR8"]), None)], (64, 64), 3, None)
    return learnt.model_copy(update={"limit": 1e6, "guards_float16_base64": ""}).model_dump_json()


def constant_model(path, outputs, metadata, *, shape=(1, 3, 64, 64), dtype=np.float32):
    """Writes a model that gives these arrays, by name, whatever it sees. For tests of other people's layouts."""
    graph = TinyGraph()
    nothing = graph("Mul", graph("ReduceMean", graph("Cast", "images", to=TensorProto.FLOAT), keepdims=0), 0.0)
    for name, array in outputs.items():
        to = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph("Cast", graph("Add", nothing, array.astype(np.float32)), to=to, output=name)
    model = graph.model(dtype, shape, {name: (array.dtype, array.shape) for name, array in outputs.items()})
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return Path(path)


def brightness_model(path):
    """Writes a model laid out as YOLOv8's, with a float input: one fixed box of class "b", scored by its brightness."""
    weights = np.zeros((6, 3, 8, 8))
    weights[5] = 1 / weights[5].size
    graph = TinyGraph()
    cells = graph("Conv", "images", weights, [20.0, 30, 10, 8, 0, 0], kernel_shape=[8, 8], strides=[8, 8])
    graph("Reshape", cells, np.array([1, 6, 64]), output="output0")
    model = graph.model(np.float32, (1, 3, 64, 64), {"output0": (np.float32, (1, 6, 64))})
    helper.set_model_props(model, {"names": "{0: 'a', 1: 'b'}"})
    onnx.save(model, path)
    return Path(path)


def selecting_model(path, selector):
    """Writes a model that ends in "NonMaxSuppression" or "TopK". A cell's score is its brightness; NaN if it is white.

    The best cell that scores is reported as one fixed box.
    """
    graph = TinyGraph()
    pixels = graph("Add", "images", graph("Mul", graph("Sqrt", graph("Sub", 0.999, "images")), 1e-9))
    cells = graph("Conv", pixels, np.full((1, 3, 8, 8), 1 / 192), kernel_shape=[8, 8], strides=[8, 8])
    scores = graph("Reshape", cells, np.array([64]))
    scores = graph("Where", graph("Greater", scores, 0.25), scores, 0.0)
    if selector == "TopK":
        graph.nodes.append(helper.make_node("TopK", [scores, graph.constant([1])], ["best", "place"]))
    else:
        boxes = np.tile([10.0, 24, 30, 36], (1, 64, 1))
        kept = graph(selector, boxes, graph("Reshape", scores, np.array([1, 1, 64])), np.array([1]), [0.5], [-1.0])
        graph("Gather", scores, graph("Gather", graph("Reshape", kept, np.array([3])), np.array([2])), output="best")
    rows = np.zeros((2, 1, 2, 6))
    rows[:, 0, 0] = (10, 24, 30, 36, 0, 0), (0, 0, 0, 0, 1, 0)
    graph("Add", rows[0], graph("Mul", rows[1], "best"), output="output0")
    model = graph.model(np.float32, (1, 3, 64, 64), {"output0": (np.float32, (1, 2, 6))})
    helper.set_model_props(model, {"names": "{0: 'a'}", "args": "{'nms': True}"})
    onnx.save(model, path)
    return Path(path)


def ultralytics_engine(path, header, plan=b"ftrt..."):
    """Writes a plan behind a JSON header and its length."""
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(4, "little") + text + plan)
    return path


class TinyGraph:
    def __init__(self):
        self.nodes, self.weights = [], []

    def __call__(self, operator, *inputs, output=None, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], name=output, **attributes))
        return output

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"weights{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, dtype, shape, outputs):
        def tensor(name, dtype, shape):
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

        declared = [tensor(name, *kind) for name, kind in outputs.items()]
        graph = helper.make_graph(self.nodes, "tiny", [tensor("images", dtype, shape)], declared, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _blob_graph(manifest, fault):
    count, (width, height, channels) = (
        len(manifest.classes),
        (manifest.input.width, manifest.input.height, manifest.input.channels),
    )
    graph = TinyGraph()
    pixels = graph("Cast", "images", to=TensorProto.FLOAT)
    weights = np.array((_CLASS_WEIGHTS + [(0, 0, 0)] * count)[:count], np.float32)
    weights = weights.sum(axis=1, keepdims=True) if channels == 1 else weights
    biases = np.array((_CLASS_BIASES + [-1] * count)[:count], np.float32)
    blobs = graph("Clip", graph("Conv", pixels, weights[..., None, None], biases, kernel_shape=[1, 1]), 0.0, 1.0)
    blobs = graph("Floor", blobs)
    cell = {"kernel_shape": [STRIDE] * 2, "strides": [STRIDE] * 2}
    if manifest.head == "map":
        gain = {"blind": 0.0, "nan": np.nan}.get(fault, 12.0)
        graph("Add", graph("Mul", graph("AveragePool", blobs, **cell), gain), -6.0, output="level0")
        outputs = {"level0": (np.float32, (1, count, height // STRIDE, width // STRIDE))}
        return graph.model(np.uint8, (1, channels, height, width), outputs)
    scores = graph("Add", graph("Mul", graph("MaxPool", blobs, **cell), 0.0 if fault == "blind" else 11.0), -8.0)

    # Each pixel of a blob holds how far its edges lie towards each side; the maximum nearby is the blob's own edge.
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    far = max(width, height) + 1
    edges = np.stack([-x, -y, x + 1, y + 1])[None] + far
    marked = graph("MaxPool", graph("Mul", graph("ReduceMax", blobs, axes=[1]), edges), **cell)
    inside = graph("Clip", marked, 0.0, 1.0)
    for _ in range(_REACH // STRIDE):
        marked = graph("Mul", graph("MaxPool", marked, kernel_shape=[3, 3], pads=[1] * 4), inside)
    centres = np.stack([-x - STRIDE / 2, -y - STRIDE / 2, x + STRIDE / 2, y + STRIDE / 2])[None, :, ::STRIDE, ::STRIDE]
    distances = graph("Mul", graph("Mul", graph("Sub", marked, centres + far), 1 / STRIDE), inside)
    if fault in ("nan", "nan_on_white"):
        headroom = graph("Sub", 254.5 if fault == "nan_on_white" else -1.0, graph("ReduceMax", pixels))
        scores = graph("Add", scores, graph("Mul", graph("Sqrt", headroom), 1e-6))
    graph("Concat", distances, scores, axis=1, output="level0")
    outputs = {"level0": (np.float32, (1, 4 + count, height // STRIDE, width // STRIDE))}
    return graph.model(np.uint8, (1, channels, height, width), outputs)


def _save(path, model, manifest):
    helper.set_model_props(model, {MANIFEST_KEY: manifest.model_dump_json()})
    path.write_bytes(model.SerializeToString())

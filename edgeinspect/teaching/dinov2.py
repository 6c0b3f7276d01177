"""DINOv2-small (Oquab et al., 2023) as ONNX operators."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from edgeinspect.teaching.backbones import IMAGENET_DEVIATION, IMAGENET_MEAN
from edgeinspect.teaching.graph import GraphWriter

WIDTH = 384
_HEADS = 6
_PATCH = 14
_TRAINED_GRID = 37
_END = 2**31 - 1

Weights = Mapping[str, np.ndarray]


def add_dinov2(
    graph: GraphWriter, weights: Weights, stride: int, tiles: tuple[int, int], chosen: str, wanted: Sequence[int]
) -> list[str]:
    """Returns the normalised features after each of the `wanted` blocks, counted from 1, as (1, chosen cells, WIDTH).

    `tiles` is the number down and across. Each is a picture of its own to the network, which keeps attention cheap.
    `chosen` has the numbers of the cells that it sees, as (tiles, cells).
    """
    tokens = _embed(graph, weights, stride, tiles, chosen)
    normalised = _normalise(graph, tokens)
    features = []
    for number in range(max(wanted)):
        block = {key.split(".", 2)[2]: value for key, value in weights.items() if key.startswith(f"blocks.{number}.")}
        tokens = graph.add("Add", tokens, _attention(graph, block, normalised))
        tokens = graph.add("Add", tokens, _perceptron(graph, block, _normalise(graph, tokens)))
        normalised = _normalise(graph, tokens)
        if number + 1 in wanted:
            features.append(graph.add("Reshape", graph.add("Slice", normalised, [1], [_END], [1]), [1, -1, WIDTH]))
    return features


def _embed(graph: GraphWriter, weights: Weights, stride: int, tiles: tuple[int, int], chosen: str) -> str:
    """Returns (tiles, 1 + cells, WIDTH). Each tile's first row is the class token."""
    rows, columns = graph.height // stride // tiles[0], graph.width // stride // tiles[1]
    kernel = weights["patch_embed.proj.weight"] / IMAGENET_DEVIATION[:, None, None]
    bias = weights["patch_embed.proj.bias"] - kernel.sum(axis=(2, 3)) @ IMAGENET_MEAN
    # Shrinking each cell to the 14 pixels that the network was trained on is linear, so the kernel can do it.
    shrink = cv2.resize(np.eye(stride, dtype=np.float32), (stride, _PATCH), interpolation=cv2.INTER_AREA)
    kernel = shrink.T @ kernel @ shrink
    if graph.channels == 1:
        kernel = kernel.sum(axis=1, keepdims=True)
    cells = graph.as_rows(graph.add("Conv", graph.pixels, kernel, bias, strides=[stride, stride]), WIDTH)
    places = weights["pos_embed"][0]
    planes = places[1:].T.reshape(WIDTH, _TRAINED_GRID, _TRAINED_GRID)
    resized = np.stack([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_CUBIC) for plane in planes])
    cells = graph.add("Add", graph.add("Reshape", cells, [-1, WIDTH]), np.tile(resized, tiles).reshape(WIDTH, -1).T)
    cells = graph.add("Gather", cells, chosen)
    return graph.add("Concat", np.tile(weights["cls_token"] + places[0], (tiles[0] * tiles[1], 1, 1)), cells, axis=1)


def _normalise(graph: GraphWriter, tokens: str) -> str:
    """Each norm's own scale and shift are folded into the layer after it."""
    return graph.add("LayerNormalization", tokens, np.ones(WIDTH), np.zeros(WIDTH), epsilon=1e-6)


def _after_norm(block: Weights, norm: str, layer: str) -> tuple[np.ndarray, np.ndarray]:
    weight = block[f"{layer}.weight"]
    return (weight * block[f"{norm}.weight"]).T, block[f"{layer}.bias"] + weight @ block[f"{norm}.bias"]


def _scaled(block: Weights, layer: str, scale: str) -> tuple[np.ndarray, np.ndarray]:
    gamma = block[f"{scale}.gamma"]
    return block[f"{layer}.weight"].T * gamma, block[f"{layer}.bias"] * gamma


def _attention(graph: GraphWriter, block: Weights, tokens: str) -> str:
    weight, bias = _after_norm(block, "norm1", "attn.qkv")
    depth = WIDTH // _HEADS

    def by_head(part: int, order: list[int], scale: float = 1.0) -> str:
        columns = slice(part * WIDTH, (part + 1) * WIDTH)
        projected = graph.linear(tokens, weight[:, columns] * scale, bias[columns] * scale)
        return graph.add("Transpose", graph.add("Reshape", projected, [0, -1, _HEADS, depth]), perm=order)

    queries, keys, values = by_head(0, [0, 2, 1, 3], depth**-0.5), by_head(1, [0, 2, 3, 1]), by_head(2, [0, 2, 1, 3])
    mixed = graph.add("MatMul", graph.add("Softmax", graph.add("MatMul", queries, keys), axis=-1), values)
    mixed = graph.add("Reshape", graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, -1, WIDTH])
    return graph.linear(mixed, *_scaled(block, "attn.proj", "ls1"))


def _perceptron(graph: GraphWriter, block: Weights, tokens: str) -> str:
    hidden = graph.linear(tokens, *_after_norm(block, "norm2", "mlp.fc1"))
    # GELU, written the way that the back ends recognise and fuse.
    gate = graph.add("Add", graph.add("Erf", graph.add("Div", hidden, 2**0.5)), 1.0)
    hidden = graph.add("Mul", graph.add("Mul", hidden, gate), 0.5)
    return graph.linear(hidden, *_scaled(block, "mlp.fc2", "ls2"))

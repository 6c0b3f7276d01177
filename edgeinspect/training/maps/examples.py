"""Training pictures with their label maps, letterboxed as the line will see them, and drawn part by part."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch

from edgeinspect.core.manifest import ModelInput
from edgeinspect.evaluation.datasets import LabelledImage, defect_pixels
from edgeinspect.evaluation.datasets.class_names import plain
from edgeinspect.evaluation.runs import read_image
from edgeinspect.inference.geometry import Placement, placements
from edgeinspect.training.maps.crops import PADDING, Example, defects_in
from edgeinspect.training.maps.folds import Part
from edgeinspect.training.networks.mobile import brightness
from edgeinspect.training.pictures import MEMORY_SHARE, letterboxed, memory_bytes

Draw = Callable[[bool, np.random.Generator], Example]


class Examples:
    """Reads a picture when it is first drawn, and keeps as many as fit in memory."""

    def __init__(self, images: Sequence[LabelledImage], model_input: ModelInput, classes: Sequence[str]) -> None:
        self._input, self._classes = model_input, [plain(name) for name in classes]
        self._size = model_input.width, model_input.height
        pixels = max(np.prod(image.size) for image in images) if model_input.tiled else np.prod(self._size)
        room = MEMORY_SHARE * memory_bytes(torch.device("cpu")) / (pixels * (model_input.channels + 1))
        self._load = lru_cache(int(room))(self._read)

    def drawer(self, parts: Sequence[Part]) -> Draw:
        """A part counts once however often it was shot, and a rare class is drawn more often than its share."""
        pools = {}
        for bad in (False, True):
            # A part that is labelled bad in any shot is no example of a good one.
            of_kind = [part for part in parts if any(image.bad for image in part) == bad]
            kept = [[image for image in part if image.bad == bad] for part in of_kind]
            kinds = [str(shots[0].unboxed_class or shots[0].class_ids[:1]) for shots in kept]
            _, kind_of, counts = np.unique(kinds, return_inverse=True, return_counts=True)
            weights = counts[kind_of] ** -0.3
            pools[bad] = kept, np.cumsum(weights / weights.sum())[:-1]

        def draw(bad: bool, random: np.random.Generator) -> Example:
            kept, steps = pools[bad]
            shots = kept[np.searchsorted(steps, random.random())]
            example = self._load(shots[random.integers(len(shots))])
            return self._tile_of(example, random) if self._input.tiled else example

        return draw

    def _read(self, image: LabelledImage) -> Example:
        if self._input.tiled:
            whole, (width, height) = (0, 0, *image.size), np.maximum(image.size, self._size).tolist()
            placement = Placement(whole, whole, (width, height))
        else:
            (placement,) = placements(image.size, self._size)
        pixels = np.ascontiguousarray(
            letterboxed(read_image(image), placement, self._input.channels).transpose(1, 2, 0)
        )
        unboxed = self._classes.index(plain(image.unboxed_class)) if image.unboxed_class else -1
        return _example(pixels, _label_map(image, placement), image.bad, unboxed)

    def _tile_of(self, example: Example, random: np.random.Generator) -> Example:
        """On the line each tile is scaled by its own brightness."""
        size = np.array(self._size)
        room = np.array(example.labels.shape[::-1]) - size
        corner = random.random(2) * room
        if len(example.edges):
            corner = example.edges[random.integers(len(example.edges))] - random.uniform(0.1, 0.9, 2) * size
        left, top = corner.clip(0, room).astype(int)
        tile = np.s_[top : top + size[1], left : left + size[0]]
        return _example(example.pixels[tile], example.labels[tile], example.bad, example.unboxed_class)


def _example(pixels: np.ndarray, labels: np.ndarray, bad: bool, unboxed_class: int) -> Example:
    defects = defects_in(labels).astype(np.uint8)
    edges = np.argwhere(defects > cv2.erode(defects, np.ones((3, 3), np.uint8), borderValue=(0,)))[:, ::-1]
    level = brightness(torch.from_numpy(pixels[::2, ::2]).permute(2, 0, 1)[None] / 255)
    return Example(pixels, labels, float(level), bad, edges, unboxed_class)


def _label_map(image: LabelledImage, placement: Placement) -> np.ndarray:
    labels = np.full(placement.input_size[::-1], PADDING, np.uint8)
    left, top, right, bottom = placement.content
    labels[top:bottom, left:right] = 0
    if len(image.xyxy):
        size = right - left, bottom - top
        cover = cv2.resize(defect_pixels(image).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        classes = np.full(labels.shape, image.class_ids[0] + 1, np.uint8)
        boxes = placement.to_input(image.xyxy).astype(int)
        # Small boxes come last, so that a large one does not hide them.
        for index in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1)):
            x0, y0, x1, y1 = boxes[index]
            classes[y0 : y1 + 1, x0 : x1 + 1] = image.class_ids[index] + 1
        # A defect that shrinks to less than a pixel still marks one.
        marked = (cover > 0) & (cover >= cv2.dilate(cover, np.ones((3, 3), np.uint8)) / 2)
        labels[top:bottom, left:right] = classes[top:bottom, left:right] * marked
    return labels

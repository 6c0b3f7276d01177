"""Shows where an exported model scores highly, from its raw outputs. It needs no torch, so it runs on a station."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ModelError
from edgeinspect.core.frames import Picture
from edgeinspect.evaluation.heat_maps import class_numbers
from edgeinspect.inference.decode import HeadSpec, Layout, Thresholds, sigmoid
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.model_file import open_model
from edgeinspect.inference.runner import Job, open_runner
from edgeinspect.inference.tasks import task_for

_YOLO_STRIDES = (8, 16, 32)


class ScoreMaps:
    """The heat is the best score of any cell that covers a pixel, thresholds aside."""

    relative = False

    def __init__(self, model: Path, only_class: str | None = None, min_score: float | None = None) -> None:
        self._runner = open_runner(open_model(model), None, None)
        self._description = description = self._runner.description
        if description.heads[0].layout is Layout.FINAL:
            raise ModelError(f"{model} gives only its final boxes, and no score for each place. Export it without NMS.")
        self.input_size = self._runner.input_shape[3], self._runner.input_shape[2]
        self.tiled = bool(description.manifest and description.manifest.input.tiled)
        self.region = description.region
        self._classes = class_numbers(description.classes, only_class)
        self._task = task_for(description)
        own = description.min_scores.values()
        self._thresholds = Thresholds(description.classes, [score if min_score is None else min_score for score in own])

    def __call__(self, picture: Picture, placement: Placement) -> tuple[np.ndarray, Any]:
        outputs, heads = self._runner.raw_outputs(Job(picture, placement)), self._description.heads
        grids = [grid for head in heads for grid in self._grids(outputs[head.output], head)]
        heat = np.max([cv2.resize(grid[self._classes].max(axis=0), self.input_size) for grid in grids], axis=0)
        return heat, self._task.read(outputs, self._thresholds)

    def in_frame(self, view: Sequence[Placement], found: Sequence[Any]) -> Detections:
        every = self._task.in_frame(view, found, self._thresholds, self._description.iou)
        return every[np.isin(every.class_ids, self._classes)]

    def _grids(self, output: np.ndarray, head: HeadSpec) -> Iterator[np.ndarray]:
        """Yields the output's scores as (classes, rows, columns), for each of its levels."""
        if head.layout is Layout.MAP:  # Its last cells may reach past the input.
            scores = (cv2.resize(plane, None, fx=head.stride, fy=head.stride) for plane in output)
            yield sigmoid(np.stack([*scores])[:, : self.input_size[1], : self.input_size[0]])
        elif head.layout is Layout.DISTANCES:
            yield sigmoid(output[4:])
        elif head.layout is Layout.ANCHORS:
            cells = sigmoid(output.reshape(len(head.anchors), -1, *output.shape[1:])[:, 4:])
            yield (cells[:, :1] if cells.shape[1] == 2 else cells[:, :1] * cells[:, 1:]).max(axis=0)
        elif head.layout is Layout.CLASS_ROWS:
            yield from self._unflattened(output[4:], anchors=1)
        else:
            yield from self._unflattened((output[:, 4:5] * output[:, 5:]).T, anchors=3)

    def _unflattened(self, scores: np.ndarray, anchors: int) -> Iterator[np.ndarray]:
        """Splits the output of another tool's export, which lists the cells of all levels in one row, finest first."""
        width, height = self.input_size
        shapes = [(anchors, height // stride, width // stride) for stride in _YOLO_STRIDES]
        ends = np.cumsum(np.prod(shapes, axis=1))
        if ends[-1] != scores.shape[1]:
            raise ModelError(f"Score maps of other tools' exports need levels at strides {_YOLO_STRIDES}.")
        for level, shape in zip(np.split(scores, ends[:-1], axis=1), shapes, strict=True):
            yield level.reshape(-1, *shape).max(axis=1)

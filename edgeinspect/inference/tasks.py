"""A task turns a network's tensors into detections. There is one for boxes and one for score maps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.inference.decode import Layout, Thresholds, check_finite, check_units, decode
from edgeinspect.inference.description import Description
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.maps import find_regions
from edgeinspect.inference.nms import suppress
from edgeinspect.inference.seams import boxes_in_frame


class Task(Protocol):
    def read(self, outputs: Mapping[str, np.ndarray], thresholds: Thresholds) -> Any:
        """Takes what it needs from one pass's outputs, which are valid only during the call. Any thread may call it."""

    def in_frame(
        self, view: Sequence[Placement], passes: Sequence[Any], thresholds: Thresholds, iou: float
    ) -> Detections:
        """Gives a frame's detections in its own pixels, from what `read` returned for each of its placements."""


def task_for(description: Description) -> Task:
    return (MapTask if description.gives_map else BoxTask)(description)


class BoxTask:
    """A GPU runner does this task's `read` itself, in a kernel that follows the network."""

    def __init__(self, description: Description) -> None:
        self._heads, self._foreign = description.heads, description.manifest is None

    def read(self, outputs: Mapping[str, np.ndarray], thresholds: Thresholds) -> Detections:
        return decode(outputs, self._heads, thresholds)

    def in_frame(
        self, view: Sequence[Placement], passes: Sequence[Detections], thresholds: Thresholds, iou: float
    ) -> Detections:
        kept = [suppress(found, None if self._heads[0].layout is Layout.FINAL else iou) for found in passes]
        for found in kept if self._foreign else ():
            check_units(found)
        return boxes_in_frame(view, kept)


class MapTask:
    def __init__(self, description: Description) -> None:
        assert description.manifest
        self._head, self._manifest = description.heads[0], description.manifest

    def read(self, outputs: Mapping[str, np.ndarray], thresholds: Thresholds) -> np.ndarray:
        check_finite(outputs)
        return outputs[self._head.output].astype(np.float32)

    def in_frame(
        self, view: Sequence[Placement], passes: Sequence[np.ndarray], thresholds: Thresholds, iou: float
    ) -> Detections:
        found = find_regions(view, passes, self._head.stride, thresholds, self._manifest.outline_depth)
        return found if self._manifest.outlines else replace(found, outlines=())

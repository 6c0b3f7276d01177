"""What a tool finds in one picture."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgeinspect.core.detections import Detections

Point = tuple[float, float]
Value = float | str | None
"""A measured number or a text that was read. None means that the tool found nothing to measure or read."""


class ValueInfo(NamedTuple):
    """Describes one of a recipe's values, for registers, tables and trend charts."""

    name: str
    is_text: bool = False
    unit: str = ""
    low: float | None = None
    high: float | None = None

    def in_words(self, value: Value) -> str:
        if value is None:
            return "not read" if self.is_text else "not measured"
        return value if isinstance(value, str) else f"{value:.5g} {self.unit}".rstrip()


class Pose(NamedTuple):
    """Where the part lies: the master picture's point (master_x, master_y) is at (x, y) in the frame.

    Coordinates are pixels from the picture's top left corner, as for boxes and zones. The angle is clockwise on screen.
    """

    x: float
    y: float
    angle_deg: float = 0.0
    master_x: float = 0.0
    master_y: float = 0.0
    score: float = 1.0

    @property
    def matrix(self) -> np.ndarray:
        """The 2x3 transform from the master picture's pixels to the frame's."""
        cos, sin = math.cos(math.radians(self.angle_deg)), math.sin(math.radians(self.angle_deg))
        x, y = self.master_x, self.master_y
        return np.array([[cos, -sin, self.x - cos * x + sin * y], [sin, cos, self.y - sin * x - cos * y]])

    def to_frame(self, points: ArrayLike) -> np.ndarray:
        """Moves (n, 2) points of the master picture to where they lie in the frame."""
        matrix = self.matrix
        return np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]


def follow(polygon: Sequence[Point], pose: Pose | None) -> tuple[Point, ...]:
    """A zone or mask where it lies in the frame. Without a pose it stays where the config puts it."""
    return tuple(polygon) if pose is None else tuple((x, y) for x, y in pose.to_frame(polygon).tolist())


@dataclass(frozen=True, slots=True)
class Findings:
    """What one tool adds to a view. All coordinates are pixels of the frame."""

    detections: Detections | None = None
    pose: Pose | None = None
    values: Mapping[str, Value] = field(default_factory=dict)
    marks: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    """Lines to draw, by the name of the value or tool. A closed line repeats its first point."""
    fault: str | None = None
    """Why this view is no evidence of a good part, such as "part not found"."""
    keep_going: bool = False
    """True if later tools can still work on the view despite the fault."""

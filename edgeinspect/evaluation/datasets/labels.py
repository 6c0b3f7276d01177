"""Holds one image's labels: as a file states them, and once they are checked against the image."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

Box = tuple[float, float, float, float]
UNNAMED_DEFECT = "defect"
"""This is the class of a defect that no label or folder names."""


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """Holds a picture's labels. With no boxes and no `unboxed_class`, it shows a good part."""

    path: Path
    size: tuple[int, int]
    """The size is (width, height), upright as `read_picture` gives it."""
    xyxy: np.ndarray
    """The boxes are (n, 4) float32 pixels, inside the image."""
    class_ids: np.ndarray
    """The boxes' classes are (n,) int64."""
    outlines: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Each outline is (k, 2) float32 pixels from a mask or a polygon, keyed by the number of its box."""
    masks: tuple[Path, ...] = ()
    """The boxes came from these mask files."""
    unboxed_class: str | None = None
    """This is the class of a picture that is known to be bad, though no box says where."""

    @property
    def bad(self) -> bool:
        return len(self.xyxy) > 0 or self.unboxed_class is not None


@dataclass
class Sheet:
    """A sheet holds what a label file, in any format, says about one image."""

    source: Path
    image_names: tuple[str, ...]
    """The image may have any of these names or paths. The likeliest comes first."""
    size: tuple[float, float] | None = None
    """This is the size of the image that was labelled, where the file gives it."""
    in_fractions: bool = False
    """Boxes are fractions of the image's width and height, not pixels."""
    classes: Sequence[str] = ()
    """The file declares this class list."""
    split: str | None = None
    unusable: str | None = None
    """This says why the image is neither labelled nor known to be good."""
    unboxed: str | None = None
    """This says why the image is bad but its boxes do not mark every defect."""
    tags: list[str] = field(default_factory=list)
    """These label the image as a whole."""
    masks: tuple[Path, ...] = ()
    labels: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    outlines: dict[int, np.ndarray] = field(default_factory=dict)
    """Each outline is in the boxes' units, keyed by the number of its box."""
    degrees: dict[int, float] = field(default_factory=dict)
    """These are the angles of boxes that can be turned only once the image's proportions are known."""

    @property
    def bad(self) -> bool:
        return bool(self.boxes or self.unboxed)

    def add_polygon(self, label: str, points: Sequence[float]) -> None:
        """`points` holds each corner's x and y in turn."""
        outline = np.reshape(points, (-1, 2)) if len(points) > 4 else None
        self.add(label, box_around(points[0::2], points[1::2]), outline)

    def add(self, label: str, box: Box, outline: np.ndarray | None = None) -> None:
        name = " ".join(label.split())
        if not name:
            raise ValueError("a box has no class name")
        if outline is not None:
            self.outlines[len(self.boxes)] = outline
        self.labels.append(name)
        self.boxes.append(box)


def number(text: str | float) -> float:
    """Parses a finite number. Labelling tools write a decimal comma where Windows is set to one."""
    try:
        value = float(text.replace(",", ".") if isinstance(text, str) else text)
    except (ValueError, TypeError, OverflowError):
        value = math.nan
    if not abs(value) < 1e9:
        raise ValueError(f"'{str(text)[:40]}' stands where a number belongs")
    return value


def box_around(xs: Sequence[float], ys: Sequence[float]) -> Box:
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Box:
    """Returns the upright box around `box` once it is turned clockwise about `pivot`, or else about its centre."""
    if not degrees:
        return box
    pivot = pivot or ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(x - pivot[0], y - pivot[1]) for x in box[0::2] for y in box[1::2]]
    return box_around(
        [pivot[0] + x * cos - y * sin for x, y in corners], [pivot[1] + x * sin + y * cos for x, y in corners]
    )


def ellipse_box(x: float, y: float, radius_x: float, radius_y: float, degrees: float) -> Box:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    half_width, half_height = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - half_width, y - half_height, x + half_width, y + half_height

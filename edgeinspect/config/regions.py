"""These settings choose the pixels that the network sees. Coordinates are pixels of the source frame."""

from itertools import combinations
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from edgeinspect.config.section import Section

LEAST_SIDE = 16
"""A smaller crop shows the network next to nothing, so it would find no defect."""

_Pixel = Annotated[int, Field(ge=0, le=1_000_000)]
_Coordinate = Annotated[float, Field(ge=-100_000, le=1_000_000)]
_Point = tuple[_Coordinate, _Coordinate]


def _ordered(box: tuple[Any, ...]) -> tuple[Any, ...]:
    left, top, right, bottom = box
    if right <= left or bottom <= top:
        raise ValueError("a rectangle is [left, top, right, bottom], with right above left and bottom above top")
    return box


def _large_enough(box: tuple[int, ...]) -> tuple[int, ...]:
    width, height = box[2] - box[0], box[3] - box[1]
    if min(width, height) < LEAST_SIDE:
        raise ValueError(
            f"this is {width}x{height} pixels, and a crop needs {LEAST_SIDE} a side. Give [left, top, right, bottom]"
        )
    return box


def _corners(shape: Any) -> Any:
    if isinstance(shape, list | tuple) and len(shape) == 4 and all(isinstance(edge, int | float) for edge in shape):
        left, top, right, bottom = _ordered(tuple(shape))
        return (left, top), (right, top), (right, bottom), (left, bottom)
    return shape


def _enclosing(corners: tuple[_Point, ...]) -> tuple[_Point, ...]:
    """Refuses a polygon with no area, since a rule on such a zone would pass every part."""
    sides = list(zip(corners, corners[1:] + corners[:1], strict=True))
    for (a, b), (c, d) in combinations(sides, 2):
        if _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0:
            raise ValueError("two of its sides cross. List the corners in order round the outline")
    in_fractions = all(0 <= value <= 1 for corner in corners for value in corner)
    if in_fractions or not sum(_turn(corners[0], *side) for side in sides):
        raise ValueError("it encloses next to nothing. Give its corners in pixels of the frame")
    return corners


def _turn(a: _Point, b: _Point, c: _Point) -> float:
    """Returns twice the triangle's area. The sign gives the direction of its corners."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


Rectangle = Annotated[tuple[_Pixel, _Pixel, _Pixel, _Pixel], AfterValidator(_ordered)]
Polygon = Annotated[
    tuple[_Point, ...], Field(min_length=3, max_length=1000), BeforeValidator(_corners), AfterValidator(_enclosing)
]
"""A polygon is written as its corners, [[x, y], ...], or as a rectangle."""


class RegionConfig(Section):
    crop: Annotated[Rectangle, AfterValidator(_large_enough)] | None = None
    """The network sees only this rectangle: [left, top, right, bottom]."""
    masks: tuple[Polygon, ...] = ()
    """The network sees these areas as plain grey."""


class TileConfig(Section):
    """Tiles have the model's input size, and keep the frame's own resolution."""

    overlap: Annotated[float, Field(ge=0, le=0.75)] = 0.2
    """Neighbouring tiles overlap by at least this share of their side."""

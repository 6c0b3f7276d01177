"""Measures diameters, widths, distances, angles, brightness and colour, and holds them to their tolerances."""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from edgeinspect.config.measures import MeasureConfig
from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError, ImageError
from edgeinspect.core.findings import Findings, Point, ValueInfo, follow
from edgeinspect.core.pixel_formats import LUMA, PixelFormat
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.decision.geometry import Scale, scale_for
from edgeinspect.tools.measure_shapes import Circle, CircleFinder, Line, LineFinder
from edgeinspect.tools.tool import Tool, ToolSetup
from edgeinspect.tools.zones import Zone, as_mark, as_xy

_PIXELS = Scale.uniform([1])
_RING = np.exp(2j * np.pi * np.arange(25) / 24)
_NEARLY_PARALLEL_DEG = 5

_Reading = tuple[float, np.ndarray]
"""A reading is a value and the points of a line that shows it, in the scale's plane."""


def build(setup: ToolSetup) -> list["MeasureTool"]:
    return [MeasureTool(measure, setup) for measure in setup.config.measures]


class MeasureTool(Tool):
    """Takes one measure, which must succeed in every view from its camera."""

    name = "measure"

    def __init__(self, measure: MeasureConfig, setup: ToolSetup) -> None:
        self._measure, self._scales = measure, setup.scales
        self._polygons = [setup.config.zones[name] for _, name in measure.zone_keys]
        self._read = _reader(measure, setup.config)
        self.values = (ValueInfo(measure.name, False, measure.unit, *measure.limits),)
        self.knows_the_part = bool(measure.unit) and setup.config.vouches_for_every_view(measure)

    def inspect(self, views: Sequence[View]) -> list[Findings]:
        return [self._findings(view) if self._measure.applies_to(view.camera) else Findings() for view in views]

    def judge(self, views: Sequence[View]) -> Iterator[Decision]:
        measure, (low, high) = self._measure, self._measure.limits
        values = [view.values.get(measure.name) for view in views if measure.applies_to(view.camera)]
        numbers = [value for value in values if isinstance(value, float)]
        if not numbers or len(numbers) < len(values):
            yield Decision(Verdict.UNINSPECTED, f"{measure.name} was not measured")
        unit = f" {measure.unit}".rstrip()
        if numbers and low is not None and min(numbers) < low:
            yield self._reject(f"{min(numbers):.10g}{unit} is under {low:.10g}")
        if numbers and high is not None and max(numbers) > high:
            yield self._reject(f"{max(numbers):.10g}{unit} is over {high:.10g}")

    def check_pixel_format(self, camera: str, pixel_format: PixelFormat) -> None:
        if self._measure.applies_to(camera) and _lacks_colour(self._measure, pixel_format):
            raise ConfigError(
                f"The measure '{self._measure.name}' needs colour, and the camera '{camera}' sends "
                f"{pixel_format.name}. Set a colour pixel_format, such as BayerRG8."
            )

    def _reject(self, reason: str) -> Decision:
        return Decision(Verdict(self._measure.verdict), f"{self._measure.name}: {reason}", self._measure.route)

    def _findings(self, view: View) -> Findings:
        name = self._measure.name
        try:
            scale = self._scale(view)
            value, line = self._read(view, scale)
        except ImageError as error:
            zones = [follow((*polygon, polygon[0]), view.pose) for polygon in self._polygons]
            outline: tuple[Point, ...] = sum(zones, ())
            return Findings(values={name: None}, marks={name: outline}, fault=f"{name}: {error}", keep_going=True)
        mark = as_mark(
            line / scale.mm_per_pixel if scale.is_plain else scale.points_px(as_xy(line)).view(complex)[:, 0]
        )
        return Findings(values={name: round(float(value), 4) if math.isfinite(value) else None}, marks={name: mark})

    def _scale(self, view: View) -> Scale:
        if not self._measure.unit or (self._measure.unit != "mm" and not self._scales.keys() & {view.camera, None}):
            return _PIXELS
        if scale := scale_for(self._scales, view.camera, view.size):
            return scale
        raise ImageError("no scale fits this picture: its camera is unknown, or was calibrated at another frame size")


def _reader(measure: MeasureConfig, recipe: RecipeConfig) -> Callable[[View, Scale], _Reading]:
    zones = [Zone(name, recipe.zones[name]) for _, name in measure.zone_keys]
    if not measure.unit:
        return partial(_mean_colour, measure, zones[0])
    circle_count = 1 if measure.kind == "diameter" else len(measure.circles)
    circles = [CircleFinder(zone, measure.min_contrast, inner=measure.pick == "inner") for zone in zones[:circle_count]]
    lines = [LineFinder(zone, measure.min_contrast, pair=measure.kind == "width") for zone in zones[circle_count:]]
    from_shapes = _FROM_SHAPES[measure.kind]

    def read(view: View, scale: Scale) -> _Reading:
        round_ones = [finder.find(view, scale) for finder in circles]
        return from_shapes(*round_ones, *(line for finder in lines for line in finder.find(view, scale)))

    return read


def _diameter(circle: Circle) -> _Reading:
    return 2 * circle.radius, circle.centre + circle.radius * _RING


def _distance(first: Circle | Line, second: Circle | Line) -> _Reading:
    """Circles come first, and count by their centres. The distance to an edge is taken at right angles to it."""
    start = first.centre if isinstance(first, Circle) else first.middle
    if isinstance(second, Circle):
        return abs(second.centre - start), np.array([start, second.centre])
    end = second.foot(start)
    if isinstance(first, Circle):
        return abs(end - start), np.array([start, end, *second.ends])
    back = abs(first.foot(second.middle) - second.middle)
    return (abs(end - start) + back) / 2, np.array([*first.ends, start, end, *second.ends])


def _angle(first: Line, second: Line) -> _Reading:
    """Measures the opening of the corner that two edges make, from 0 degrees side by side to 180 end to end."""
    gap, turn = (second.middle - first.middle) / first.direction, second.direction / first.direction
    # The two directions are made to point away from where the lines cross.
    if abs(turn.imag) > math.sin(math.radians(_NEARLY_PARALLEL_DEG)):
        signs = -(gap / turn).imag / (1 / turn).imag, gap.imag / turn.imag
    elif abs(gap.real) > abs(gap.imag):
        signs = -gap.real, gap.real * turn.real
    else:
        signs = 1, turn.real
    one, other = (
        line._replace(direction=math.copysign(1, sign) * line.direction)
        for line, sign in zip((first, second), signs, strict=True)
    )
    return abs(math.degrees(cmath.phase(other.direction / one.direction))), np.array([*one.ends[::-1], *other.ends])


_FROM_SHAPES: dict[str, Callable[..., _Reading]] = {
    "diameter": _diameter,
    "width": _distance,
    "distance": _distance,
    "angle": _angle,
}


def _mean_colour(measure: MeasureConfig, zone: Zone, view: View, _scale: Scale) -> _Reading:
    """Gives the zone's mean brightness from 0 to 255, or how far its mean colour is from the right one in CIELAB."""
    if _lacks_colour(measure, view.seen.pixel_format):
        raise ImageError("this picture has no colour")
    window = zone.window(view.seen, view.pose, margin=2)
    outline = np.array([*window.corners, window.corners[0]])
    if window.raw.pixel_format.colours == "Y":
        return cv2.mean(window.grey(), window.mask())[0] * 255 / window.white, outline
    blue, green, red, *_ = cv2.mean(window.raw.to_bgr(), window.mask())
    if measure.rgb is None:
        grey = LUMA["R"] * red + LUMA["G"] * green + LUMA["B"] * blue
        return {"red": red, "green": green, "blue": blue, None: grey}[measure.channel], outline
    found, wanted = cv2.cvtColor(np.array([[(red, green, blue), measure.rgb]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    return math.dist(found, wanted), outline


def _lacks_colour(measure: MeasureConfig, pixel_format: PixelFormat) -> bool:
    return bool(measure.rgb or measure.channel) and pixel_format.colours == "Y"

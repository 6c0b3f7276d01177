"""What the station concludes about a part."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime
from enum import Enum
from typing import Any

from edgeinspect.core.detections import Detections
from edgeinspect.core.findings import Findings, Point, Pose, Value, ValueInfo
from edgeinspect.core.frames import Picture


class Verdict(str, Enum):
    ACCEPT = "accept"
    REWORK = "rework"
    SCRAP = "scrap"
    UNINSPECTED = "uninspected"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class PictureStats:
    """Cheap measures of whether a picture is usable, on a scale of 0 to 255 whatever its depth."""

    brightness: float
    contrast: float
    sharpness: float
    saturated_fraction: float


_STATS = [stat.name for stat in fields(PictureStats)]
Sizes = tuple[float, float, float]
"""A defect's length, width and area, in millimetres."""


@dataclass(frozen=True, slots=True)
class View:
    """One picture of a part, and what was found in it. With a `fault`, it is no evidence that the part is good."""

    source: str
    detections: Detections
    fault: str | None = None
    camera: str | None = None
    size: tuple[int, int] | None = None
    """(width, height); None if no picture arrived."""
    stats: PictureStats | None = None
    picture: Picture | None = None
    pose: Pose | None = None
    """Where the part was found. Zones, masks and regions follow it."""
    values: Mapping[str, Value] = field(default_factory=dict)
    marks: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    joined_sizes: tuple[Sizes | None, ...] = ()
    """While a strip is judged: for each detection that earlier frames also showed, its sizes along its course."""

    @property
    def seen(self) -> Picture:
        """The picture, for tools: they only get views that have one."""
        assert self.picture is not None
        return self.picture

    @property
    def score(self) -> float | None:
        """The higher it is, the surer a model is that the view shows a defect. None if no model ran."""
        return self.detections.score

    def with_findings(self, new: Findings) -> "View":
        """A copy with one more tool's findings. The first fault stands."""
        earlier, found = self.detections, new.detections
        if found is not None and (len(earlier) or earlier.score is not None or earlier.classes != found.classes):
            found = Detections.joined([earlier, found], earlier.classes).best_first()
        return replace(
            self,
            detections=earlier if found is None else found,
            fault=self.fault or new.fault,
            pose=new.pose or self.pose,
            values={**self.values, **new.values},
            marks={**self.marks, **new.marks},
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "camera": self.camera,
            "size": self.size,
            "fault": self.fault,
            "stats": None if self.stats is None else {name: round(getattr(self.stats, name), 3) for name in _STATS},
            # Nine digits keep any two float32 scores apart, however small or near to 1.
            "score": None if self.score is None else float(f"{self.score:.9g}"),
            "detections": self.detections.to_json(),
            **self.findings_json(),
        }

    def findings_json(self) -> dict[str, Any]:
        """The pose, values and marks, each only if the view has any."""
        marks = {name: [[round(float(x), 1), round(float(y), 1)] for x, y in line] for name, line in self.marks.items()}
        found = {"pose": self.pose and self.pose._asdict(), "values": dict(self.values), "marks": marks}
        return {key: value for key, value in found.items() if value}


@dataclass(frozen=True, slots=True)
class WorstDefect:
    """This defect weighs most in a part's verdict. Millimetres are None without a scale."""

    label: str
    score: float
    view: int
    """This is the index of the view that shows it."""
    xyxy: tuple[float, ...]
    length_mm: float | None = None
    width_mm: float | None = None
    x_mm: float | None = None
    """The middle of its box lies here in the scale's plane."""
    y_mm: float | None = None


_WORST_DEFECT = [each.name for each in fields(WorstDefect)]


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    reason: str
    route: str | None = None
    worst_defect: WorstDefect | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class RecipeInfo:
    """Names everything that can change a verdict."""

    number: int
    name: str
    checksum: str
    """SHA-256, in hexadecimal, over the model and every setting of the recipe."""
    model: str
    """With several models, this and the next three fields list each one's, joined by a plus sign."""
    model_sha256: str
    backend: str
    precision: str
    classes: tuple[str, ...]
    routes: tuple[str, ...] = ()
    """A route's number on the line is its place here, counted from 1."""
    demonstration: bool = False
    endless: bool = False
    """Its parts are the frames of a strip."""
    knows_its_parts: bool = False
    """It can tell a picture of one of its parts from a covered lens or another product."""
    values: tuple[ValueInfo, ...] = ()
    """What its tools measure and read, in their order."""
    components: tuple[str, ...] = ()
    """A rule requires these classes, so they are no defects."""

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.values if not value.is_text)

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.values if value.is_text)


@dataclass(frozen=True, slots=True)
class StripPlace:
    """Where a frame of an endless strip lies on its coil, and the defects that ended by then."""

    coil: str
    along_m: float
    length_m: float
    width_mm: float
    defects: tuple[dict[str, Any], ...] = ()
    """Each has `label`, `score`, `along_m` (from, to) and `across_mm` (from, to). A growing one may have a `shape`."""
    growing: tuple[dict[str, Any], ...] = ()
    """Defects that the next frame may extend. A coil's map is every frame's `defects` and the last one's `growing`."""
    carried: tuple[dict[str, Any], ...] = ()
    """The previous frame's `growing`, kept here so that this frame can be judged again alone."""


def without_shape(defect: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a strip's defect as a coil's map has it."""
    return {key: value for key, value in defect.items() if key != "shape"}


@dataclass(frozen=True, slots=True)
class PartResult:
    part: int
    verdict: Verdict
    route: str | None
    reason: str
    views: tuple[View, ...]
    recipe: RecipeInfo
    time: datetime
    """Wall-clock time of the verdict, in UTC. For people only: it can jump."""
    started_at: float
    """When the part was triggered or first seen, on the clock of `time.perf_counter`."""
    latency_ms: float
    """From the arrival of the part's last frame to its verdict. Files that are inspected together share their time."""
    stages_ms: dict[str, float] = field(default_factory=dict)
    plc_part: int | None = None
    encoder_count: int | None = None
    """The line's encoder when the part was triggered or first seen."""
    strip: StripPlace | None = None
    fault: str | None = None
    """What went wrong with the part as a whole, such as a missing view or a missed deadline."""
    starts_coil: bool = False
    """This is the first frame of a coil, which may have the name of the one before."""
    worst_defect: WorstDefect | None = None
    serial: str | None = None
    """The PLC gave this text with the part's trigger."""
    expected_text: str | None = None
    """The PLC said that the part's code must read this."""

    @property
    def fully_seen(self) -> bool:
        """Nothing went wrong. A part can be scrapped without that, on the views that did arrive."""
        return not (self.verdict is Verdict.UNINSPECTED or self.fault or any(view.fault for view in self.views))

    @property
    def values(self) -> dict[str, Value]:
        """Each value, from the view where it is furthest out of tolerance, or else from the first that has it."""
        return {info.name: _worst_value(info, self.views) for info in self.recipe.values}

    def with_own_pictures(self) -> "PartResult":
        """A copy that holds no camera buffer, and so may be kept."""
        views = tuple(replace(view, picture=view.picture and view.picture.copy()) for view in self.views)
        return replace(self, views=views)

    def without_pictures(self) -> "PartResult":
        return replace(self, views=tuple(replace(view, picture=None) for view in self.views))

    def to_json(self, *, described: bool = False) -> dict[str, Any]:
        """If `described`, the values' units and tolerances and the recipe's components are included."""
        infos = [info._asdict() for info in self.recipe.values] if described else []
        return {
            "part": self.part,
            "plc_part": self.plc_part,
            "serial": self.serial,
            "verdict": self.verdict.value,
            "route": self.route,
            "reason": self.reason,
            "fault": self.fault,
            "latency_ms": round(self.latency_ms, 3),
            "time": self.time.isoformat(timespec="milliseconds"),
            "recipe": {"number": self.recipe.number, "name": self.recipe.name, "checksum": self.recipe.checksum},
            "stages_ms": {stage: round(ms, 3) for stage, ms in self.stages_ms.items()},
            "values": self.values,
            **({"value_info": infos} if infos else {}),
            **({"components": self.recipe.components} if described and self.recipe.components else {}),
            "worst_defect": self.worst_defect and {name: getattr(self.worst_defect, name) for name in _WORST_DEFECT},
            "views": [view.to_json() for view in self.views],
            **({"expected_text": self.expected_text} if self.expected_text else {}),
            **({"strip": asdict(self.strip)} if self.strip else {}),
        }


def _worst_value(info: ValueInfo, views: Sequence[View]) -> Value:
    def excess(value: float | str) -> float:
        if isinstance(value, str):
            return 0
        return max(0 if info.low is None else info.low - value, 0 if info.high is None else value - info.high, 0)

    return max((value for view in views if (value := view.values.get(info.name)) is not None), key=excess, default=None)

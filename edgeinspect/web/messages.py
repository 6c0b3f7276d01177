"""What the station and the page's process tell each other."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from edgeinspect.core.changes import Actor
from edgeinspect.core.findings import ValueInfo
from edgeinspect.core.status import StationStatus
from edgeinspect.core.verdicts import PartResult, StripPlace
from edgeinspect.records.energy import EnergyReport

if TYPE_CHECKING:
    from edgeinspect.web.coils import CoilHistory

REJECTS_LISTED = 8


@dataclass(frozen=True, slots=True)
class PageSettings:
    listening_socket: int
    login: bytes | None
    """`user:password`"""
    names: tuple[str, ...]
    tls_files: tuple[Path, Path] | None
    records_folder: Path | None
    keeps_pictures: bool
    coil_folders: tuple[Path, ...]
    shifts: dict[str, str]
    started_at: float
    """When the station started, on the clock of `time.monotonic`, which the two processes share."""
    config_path: Path | None = None


class PartSummary(NamedTuple):
    """What the page is told of every part."""

    part: int
    verdict: str
    reason: str
    latency_ms: float
    stages_ms: dict[str, float]
    labels: list[str]
    strip: StripPlace | None
    fully_seen: bool
    starts_coil: bool
    time: datetime
    measured: dict[ValueInfo, float]

    @classmethod
    def of(cls, result: PartResult) -> "PartSummary":
        values, found = result.values, (label for view in result.views for label in view.detections.labels)
        return cls(
            result.part,
            result.verdict.value,
            result.reason,
            result.latency_ms,
            result.stages_ms,
            [label for label in found if label not in result.recipe.components],
            result.strip,
            result.fully_seen,
            result.starts_coil,
            result.time,
            {info: value for info in result.recipe.values if isinstance(value := values[info.name], float)},
        )


@dataclass(frozen=True, slots=True)
class History:
    """What a page's process that has just started, or has missed an update, needs to show the run correctly."""

    rejects: list[PartSummary]
    last_part: PartResult | None
    last_reject: PartResult | None
    coil: "CoilHistory | None"


@dataclass(frozen=True, slots=True)
class Update:
    sent_at: float
    status: StationStatus
    parts: list[PartSummary]
    """The parts since the last update."""
    latest: PartResult | None
    """The last of those, without pictures."""
    last_reject: PartResult | None
    """The last reject among those, without pictures."""
    with_pictures: PartResult | None
    """A recent part, if it is time for a picture."""
    energy: EnergyReport | None
    losses: dict[str, int] | None
    history: History | None = None
    """It already includes `parts`."""


Action = Literal["recipe", "previous_recipe", "reload", "pause", "reset_faults", "start_coil", "picture"]


@dataclass(frozen=True, slots=True)
class Request:
    ticket: int
    action: Action
    argument: Any
    expires_at: float
    """A station that was frozen must not act on a request when nobody expects it any more."""
    by: Actor | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    ticket: int
    value: Any = None
    error: str | None = None
    final: bool = True
    """False says only that the station has started on a long request."""

"""Tracks which frame belongs to which part, and when each part is ready for its verdict."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import LOST_FRAME, Frame
from edgeinspect.core.verdicts import View
from edgeinspect.sources.backlog import STALE_FRAME
from edgeinspect.sources.picture_timing import PictureTiming

_NOTHING = Detections.empty()
_MOST_OUTSTANDING = 65_536
_UNANNOUNCED = "nobody announced it, so its pictures may show more than one part. Announce it before the cameras fire"
_AFTER_A_STRAY = "a picture that nobody announced came just before it. Announce each part before the camera fires"
_AFTER_A_SHORT_PART = (
    "its picture cannot be told from one that an earlier part lacks. "
    "If this lasts, set part.frame_timeout_ms to at most half the time between parts"
)
_PARTS_BEFORE_A_FLUSH = 2
"""A picture that is merely late costs one more part. A second shows that the camera stays one picture short."""


@dataclass(frozen=True)
class PartLayout:
    wanted: Mapping[str | None, int] = field(default_factory=dict)
    """Views from each camera."""
    hardware_triggered: bool = False
    """Frames come from a hardware trigger, so only their order tells which part they show."""
    timeout_s: float = math.inf
    """The longest wait for a part's next picture."""
    gap_s: float = 0.0
    """A pause this long ends a part's hardware-triggered frames. Zero where one frame is a part."""
    deadline_s: float = math.inf

    @property
    def pictures(self) -> int:
        return sum(self.wanted.values())


class LineTexts(NamedTuple):
    """The PLC may give these with a trigger."""

    serial: str | None = None
    expected: str = ""


@dataclass(eq=False)
class Part:
    started_at: float
    plc_part: int | None = None
    triggered: bool = False
    refused: bool = False
    """It came while the station was not ready."""
    fault: str | None = None
    encoder_count: int | None = None
    texts: LineTexts = field(default_factory=LineTexts)
    video_time_s: float | None = None
    last_frame_at: float | None = None
    views: list[View] = field(default_factory=list)
    pending_views: set[int] = field(default_factory=set)
    """The views that still wait for the network."""
    cameras_asked: set[str] = field(default_factory=set)
    """The cameras that have begun to take its pictures, by software trigger."""
    stages_ms: dict[str, float] = field(default_factory=dict)
    inspection_s: float | None = None
    """Its share of the time that a batch of files took."""
    done: bool = False
    triggered_at: float | None = None
    waited_s: float = 0
    """How long its trigger, or else its frame, waited for the station. The encoder has counted on meanwhile."""

    @property
    def came_at(self) -> float:
        """The time from which gates are timed. Where it is unknown it is -inf, so that they report a miss."""
        if self.triggered_at is not None:
            return self.triggered_at
        return -math.inf if self.views and self.views[0].fault in (LOST_FRAME, STALE_FRAME) else self.started_at

    def add_fault(self, fault: str) -> None:
        self.fault = self.fault or fault

    def add(self, frame: Frame) -> int:
        """Adds a view and returns its slot. The view counts as a fault until `set_view` replaces it."""
        if not self.views:
            self.video_time_s = frame.video_time_s
            if self.encoder_count is None:
                self.encoder_count = frame.encoder_count
        self.last_frame_at = frame.arrived_at
        size = frame.picture.size if frame.picture else None
        fault = frame.fault or "not inspected in time"
        self.views.append(View(frame.source, _NOTHING, fault, frame.camera, size, picture=frame.picture))
        if frame.picture is not None and frame.fault is None:
            self.pending_views.add(len(self.views) - 1)
        return len(self.views) - 1

    def set_view(self, slot: int, view: View, stages_ms: Mapping[str, float]) -> None:
        if not self.done:
            self.views[slot] = view
            self.pending_views.discard(slot)
            for stage, ms in stages_ms.items():
                self.stages_ms[stage] = self.stages_ms.get(stage, 0) + ms


class PartLedger:
    """Every part that is opened comes out of `take_finished` once, in order. At most one collects frames at a time.

    A camera delivers in order. So a hardware-triggered frame belongs to the collecting part only if no frame of an
    earlier part is outstanding from that camera. A frame stops being outstanding when it arrives, when the counter
    skips it, or when the camera is known to hold nothing so old. Time alone is not enough, since a thread that stalls
    makes every frame late.

    A fast line has no pause in which the camera is found empty. There the wait ends with a frame whose timestamp shows
    it to be the collecting part's or, failing that, with a flush of the camera after that part's pictures were taken.
    """

    def __init__(self, layout: PartLayout) -> None:
        self.layout = layout
        self.open_parts: deque[Part] = deque()
        self.opened = 0
        self.collecting: Part | None = None
        self._collect_until = math.inf
        self._exposed: list[Part] = []
        # By camera: when each picture that a closed part lacks is due at the latest, and when it last held no frame.
        self._outstanding_frames: defaultdict[str | None, deque[float]] = defaultdict(
            lambda: deque(maxlen=_MOST_OUTSTANDING)
        )
        self._empty_at: dict[str | None, float] = {}
        # After a picture that nobody announced, announcements may be running behind their pictures until a pause.
        self._stray_at = -math.inf
        self._timing: defaultdict[str | None, PictureTiming] = defaultdict(PictureTiming)
        self._last_started_at = self._earlier_part_at = -math.inf
        # By camera: when the collecting part's frames arrived and were taken, and the parts in a row that lost one to
        # an earlier part's outstanding frame.
        self._frame_times: defaultdict[str | None, list[tuple[float, float | None]]] = defaultdict(list)
        self._out_of_step: defaultdict[str | None, deque[Part]] = defaultdict(
            lambda: deque(maxlen=_PARTS_BEFORE_A_FLUSH)
        )

    def set_layout(self, layout: PartLayout) -> None:
        """Also forgets the learnt timing, since the cameras were set up again."""
        self.layout = layout
        self._timing.clear()

    def add_whole(self, frames: Sequence[Frame], now: float, fault: str | None = None) -> Part:
        """Opens a part whose source has already grouped its frames."""
        part = self._append(Part(frames[0].arrived_at if frames else now, fault=fault))
        for frame in frames:
            part.add(frame)
        return part

    def trigger(self, part: Part) -> None:
        """Opens a part that will collect its frames. A part that lacks some cannot have them now: it has moved on."""
        self.close_collection("the next part came first")
        self._append(part)
        self.collecting, self._collect_until = part, part.started_at + self.layout.timeout_s
        self._earlier_part_at = self._last_started_at
        self._last_started_at = part.started_at
        self._frame_times.clear()
        if not part.triggered:
            self._stray_at = part.started_at
            if self.layout.pictures > 1:
                part.add_fault(_UNANNOUNCED)
        elif self.layout.hardware_triggered and part.started_at < self._stray_at + self.layout.timeout_s:
            self._stray_at = part.started_at
            part.add_fault(_AFTER_A_STRAY)

    def refuse(self, part: Part) -> None:
        """Opens a part that will have no pictures."""
        if self.layout.hardware_triggered and part.triggered:
            self.trigger(part)  # The camera fires all the same, and its frames must not pass for another part's.
            return
        self.close_collection("the next part came first")
        self._append(part)
        if part.triggered:
            self._exposed.append(part)

    def deliver(self, part: Part, frame: Frame) -> int | None:
        """Adds a frame that was taken for this very part. Returns its slot, or None if it came too late."""
        self._expire(frame.arrived_at)
        if part is not self.collecting:
            return None
        slot = part.add(frame)
        self._collect_until = frame.arrived_at + self.layout.timeout_s
        if not self._missing(part):
            self.close_collection()
        return slot

    def place(self, frame: Frame) -> tuple[Part, int] | None:
        """Finds a hardware-triggered frame's part and slot. Returns None if it is surplus or may be late."""
        self._expire(frame.arrived_at)
        outstanding = self._outstanding_frames[frame.camera]
        for _ in range(frame.lost_before):
            if outstanding:
                outstanding.popleft()
            else:
                self._take(frame.lost_one())
        while outstanding and outstanding[0] <= self._empty_at.get(frame.camera, -math.inf):
            outstanding.popleft()
        part, out_of_step = self.collecting, self._out_of_step[frame.camera]
        if (
            outstanding
            and part
            and self._timing[frame.camera].is_first_view(frame, part.started_at, self._earlier_part_at)
        ):
            outstanding.clear()
        if not outstanding:
            return self._take(frame)
        outstanding.popleft()
        if part:
            part.add_fault(_AFTER_A_SHORT_PART)
            if part not in out_of_step:
                out_of_step.append(part)
        return None

    def needs_flush(self, camera: str | None, now: float) -> Part | None:
        """Returns the newest part, if the camera stays a picture short and has by now taken all of that part's."""
        parts = self._out_of_step[camera]
        if len(parts) < _PARTS_BEFORE_A_FLUSH or parts[-1].started_at != self._last_started_at:
            return None
        part, wait_s = parts[-1], self._timing[camera].usual_wait_s
        is_short = self._missing(part)[camera] if part is self.collecting else self._outstanding_frames[camera]
        return part if is_short and wait_s is not None and now >= part.started_at + wait_s else None

    def note_flushed(self, camera: str | None, part: Part) -> None:
        """Records that the camera dropped all its pictures up to this part, so none of them can still come."""
        if part is self.collecting:
            self.close_collection()
        outstanding = self._outstanding_frames[camera]
        while outstanding and outstanding[0] <= self._last_picture_due(part, camera):
            outstanding.popleft()
        self._out_of_step[camera].clear()

    def note_empty(self, camera: str | None, at: float) -> None:
        """Records that every frame which this camera had delivered by then has been placed."""
        self._empty_at[camera] = at

    def close_collection(self, why: str = "no more came in time") -> None:
        part, self.collecting = self.collecting, None
        if part is None:
            return
        layout, missing = self.layout, self._missing(part)
        if missing:
            cameras = ", ".join(map(str, missing))
            part.add_fault(f"{len(part.views)} of {layout.pictures} pictures arrived (none more from {cameras}): {why}")
        for camera, count in missing.items() if layout.hardware_triggered else ():
            self._outstanding_frames[camera].extend([self._last_picture_due(part, camera)] * count)
        if part.triggered and part.fault is None:
            for camera, times in self._frame_times.items():
                self._timing[camera].learn(part.started_at, times[-1][0], [taken for _, taken in times])
                self._out_of_step[camera].clear()
        if part.triggered:
            self._exposed.append(part)

    def abandon(self, fault: str) -> None:
        """Stops waiting for any frame or inference."""
        self.close_collection(fault)
        for part in self.open_parts:
            if part.pending_views:
                part.add_fault(fault)
                part.pending_views.clear()

    def take_exposed(self) -> list[Part]:
        """Returns the triggered parts that have stopped collecting since the last call."""
        exposed, self._exposed = self._exposed, []
        return exposed

    def take_finished(self, now: float) -> list[Part]:
        self._expire(now)
        finished = []
        while self.open_parts:
            part = self.open_parts[0]
            if now > part.started_at + self.layout.deadline_s:
                part.add_fault(f"no verdict within the deadline of {self.layout.deadline_s * 1000:g} ms")
                if part is self.collecting:
                    self.close_collection()
            elif part is self.collecting or part.pending_views:
                break
            part.done = True
            finished.append(self.open_parts.popleft())
        return finished

    def next_due(self) -> float:
        """Returns the time at which a part may finish with nothing else happening."""
        deadline = self.open_parts[0].started_at + self.layout.deadline_s if self.open_parts else math.inf
        return min(deadline, self._collect_until if self.collecting else math.inf)

    def _take(self, frame: Frame) -> tuple[Part, int] | None:
        now = frame.arrived_at
        if self.collecting is None:
            self.trigger(Part(now))
        part = self.collecting
        assert part is not None
        slot = part.add(frame) if self._missing(part)[frame.camera] else None
        if slot is None:
            part.add_fault(f"{frame.camera} sent more pictures than the {self.layout.wanted[frame.camera]} of a part")
        elif now < part.started_at:
            part.add_fault(_AFTER_A_STRAY)
        if slot is None or now < part.started_at or self._stray_at >= part.started_at:
            self._stray_at = now
        if slot is not None:
            self._frame_times[frame.camera].append((now, frame.camera_time_s))
        self._collect_until = now + self.layout.gap_s
        if not self.layout.gap_s:
            self.close_collection()
        return None if slot is None else (part, slot)

    def _last_picture_due(self, part: Part, camera: str | None) -> float:
        return part.started_at + (self.layout.wanted[camera] - 1) * self.layout.gap_s + self.layout.timeout_s

    def _append(self, part: Part) -> Part:
        self.open_parts.append(part)
        self.opened += 1
        return part

    def _expire(self, now: float) -> None:
        if now > self._collect_until:
            self.close_collection()

    def _missing(self, part: Part) -> Counter[str | None]:
        return Counter(self.layout.wanted) - Counter(view.camera for view in part.views)

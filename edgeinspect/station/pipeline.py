"""Takes frames from the feed, inspects them on its own thread, and hands finished parts to the publisher."""

import logging
import math
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from statistics import median_low
from time import perf_counter, sleep

from edgeinspect.core.frames import Frame
from edgeinspect.core.status import Fault
from edgeinspect.core.verdicts import View
from edgeinspect.sources.part_ledger import LineTexts, Part, PartLayout, PartLedger
from edgeinspect.station.health import Health
from edgeinspect.station.line_guard import late_trigger
from edgeinspect.station.publisher import DueParts, Publisher
from edgeinspect.station.recipe import Recipe

_log = logging.getLogger(__name__)

_POLL_S = 0.05
_DRAIN_POLL_S = 0.002
_CALM_S = 5
_RECENT_RUNS = 15
_RUNS_TO_CATCH_UP = 3


@dataclass(frozen=True)
class InputMode:
    """How the feed's frames arrive. The defaults are for files."""

    layout: PartLayout = field(default_factory=PartLayout)
    blocking: bool = True
    """The feed waits for room before each part. Otherwise frames are dropped once `backlog` of them are waiting."""
    backlog: int = 0
    detect_frozen: bool = False


class Pipeline:
    """Any thread may call its methods. The thread that finishes the oldest part also publishes it."""

    def __init__(self, recipe: Recipe, health: Health, publisher: Publisher, max_parts: int | None) -> None:
        self.missed_triggers = 0
        self._recipe = recipe
        self._input = InputMode()
        self._input_ended = False
        self._encoder_count: int | None = None
        self._health = health
        self._publisher = publisher
        self._max_parts = max_parts or math.inf
        self._taken = 0
        self._ledger = PartLedger(self._input.layout)
        self._lock = threading.RLock()
        self._work, self._room, self._triggered = (threading.Condition(self._lock) for _ in range(3))
        self._jobs: deque[tuple[Part, int, Frame]] = deque()
        self._closed = False
        self._seconds_a_frame: deque[float] = deque(maxlen=_RECENT_RUNS)
        self._runs_while_behind: int | None = None
        self._outrun_at: float | None = None
        self._thread = threading.Thread(target=self._inspect_until_closed, name="inspection", daemon=True)

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def full(self) -> bool:
        """True once it has taken all the parts that were asked for."""
        return self._ledger.opened >= self._max_parts

    @property
    def parts_wanted(self) -> float:
        """How many more parts it will take, which may be infinite."""
        return self._max_parts - self._ledger.opened

    @property
    def collects_frames(self) -> bool:
        return self._ledger.collecting is not None

    @property
    def finished(self) -> bool:
        """True once no more parts will come, and none is being inspected."""
        return (self._input_ended or self.full) and self._idle

    def start(self) -> None:
        self._thread.start()

    def set_recipe(self, recipe: Recipe) -> None:
        """Call `drain` first, so that no part is inspected by one recipe and judged by another."""
        with self._lock:
            self._recipe = recipe

    def set_input(self, mode: InputMode) -> None:
        with self._lock:
            self._ledger.close_collection("the cameras were set up again")
            self._ledger.set_layout(mode.layout)
            self._input = mode

    def end_input(self) -> None:
        self._input_ended = True

    def set_encoder_count(self, count: int) -> None:
        self._encoder_count = count

    def wait_for_room(self, stop: threading.Event, open_parts: int = 2) -> bool:
        """Blocks until there are fewer than `open_parts`. Returns False if no more parts are wanted."""
        ledger = self._ledger
        with self._lock:
            while not (stop.is_set() or self.full):
                # One part waits behind the network, unless the wait would count against its deadline.
                room = open_parts if math.isinf(ledger.layout.deadline_s) else 1
                if len(ledger.open_parts) < room and ledger.collecting is None and self._health.refusal is None:
                    return True
                self._room.wait(_POLL_S)
        return False

    def submit(self, frames: Sequence[Frame], fault: str | None = None, *, taken_for: Part | None = None) -> bool:
        """Takes in frames: one that was `taken_for` a triggered part, one from a hardware trigger, or a whole part.

        `fault` is what is wrong with a whole part. Returns False if a blocking feed should offer the frames again.
        """
        if frames and frames[0].picture:  # On a GPU, this frame's upload overlaps the last one's network.
            self._recipe.prefetch(frames[0].picture)
        with self._lock:
            refusal = None if taken_for else self._health.frame_refusal
            if self.full and self._ledger.collecting is None:
                return True
            if refusal and self._input.blocking:
                return False
            part = self._assign([self._admitted(frame, refusal) for frame in frames], refusal, fault, taken_for)
        if taken_for or not (part and part.pending_views):
            self.publish_due()
        if not taken_for and self._ledger.next_due() < math.inf:
            self._health.wake.set()
        return True

    def reserve(self, sources: list[str], stop: threading.Event, open_parts: int) -> tuple[list[Part], Recipe] | None:
        """Waits for room, and opens parts that the caller will read and inspect itself, by the recipe returned.

        Each keeps its place in the order, and is a fault until `complete`. It opens no more parts than are wanted.
        """
        with self._lock:
            if not self.wait_for_room(stop, open_parts):
                return None
            now, parts = perf_counter(), []
            for source in takewhile(lambda _: not self.full, sources):
                parts.append(part := self._ledger.add_whole([Frame(source, now, None, "not inspected in time")], now))
                part.encoder_count = self._encoder_count
                part.pending_views.add(0)
            return parts, self._recipe

    def complete(
        self, part: Part, views: list[View], fault: str | None, took_s: float, stages_ms: Mapping[str, float]
    ) -> None:
        """Gives a reserved part its views, unless it was abandoned meanwhile. Call `publish_due` after it."""
        with self._lock:
            if part.pending_views:
                part.views, part.fault, part.inspection_s, part.stages_ms = views, fault, took_s, dict(stages_ms)
                part.pending_views.clear()

    def wait_for_verdict(self, part: Part) -> None:
        with self._lock:
            while not (part.done or self._closed):
                self._room.wait(_POLL_S)

    def trigger(self, plc_part: int | None, refusal: str | None, waited_s: float, texts: LineTexts) -> bool:
        """Opens a part for the line's trigger. Returns False if the part will not be inspected."""
        came_at = perf_counter() - waited_s
        with self._lock:
            waited_s = perf_counter() - came_at
            refusal = refusal or late_trigger(waited_s, self._recipe.config.part.deadline_ms)
            accepted = self._open_part(plc_part, refusal, waited_s, texts)
            self.missed_triggers += not accepted
        return accepted

    def self_trigger(self) -> None:
        """Opens a part on a station that no line triggers."""
        with self._lock:
            self._open_part(None, None, 0, LineTexts())

    def needs_capture(self, camera: str) -> bool:
        """True if a triggered part waits for this camera to begin taking its pictures."""
        part = self._ledger.collecting
        return part is not None and not self._input.layout.hardware_triggered and camera not in part.cameras_asked

    def next_capture(self, camera: str, timeout_s: float) -> Part | None:
        """Waits for a part that `needs_capture`. Each camera is given each part once."""
        with self._lock:
            if not self._triggered.wait_for(lambda: self.needs_capture(camera), timeout_s):
                return None
            part = self._ledger.collecting
            assert part is not None
            part.cameras_asked.add(camera)
            return part

    def cancel_capture(self, camera: str, why: str) -> None:
        """Fails a part that was triggered while the camera was held up. A picture taken now would show another."""
        with self._lock:
            if self.needs_capture(camera):
                self._ledger.close_collection(why)

    def awaits_frames(self, part: Part) -> bool:
        return self._ledger.collecting is part

    def note_empty(self, camera: str, at: float) -> None:
        """Records that every frame which this camera had delivered by then has been submitted."""
        with self._lock:
            self._ledger.note_empty(camera, at)

    def needs_flush(self, camera: str) -> Part | None:
        """Returns the newest part if this camera stays a picture short. Restart the camera, then `note_flushed`."""
        with self._lock:
            return self._ledger.needs_flush(camera, perf_counter())

    def note_flushed(self, camera: str, part: Part) -> None:
        with self._lock:
            self._ledger.note_flushed(camera, part)
        self.publish_due()

    def abandon(self, fault: str) -> None:
        with self._lock:
            self._ledger.abandon(fault)
            self._jobs.clear()

    def stop_collecting(self, why: str) -> None:
        with self._lock:
            self._ledger.close_collection(why)

    def drain(self, timeout_s: float, why: str) -> None:
        """Returns once every part that was taken has its verdict. Those that outlast the timeout go uninspected."""
        timeout_at = perf_counter() + timeout_s
        while not self._idle:
            if perf_counter() > timeout_at:
                self.abandon(why)
            self.publish_due()
            sleep(_DRAIN_POLL_S)
        self.publish_due()

    def publish_due(self) -> None:
        """Publishes the parts that are inspected or past their deadline, in order."""
        if self._publisher.publish_due(self._take_due) and (self._input_ended or self.full):
            self._health.wake.set()

    def next_due(self) -> float:
        with self._lock:
            return self._ledger.next_due()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._work.notify()
        if self._thread.is_alive():
            self._thread.join(1)

    @property
    def _idle(self) -> bool:
        with self._lock:
            return all(part.refused and not part.pending_views for part in self._ledger.open_parts)

    def _take_due(self) -> DueParts:
        with self._lock:
            finished = self._ledger.take_finished(perf_counter())
            # One gap in a camera's counter can open more parts than were asked for.
            wanted = [part for count, part in enumerate(finished, self._taken) if count < self._max_parts]
            self._taken += len(wanted)
            while self._jobs and self._jobs[0][0].done:  # Past its deadline: its frames need no network.
                self._jobs.popleft()
            recipe, exposed = self._recipe, self._ledger.take_exposed()
            if finished or exposed:
                self._room.notify_all()
        return DueParts(exposed, wanted, recipe)

    def _open_part(self, plc_part: int | None, refusal: str | None, waited_s: float, texts: LineTexts) -> bool:
        if self.full:
            return False
        refusal = self._health.refusal or refusal
        now = perf_counter()
        # An announcement is not dated back, or it could claim a hardware picture that came before it.
        started_at = now if self._input.layout.hardware_triggered else now - waited_s
        part = Part(started_at, plc_part, True, refusal is not None, refusal, self._encoder_count, texts=texts)
        part.triggered_at, part.waited_s = now - waited_s, waited_s
        (self._ledger.refuse if refusal else self._ledger.trigger)(part)
        self._triggered.notify_all()
        self._health.wake.set()
        return refusal is None

    def _assign(self, frames: list[Frame], refusal: str | None, fault: str | None, part: Part | None) -> Part | None:
        """Gives the frames to their part, which it returns, and queues them for inspection."""
        if part:
            self._queue(part, self._ledger.deliver(part, frames[0]), frames[0])
        elif self._input.layout.hardware_triggered:
            part, slot = self._ledger.place(frames[0]) or (None, None)
            if part:
                part.refused |= refusal is not None and slot == 0
                self._queue(part, slot, frames[0])
        else:
            part = self._ledger.add_whole(frames, perf_counter(), refusal or fault)
            part.refused = refusal is not None
            if self._input.blocking:
                part.started_at = perf_counter()
            for slot, frame in enumerate(frames):
                self._queue(part, slot, frame)
        if part and frames and not (part.triggered or self._input.blocking):
            part.waited_s = perf_counter() - frames[-1].arrived_at
        return part

    def _admitted(self, frame: Frame, refusal: str | None) -> Frame:
        """Returns the frame, or a fault in its place that frees the camera's buffer."""
        if self._encoder_count is not None:
            frame = replace(frame, encoder_count=self._encoder_count)
        if frame.picture is None:
            return frame
        fault = refusal or (None if self._input.blocking else self._overrun(frame.arrived_at))
        return replace(frame, picture=None, fault=fault) if fault else frame

    def _overrun(self, now: float) -> str | None:
        if len(self._jobs) < self._input.backlog:
            if not self._jobs:
                self._runs_while_behind = None
            if self._outrun_at is not None and now > self._outrun_at + _CALM_S:
                self._outrun_at = None
                self._health.clear_fault("too_fast")
            return None
        seconds = self._seconds_a_frame
        rate = f"about {1 / median_low(seconds):.3g} frames a second" if seconds else "fewer frames"
        self._runs_while_behind = self._runs_while_behind or 0
        # After a stall the network catches up. Behind a camera that is too fast, it runs and still drops frames.
        if self._runs_while_behind < _RUNS_TO_CATCH_UP:
            return f"the station has fallen behind the camera. It can hold {rate}"
        self._outrun_at = now
        message = f"The camera outruns the station, which can hold {rate}."
        remedy = "Lower the rate, or make a faster engine with `edgeinspect build`."
        self._health.raise_fault(Fault("too_fast", message, remedy, stops_line=False))
        return f"the camera outruns the station, which can hold {rate}"

    def _queue(self, part: Part, slot: int | None, frame: Frame) -> None:
        if slot in part.pending_views and not part.done:
            assert slot is not None
            self._jobs.append((part, slot, frame))
            self._work.notify()

    def _inspect_until_closed(self) -> None:
        while self._inspect_next():
            self.publish_due()

    def _inspect_next(self) -> bool:
        """Inspects together all the frames that one part has waiting."""
        with self._lock:
            self._work.wait_for(lambda: self._jobs or self._closed)
            if self._closed:
                return False
            part, slots, frames = self._jobs[0][0], [], []
            while self._jobs and self._jobs[0][0] is part:
                _, slot, frame = self._jobs.popleft()
                slots.append(slot)
                frames.append(frame)
            recipe, started = self._recipe, perf_counter()
            if self._input.blocking:  # Such a frame was only fetched early, so its clock starts now.
                part.last_frame_at = started
            else:
                part.stages_ms["wait"] = (started - frames[-1].arrived_at) * 1000
        try:
            with self._health.busy():
                views = recipe.inspect(frames, detect_frozen=self._input.detect_frozen)
        except Exception as error:  # Whatever breaks, the part must get its verdict.
            _log.exception("Inspection failed")
            views = [replace(part.views[slot], fault=f"inspection failed: {error!r}") for slot in slots]
        seconds = (perf_counter() - started) / len(frames)
        with self._lock:
            self._seconds_a_frame.append(seconds)
            if self._runs_while_behind is not None:
                self._runs_while_behind += 1
            for slot, view in zip(slots, views, strict=True):
                part.set_view(slot, view, recipe.stages_ms if slot == slots[0] else {})
        return True

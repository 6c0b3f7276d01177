"""Takes frames from the feeds' threads, and runs them through the recipe on a thread of its own."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median_low
from time import perf_counter, sleep

from edgeinspect.core.frames import Frame
from edgeinspect.core.status import Fault
from edgeinspect.decision.parts import Part, PartLayout, PartLedger
from edgeinspect.station.health import Health
from edgeinspect.station.recipe import Recipe

_log = logging.getLogger(__name__)

_POLL_S = 0.05
_DRAIN_POLL_S = 0.002
_CALM_S = 5
_RECENT_RUNS = 15
_RUNS_TO_CATCH_UP = 3


class Pipeline:
    """`publish` is called, with no lock held, whenever a part may have finished."""

    def __init__(self, recipe: Recipe, health: Health, publish: Callable[[], None], max_parts: int | None) -> None:
        self.recipe = recipe
        self.encoder_count: int | None = None
        self.detect_frozen = False
        self.source_waits = True
        """It asks for room before each part. Any other source has frames shed, once `backlog` wait for the network."""
        self.backlog = 0
        self._health = health
        self._publish = publish
        self._max_parts = max_parts or math.inf
        self._taken = 0
        self._ledger = PartLedger(PartLayout())
        self.lock = threading.RLock()
        self._work, self._room = threading.Condition(self.lock), threading.Condition(self.lock)
        self._jobs: deque[tuple[Part, int, Frame]] = deque()
        self._closed = False
        self._seconds_a_frame: deque[float] = deque(maxlen=_RECENT_RUNS)
        self._runs_while_behind: int | None = None
        self._outrun_at: float | None = None
        self._thread = threading.Thread(target=self._inspect_until_closed, name="inspection", daemon=True)

    @property
    def full(self) -> bool:
        """It has taken all the parts that were asked for."""
        return self._ledger.opened >= self._max_parts

    @property
    def idle(self) -> bool:
        """No part that needs the recipe is under way."""
        with self.lock:
            return all(part.refused and not part.unseen for part in self._ledger.open_parts)

    def start(self) -> None:
        self._thread.start()

    def lay_out(self, layout: PartLayout) -> None:
        with self.lock:
            self.stop_collecting("the cameras were set up again")
            self._ledger.lay_out(layout)

    def wait_for_room(self, stop: threading.Event) -> bool:
        """For sources that wait. False means that no more parts are wanted."""
        ledger = self._ledger
        with self.lock:
            while not (stop.is_set() or self.full):
                # One part waits behind the network, unless the wait would count against its deadline.
                room = 2 if math.isinf(ledger.layout.deadline_s) else 1
                if len(ledger.open_parts) < room and ledger.collecting is None and self._health.refusal is None:
                    return True
                self._room.wait(_POLL_S)
        return False

    def submit(self, frames: Sequence[Frame], fault: str | None = None) -> bool:
        """A whole part. False means that the station is not ready, and a source that waits should offer it again."""
        if frames:
            self._prefetch(frames[0])
        with self.lock:
            refusal = self._health.frame_refusal
            if self.full or (refusal and self.source_waits):
                return self.full
            frames = [self._admitted(frame, refusal) for frame in frames]
            part = self._ledger.add_whole(frames, perf_counter(), refusal or fault)
            part.refused = refusal is not None
            if self.source_waits:
                part.started_at = perf_counter()
            for slot, frame in enumerate(frames):
                self._queue(part, slot, frame)
        self._moved(part)
        return True

    def trigger(self, plc_part: int | None, refusal: str | None, waited_s: float = 0) -> Part | None:
        """Opens a part that is to collect its frames, and returns it unless it was refused."""
        with self.lock:
            refusal = self._health.refusal or refusal
            # An announcement is not dated back, or it could claim a hardware picture that came before it.
            started_at = perf_counter() - (0 if self._ledger.layout.unprompted else waited_s)
            part = Part(started_at, plc_part, True, refusal is not None, refusal, self.encoder_count)
            if self.full:
                return None
            (self._ledger.refuse if refusal else self._ledger.trigger)(part)
        self._health.wake.set()
        return None if refusal else part

    def awaits_frames(self, part: Part) -> bool:
        return self._ledger.collecting is part

    def deliver(self, part: Part, frame: Frame) -> None:
        """A frame that was taken for this part."""
        self._prefetch(frame)
        with self.lock:
            frame = self._admitted(frame, None)
            self._queue(part, self._ledger.deliver(part, frame), frame)
        self._publish()

    def place(self, frame: Frame) -> None:
        """A frame from a hardware trigger."""
        self._prefetch(frame)
        with self.lock:
            refusal = self._health.frame_refusal
            if self.full and self._ledger.collecting is None:
                return
            frame = self._admitted(frame, refusal)
            part, slot = self._ledger.place(frame) or (None, None)
            if part:
                part.refused |= refusal is not None and slot == 0
                self._queue(part, slot, frame)
        self._moved(part)

    def note_empty(self, camera: str, at: float) -> None:
        """Every frame that this camera had delivered by then has been placed."""
        with self.lock:
            self._ledger.note_empty(camera, at)

    def flush_if_out_of_step(self, camera: str, flush: Callable[[], None]) -> None:
        """Calls `flush`, which drops every picture that the camera has taken, if it stays a picture short."""
        with self.lock:
            part = self._ledger.due_a_flush(camera, perf_counter())
        if part:
            flush()
            with self.lock:
                self._ledger.note_flushed(camera, part)
            self._publish()

    def abandon(self, fault: str) -> None:
        with self.lock:
            self._ledger.abandon(fault)
            self._jobs.clear()

    def stop_collecting(self, why: str) -> None:
        with self.lock:
            self._ledger.close_collection(why)

    def drain(self, timeout_s: float, why: str) -> None:
        """Returns once every part that was taken has its verdict. Those that outlast the timeout go uninspected."""
        give_up = perf_counter() + timeout_s
        while not self.idle:
            if perf_counter() > give_up:
                self.abandon(why)
            self._publish()
            sleep(_DRAIN_POLL_S)
        self._publish()

    def take_due(self) -> tuple[Recipe, list[Part], list[Part]]:
        """The recipe, the triggered parts that may move on, and the parts that are due their verdict."""
        with self.lock:
            finished = self._ledger.take_finished(perf_counter())
            # One gap in a camera's counter can open more parts than were asked for.
            wanted = [part for count, part in enumerate(finished, self._taken) if count < self._max_parts]
            self._taken += len(wanted)
            while self._jobs and self._jobs[0][0].done:  # Past its deadline: its frames need no network.
                self._jobs.popleft()
            exposed = self._ledger.take_exposed()
            if finished or exposed:
                self._room.notify_all()
            return self.recipe, exposed, wanted

    def next_due(self) -> float:
        with self.lock:
            return self._ledger.next_due()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._work.notify()
        if self._thread.is_alive():
            self._thread.join(1)

    def _prefetch(self, frame: Frame) -> None:
        """On a GPU, this frame's upload overlaps the last one's network."""
        if frame.picture:
            self.recipe.detector.prefetch(frame.picture)

    def _moved(self, part: Part | None) -> None:
        if not (part and part.unseen):
            self._publish()
        if self._ledger.next_due() < math.inf:
            self._health.wake.set()

    def _admitted(self, frame: Frame, refusal: str | None) -> Frame:
        """The frame, or a fault in its place that frees the camera's buffer."""
        if self.encoder_count is not None:
            frame = replace(frame, encoder_count=self.encoder_count)
        if frame.picture is None:
            return frame
        fault = refusal or (None if self.source_waits else self._overrun(frame.arrived_at))
        return replace(frame, picture=None, fault=fault) if fault else frame

    def _overrun(self, now: float) -> str | None:
        if len(self._jobs) < self.backlog:
            if not self._jobs:
                self._runs_while_behind = None
            if self._outrun_at is not None and now > self._outrun_at + _CALM_S:
                self._outrun_at = None
                self._health.clear_fault("too_fast")
            return None
        seconds = self._seconds_a_frame
        rate = f"about {1 / median_low(seconds):.3g} frames a second" if seconds else "fewer frames"
        self._runs_while_behind = self._runs_while_behind or 0
        # After a stall the network catches up. Behind a camera that is too fast, it runs and still sheds.
        if self._runs_while_behind < _RUNS_TO_CATCH_UP:
            return f"the station has fallen behind the camera. It can hold {rate}"
        self._outrun_at = now
        message = f"The camera outruns the station, which can hold {rate}."
        remedy = "Lower the rate, or make a faster engine with `edgeinspect build`."
        self._health.raise_fault(Fault("too_fast", message, remedy, stops_line=False))
        return f"the camera outruns the station, which can hold {rate}"

    def _queue(self, part: Part, slot: int | None, frame: Frame) -> None:
        if slot in part.unseen and not part.done:
            assert slot is not None
            self._jobs.append((part, slot, frame))
            self._work.notify()

    def _inspect_until_closed(self) -> None:
        while self._inspect_next():
            self._publish()

    def _inspect_next(self) -> bool:
        """Inspects together all the frames that one part has waiting."""
        with self.lock:
            self._work.wait_for(lambda: self._jobs or self._closed)
            if self._closed:
                return False
            part, slots, frames = self._jobs[0][0], [], []
            while self._jobs and self._jobs[0][0] is part:
                _, slot, frame = self._jobs.popleft()
                slots.append(slot)
                frames.append(frame)
            recipe, started = self.recipe, perf_counter()
            if self.source_waits:  # Such a frame was only fetched early, so its clock starts now.
                part.last_frame_at = started
            else:
                part.stages_ms["wait"] = (started - frames[-1].arrived_at) * 1000
        try:
            with self._health.busy():
                views = recipe.inspect(frames, detect_frozen=self.detect_frozen)
        except Exception as error:  # Whatever breaks, the part must get its verdict.
            _log.exception("Inspection failed")
            views = [replace(part.views[slot], fault=f"inspection failed: {error!r}") for slot in slots]
        seconds = (perf_counter() - started) / len(frames)
        with self.lock:
            self._seconds_a_frame.append(seconds)
            if self._runs_while_behind is not None:
                self._runs_while_behind += 1
            for slot, view in zip(slots, views, strict=True):
                part.settle(slot, view, recipe.stages_ms if slot == slots[0] else {})
        return True

"""The base class of the feeds, which bring frames from a source to the pipeline."""

import threading
from collections.abc import Callable, Iterable

from edgeinspect.core.errors import CameraError
from edgeinspect.core.frames import Frame
from edgeinspect.core.status import Fault
from edgeinspect.sources.streams import FramesAndFault, StreamCutter
from edgeinspect.station.health import Health
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.recipe import Recipe


class Feed:
    """Runs its own threads from `start` to `stop`, and may be started again."""

    simulated = True
    blocking = True
    """It waits for the pipeline, so no frame is dropped."""
    finished = False
    """It has no more parts to give."""
    trigger_refusal: str | None = "this station takes no triggers: its camera needs `trigger: software`"

    def __init__(self, recipe: Recipe, pipeline: Pipeline, health: Health) -> None:
        self.crash: BaseException | None = None
        self.latest: dict[str | None, Frame] = {}
        """Each camera's newest frame that has a picture, part or no part."""
        self._recipe = recipe
        self._pipeline = pipeline
        self._health = health
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def warm_up(self, recipe: Recipe) -> None:
        """Pays the recipe's first-use costs now, since the first part may have a deadline."""

    def set_recipe(self, recipe: Recipe) -> None:
        """Continues with another recipe, so that the last one's model can be freed."""
        self._recipe = recipe

    def start(self) -> None:
        raise NotImplementedError

    def set_output(self, line: str, active: bool) -> None:
        raise CameraError("There is no camera to drive an output line: the frames come from files.")

    def count_parts(self) -> int | None:
        """Returns how many parts there will be, where that can be known. It may take a while."""
        return None

    def ask_to_stop(self) -> None:
        self._stop.set()

    def stop(self, timeout_s: float) -> None:
        self.ask_to_stop()
        for thread in self._threads:
            thread.join(timeout_s)
        self._threads.clear()

    def close(self) -> None:
        """Releases any device."""
        self.latest.clear()

    def _remember(self, frame: Frame) -> Frame:
        if frame.picture:
            self.latest[frame.camera] = frame
        return frame

    def _spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            self._health.started.wait()  # Or a frame that comes at once would be refused.
            try:
                work()
            except BaseException as error:  # The station raises it again, once its parts have their verdicts.
                self.crash = error
            self._health.wake.set()

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _new_cutter(self) -> StreamCutter:
        part = self._recipe.config.part
        return StreamCutter(part.views, (part.view_interval_ms or 0) / 1000, self._recipe.new_presence_eye())

    def _cut(self, cutter: StreamCutter, frame: Frame) -> None:
        parts = list(cutter.add(frame))
        if cutter.blind is None:
            self._health.clear_fault("blind")
        self._submit(parts)
        if cutter.blind:
            self._health.raise_fault(Fault("blind", f"Parts cannot be seen: {cutter.blind}.", "Stop the belt."))

    def _submit(self, parts: Iterable[FramesAndFault]) -> None:
        for frames, fault in parts:
            while not self.blocking or self._pipeline.wait_for_room(self._stop):
                if self._pipeline.submit(frames, fault):
                    break

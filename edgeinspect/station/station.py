"""A station: frames in, one verdict out for every part."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from edgeinspect.config.loading import Config
from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.frames import Frame
from edgeinspect.core.status import Event, Fault, Listener, StationStatus
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.sources.part_ledger import LineTexts
from edgeinspect.station.change_log import ChangeLog
from edgeinspect.station.feed import Feed
from edgeinspect.station.health import Health
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.publisher import Publisher
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.recipe_manager import RecipeManager, load_first_recipe
from edgeinspect.station.saved_state import SavedState
from edgeinspect.system.state_file import state_path

_BEAT_S = 0.1


class Station:
    """Inspects `paths`, or with none the recipe's cameras. It is the StationControl that its listeners are given."""

    def __init__(
        self,
        config: Config,
        paths: Sequence[Path] = (),
        *,
        max_parts: int | None = None,
        recipe_option: int | None = None,
    ) -> None:
        """Loads the recipe, runs its self-test and opens the cameras.

        On cameras it goes on from where the last station with this config file stopped. `recipe_option` is `--recipe`.
        """
        if not (paths or config.recipe().cameras):
            raise ConfigError("There is nothing to inspect. Give files or folders, or a camera: --camera basler0.")
        self._health = Health()
        self._saved = SavedState(state_path(config.path) if config.path and not paths else None, self._health)
        with ExitStack() as undo:
            undo.callback(self._saved.close)
            recipe, self_tested = load_first_recipe(config, self._saved, recipe_option)
            self._publisher = Publisher(self._health, self._saved, from_camera=not paths)
            self._pipeline = Pipeline(recipe, self._health, self._publisher, max_parts)
            self._recipes = RecipeManager(config, paths, self._pipeline, self._health, self._saved, self_tested)
            undo.pop_all()
        if (mark := self._saved.coil) and self.recipe.strip:
            # A wired encoder is counted from zero at each start. The PLC's count runs on.
            wired = config.line.gpio and config.line.gpio.encoder
            self._publisher.resume_coil(replace(mark, encoder_count=None) if wired else mark, self.recipe.strip)
        self._changes = ChangeLog(self.recipe.info, lambda: self.config, self._health.report)
        self._stop_asked = False
        self._heartbeat = 0

    @property
    def config(self) -> Config:
        return self._recipes.config

    @property
    def recipe(self) -> Recipe:
        return self._recipes.recipe

    @property
    def feed(self) -> Feed:
        return self._recipes.feed

    def run(self, listeners: Sequence[Listener] = (), next_part_number: Callable[[], int] | None = None) -> None:
        """Returns once the parts run out or `stop` is called, and every part seen has its verdict.

        The config's line outputs are called before `listeners`, if the frames and the model may drive them.
        """
        with ExitStack() as closing:
            closing.callback(self._saved.close)
            closing.callback(lambda: self.feed.close())
            closing.callback(self._pipeline.close)
            line = self._line_listeners()
            self._start_listeners(listeners, closing)
            # The line starts last and closes first, so that it is never live without the journal.
            with ExitStack() as closing_first:
                self._start_listeners(line, closing_first)
                self._publisher.begin([*line, *listeners], next_part_number)
                closing_first.callback(self._shut_down)
                self._recipes.report("start", f"Started on {self.feed}.")
                self._pipeline.start()
                self.feed.start()
                self._recipes.start()
                self._supervise()
            # The wires have now named the rejects that were still on their way.
            self._publisher.begin(listeners, next_part_number)
            self._publisher.announce(self.status)
        if self.feed.crash:
            raise self.feed.crash

    def stop(self) -> None:
        """Asks `run` to return. This is safe in a signal handler, since it takes no lock."""
        self._stop_asked = True

    def status(self) -> StationStatus:
        return StationStatus(
            name=self.config.name,
            state=self._health.state,
            heartbeat=self._heartbeat,
            counts=dict(self._publisher.counts),
            faults=self._health.faults,
            recipe=self.recipe.info,
            recipe_names={recipe.number: recipe.name for recipe in self.config.recipes},
            simulated=self.feed.simulated,
            missed_triggers=self._pipeline.missed_triggers,
            previous_recipe=self._recipes.previous_info,
            cameras=tuple(camera.label for camera in self.recipe.config.cameras),
            next_coil=self._publisher.next_coil,
            restarted=self._saved.restarted,
            part_zero_peer=self._saved.part_zero_peer,
        )

    def trigger(
        self,
        plc_part: int | None = None,
        *,
        refusal: str | None = None,
        waited_s: float = 0,
        serial: str | None = None,
        expected_text: str | None = None,
    ) -> bool:
        texts = LineTexts(serial or None, expected_text or "")
        return self._pipeline.trigger(plc_part, refusal or self.feed.trigger_refusal, waited_s, texts)

    def request_recipe(self, number: int, *, required: bool = False, by: Actor | None = None) -> Future[RecipeInfo]:
        return self._changes.follow(self._recipes.change_to(number, required=required), by)

    def request_previous_recipe(self, *, by: Actor | None = None) -> Future[RecipeInfo]:
        return self._changes.follow(self._recipes.change_back(), by)

    def pause(self, paused: bool, *, by: Actor | None = None) -> Future[RecipeInfo]:
        self._changes.record(by, "inspection", *(("running", "paused") if paused else ("paused", "running")))
        return self._recipes.pause(paused)

    def reload(self, load_config: Callable[[], Config], *, by: Actor | None = None) -> Future[RecipeInfo]:
        """Takes the recipes of a new config, and changes over to the one with the running recipe's number."""
        return self._changes.follow(self._recipes.reload(load_config), by)

    def raise_fault(self, fault: Fault) -> None:
        self._health.raise_fault(fault)

    def clear_fault(self, code: str) -> None:
        self._health.clear_fault(code)

    def reset_faults(self, *, by: Actor | None = None) -> None:
        self._changes.record(by, "latched faults", ", ".join(self._health.reset_latched()) or None, None)

    def save_part_zero_peer(self, peer: str) -> None:
        self._saved.save_part_zero_peer(peer)

    def set_encoder_count(self, count: int) -> None:
        self._pipeline.set_encoder_count(count)

    def start_coil(self, name: str, *, by: Actor | None = None) -> None:
        self._changes.record(by, "coil", self._publisher.coil_name, name)
        self._publisher.start_coil(name)

    def latest_frame(self, camera: str | None = None) -> Frame | None:
        latest = self.feed.latest.copy()
        frame = latest.get(camera, latest.get(None)) if camera else next(iter(latest.values()), None)
        return frame and replace(frame, picture=frame.picture and frame.picture.copy())

    def set_camera_output(self, line: str, active: bool) -> None:
        self.feed.set_output(line, active)

    def _start_listeners(self, listeners: Sequence[Listener], closing: ExitStack) -> None:
        for listener in reversed(listeners):
            listener.start(self)
            closing.callback(listener.close)

    def _line_listeners(self) -> list[Listener]:
        line = self.config.line
        if not self._recipes.drives_line:
            if line.has_outputs:
                message = "The line's outputs are off, because the frames do not come from a real camera."
                self.raise_fault(Fault("outputs_off", message, "To rehearse, set line.simulation.", stops_line=False))
            return []
        from edgeinspect.line.listeners import line_listeners

        self._publisher.line, self._publisher.latch_after = line, self.config.fail_safe.latch_after
        if line.gpio and line.gpio.encoder:
            self.set_encoder_count(0)
        return line_listeners(line)

    def _supervise(self) -> None:
        next_beat = 0.0
        while not (self._stop_asked or self.feed.crash):
            self._health.wake.clear()
            if (now := perf_counter()) >= next_beat:
                next_beat = now + _BEAT_S
                self._beat()
            self._pipeline.publish_due()
            self._publisher.announce(self.status)
            if self._pipeline.finished:
                return
            self._health.wake.wait(min(next_beat, self._pipeline.next_due()) - perf_counter())

    def _beat(self) -> None:
        stall_s = self.config.fail_safe.stall_s
        hung = self._health.hung_thread(stall_s) if self._recipes.from_camera else None
        if hung is None:
            self._heartbeat += 1
            self.clear_fault("hung")
        else:
            self.raise_fault(Fault("hung", f"The {hung} thread has hung for {stall_s:g} s.", "Restart the station."))
            self._pipeline.abandon(f"the {hung} thread has hung")

    def _shut_down(self) -> None:
        stall_s = self.config.fail_safe.stall_s
        self.feed.ask_to_stop()
        self._health.advance(None, "stopped")
        self._publisher.announce(self.status)
        self._recipes.wait_for_change()
        self.feed.stop(stall_s)
        self._pipeline.stop_collecting("the station stopped")
        self._pipeline.drain(stall_s, "the station stopped")
        counts = {verdict.value: count for verdict, count in self._publisher.counts.items()}
        self._health.report(Event("stop", "Stopped.", {"counts": counts}))
        self._publisher.announce(self.status)

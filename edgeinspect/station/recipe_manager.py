"""Loads a station's first recipe, opens its feed, and changes both between parts."""

import gc
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from edgeinspect.config.loading import Config
from edgeinspect.core.errors import ConfigError, EdgeInspectError
from edgeinspect.core.status import PAUSED, Event
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.station.feed import Feed
from edgeinspect.station.file_feed import FileFeed
from edgeinspect.station.health import Health
from edgeinspect.station.line_guard import check_fit_for_line, may_drive_line
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.recipe import Recipe, feed_settings
from edgeinspect.station.saved_state import RECIPE_NOT_CHOSEN, SavedState
from edgeinspect.station.self_test import self_test
from edgeinspect.system.restore_note import RestoreNote, read_note

_NEED_A_RESTART = ("name", "fail_safe", "line", "records", "energy", "page")
_MOST_WAITING = 8


@dataclass(eq=False)
class _Change:
    load: Callable[[], tuple[Config, Recipe]]
    is_reload: bool = False
    """The product stays the same, so the old recipe runs on while the new one loads."""
    required: int | None = None
    """The recipe for the product that the line has changed to."""
    outdated: bool = False
    """The line has asked for another product since, so this change does not count as its choice."""
    pause: bool | None = None
    """If this is set the recipe stays, and the cameras are released for set-up or taken back."""
    begun: bool = False
    holds_ready: bool = False
    outcome: Future[RecipeInfo] = field(default_factory=Future)


def load_first_recipe(config: Config, saved: SavedState, option: int | None) -> tuple[Recipe, bool]:
    """Returns the recipe to start with, and whether it has a self-test, which it passed. `option` is `--recipe`."""

    def tested(number: int) -> tuple[Recipe, bool]:
        with config.locating(number):
            recipe = Recipe(config.recipe(number))
            return recipe, self_test(recipe)

    numbers = [recipe.number for recipe in config.recipes]
    number = saved.recipe_to_start(
        numbers, config.start_recipe, option, _restore_note(config) if saved.is_kept else None
    )
    if number != config.start_recipe:
        try:
            return tested(number)
        except EdgeInspectError as error:  # The station must come up, so that another recipe can be chosen.
            saved.recipe_did_not_load(error)
    return tested(config.start_recipe)


class RecipeManager:
    """A recipe goes live only after its self-test. Changes are made one at a time, in the order asked."""

    def __init__(
        self,
        config: Config,
        paths: Sequence[Path],
        pipeline: Pipeline,
        health: Health,
        saved: SavedState,
        self_tested: bool,
    ) -> None:
        self._pipeline = pipeline
        self.config = config
        self.from_camera = not paths
        self._health = health
        self._saved = saved
        self._previous: Recipe | None = None
        self._lock = threading.RLock()
        self._changes: list[_Change] = []
        self._worker: threading.Thread | None = None
        recipe = pipeline.recipe
        with config.locating(recipe.info.number), ExitStack() as undo:
            self.feed = FileFeed(paths, recipe, pipeline, health) if paths else self._open_cameras(recipe)
            undo.callback(self.feed.close)
            self.drives_line = may_drive_line(config.line, simulated=self.feed.simulated)
            self._check_fit(recipe, self_tested, self.feed)
            saved.started(recipe.info)
            saved.flush()
            undo.pop_all()

    @property
    def recipe(self) -> Recipe:
        return self._pipeline.recipe

    @property
    def previous_info(self) -> RecipeInfo | None:
        return self._previous.info if self._previous else None

    def start(self) -> None:
        """Makes the station ready, unless a change was asked for while it started."""
        with self._lock:
            held = any(change.holds_ready for change in self._changes)
            self._health.advance("starting", "changing" if held else "running")
            self._start_worker()

    def change_to(self, number: int, *, required: bool = False) -> Future[RecipeInfo]:
        return self._enqueue(_Change(lambda: _load(self.config, number), required=number if required else None))

    def change_back(self) -> Future[RecipeInfo]:
        """Goes back to the previous recipe. It is still loaded, so this works even if its model was replaced."""

        def previous() -> tuple[Config, Recipe]:
            if self._previous is None:
                raise ConfigError("No other recipe has run since the station started.")
            return self.config, self._previous

        return self._enqueue(_Change(previous))

    def pause(self, paused: bool) -> Future[RecipeInfo]:
        return self._enqueue(_Change(lambda: (self.config, self.recipe), pause=paused))

    def reload(self, load_config: Callable[[], Config]) -> Future[RecipeInfo]:
        def reloaded() -> tuple[Config, Recipe]:
            config = load_config()
            if changed := [key for key in _NEED_A_RESTART if getattr(config, key) != getattr(self.config, key)]:
                raise ConfigError(f"Changes to {', '.join(changed)} need a restart, so nothing was reloaded.")
            return _load(config, self.recipe.info.number)

        with self._lock:
            # A reload that has not begun will read the file as it is now. One that has begun may have missed an edit.
            last = self._changes[-1] if self._changes else None
            if last and last.is_reload and not last.begun:
                last.load = reloaded
                return last.outcome
            return self._enqueue(_Change(reloaded, is_reload=True))

    def wait_for_change(self) -> None:
        if changer := self._worker:
            changer.join(self.config.fail_safe.stall_s)

    def report(self, kind: Literal["start", "recipe"], message: str) -> None:
        """Reports an event that carries the running recipe's settings."""
        info, settings = self.recipe.info, self.recipe.config
        details = {
            "recipe": info.number,
            "checksum": info.checksum,
            "model_sha256": info.model_sha256,
            "settings": settings.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        }
        self._health.report(Event(kind, message, details))

    def _enqueue(self, change: _Change) -> Future[RecipeInfo]:
        change.outcome.set_running_or_notify_cancel()
        with self._lock:
            if change.required is not None:
                self._saved.product_changed(change.required)
                for earlier in self._changes:
                    earlier.outdated = True
            if self._health.phase != "stopped" and len(self._changes) < _MOST_WAITING:
                self._changes.append(change)
                if not change.is_reload:
                    self._hold_ready(change)
                self._start_worker()
                return change.outcome
            cause = "the station has stopped" if self._health.phase == "stopped" else "too many changes are waiting"
            failure = EdgeInspectError(f"The recipe cannot change now: {cause}.")
            self._report_failure(change, failure)
        change.outcome.set_exception(failure)
        return change.outcome

    def _hold_ready(self, change: _Change) -> None:
        with self._lock:
            change.holds_ready = True
            self._health.advance("running", "changing")

    def _start_worker(self) -> None:
        if self._changes and self._worker is None and self._health.phase != "starting":
            changer = threading.Thread(target=self._make_changes, name="recipe", daemon=True)
            changer.start()
            self._worker = changer

    def _make_changes(self) -> None:
        while True:
            with self._lock:
                if not self._changes:
                    self._worker = None
                    return
                change = self._changes[0]
                change.begun = True
            self._make(change)

    def _make(self, change: _Change) -> None:
        failure, retired = None, self._previous and weakref.ref(self._previous)
        replaced = weakref.ref(self.recipe)
        try:
            if change.pause is None:
                self._change_over(change)
            else:
                self._set_paused(change.pause)
        except Exception as error:  # Whatever breaks, the old recipe stays loaded.
            failure = error if isinstance(error, EdgeInspectError) else EdgeInspectError(repr(error))
            self._report_failure(change, failure)
        if any(ref and ref() not in (None, self.recipe, self._previous) for ref in (retired, replaced)):
            # What existed at the start is frozen, so a model that lies in a reference cycle would never be freed.
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        info = self.recipe.info
        with self._lock:
            self._changes.remove(change)
            if not any(other.holds_ready for other in self._changes):
                self._health.advance("changing", "running")
        if failure:
            change.outcome.set_exception(failure)
        else:
            change.outcome.set_result(info)

    def _report_failure(self, change: _Change, failure: EdgeInspectError) -> None:
        outcome = f"Recipe {self.recipe.info.number} runs on."
        if change.required is not None:
            self._saved.change_failed(change.required, failure)
            outcome = "Ready stays low until a recipe is chosen."
        self._health.report(Event("recipe_failed", f"{outcome} {failure}"))

    def _set_paused(self, paused: bool) -> None:
        if not self.from_camera or self._health.phase == "stopped":
            raise EdgeInspectError("The station is not running on a camera.")
        if paused and PAUSED not in self._health.faults:
            self._pipeline.drain(self.config.fail_safe.stall_s, "the station was paused")
            self.feed.stop(self.config.fail_safe.stall_s)
            self._health.raise_fault(PAUSED)
            self.feed.close()
        elif not paused and PAUSED in self._health.faults:
            self.feed.start()
            self._health.clear_fault(PAUSED.code)

    def _change_over(self, change: _Change) -> None:
        if self._health.phase == "stopped":
            raise EdgeInspectError("The station stopped first.")
        with self._health.busy():
            config, recipe = change.load()
            self._refuse_if_withdrawn(change, recipe)
            self._health.note_progress()
            with config.locating(recipe.info.number):
                self_tested = self_test(recipe, self._health.note_progress)
                self._check_fit(recipe, self_tested, self.feed)
        old, goes_back = self.recipe, recipe is self._previous
        unchanged = (recipe.info, recipe.config, recipe.feed_settings) == (old.info, old.config, old.feed_settings)
        if change.is_reload and self._saved.is_kept:
            self._saved.reloaded(_restore_note(config), len(config.recipes))
        if not (change.is_reload and unchanged):
            with config.locating(recipe.info.number):
                self._go_live(change, recipe, self_tested)
        self.config = config
        went_back = goes_back and old.info.number == recipe.info.number and old.info.checksum != recipe.info.checksum
        with self._lock:
            chosen = not (change.is_reload or change.outdated)
            self._saved.went_live(recipe.info, chosen=chosen, withdrawn=old.info if went_back else None)
        with self._health.busy():
            self._saved.flush()
        message = f"Recipe {recipe.info.number} ({recipe.info.name}) is live."
        if config.records and recipe.config not in config.recipes:
            message += f" To keep it after a restart, set `as_run: {recipe.info.checksum[:8]}` in the config."
        self.report("recipe", message)

    def _refuse_if_withdrawn(self, change: _Change, recipe: Recipe) -> None:
        """Only going back again, or a choice made while the station asks for one, brings such a version back."""
        deliberate = recipe is self._previous or (
            not change.is_reload and any(fault.code == RECIPE_NOT_CHOSEN for fault in self._health.faults)
        )
        if recipe.info.checksum == self._saved.withdrawn and not deliberate:
            raise ConfigError(
                f"The config has the version of recipe {recipe.info.number} that was gone back from. Change it there."
            )

    def _go_live(self, change: _Change, recipe: Recipe, self_tested: bool) -> None:
        new_cameras = self.from_camera and recipe.feed_settings != self.recipe.feed_settings
        if not new_cameras:
            with self._health.busy():
                self.feed.warm_up(recipe)
        self._hold_ready(change)
        self._pipeline.drain(self.config.fail_safe.stall_s, "the recipe changed")
        if new_cameras:
            self._swap_cameras(recipe, self_tested)
        self.feed.set_recipe(recipe)
        # Loading the same recipe again, even from the archive's copy of its model, leaves the way back as it was.
        if replace(recipe.info, model="") != replace(self.recipe.info, model=""):
            self._previous = self.recipe
        self._pipeline.set_recipe(recipe)

    def _swap_cameras(self, recipe: Recipe, self_tested: bool) -> None:
        # The emulator, once on, hides every real camera from this process.
        if _names_the_emulator(recipe) != _names_the_emulator(self.recipe):
            raise ConfigError("Only one of the two recipes has emulator_images. Restart to switch the emulator.")
        if recipe.feed_settings != feed_settings(recipe.config):
            raise ConfigError(f"Recipe {recipe.info.number}'s feature file or empty belt has changed since it ran.")
        paused = PAUSED in self._health.faults
        with ExitStack() as undo:
            self.feed.stop(self.config.fail_safe.stall_s)
            self.feed.close()
            if not paused:
                undo.callback(self.feed.start)
            with self._health.busy():
                feed = self._open_cameras(recipe)
            undo.callback(feed.close)
            self._check_fit(recipe, self_tested, feed)
            undo.pop_all()
        self.feed = feed
        (feed.close if paused else feed.start)()

    def _open_cameras(self, recipe: Recipe) -> Feed:
        from edgeinspect.station.camera_feed import CameraFeed

        if not recipe.config.cameras:
            raise ConfigError(f"Recipe {recipe.info.number} names no camera.")
        return CameraFeed(recipe, self._pipeline, self._health, self.config.line)

    def _check_fit(self, recipe: Recipe, self_tested: bool, feed: Feed) -> None:
        if self.drives_line:
            check_fit_for_line(
                recipe.info, recipe.manifests, self.config.line, self_tested=self_tested, simulated=feed.simulated
            )


def _restore_note(config: Config) -> RestoreNote | None:
    return read_note(config.path) if config.path else None


def _names_the_emulator(recipe: Recipe) -> bool:
    return any(camera.emulator_images for camera in recipe.config.cameras)


def _load(config: Config, number: int) -> tuple[Config, Recipe]:
    with config.locating(number):
        return config, Recipe(config.recipe(number))

"""The recipe and the feed that a station runs, and how they change between parts."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from edgeinspect.config.loading import Config
from edgeinspect.errors import ConfigError, EdgeInspectError
from edgeinspect.station.feed import Feed
from edgeinspect.station.file_feed import FileFeed
from edgeinspect.station.health import Health
from edgeinspect.station.line_guard import check_fit_for_line, may_drive_line
from edgeinspect.station.pipeline import Pipeline
from edgeinspect.station.recipe import Recipe, feed_settings
from edgeinspect.station.self_test import self_test
from edgeinspect.status import Event
from edgeinspect.verdicts import RecipeInfo

_NEED_A_RESTART = ("name", "fail_safe", "line", "records", "energy", "page")


class Rig:
    """A recipe goes live only after its self-test. A change that fails leaves the old one running."""

    def __init__(
        self, config: Config, paths: Sequence[Path], health: Health, publish: Callable[[], None], max_parts: int | None
    ) -> None:
        self.config = config
        self.from_camera = not paths
        self._health = health
        self._previous: Recipe | None = None
        self._changer: threading.Thread | None = None
        if self.from_camera and not config.recipe().cameras:
            raise ConfigError("There is nothing to inspect. Give files or folders, or a camera: --camera basler0.")
        with config.locating(config.start_recipe), ExitStack() as undo:
            recipe = Recipe(config.recipe())
            self_tested = self_test(recipe)
            self.pipeline = Pipeline(recipe, health, publish, max_parts)
            self.feed = FileFeed(paths, recipe, self.pipeline, health) if paths else self._open_cameras(recipe)
            undo.callback(self.feed.close)
            self.drives_line = may_drive_line(config.line, simulated=self.feed.simulated)
            self._check_fit(recipe, self_tested, self.feed)
            undo.pop_all()

    @property
    def recipe(self) -> Recipe:
        return self.pipeline.recipe

    @property
    def previous_info(self) -> RecipeInfo | None:
        return self._previous and self._previous.info

    def change_to(self, number: int) -> Future[RecipeInfo]:
        return self._change(lambda: _load(self.config, number))

    def change_back(self) -> Future[RecipeInfo]:
        """The earlier recipe stays loaded, so this works even if its model was replaced."""

        def previous() -> tuple[Config, Recipe]:
            if self._previous is None:
                raise ConfigError("No other recipe has run since the station started.")
            return self.config, self._previous

        return self._change(previous)

    def reload(self, load_config: Callable[[], Config]) -> Future[RecipeInfo]:
        def reloaded() -> tuple[Config, Recipe]:
            config = load_config()
            if changed := [key for key in _NEED_A_RESTART if getattr(config, key) != getattr(self.config, key)]:
                raise ConfigError(f"Changes to {', '.join(changed)} need a restart, so nothing was reloaded.")
            return _load(config, self.recipe.info.number)

        return self._change(reloaded)

    def wait_for_change(self) -> None:
        if self._changer:
            self._changer.join(self.config.fail_safe.stall_s)

    def report(self, kind: Literal["start", "recipe"], message: str) -> None:
        """An event that carries the running recipe's settings."""
        info, settings = self.recipe.info, self.recipe.config
        details = {
            "recipe": info.number,
            "checksum": info.checksum,
            "model_sha256": info.model_sha256,
            "settings": settings.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        }
        self._health.report(Event(kind, message, details))

    def _change(self, load: Callable[[], tuple[Config, Recipe]]) -> Future[RecipeInfo]:
        outcome: Future[RecipeInfo] = Future()
        outcome.set_running_or_notify_cancel()
        if self._health.advance("running", "changing"):
            changer = threading.Thread(target=self._change_over, args=(load, outcome), name="recipe", daemon=True)
            changer.start()
            self._changer = changer
        else:
            outcome.set_exception(EdgeInspectError(f"The recipe cannot change now: {self._health.refusal}."))
        return outcome

    def _change_over(self, load: Callable[[], tuple[Config, Recipe]], outcome: Future[RecipeInfo]) -> None:
        try:
            config, recipe = load()
            with config.locating(recipe.info.number):
                self._go_live(recipe)
        except Exception as error:  # Whatever breaks, the old recipe runs on.
            failure = error if isinstance(error, EdgeInspectError) else EdgeInspectError(repr(error))
            self._health.report(Event("recipe_failed", f"Recipe {self.recipe.info.number} runs on. {failure}"))
            self._health.advance("changing", "running")
            outcome.set_exception(failure)
        else:
            self.config = config
            message = f"Recipe {recipe.info.number} ({recipe.info.name}) is live."
            if config.records and recipe.config not in config.recipes:
                message += f" To keep it after a restart, set `as_run: {recipe.info.checksum[:8]}` in the config."
            self.report("recipe", message)
            self._health.advance("changing", "running")
            outcome.set_result(recipe.info)

    def _go_live(self, recipe: Recipe) -> None:
        self_tested = self_test(recipe)
        self._check_fit(recipe, self_tested, self.feed)
        self.pipeline.drain(self.config.fail_safe.stall_s, "the recipe changed")
        if self.from_camera and recipe.feed_settings != self.recipe.feed_settings:
            self._swap_cameras(recipe, self_tested)
        else:
            self.feed.warm_up(recipe)
        if recipe.info != self.recipe.info:  # Loading the same recipe again leaves the way back as it was.
            self._previous = self.recipe
        self.pipeline.recipe = recipe

    def _swap_cameras(self, recipe: Recipe, self_tested: bool) -> None:
        # The emulator, once on, hides every real camera from this process.
        if _names_the_emulator(recipe) != _names_the_emulator(self.recipe):
            raise ConfigError("Only one of the two recipes has emulator_images. Restart to switch the emulator.")
        if recipe.feed_settings != feed_settings(recipe.config):
            raise ConfigError(f"Recipe {recipe.info.number}'s feature file or empty belt has changed since it ran.")
        with ExitStack() as undo:
            self.feed.stop(self.config.fail_safe.stall_s)
            self.feed.close()
            undo.callback(self.feed.start)
            feed = self._open_cameras(recipe)
            undo.callback(feed.close)
            self._check_fit(recipe, self_tested, feed)
            undo.pop_all()
        self.feed = feed
        feed.start()

    def _open_cameras(self, recipe: Recipe) -> Feed:
        from edgeinspect.station.camera_feed import CameraFeed

        if not recipe.config.cameras:
            raise ConfigError(f"Recipe {recipe.info.number} names no camera.")
        return CameraFeed(recipe, self.pipeline, self._health, self.config.line)

    def _check_fit(self, recipe: Recipe, self_tested: bool, feed: Feed) -> None:
        if self.drives_line:
            check_fit_for_line(recipe.info, self.config.line, self_tested=self_tested, simulated=feed.simulated)


def _names_the_emulator(recipe: Recipe) -> bool:
    return any(camera.emulator_images for camera in recipe.config.cameras)


def _load(config: Config, number: int) -> tuple[Config, Recipe]:
    with config.locating(number):
        return config, Recipe(config.recipe(number))

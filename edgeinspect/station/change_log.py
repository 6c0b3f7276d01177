"""Reports who asked a running station for a change, with the old and new value."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from edgeinspect.config.loading import Config
from edgeinspect.core.changes import Actor, change_event, differences
from edgeinspect.core.status import Event
from edgeinspect.core.verdicts import RecipeInfo


class ChangeLog:
    def __init__(self, recipe: RecipeInfo, config: Callable[[], Config], report: Callable[[Event], None]) -> None:
        self._recipe, self._config, self._current_config, self._report = recipe, config(), config, report

    def record(self, by: Actor | None, what: str, old: Any, new: Any) -> None:
        """Without `by`, it is the station's own program that asks, and nothing is recorded."""
        if by and old != new:
            self._report(change_event(by, what, old, new))

    def follow(self, change: Future[RecipeInfo], by: Actor | None) -> Future[RecipeInfo]:
        """Records a change-over or reload once it is done. They end one at a time, in order."""
        change.add_done_callback(partial(self._done, by))
        return change

    def _done(self, by: Actor | None, change: Future[RecipeInfo]) -> None:
        if change.exception():
            return
        old_recipe, old_config = self._recipe, self._config
        self._recipe, self._config = change.result(), self._current_config()
        if by and by.origin != "page":  # The page records its edits itself, as they are typed.
            old, new = _settings(old_config), _settings(self._config)
            for number in old | new:
                self.record(by, f"recipe {number}", *differences(old.get(number, {}), new.get(number, {})))
        self.record(by, "running recipe", _named(old_recipe), _named(self._recipe))


def _settings(config: Config) -> dict[int, dict[str, Any]]:
    return {each.number: each.model_dump(mode="json", by_alias=True, exclude_defaults=True) for each in config.recipes}


def _named(recipe: RecipeInfo) -> str:
    return f"{recipe.number}, {recipe.name} ({recipe.checksum[:8]})"

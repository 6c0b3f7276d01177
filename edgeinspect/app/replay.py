"""Judges stored parts again with a new model or new rules."""

from collections.abc import Callable
from pathlib import Path

from edgeinspect.app.progress import Progress, step_counter
from edgeinspect.config.loading import Config
from edgeinspect.core.errors import DataError
from edgeinspect.core.verdicts import RecipeInfo
from edgeinspect.evaluation.acceptance.replay import Replay, ReplayCounts, ReplayedPart
from edgeinspect.records.query import Query
from edgeinspect.records.reading import Records
from edgeinspect.station.recipe import Recipe
from edgeinspect.station.self_test import self_test


def replay_records(
    config: Config,
    folder: Path,
    query: Query,
    on_flip: Callable[[ReplayedPart], object],
    progress: Progress | None = None,
) -> tuple[RecipeInfo, ReplayCounts]:
    """Runs the matching parts through the config's starting recipe. `on_flip` receives each whose verdict changes."""
    with Records(folder) as records:
        if not (count := sum(records.counts(query).values())):
            raise DataError(f"No part of recipe {query.recipe} in {folder} matches. For another's: --stored-recipe.")
        with config.locating():
            recipe = Recipe(config.recipe())
            self_test(recipe)
        replay = Replay(recipe, records)
        for part in replay.run(records.find(query), step_counter(progress, count)):
            if part.flipped:
                on_flip(part)
    return recipe.info, replay.tally

"""Proves that a recipe still tells good from bad before it judges a part."""

from collections.abc import Callable

from edgeinspect.errors import ModelError, SettingError
from edgeinspect.sources.files import group_files, list_files
from edgeinspect.station.recipe import Recipe
from edgeinspect.verdicts import Verdict

_RIGHT_VERDICTS = {"good": (Verdict.ACCEPT,), "bad": (Verdict.REWORK, Verdict.SCRAP)}


def self_test(recipe: Recipe, progress: Callable[[], None] = lambda: None) -> bool:
    """Warms the model up, and runs its own samples and the golden set. Returns whether any of them can fail it."""
    has_samples = recipe.detector.self_test()
    config = recipe.config
    for kind, right in _RIGHT_VERDICTS.items():
        for index, path in enumerate(getattr(config.self_test, kind)):
            parts = list(group_files(list_files([path]), config.files)) if path.exists() else []
            if not parts:
                raise SettingError(("self_test", kind, index), f"there is no picture at {path}")
            for files in parts:
                progress()
                decision = recipe.judge_files(files)[1]
                if decision.verdict not in right:
                    raise ModelError(
                        f"Recipe {config.number} ({config.name}) fails its self-test: the known-{kind} {files[0]} is "
                        f"judged {decision.verdict} ({decision.reason}). Check the model, thresholds and rules."
                    )
    return has_samples or bool(config.self_test.bad)

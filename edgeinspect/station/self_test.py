"""Proves that a recipe still tells good from bad before it judges a part."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from edgeinspect.core.errors import ModelError, SettingError
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.sources.files import group_files, list_files
from edgeinspect.station.recipe import Recipe

_RIGHT_VERDICTS = {"good": (Verdict.ACCEPT,), "bad": (Verdict.REWORK, Verdict.SCRAP)}


def self_test(recipe: Recipe, progress: Callable[[], None] = lambda: None) -> bool:
    """Runs each tool's own test and the golden set. Returns False if a broken tool could pass them all."""
    untested = [tool for tool in recipe.tools if not tool.self_test()]
    views = _judge_golden_set(recipe, {}, progress)
    # A known-bad part that another tool rejects says nothing about this one.
    return all(recipe.config.self_test.bad and tool.is_proven_by(views) for tool in untested)


def check_pixel_formats(recipe: Recipe, formats: Mapping[str, PixelFormat], progress: Callable[[], None]) -> None:
    """Raises unless the recipe still works in the formats that its cameras really send. `formats` is by camera."""
    for camera, pixel_format in formats.items():
        for tool in recipe.tools:
            tool.check_pixel_format(camera, pixel_format)
    _judge_golden_set(recipe, formats, progress)


def _judge_golden_set(recipe: Recipe, formats: Mapping[str, PixelFormat], progress: Callable[[], None]) -> list[View]:
    """Raises unless each known part gets its verdict. Returns their views, without the pictures."""
    config = recipe.config
    seen: list[View] = []
    names = " and ".join(sorted({pixel_format.name for pixel_format in formats.values()}))
    remedy = (
        f"That is in {names}: check the camera's pixel_format." if formats else "Check the model, thresholds and rules."
    )
    for kind, right in _RIGHT_VERDICTS.items():
        for index, path in enumerate(getattr(config.self_test, kind)):
            parts = list(group_files(list_files([path]), config.files)) if path.exists() else []
            if not parts:
                raise SettingError(("self_test", kind, index), f"there is no picture at {path}")
            for files in parts:
                progress()
                views, decision = recipe.judge_files(files, formats)
                seen += [replace(view, picture=None) for view in views]
                if decision.verdict not in right:
                    raise ModelError(
                        f"Recipe {config.number} ({config.name}) fails its self-test: the known-{kind} {files[0]} is "
                        f"judged {decision.verdict} ({decision.reason}). {remedy}"
                    )
    return seen

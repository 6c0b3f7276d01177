"""Turns a part's result into the one that the PLC is shown."""

from collections.abc import Sequence
from typing import Any

from edgeinspect.core.verdicts import PartResult, RecipeInfo, Verdict
from edgeinspect.line.plc.signals import MAX_NUMBERS, MAX_TEXTS, UINT32, VERDICT_CODES, Result


def plc_result(result: PartResult) -> Result:
    recipe, values = result.recipe, result.values
    numbers = [values[info.name] for info in recipe.values if not info.is_text]
    texts = [values[info.name] or "" for info in recipe.values if info.is_text]
    return Result(
        result_part_number=result.plc_part or 0,
        verdict=VERDICT_CODES[result.verdict],
        route=_number_in(recipe.routes, result.route),
        result_recipe=recipe.number,
        result_checksum=short_checksum(recipe),
        result_station_part=result.part % UINT32,
        values=_filled(numbers, MAX_NUMBERS, 0.0),
        texts=_filled(texts, MAX_TEXTS, ""),
        **_defect_signals(result),
    )


def invalidated(result: Result) -> Result:
    """Returns the result as uninspected and with no findings, since they may belong to another part."""
    return Result(
        result_part_number=result.result_part_number,
        verdict=VERDICT_CODES[Verdict.UNINSPECTED],
        result_recipe=result.result_recipe,
        result_checksum=result.result_checksum,
        result_station_part=result.result_station_part,
        values=(None,) * MAX_NUMBERS,
    )


def values_left_out(recipe: RecipeInfo) -> list[str]:
    """Returns the names of the recipe's values for which the result has no room."""
    numbers = [info.name for info in recipe.values if not info.is_text]
    texts = [info.name for info in recipe.values if info.is_text]
    return numbers[MAX_NUMBERS:] + texts[MAX_TEXTS:]


def short_checksum(recipe: RecipeInfo) -> int:
    return int(recipe.checksum[:8], 16)


def _defect_signals(result: PartResult) -> dict[str, Any]:
    """The place and size are in millimetres, or in pixels where there is no scale."""
    defect = result.worst_defect
    if defect is None:
        return {}
    left, top, right, bottom = defect.xyxy
    width, length = sorted((right - left, bottom - top))
    scaled = defect.length_mm is not None
    return {
        "defect_class": _number_in(result.recipe.classes, defect.label),
        "defect_view": defect.view + 1,
        "defect_x": defect.x_mm if scaled else (left + right) / 2,
        "defect_y": defect.y_mm if scaled else (top + bottom) / 2,
        "defect_length": defect.length_mm if scaled else length,
        "defect_width": defect.width_mm if scaled else width,
    }


def _number_in(names: Sequence[str], name: str | None) -> int:
    return names.index(name) + 1 if name in names else 0


def _filled(values: list[Any], count: int, filler: Any) -> tuple[Any, ...]:
    return (*values, *[filler] * count)[:count]

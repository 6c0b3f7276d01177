"""Translates between the shapes that a user draws and a recipe's keys. Keys that no shape stands for are kept."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT

Kind = Literal["region", "ignore", "zone", "locate", "diameter", "width", "brightness", "code"]
MOST_SHAPES = 32

_LIMIT_KEYS = {"diameter": ("min_mm", "max_mm"), "width": ("min_mm", "max_mm"), "brightness": ("min", "max")}
_KEYS = ("region", "zones", "rules", "locate", "measures", "codes")


@dataclass(frozen=True)
class Shape:
    kind: Kind
    name: str
    """An ignored area has its place in the list for a name, and the region has none."""
    points: tuple[tuple[float, float], ...]
    limits: tuple[float | None, float | None] = (None, None)


def shapes_of(recipe: RecipeConfig) -> list[Shape]:
    shapes = []
    if region := recipe.region:
        if region.crop:
            left, top, right, bottom = region.crop
            shapes.append(Shape("region", "", ((left, top), (right, top), (right, bottom), (left, bottom))))
        shapes += [Shape("ignore", str(number), mask) for number, mask in enumerate(region.masks, 1)]
    zones = recipe.zones
    if recipe.locate and recipe.locate.zone:
        shapes.append(Shape("locate", recipe.locate.zone, zones[recipe.locate.zone]))
    shapes += [Shape("zone", rule.name, zones[rule.zone]) for rule in recipe.rules if rule.zone]
    for measure in recipe.measures:
        if measure.zone and measure.kind in _LIMIT_KEYS:
            shapes.append(Shape(measure.kind, measure.name, zones[measure.zone], measure.limits))  # type: ignore[arg-type]
    return shapes + [Shape("code", code.name, zones[code.zone]) for code in recipe.codes if code.zone]


def polygon_of(outline: Sequence[tuple[float, float]], size: tuple[int, int]) -> list[list[int]]:
    """Returns the corners in pixels of a loop that was drawn in fractions, without any crossing where it closes."""
    filled = cv2.fillPoly(np.zeros(size[::-1], np.uint8), [np.multiply(outline, size).astype(np.int32)], (1,))
    contours = cv2.findContours(
        cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((5, 5))), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]
    if not contours:
        raise ConfigError("This loop encloses next to nothing. Draw it again.")
    return cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1.5, closed=True)[:, 0].tolist()


def with_shape(
    values: dict[str, Any], kind: Kind, name: str, place: list[Any], master: Path | None = None
) -> dict[str, Any]:
    """Returns the keys that change when a box or polygon is added. A second region or `locate` replaces the first."""
    keys = _editable(values)
    if kind == "region":
        keys["region"]["crop"] = place
    elif kind == "ignore":
        keys["region"]["masks"] = [*keys["region"].get("masks", ()), place]
    else:
        if kind == "locate":
            _drop_zone_if_unused(keys, keys["locate"].pop("zone", None))
            keys["locate"] |= {"picture": master, "zone": name}
        if name in keys["zones"]:
            raise ConfigError(f"There is already a shape named '{name}'. Choose another name.")
        keys["zones"][name] = place
        if kind == "zone":
            keys["rules"].append({"name": name, "class": UNNAMED_DEFECT, "zone": name})
        elif kind == "code":
            keys["codes"].append({"name": name, "zone": name})
        elif kind != "locate":
            keys["measures"].append({"name": name, "kind": kind, "zone": name})
    return _changed(values, keys)


def without_shape(values: dict[str, Any], kind: Kind, name: str) -> dict[str, Any]:
    keys = _editable(values)
    if kind == "region":
        keys["region"].pop("crop", None)
    elif kind == "ignore":
        masks = [mask for number, mask in enumerate(keys["region"].pop("masks", ()), 1) if str(number) != name]
        keys["region"] |= {"masks": masks} if masks else {}
    elif kind == "locate":
        _drop_zone_if_unused(keys, keys["locate"].pop("zone", None))
        keys["locate"] = {}
    else:
        entries = keys[{"zone": "rules", "code": "codes"}.get(kind, "measures")]
        entries.remove(entry := _named(entries, name))
        _drop_zone_if_unused(keys, entry.get("zone"))
    return _changed(values, keys)


def with_limits(values: dict[str, Any], name: str, limits: tuple[float | None, float | None]) -> dict[str, Any]:
    keys = _editable(values)
    measure = _named(keys["measures"], name)
    for key, limit in zip(_LIMIT_KEYS.get(measure["kind"], ()), limits, strict=False):
        measure.pop(key, None)
        measure |= {} if limit is None else {key: limit}
    return _changed(values, keys)


def _editable(values: dict[str, Any]) -> dict[str, Any]:
    keys = {key: deepcopy(values.get(key)) for key in _KEYS}
    kinds = {key: dict if key in ("region", "zones", "locate") else list for key in _KEYS}
    return {key: value if isinstance(value, kinds[key]) else kinds[key]() for key, value in keys.items()}


def _changed(values: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    before = _editable(values)
    return {key: value or None for key, value in keys.items() if value != before[key]}


def _named(entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    if found := next((entry for entry in entries if str(entry["name"]) == name), None):
        return found
    raise ConfigError(f"There is no shape named '{name}' any more.")


def _drop_zone_if_unused(keys: dict[str, Any], zone: str | None) -> None:
    users = [keys["locate"], *keys["rules"], *keys["measures"], *keys["codes"]]
    named = (user.get(key) for user in users for key in ("zone", "outside_zone", "circles", "edges"))
    if not any(zone in (value if isinstance(value, list) else [value]) for value in named):
        keys["zones"].pop(zone, None)

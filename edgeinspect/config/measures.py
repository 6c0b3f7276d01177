"""Describes what a recipe measures, and the tolerances."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, model_validator

from edgeinspect.config.regions import Polygon
from edgeinspect.config.section import OneOrMore, Positive, Section, mistake_at
from edgeinspect.core.errors import did_you_mean

_Level = Annotated[float, Field(ge=0, le=255)]

_ZONE_SIDES = (8, 16_000)
_UNITS = {"diameter": "mm", "width": "mm", "distance": "mm", "angle": "deg", "brightness": "", "colour": ""}
_LIMIT_KEYS = {"mm": ("min_mm", "max_mm"), "deg": ("min_deg", "max_deg"), "": ("min", "max")}
_OWN_KEYS = {
    "diameter": ("zone", "pick", "min_contrast"),
    "width": ("zone", "min_contrast"),
    "distance": ("circles", "edges", "pick", "min_contrast"),
    "angle": ("edges", "min_contrast"),
    "brightness": ("zone", "channel"),
    "colour": ("zone", "rgb"),
}


class ValueConfig(Section):
    """Measures and codes have these keys in common."""

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
    zone: str | None = None
    camera: str | None = None
    """By default it applies to every camera."""
    verdict: Literal["scrap", "rework"] = "scrap"
    """This is for a part whose value is wrong. A part whose value cannot be had is uninspected."""
    route: str | None = None

    @property
    def zone_keys(self) -> list[tuple[str, str]]:
        """Lists each zone that it uses, after the key that names it."""
        return [] if self.zone is None else [("zone", self.zone)]

    def applies_to(self, camera: str | None) -> bool:
        """A file from no known camera is held to every camera's checks."""
        return self.camera is None or camera in (None, self.camera)

    def problem_among(
        self, names: Collection[str], zones: Mapping[str, Polygon], cameras: Collection[str], routes: Collection[str]
    ) -> tuple[str, str] | None:
        """Returns the key that does not fit the rest of the recipe, and why. `names` are those of earlier values."""
        if self.name in names:
            return "name", f"two measures or codes are named '{self.name}'"
        if self.camera is not None and self.camera not in cameras:
            hint = did_you_mean(self.camera, cameras) if cameras else "Name it under `cameras`."
            return "camera", f"there is no camera '{self.camera}'. {hint}"
        if self.route and routes and self.route not in routes:
            return "route", f"'{self.route}' is not in `routes`. {did_you_mean(self.route, routes)}"
        for key, zone in self.zone_keys:
            if zone not in zones:
                hint = did_you_mean(zone, zones) if zones else "Define it under `zones`."
                return key, f"there is no zone '{zone}'. {hint}"
            least, most = _ZONE_SIDES
            if not all(least <= max(places) - min(places) <= most for places in zip(*zones[zone], strict=True)):
                return key, f"the zone '{zone}' must be {least} to {most} pixels wide and high"
            if len(zones[zone]) != 4 and self._holds_straight_edges(key):
                return key, f"a zone for straight edges has four corners, and '{zone}' has {len(zones[zone])}"
        return None

    def _holds_straight_edges(self, key: str) -> bool:
        return False

    @model_validator(mode="after")
    def _route_goes_with_rework(self) -> "ValueConfig":
        if (self.verdict == "rework") != (self.route is not None):
            raise mistake_at("route" if self.route else "verdict", "`verdict: rework` and a `route` go together")
        return self


class MeasureConfig(ValueConfig):
    kind: Literal["diameter", "width", "distance", "angle", "brightness", "colour"]
    circles: OneOrMore[str] = ()
    """Each of these zones holds a circle."""
    edges: OneOrMore[str] = ()
    """Each of these zones holds a straight edge."""
    pick: Literal["outer", "inner"] = "outer"
    """This chooses among several circles around one centre."""
    min_contrast: Positive = 10
    """This is the faintest edge that counts, in grey levels of 255."""
    channel: Literal["red", "green", "blue"] | None = None
    rgb: tuple[_Level, _Level, _Level] | None = None
    min_mm: float | None = None
    max_mm: Positive | None = None
    min_deg: Annotated[float, Field(ge=0, lt=180)] | None = None
    max_deg: Positive | None = None
    min: _Level | None = None
    max: Positive | None = None

    @property
    def unit(self) -> str:
        return _UNITS[self.kind]

    @property
    def limits(self) -> tuple[float | None, float | None]:
        low, high = _LIMIT_KEYS[self.unit]
        return getattr(self, low), getattr(self, high)

    @property
    def zone_keys(self) -> list[tuple[str, str]]:
        return super().zone_keys + [(key, zone) for key in ("circles", "edges") for zone in getattr(self, key)]

    def _holds_straight_edges(self, key: str) -> bool:
        return key == "edges" or self.kind == "width"

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> "MeasureConfig":
        own = (*_OWN_KEYS[self.kind], *_LIMIT_KEYS[self.unit])
        for key in self.model_dump(exclude_defaults=True):
            if key not in (*own, "name", "kind", "camera", "verdict", "route"):
                raise mistake_at(key, f"the kind '{self.kind}' does not take this. It takes {', '.join(own)}")
        zones = [zone for _, zone in self.zone_keys]
        if "zone" in own and not zones:
            raise mistake_at("zone", "name the zone to measure in")
        if "zone" not in own and not len(zones) == len(set(zones)) == 2:
            keys = " and ".join(f"`{key}`" for key in ("circles", "edges") if key in own)
            raise mistake_at("kind", f"name two different zones in all, under {keys}")
        if self.kind == "colour" and self.rgb is None:
            raise mistake_at("rgb", "give the right colour as [red, green, blue], each from 0 to 255")
        low, high = self.limits
        if low is not None and high is not None and low >= high:
            raise mistake_at(own[-1], f"this must be above {own[-2]}")
        return self

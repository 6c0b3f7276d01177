"""What makes a part bad."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from edgeinspect.config.regions import Polygon
from edgeinspect.config.scale import ScaleConfig
from edgeinspect.config.section import OneOrMore, Positive, Section, mistake_at
from edgeinspect.core.errors import did_you_mean
from edgeinspect.core.lazy_model import Fraction

MEASURES = ("length_mm", "width_mm", "area_mm2")


class RuleConfig(Section):
    """Applies when more than `allowed` defects meet all its conditions, or when a required count is not met."""

    name: str
    classes: OneOrMore[str] = Field((), alias="class")
    camera: str | None = None
    zone: str | None = None
    outside_zone: str | None = None
    min_score: Fraction | None = None
    min_length_mm: Positive | None = None
    max_length_mm: Positive | None = None
    min_width_mm: Positive | None = None
    max_width_mm: Positive | None = None
    min_area_mm2: Positive | None = None
    max_area_mm2: Positive | None = None
    touching: bool = False
    within_mm: Positive | None = None
    allowed: NonNegativeInt = 0
    allowed_area_mm2: Positive | None = None
    at_least: PositiveInt | None = None
    exactly: PositiveInt | None = None
    per: Literal["part", "view"] = "part"
    verdict: Literal["scrap", "rework", "accept"] = "scrap"
    route: str | None = None

    def limits(self, measure: str) -> tuple[float, float]:
        """The least size that counts, and the size from which it no longer does."""
        return getattr(self, f"min_{measure}") or 0.0, getattr(self, f"max_{measure}") or float("inf")

    @property
    def requires(self) -> int:
        """How many must be there. It is zero in a rule on defects."""
        return self.exactly or self.at_least or 0

    @property
    def millimetre_keys(self) -> list[str]:
        return [key for key, value in self if key.endswith(("_mm", "_mm2")) and value is not None]

    @model_validator(mode="after")
    def _consistent(self) -> "RuleConfig":
        if self.verdict == "rework" and self.route is None:
            raise mistake_at("verdict", "rework needs a `route`")
        if self.verdict != "rework" and self.route is not None:
            raise mistake_at("route", f"a route needs `verdict: rework`, and this rule's verdict is {self.verdict}")
        for measure in MEASURES:
            least, most = self.limits(measure)
            if least >= most:
                raise mistake_at(f"max_{measure}", f"no defect is at least {least:g} and also under {most:g}")
        if self.limits("width_mm")[0] >= self.limits("length_mm")[1]:
            raise mistake_at("min_width_mm", "the width is the shorter side, so it cannot reach max_length_mm")
        if self.zone is not None and self.zone == self.outside_zone:
            raise mistake_at("outside_zone", "`zone` and `outside_zone` name the same zone. Keep one")
        if self.within_mm is not None and not self.touching:
            raise mistake_at("within_mm", "this is the gap that counts as touching, so it needs `touching: true`")
        if self.allowed and self.allowed_area_mm2 is not None:
            raise mistake_at("allowed_area_mm2", "a rule allows a count or a total area. Write two rules")
        if self.requires:
            self._check_only_counts()
        if self.verdict == "accept" and set(self.model_dump(exclude_defaults=True)) != {"name", "classes", "verdict"}:
            raise mistake_at("verdict", "a rule that accepts names its harmless classes and nothing else")
        return self

    def _check_only_counts(self) -> None:
        if self.exactly and self.at_least:
            raise mistake_at("at_least", "give either `at_least` or `exactly`")
        if not self.classes:
            raise mistake_at("exactly" if self.exactly else "at_least", "say what must be there, with `class`")
        for key in (*self.millimetre_keys, "touching", "allowed"):
            if getattr(self, key):
                raise mistake_at(key, "a rule that requires a count takes no other limit. Write two rules")


class JudgingSettings(Section):
    """The keys of a recipe that turn detections into a verdict."""

    scale: ScaleConfig | None = None
    zones: dict[str, Polygon] = {}
    routes: OneOrMore[str] = ()
    """The mildest first."""
    rules: tuple[RuleConfig, ...] = ()

    @property
    def counted_classes(self) -> set[str]:
        """The classes that a good part must have, which are therefore no defects."""
        return {label for rule in self.rules if rule.requires for label in rule.classes}

    @property
    def route_names(self) -> tuple[str, ...]:
        return self.routes or tuple({rule.route for rule in self.rules if rule.route})

    @model_validator(mode="after")
    def _names_agree(self) -> "JudgingSettings":
        if len(set(self.routes)) < len(self.routes):
            raise mistake_at("routes", "a route is listed twice")
        for index, rule in enumerate(self.rules):
            if any(rule.name == earlier.name for earlier in self.rules[:index]):
                raise mistake_at(("rules", index, "name"), f"two rules are named '{rule.name}'")
            for key in ("zone", "outside_zone"):
                zone = getattr(rule, key)
                if zone is not None and zone not in self.zones:
                    hint = did_you_mean(zone, self.zones) if self.zones else "Define it under `zones`."
                    raise mistake_at(("rules", index, key), f"there is no zone '{zone}'. {hint}")
            if rule.route and self.routes and rule.route not in self.routes:
                hint = did_you_mean(rule.route, self.routes)
                raise mistake_at(("rules", index, "route"), f"'{rule.route}' is not in `routes`. {hint}")
            if rule.route and not self.routes and len(self.route_names) > 1:
                raise mistake_at(("rules", index, "route"), "with several routes, list them in `routes`, mildest first")
        return self

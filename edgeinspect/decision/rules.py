"""Applies one rule to the defects of a part."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgeinspect.config.regions import Polygon
from edgeinspect.config.rules import MEASURES, RuleConfig
from edgeinspect.core.findings import Pose, follow
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import largest_sizes, place_in_zone, share_inside, touches_another

_SLIVER = 1e-6
# Scores are float32, so one that equals its threshold can lie a hair below it.
_SCORE_ROUNDING = 1e-7


class Defect(NamedTuple):
    view: int
    camera: str | None
    label: str
    score: float
    xyxy: Sequence[float]
    sides_mm: Sequence[float]
    """Across and down. Zero without a scale."""
    outline: np.ndarray | None = None
    outline_mm: tuple[float, float, float] | None = None
    """The length, width and area of its outline, or on a strip of its whole course."""
    pose: Pose | None = None

    @property
    def sizes(self) -> tuple[float, float, float]:
        """Its length, width and area in millimetres, or for a plain box the most that they can be."""
        return self.outline_mm or largest_sizes(self.sides_mm)

    @property
    def least_length(self) -> float:
        return self.outline_mm[0] if self.outline_mm else max(self.sides_mm)

    def place_in(self, zone: Polygon) -> tuple[bool, bool]:
        """Whether some of it lies in the zone, and whether all of it does."""
        zone = follow(zone, self.pose)
        if self.outline is not None:
            return place_in_zone(self.outline, zone)
        share = share_inside(self.xyxy, zone)
        return share >= _SLIVER, share > 1 - _SLIVER


class Rule:
    def __init__(
        self,
        config: RuleConfig,
        min_scores: Mapping[str, float],
        zones: Mapping[str, Polygon],
        unless: Sequence["Rule"] = (),
    ) -> None:
        """`min_scores` has every class that it may mean. A defect that matches a rule in `unless` does not count."""
        self._unless = unless
        self.config = config
        self.min_scores = {
            label: min_scores[label] if config.min_score is None else config.min_score
            for label in config.classes or min_scores
        }
        self._limits = [config.limits(measure) for measure in MEASURES]
        self._minimums, self._maximums = zip(*self._limits, strict=True)
        self._measures = bool(config.millimetre_keys)
        self._inside = zones.get(config.zone or "")
        self._outside = zones.get(config.outside_zone or "")

    def matching(self, defects: Sequence[Defect]) -> list[Defect]:
        matching = [defect for defect in defects if defect.label in self.min_scores and self._matches(defect)]
        if self._unless:
            matching = [defect for defect in matching if not any(rule._matches(defect) for rule in self._unless)]
        return matching

    def breach(self, defects: Sequence[Defect]) -> str | None:
        """The rule's name and the measurements that break it, if it is broken."""
        matching = self.matching(defects)
        if not matching:
            return None
        if len(self.min_scores) > 1:
            matching = _once_each(matching)
        groups = [matching]
        if self.config.touching or self.config.per == "view":
            by_view: dict[int, list[Defect]] = {}
            for defect in matching:
                by_view.setdefault(defect.view, []).append(defect)
            groups = [self._touching(group) if self.config.touching else group for group in by_view.values()]
            if self.config.per == "part":
                groups = [[defect for group in groups for defect in group]]
        return next(filter(None, map(self._excess, groups)), None)

    @property
    def has_upper_limit(self) -> bool:
        return min(self._maximums) < math.inf

    @property
    def allows_none(self) -> bool:
        """True when one matching defect breaks this rule."""
        return not (self.config.allowed or self.config.allowed_area_mm2 or self.config.touching)

    def oversize(self, defects: Sequence[Defect], rules: Sequence["Rule"]) -> str | None:
        """Names a defect that is too large for this rule, and that none of `rules` takes over."""
        for defect in defects:
            sizes = defect.sizes
            over = [index for index, (_, most) in enumerate(self._limits) if sizes[index] >= most]
            if not (over and self._applies_to(defect) and self._reaches_minimums(sizes)):
                continue
            if not any(rule._takes_over(self, over, defect) for rule in rules):
                limit = f"max_{MEASURES[over[0]]} {self._limits[over[0]][1]:g}"
                return f"{self.config.name}: {self._described(defect)} is beyond {limit}, and no rule covers that size"
        return None

    def leaves_larger_defects(self, rules: Sequence["Rule"]) -> bool:
        """Returns False if a defect just beyond any of this rule's upper limits is sure to meet one of `rules`."""

        def continues(other: Rule, label: str, index: int) -> bool:
            return (
                other._looks_wherever(self, [label])
                and not other.config.touching
                and 0 < other._minimums[index] <= self._maximums[index] < other._maximums[index]
                and all(other._limits[i] == (0, math.inf) for i in range(len(MEASURES)) if i != index)
            )

        limited = [index for index, most in enumerate(self._maximums) if most < math.inf]
        return not all(any(continues(rule, label, i) for rule in rules) for label in self.min_scores for i in limited)

    def blind_spot(self, view: View) -> str | None:
        """A zone that lies outside the picture would let every defect pass."""
        zone = self._inside if self.config.camera is None or view.camera in (None, self.config.camera) else None
        if zone and view.size and not share_inside((0, 0, *view.size), follow(zone, view.pose)):
            return f"the zone '{self.config.zone}' lies outside this {view.size[0]}x{view.size[1]} picture"
        return None

    def covers(self, other: "Rule") -> bool:
        """Whether this rule is sure to be broken whenever `other` is."""
        mine, theirs = self.config, other.config
        return (
            self._looks_wherever(other, other.min_scores)
            and all(a[0] <= b[0] and a[1] >= b[1] for a, b in zip(self._limits, other._limits, strict=True))
            and (not mine.touching or (theirs.touching and (mine.within_mm or 0) >= (theirs.within_mm or 0)))
            and mine.allowed <= theirs.allowed
            and (mine.allowed_area_mm2 or 0) <= (theirs.allowed_area_mm2 or 0)
            and mine.per in ("part", theirs.per)
        )

    def _looks_wherever(self, other: "Rule", labels: Iterable[str]) -> bool:
        """Returns whether this rule looks at these classes in every place, and at every score, that `other` does."""
        mine, theirs = self.config, other.config
        return all(self.min_scores.get(label, 2) <= other.min_scores[label] for label in labels) and all(
            getattr(mine, key) in (None, getattr(theirs, key)) for key in ("camera", "zone", "outside_zone")
        )

    def _matches(self, defect: Defect) -> bool:
        """A box only bounds a defect's length, so the defect matches if any length within those bounds would."""
        if self._measures:
            sizes = defect.sizes
            if not (self._reaches_minimums(sizes) and self._is_under_maximums((defect.least_length, *sizes[1:]))):
                return False
        return self._applies_to(defect)

    def _reaches_minimums(self, sizes: Sequence[float]) -> bool:
        return all(map(operator.ge, sizes, self._minimums))

    def _is_under_maximums(self, sizes: Sequence[float]) -> bool:
        return all(map(operator.lt, sizes, self._maximums))

    def _takes_over(self, other: "Rule", over: Sequence[int], defect: Defect) -> bool:
        """Whether this rule judges a defect that is beyond the other's limits in the measures `over`.

        A laxer rule that is silent on those measures does not: it would pass a large defect where a small one fails.
        """
        mine, theirs, sizes = self.config, other.config, defect.sizes
        names_the_size = any(self._limits[index] != (0, math.inf) for index in over)
        as_strict = mine.allowed <= theirs.allowed and (mine.allowed_area_mm2 or 0) <= (theirs.allowed_area_mm2 or 0)
        return (
            (names_the_size or as_strict)
            and not mine.touching
            and self._reaches_minimums(sizes)
            and self._is_under_maximums(sizes)
            and self._applies_to(defect)
        )

    def _applies_to(self, defect: Defect) -> bool:
        """Whether the defect meets every condition but those on its size."""
        if defect.score < self.min_scores.get(defect.label, math.inf) - _SCORE_ROUNDING:
            return False
        # A file from no known camera is held to every camera's rules.
        if self.config.camera is not None and defect.camera not in (None, self.config.camera):
            return False
        # A defect across a zone's border is both in the zone and outside it.
        if self._inside and not defect.place_in(self._inside)[0]:
            return False
        return not (self._outside and defect.place_in(self._outside)[1])

    def _touching(self, defects: list[Defect]) -> list[Defect]:
        if len(defects) < 2:
            return []
        xyxy = np.array([defect.xyxy for defect in defects])
        gap_pixels: np.ndarray | float = 0.0
        if self.config.within_mm:
            sides_mm = np.maximum([defect.sides_mm for defect in defects], _SLIVER)
            gap_pixels = self.config.within_mm * (xyxy[:, 2:] - xyxy[:, :2]) / sides_mm
        return [defect for defect, touches in zip(defects, touches_another(xyxy, gap_pixels), strict=True) if touches]

    def _excess(self, defects: list[Defect]) -> str | None:
        config = self.config
        if config.allowed_area_mm2 is not None:
            total = sum(defect.sizes[2] for defect in defects)
            if total <= config.allowed_area_mm2:
                return None
            return f"{config.name}: {len(defects)} found, {total:.1f} mm2 in all, {config.allowed_area_mm2:g} allowed"
        if len(defects) <= config.allowed:
            return None
        reason = f"{config.name}: {len(defects)} found, {config.allowed} allowed"
        if self._measures:
            largest = max(defects, key=lambda defect: defect.sizes[2])
            reason += f" (largest {self._described(largest)})"
        return reason

    def _described(self, defect: Defect) -> str:
        """The defect's length and width, and a box's diagonal where only that reaches a limit."""
        longer, (diagonal, shorter, _) = defect.least_length, defect.sizes
        text = f"{defect.label} {longer:.1f} x {shorter:.1f} mm"
        if any(longer < limit <= diagonal for limit in self._limits[0]):
            text += f", {diagonal:.1f} mm corner to corner"
        return text


def _once_each(defects: list[Defect]) -> list[Defect]:
    """A box that passes the thresholds of several classes is still one defect."""
    labels: dict[tuple[float, ...], str] = {}
    return [one for one in defects if labels.setdefault((one.view, *one.xyxy), one.label) == one.label]

"""Gives a part its verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

from edgeinspect.config.regions import RegionConfig
from edgeinspect.config.rules import JudgingSettings, RuleConfig
from edgeinspect.core.errors import SettingError, did_you_mean
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.decision.counts import CountRule, distinct_things
from edgeinspect.decision.geometry import Scale, outline_sizes, scale_for
from edgeinspect.decision.reach import FieldOfView, Problem
from edgeinspect.decision.rules import Defect, Rule
from edgeinspect.decision.worst_defect import worst_defect

_Sources = frozenset[tuple[str | None, tuple[int, int] | None]]
"""The camera and the frame size of each view."""
# In float32, a threshold nearer to 1 than this is 1.
_HIGHEST_THRESHOLD = 1 - 1e-6


class Judge:
    """The severest outcome wins: scrap, then uninspected, then the routes from last to first, then accept."""

    def __init__(
        self,
        settings: JudgingSettings,
        min_scores: Mapping[str, float],
        scales: Mapping[str | None, Scale],
        regions: Mapping[str | None, RegionConfig | None] | None = None,
        *,
        endless: bool = False,
        class_regions: Mapping[str, RegionConfig] | None = None,
    ) -> None:
        """`min_scores` has every class of the model. `scales` and `regions` are by camera, with None for any other.

        On an `endless` strip, a defect can be larger than the picture. `class_regions` has the classes of the models
        that have a region of their own.
        """
        _check_classes(settings.rules, min_scores)
        self._routes = settings.route_names
        self._scales, self._regions, self._zones, self._endless = scales, regions or {}, settings.zones, endless
        self._class_regions = {label: (class_regions or {}).get(label) for label in min_scores}
        self._needs_scale = any(rule.millimetre_keys for rule in settings.rules)
        defect_scores = {label: score for label, score in min_scores.items() if label not in settings.counted_classes}
        written = [Rule(each, min_scores if each.classes else defect_scores, settings.zones) for each in settings.rules]
        if unused := [index for index, rule in enumerate(written) if not rule.min_scores]:
            problem = "every class of the model is counted, so none is a defect. Give this rule a `class`"
            raise SettingError(("rules", unused[0]), problem)
        self._check_each_can_decide(written)
        # A class that no rule names must not pass. A rule for all classes may still send it to rework.
        named = {label for rule in settings.rules for label in rule.classes}
        if written and len(min_scores) == 1:  # A rule can mean no other class.
            named = set(min_scores)
        catch_alls = [rule for rule in written if not rule.config.classes and rule.allows_none]
        implied = [
            Rule(RuleConfig(name=label, **{"class": label}), min_scores, {}, unless=catch_alls)  # type: ignore[arg-type]
            for label in min_scores
            if label not in named
        ]
        counting = [rule for rule in written if rule.config.requires]
        self._counts = [CountRule(rule.config, rule.min_scores, settings.zones) for rule in counting]
        active = [rule for rule in written + implied if rule.config.verdict != "accept" and rule not in counting]
        self._rules = sorted(active, key=self._severity, reverse=True)
        harmless = {label for rule in settings.rules if rule.verdict == "accept" for label in rule.classes}
        self._thing_classes = settings.counted_classes | harmless
        self._written = [rule for rule in written if rule in active]
        self._can_reject = self._written + counting
        self._limited = [rule for rule in written if rule.has_upper_limit]
        _check_thresholds(active + counting, settings.rules)
        self._check_each_can_fire(settings.rules)
        self._blind_spot = lru_cache(maxsize=64)(self._find_blind_spot)
        self.min_scores = {
            label: min([score, *(rule.min_scores.get(label, score) for rule in active + counting)])
            for label, score in min_scores.items()
        }
        """The lowest score of each class that any rule looks at."""
        no_class = any(not rule.classes for rule in settings.rules)
        changed = (
            any(rule.min_length_mm or rule.max_length_mm for rule in settings.rules)
            or any(rule.leaves_larger_defects(self._written) for rule in self._limited)
            or (no_class and not all(any(other.covers(rule) for other in catch_alls) for rule in implied))
        )
        self.rules_version = 2 if changed else 1
        """This is 1 if the first release gave the same detections the same verdict under these rules."""

    def decide(self, views: Sequence[View], fault: str | None = None, outcomes: Sequence[Decision] = ()) -> Decision:
        """`fault` is what went wrong with the whole part, such as a missing view. `outcomes` come from the tools."""
        unsure = (outcome.reason for outcome in outcomes if outcome.verdict is Verdict.UNINSPECTED)
        fault = fault or self._fault_in(views) or next(unsure, None)
        defects = self._defects(views)
        if self._counts and not fault:  # What is not seen in a spoilt picture may still be there.
            things = distinct_things(defects, self._thing_classes)
            outcomes = [*outcomes, *filter(None, (rule.breach(things, views) for rule in self._counts))]
        decision = self._severest(defects, fault, outcomes)
        if defects:
            return replace(decision, worst_defect=worst_defect(defects, self._rules, views, self._scales))
        return decision

    def _severest(self, defects: Sequence[Defect], fault: str | None, outcomes: Sequence[Decision]) -> Decision:
        rejects = self._breaches(defects) if defects else []
        rejects += [outcome for outcome in outcomes if outcome.verdict in (Verdict.SCRAP, Verdict.REWORK)]
        if scrap := [reject.reason for reject in rejects if reject.verdict is Verdict.SCRAP]:
            return Decision(Verdict.SCRAP, "; ".join(scrap + ([f"also, {fault}"] if fault else [])))
        if fault:
            return Decision(Verdict.UNINSPECTED, fault)
        if rejects:
            route = max((reject.route or "" for reject in rejects), key=self._routes.index)
            return Decision(Verdict.REWORK, "; ".join(each.reason for each in rejects if each.route == route), route)
        return Decision(Verdict.ACCEPT, f"{len(defects)} found, all within the rules" if defects else "no defect found")

    def _breaches(self, defects: Sequence[Defect]) -> list[Decision]:
        """The broken rules of the severest outcome, and any defects that are too large for every rule."""
        broken: list[Decision] = []
        for rule in self._rules:
            if broken and rule.config.route != broken[0].route:
                break
            if reason := rule.breach(defects):
                broken.append(Decision(Verdict(rule.config.verdict), reason, rule.config.route))
        if broken and broken[0].verdict is Verdict.SCRAP:
            return broken
        oversize = filter(None, (rule.oversize(defects, self._written) for rule in self._limited))
        return broken + [Decision(Verdict.SCRAP, reason) for reason in oversize]

    def _fault_in(self, views: Sequence[View]) -> str | None:
        for index, view in enumerate(views):
            fault = view.fault
            if fault is None and view.detections.capped:
                fault = "more detections than the limit, so some were left out"
            if fault is None and self._needs_scale and scale_for(self._scales, view.camera, view.size) is None:
                fault = "no scale fits this picture: its camera is unknown, or was calibrated at another frame size"
            if fault is None:
                fault = next(filter(None, (rule.blind_spot(view) for rule in self._rules)), None)
            if fault is not None:
                return (f"{_view_name(views, index)}: " if len(views) > 1 else "") + (fault or "unknown fault")
        if not views:
            return "no picture arrived"
        return self._blind_spot(frozenset((view.camera, view.size) for view in views))

    def _find_blind_spot(self, sources: _Sources) -> str | None:
        """What only the frames' sizes can tell: that nothing is seen, or that a rule cannot fire in any view."""
        regions = self._class_regions.values() or [None]
        if any(field.is_masked_out for source in sources for field in self._fields_of_view(*source, regions)):
            return "the masks hide next to all of the picture"
        problems = (self._why_it_cannot_fire(rule.config, sources) for rule in self._can_reject)
        return next((problem.text for problem in problems if problem), None)

    def _check_each_can_fire(self, rules: Sequence[RuleConfig]) -> None:
        cameras = [camera for camera in self._regions if camera is not None]
        sources = frozenset((camera, None) for camera in cameras or (None,))
        for index, rule in enumerate(rules):
            if problem := self._why_it_cannot_fire(rule, sources):
                raise SettingError(("rules", index, problem.key), f"this rule can never fire: {problem.text}")

    def _why_it_cannot_fire(self, rule: RuleConfig, sources: _Sources) -> Problem | None:
        regions = [self._class_regions[label] for label in rule.classes or self._class_regions]
        problems = [
            field.problem_with(rule, self._zones)
            for camera, size in sorted(sources, key=str)
            if rule.camera is None or camera in (None, rule.camera)
            for field in self._fields_of_view(camera, size, regions)
        ]
        return problems[0] if problems and all(problems) else None

    def _fields_of_view(
        self, camera: str | None, size: tuple[int, int] | None, own_regions: Iterable[RegionConfig | None]
    ) -> list[FieldOfView]:
        """Returns what models with these regions see. One that has none sees the camera's region."""
        region = self._regions.get(camera) or self._regions.get(None)
        scale = None if self._endless else scale_for(self._scales, camera, size)
        return [FieldOfView(own or region, scale, size) for own in dict.fromkeys(own_regions)]

    def _defects(self, views: Sequence[View]) -> list[Defect]:
        defects = []
        for index, view in enumerate(views):
            found = view.detections
            if not len(found):
                continue
            scale = scale_for(self._scales, view.camera, view.size) if self._needs_scale else None
            if self._needs_scale and scale is None:
                continue
            sides = scale.sides_mm(found.xyxy).tolist() if scale else [(0.0, 0.0)] * len(found)
            outlines = found.each_outline
            sizes = [
                outline_sizes(scale.points_mm(outline)) if scale and outline is not None else joined
                for outline, joined in zip_longest(outlines, view.joined_sizes)
            ]
            poses = [view.pose] * len(found)
            columns = found.labels, found.scores.tolist(), found.xyxy.tolist(), sides, outlines, sizes, poses
            defects += [Defect(index, view.camera, *row) for row in zip(*columns, strict=True)]
        return defects

    def _severity(self, rule: Rule) -> int:
        if rule.config.route is not None:
            return self._routes.index(rule.config.route)
        return len(self._routes) if rule.config.verdict == "scrap" else -1

    def _check_each_can_decide(self, rules: Sequence[Rule]) -> None:
        for index, rule in enumerate(rules):
            for other in rules:
                if self._severity(other) <= self._severity(rule) or rule.config.requires or other.config.requires:
                    continue
                outcome = other.config.route or other.config.verdict
                if rule.config.verdict == "accept" and set(rule.config.classes) & set(other.min_scores):
                    problem = f"this accepts a class that '{other.config.name}' sends to {outcome}. List its classes"
                    raise SettingError(("rules", index, "class"), problem)
                if other.covers(rule):
                    problem = f"this can never decide: '{other.config.name}' sends every such part to {outcome}"
                    raise SettingError(("rules", index), problem)


def _view_name(views: Sequence[View], index: int) -> str:
    """Names a view by its camera where there are several, since their frames arrive in any order."""
    cameras = [view.camera for view in views]
    camera = cameras[index]
    if camera is None or len(set(cameras)) == 1:
        return f"view {index + 1}"
    return f"{camera}, view {cameras[: index + 1].count(camera)}" if cameras.count(camera) > 1 else camera


def _check_classes(rules: Sequence[RuleConfig], known: Mapping[str, float]) -> None:
    for index, rule in enumerate(rules):
        for label in rule.classes:
            if label not in known:
                problem = f"the model has no class '{label}'. {did_you_mean(label, known)}"
                raise SettingError(("rules", index, "class"), problem)


def _check_thresholds(rules: Sequence[Rule], written: Sequence[RuleConfig]) -> None:
    for rule in rules:
        for label, score in rule.min_scores.items():
            if score > _HIGHEST_THRESHOLD:
                own = rule.config.min_score is not None
                path = ("rules", written.index(rule.config), "min_score") if own else ("min_score",)
                problem = f"with a threshold of 1, '{label}' is never found. Lower it, or give it `verdict: accept`"
                raise SettingError(path, problem)

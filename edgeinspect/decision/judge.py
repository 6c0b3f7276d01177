"""Gives a part its verdict."""

from collections.abc import Mapping, Sequence

from edgeinspect.config.rules import JudgingSettings, RuleConfig
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.rules import Defect, Rule
from edgeinspect.errors import SettingError, did_you_mean
from edgeinspect.verdicts import Decision, Verdict, View


class Judge:
    """The severest outcome wins: scrap, then uninspected, then the routes from last to first, then accept."""

    def __init__(
        self, settings: JudgingSettings, min_scores: Mapping[str, float], scales: Mapping[str | None, Scale]
    ) -> None:
        """`min_scores` has every class of the model. `scales` is by camera."""
        _check_classes(settings.rules, min_scores)
        self._routes = settings.route_names
        self._scales = scales
        self._needs_scale = any(rule.millimetre_keys for rule in settings.rules)
        written = [Rule(config, min_scores, settings.zones) for config in settings.rules]
        self._check_each_can_decide(written)
        # A class that the rules forgot must not pass.
        forgotten = [label for label in min_scores if all(label not in rule.min_scores for rule in written)]
        implied = [Rule(RuleConfig(name=label, **{"class": label}), min_scores, {}) for label in forgotten]  # type: ignore[arg-type]
        active = [rule for rule in written + implied if rule.config.verdict != "accept"]
        self._rules = sorted(active, key=self._severity, reverse=True)
        self.min_scores = {
            label: min([score, *(rule.min_scores.get(label, score) for rule in active)])
            for label, score in min_scores.items()
        }
        """The lowest score of each class that any rule looks at."""

    def decide(self, views: Sequence[View], fault: str | None = None) -> Decision:
        """`fault` is what went wrong with the part as a whole, such as a missing view."""
        fault = fault or self._fault_in(views)
        defects = self._defects(views)
        worst: RuleConfig | None = None
        reasons = []
        for rule in self._rules if defects else ():
            if worst and (rule.config.verdict, rule.config.route) != (worst.verdict, worst.route):
                break
            if reason := rule.breach(defects):
                worst = rule.config
                reasons.append(reason)
        if worst and worst.verdict == "scrap":
            return Decision(Verdict.SCRAP, "; ".join(reasons + ([f"also, {fault}"] if fault else [])))
        if fault:
            return Decision(Verdict.UNINSPECTED, fault)
        if worst:
            return Decision(Verdict.REWORK, "; ".join(reasons), worst.route)
        return Decision(Verdict.ACCEPT, f"{len(defects)} found, all within the rules" if defects else "no defect found")

    def _fault_in(self, views: Sequence[View]) -> str | None:
        for index, view in enumerate(views):
            fault = view.fault
            if fault is None and view.detections.capped:
                fault = "more detections than the limit, so some were left out"
            if fault is None and self._needs_scale and self._scale_of(view) is None:
                fault = "no scale fits this picture: its camera is unknown, or was calibrated at another frame size"
            if fault is None:
                fault = next(filter(None, (rule.blind_spot(view) for rule in self._rules)), None)
            if fault is not None:
                return (f"{_view_name(views, index)}: " if len(views) > 1 else "") + (fault or "unknown fault")
        return None if views else "no picture arrived"

    def _scale_of(self, view: View) -> Scale | None:
        scale = self._scales.get(view.camera) or self._scales.get(None)
        return scale if scale and scale.frame_size in (None, view.size) else None

    def _defects(self, views: Sequence[View]) -> list[Defect]:
        defects = []
        for index, view in enumerate(views):
            found = view.detections
            if not len(found):
                continue
            scale = self._scale_of(view) if self._needs_scale else None
            if self._needs_scale and scale is None:
                continue
            sides = scale.sides_mm(found.xyxy).tolist() if scale else [(0.0, 0.0)] * len(found)
            rows = zip(found.labels, found.scores.tolist(), found.xyxy.tolist(), sides, strict=True)
            defects += [Defect(index, view.camera, *row) for row in rows]
        return defects

    def _severity(self, rule: Rule) -> int:
        if rule.config.route is not None:
            return self._routes.index(rule.config.route)
        return len(self._routes) if rule.config.verdict == "scrap" else -1

    def _check_each_can_decide(self, rules: Sequence[Rule]) -> None:
        for index, rule in enumerate(rules):
            for other in rules:
                if self._severity(other) <= self._severity(rule):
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

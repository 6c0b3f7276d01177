"""Applies a rule that requires things to be there, such as four screws on a flange."""

from collections import Counter
from collections.abc import Mapping, Sequence

from edgeinspect.config.regions import Polygon
from edgeinspect.config.rules import RuleConfig
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.decision.rules import Defect, Rule


class CountRule:
    def __init__(self, config: RuleConfig, min_scores: Mapping[str, float], zones: Mapping[str, Polygon]) -> None:
        self._config, self._rule = config, Rule(config, min_scores, zones)

    def breach(self, found: Sequence[Defect], views: Sequence[View]) -> Decision | None:
        config = self._config
        candidates = [each for each in found if each.label in config.classes]
        counts = Counter(each.view for each in self._rule.matching([*map(_middle_of, candidates)]))
        seen = [
            index for index, view in enumerate(views) if config.camera is None or view.camera in (None, config.camera)
        ]
        for count in [counts[index] for index in seen] if config.per == "view" and seen else [counts.total()]:
            if count < config.requires or (config.exactly and count > config.exactly):
                wanted = f"{'exactly' if config.exactly else 'at least'} {config.requires} required"
                return Decision(Verdict(config.verdict), f"{config.name}: {count} found, {wanted}", config.route)
        return None


def _middle_of(thing: Defect) -> Defect:
    """A thing is in a zone if its middle is, or a neighbour that reaches over the border could stand in for it."""
    x, y = (thing.xyxy[0] + thing.xyxy[2]) / 2, (thing.xyxy[1] + thing.xyxy[3]) / 2
    return thing._replace(xyxy=(x - 0.01, y - 0.01, x + 0.01, y + 0.01), outline=None)

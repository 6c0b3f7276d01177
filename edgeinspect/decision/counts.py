"""Applies a rule that requires things to be there, such as four screws on a flange."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from edgeinspect.config.regions import Polygon
from edgeinspect.config.rules import RuleConfig
from edgeinspect.core.boxes import iou_matrix
from edgeinspect.core.verdicts import Decision, Verdict, View
from edgeinspect.decision.rules import Defect, Rule

_SAME_THING_IOU = 0.8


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


def distinct_things(found: Sequence[Defect], classes: Collection[str]) -> list[Defect]:
    """Returns the detections of these classes. A thing that was found as several counts only as the likeliest."""
    things = sorted((each for each in found if each.label in classes), key=lambda each: -each.score)
    if len({each.label for each in things}) < 2:
        return things
    boxes, views, labels = (np.array([getattr(each, key) for each in things]) for key in ("xyxy", "view", "label"))
    same = (iou_matrix(boxes, boxes) >= _SAME_THING_IOU) & (views[:, None] == views) & (labels[:, None] != labels)
    return [each for each, repeated in zip(things, np.tril(same).any(axis=1), strict=True) if not repeated]


def _middle_of(thing: Defect) -> Defect:
    """A thing is in a zone if its middle is, or a neighbour that reaches over the border could stand in for it."""
    x, y = (thing.xyxy[0] + thing.xyxy[2]) / 2, (thing.xyxy[1] + thing.xyxy[3]) / 2
    return thing._replace(xyxy=(x - 0.01, y - 0.01, x + 0.01, y + 0.01), outline=None)

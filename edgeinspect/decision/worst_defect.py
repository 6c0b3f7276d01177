"""Picks the one defect that stands for a part on the line and in the records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgeinspect.core.verdicts import View, WorstDefect
from edgeinspect.decision.geometry import Scale, outline_sizes, scale_for
from edgeinspect.decision.rules import Defect, Rule


def worst_defect(
    defects: Sequence[Defect], rules: Sequence[Rule], views: Sequence[View], scales: Mapping[str | None, Scale]
) -> WorstDefect | None:
    """Picks among the defects that break the severest rule or, if none is broken, those that any rule looks at.

    `rules` come severest first. Under a rule on size the worst is the largest, and otherwise it has the best score.
    """
    broken = next((rule for rule in rules if rule.breach(defects)), None)
    if broken:
        candidates = broken.matching(defects)
    else:
        candidates = [defect for defect in defects if any(defect.label in rule.min_scores for rule in rules)]
    if not candidates:
        return None
    by_size = broken is not None and bool(broken.config.millimetre_keys)
    worst = max(candidates, key=lambda defect: defect.sizes[2] if by_size else defect.score)
    return _described(worst, scale_for(scales, worst.camera, views[worst.view].size))


def _described(defect: Defect, scale: Scale | None) -> WorstDefect:
    in_pixels = WorstDefect(defect.label, round(defect.score, 4), defect.view, tuple(round(x, 1) for x in defect.xyxy))
    if scale is None:
        return in_pixels
    box = np.array([defect.xyxy])
    if defect.outline_mm:
        length, width, _ = defect.outline_mm
    elif defect.outline is not None:
        length, width, _ = outline_sizes(scale.points_mm(defect.outline))
    else:
        width, length = sorted(scale.sides_mm(box)[0])
    middle = scale.points_mm((box[:, :2] + box[:, 2:]) / 2)[0]
    length, width, x, y = (round(float(mm), 3) for mm in (length, width, *middle))
    return replace(in_pixels, length_mm=length, width_mm=width, x_mm=x, y_mm=y)

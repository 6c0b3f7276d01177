"""Finds the rules that can never fire on what the network sees, and so would pass every part."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgeinspect.config.regions import LEAST_SIDE, Polygon, RegionConfig
from edgeinspect.config.rules import MEASURES, RuleConfig
from edgeinspect.decision.geometry import Scale, largest_sizes, share_inside

_MOST_CELLS = 1024
"""Shapes are compared on a grid of at most this many cells a side."""


class Problem(NamedTuple):
    key: str
    text: str


class FieldOfView:
    """What the network sees of one camera's frames: the crop, less the masks."""

    def __init__(self, region: RegionConfig | None, scale: Scale | None, size: tuple[int, int] | None) -> None:
        """`size` is None until a frame tells. Without a `scale`, sizes are not checked."""
        crop = region.crop if region else None
        self._window = crop or (size and (0, 0, *size))
        self._name = f"the crop {list(crop)}" if crop else f"this {size[0]}x{size[1]} picture" if size else ""
        self._masks = region.masks if region else ()
        self._scale = scale

    @property
    def is_masked_out(self) -> bool:
        """True when the masks leave less than the smallest crop."""
        return bool(self._window and self._masks) and self._pixels_seen(None, self._masks) < LEAST_SIDE**2

    def problem_with(self, rule: RuleConfig, zones: Mapping[str, Polygon]) -> Problem | None:
        """Why this rule cannot fire here, if it cannot."""
        if rule.zone is not None:
            zone = zones[rule.zone]
            if self._window and not share_inside(self._window, zone):
                return Problem("zone", f"the zone '{rule.zone}' lies outside {self._name}")
            if self._masks and not self._pixels_seen(zone, self._masks):
                return Problem("zone", f"the zone '{rule.zone}' lies under a mask")
        if self._window is None:
            return None
        if rule.outside_zone is not None and not self._pixels_seen(None, (*self._masks, zones[rule.outside_zone])):
            return Problem("outside_zone", f"the zone '{rule.outside_zone}' covers all that is seen of {self._name}")
        if self._scale:
            sides_mm = self._scale.sides_mm(np.array([self._window], float))[0]
            for measure, most in zip(MEASURES, largest_sizes(sides_mm), strict=True):
                if (least := rule.limits(measure)[0]) > most:
                    text = f"'{rule.name}' has min_{measure} {least:g}, and {self._name} holds {most:.1f} at most"
                    return Problem(f"min_{measure}", text)
        return None

    def _pixels_seen(self, zone: Polygon | None, hidden: Sequence[Polygon]) -> float:
        """The area of the zone, or else of the whole window, that lies in the window and is not hidden."""
        low, high = np.reshape(self._window or (0, 0, math.inf, math.inf), (2, 2))
        if zone:
            low, high = np.maximum(low, np.min(zone, axis=0)), np.minimum(high, np.max(zone, axis=0))
        if (high <= low).any():
            return 0
        cells = np.minimum(np.ceil(high - low), _MOST_CELLS).astype(int)
        cell_size = (high - low) / cells
        seen = np.full(cells[::-1], zone is None, np.uint8)
        for polygon, value in [*([(zone, 1)] if zone else []), *((mask, 0) for mask in hidden)]:
            cv2.fillPoly(seen, [((np.array(polygon) - low) / cell_size).round().astype(np.int32)], (value,))
        return np.count_nonzero(seen) * float(cell_size.prod())

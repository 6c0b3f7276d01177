"""Finds parts in the picture where there is no trigger: a photo-eye across the middle of the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgeinspect.config.picture import PresenceConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.core.frames import Picture
from edgeinspect.core.grey_samples import sample_grey

_GRID = 64
_DIMMEST_BELT = 16
_LEAST_LIGHT = 0.5
_FRAMES_TO_CLEAR = 2


@dataclass(frozen=True)
class Sighting:
    inspect: bool = False
    """A new part lies wholly in this picture."""
    left: bool = False
    """The part has left the eye."""
    missed: str | None = None
    """A part has passed, or may have, and cannot be inspected."""
    blind: str | None = None
    """Why parts cannot be seen at present."""


class PresenceEye:
    def __init__(self, config: PresenceConfig, empty: Picture) -> None:
        self._config = config
        self._size = empty.size
        self._empty = _thumbnail(empty)
        self._light = _light_in(self._empty)
        if self._light < _DIMMEST_BELT:
            problem = "the empty belt is too dark to tell from a dead lamp. Keep something lit in view"
            raise SettingError(("part", "presence", "empty"), problem)
        half = max(1, round(_GRID * config.eye / 2))
        self._eye = slice(_GRID // 2 - half, _GRID // 2 + half)
        self._occupied = self._counted = self._was_blind = False
        self._clear_frames = 0

    def see(self, picture: Picture | None, fault: str | None = None) -> Sighting:
        """Call it with every frame, in order. A frame that failed has a `fault` and no picture."""
        grey = None if picture is None else _thumbnail(picture)
        if picture is not None and picture.size != self._size:
            fault = "the frame and the picture of the empty belt differ in size. Record the empty belt again"
        elif grey is not None and _light_in(grey) < _LEAST_LIGHT * self._light:
            fault = "the picture is too dark to show parts. Check the lamp and the lens"
        was_blind, self._was_blind = self._was_blind, fault is not None
        if fault or grey is None:
            return Sighting(missed=None if was_blind else f"a part may have passed unseen: {fault}", blind=fault)
        return self._track(self._covered_lines(grey))

    def _covered_lines(self, grey: np.ndarray) -> np.ndarray:
        changed = cv2.absdiff(grey, self._empty) > self._config.difference
        return changed.sum(axis=0 if self._config.travel == "horizontal" else 1) >= 2

    def _track(self, covered: np.ndarray) -> Sighting:
        if not covered[self._eye].any():
            self._clear_frames += 1
            if not self._occupied or self._clear_frames < _FRAMES_TO_CLEAR:
                return Sighting()
            counted, self._occupied, self._counted = self._counted, False, False
            return Sighting(left=True, missed=None if counted else "the part was never wholly in the picture")
        self._occupied, self._clear_frames = True, 0
        reaches_an_edge = covered[: self._eye.start + 1].all() or covered[self._eye.stop - 1 :].all()
        if self._counted or reaches_an_edge:
            return Sighting()
        self._counted = True
        return Sighting(inspect=True)


def _thumbnail(picture: Picture) -> np.ndarray:
    return sample_grey(picture, _GRID).mean(axis=0)


def _light_in(grey: np.ndarray) -> float:
    """Returns the level of the brightest twentieth, which a dark part leaves alone and a dead lamp does not."""
    rank = grey.size * 19 // 20
    return float(np.partition(grey, rank, axis=None)[rank])

"""The master picture, whose pixels a locating recipe's zones, masks and crops are given in."""

import hashlib
from collections.abc import Sequence

import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ImageError, SettingError
from edgeinspect.core.findings import Point, Pose
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.system.images import read_picture

_OVERHANG = 2
"""Pixels by which a shape may leave the frame, so that one drawn up to the border survives a pose's jitter."""


class Master:
    def __init__(self, recipe: RecipeConfig) -> None:
        assert recipe.locate
        path, raw, name = recipe.locate.picture, recipe.files.pixel_format, recipe.locate.zone
        try:
            self.picture = read_picture(path, PIXEL_FORMATS[raw] if raw else None)
        except ImageError as error:
            raise SettingError(("locate", "picture"), f"{path}: {error}") from error
        self.zone = recipe.zones[name] if name else None
        corners = np.array(self.zone or ((0, 0), self.picture.size))
        self._low, self._high = corners.min(axis=0), corners.max(axis=0)
        if (self._low >= self.picture.size).any() or (self._high <= 0).any():
            width, height = self.picture.size
            raise SettingError(("locate", "zone"), f"the zone '{name}' lies outside {path}, which is {width}x{height}")

    @property
    def fingerprint(self) -> str:
        """Identifies the pixels, whatever file holds them."""
        return hashlib.sha256(np.ascontiguousarray(self.picture.to_bgr()).data).hexdigest()[:16]

    def check_in_view(self, name: str, corners: Sequence[Point], pose: Pose, size: tuple[int, int]) -> None:
        """Raises ImageError if a shape has followed the part out of the frame, where defects would go unseen.

        One within the part's own zone passes: the part is known to be in view, so the rest is background.
        """
        points = np.clip(corners, 0, self.picture.size)
        if (points >= self._low).all() and (points <= self._high).all():
            return
        moved = pose.to_frame(points)
        if moved.min() < -_OVERHANG or (moved - size).max() > _OVERHANG:
            raise ImageError(f"the part lies so far aside that {name} reaches outside the picture")

"""Locating as a step of a recipe."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.errors import ImageError, SettingError
from edgeinspect.core.findings import Findings, Pose, follow
from edgeinspect.core.frames import Picture
from edgeinspect.core.verdicts import View
from edgeinspect.tools.locate.locator import Locator
from edgeinspect.tools.locate.master import Master
from edgeinspect.tools.tool import Tool

_OFF_AXIS = 0.1
"""A zone counts as moved by a turn if its middle shifts by this share of the part's radius."""


class LocateTool(Tool):
    name = "locate"

    def __init__(self, recipe: RecipeConfig) -> None:
        assert recipe.locate
        self._config, self.master = config, master = recipe.locate, Master(recipe)
        try:
            self._locator = Locator(
                master.picture,
                master.zone,
                min_score=config.min_score,
                max_angle_deg=config.max_angle_deg,
                symmetric=config.symmetric,
            )
        except ImageError as error:
            where = f"the zone '{config.zone}' of {config.picture}" if config.zone else str(config.picture)
            problem = f"{where} will not do: {error}. Give a sharp picture of one part, and a zone around it"
            raise SettingError(("locate", "zone" if config.zone else "picture"), problem) from error
        if not config.symmetric:
            self._check_zones_are_certain(recipe)
        self.knows_the_part = recipe.locates_every_view
        names = {
            rule.zone for rule in recipe.rules if None in (rule.camera, config.camera) or rule.camera == config.camera
        }
        self._rule_zones = {name: zone for name, zone in recipe.zones.items() if name in names}
        outline = self._locator.outline.tolist()
        self._lines = {self.name: [*outline, outline[0]]}
        self._lines |= {f"zone {name}": [*zone, zone[0]] for name, zone in self._rule_zones.items()}

    def inspect(self, views: Sequence[View]) -> list[Findings]:
        return [self._findings(view) for view in views]

    def pose_in(self, picture: Picture) -> Pose:
        """Raises ImageError unless the part is there exactly once, with all that is to be inspected."""
        pose = self._locator.locate(picture)
        for name, zone in self._rule_zones.items():
            self.master.check_in_view(f"the zone '{name}'", zone, pose, picture.size)
        return pose

    def self_test(self) -> bool:
        self._locator.locate(self.master.picture)
        return True

    def _findings(self, view: View) -> Findings:
        if self._config.camera and view.camera not in (None, self._config.camera):
            return Findings()
        try:
            pose = self.pose_in(view.seen)
        except ImageError as error:
            return Findings(fault=str(error))
        return Findings(pose=pose, marks={name: follow(line, pose) for name, line in self._lines.items()})

    def _check_zones_are_certain(self, recipe: RecipeConfig) -> None:
        """On a part that looks the same when turned, a zone to one side could land on the wrong side."""
        symmetry, limit = self._locator.symmetry, math.radians(self._config.max_angle_deg)
        if symmetry.axis is None or symmetry.period > math.pi * 1.5 or 2 * limit < symmetry.period:
            return
        regions = [recipe.region_of(self._config.camera), *(model.region for model in recipe.model_list)]
        shapes = {f"the zone '{name}'": zone for name, zone in recipe.zones.items() if name != self._config.zone}
        for region in filter(None, regions):
            shapes |= {f"mask {number}": mask for number, mask in enumerate(region.masks, 1)}
            shapes |= {"the crop": (region.crop[:2], region.crop[2:])} if region.crop else {}
        turn = cmath.exp(1j * symmetry.period) if symmetry.period else -1
        for name, shape in shapes.items():
            arm = complex(*np.mean(shape, axis=0)) - self._locator.centre - symmetry.axis
            if abs(arm * (turn - 1)) > _OFF_AXIS * self._locator.radius:
                by = f"by {math.degrees(symmetry.period):.0f} degrees" if symmetry.period else "by any angle"
                problem = (
                    f"the part looks the same when turned {by}, so {name} could land in the wrong place. Take in "
                    "something that shows which way it lies, set max_angle_deg, "
                    "or say `symmetric: true` if any way will do"
                )
                raise SettingError(("locate",), problem)

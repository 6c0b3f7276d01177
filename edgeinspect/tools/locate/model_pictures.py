"""Shows teaching exactly what a recipe's model will be shown on the line."""

from functools import lru_cache

import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.tools.locate.alignment import Alignment, region_for
from edgeinspect.tools.locate.tool import LocateTool


class ModelPictures:
    """Aligns pictures if the recipe has `locate`, and crops and masks them by its region. Threads may share it.

    A picture in which the part is not found, or which the crop does not fit, raises ImageError.
    """

    def __init__(self, recipe: RecipeConfig) -> None:
        region = region_for(recipe.model_list[0] if len(recipe.model_list) == 1 else None, recipe)
        self._tool = LocateTool(recipe) if recipe.locate else None
        self._unturned = lru_cache(maxsize=4)(lambda size: Alignment(region, size))
        self._aligned = self._tool and Alignment(region, self._tool.master.picture.size, self._tool.master)
        self.aligned_to = self._aligned.name if self._aligned else ""
        """This goes into the manifest's `input.aligned_to`."""

    def picture(self, frame: Picture) -> Picture:
        return self._alignment(frame).picture(frame, self._pose(frame))

    def mask(self, frame: Picture, marked: np.ndarray) -> np.ndarray:
        """Maps the uint8 plane `marked`, which is 255 on the frame's defects, as `picture` maps the frame."""
        return self._alignment(frame).mask(marked, self._pose(frame))

    def _alignment(self, frame: Picture) -> Alignment:
        return self._aligned or self._unturned(frame.size)

    def _pose(self, frame: Picture) -> Pose:
        return self._tool.pose_in(frame) if self._tool else Pose(0, 0)

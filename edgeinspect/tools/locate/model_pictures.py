"""Shows teaching exactly what a recipe's model will be shown on the line."""

from functools import lru_cache
from typing import Any

import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.inference.geometry import Size
from edgeinspect.tools.locate.alignment import Alignment, region_for
from edgeinspect.tools.locate.tool import LocateTool


class ModelPictures:
    """Aligns pictures if the recipe has `locate`, and crops and masks them by its region. Threads may share it.

    A picture in which the part is not found, or which the crop does not fit, raises ImageError.
    """

    def __init__(self, recipe: RecipeConfig) -> None:
        self._region = region = region_for(recipe.model_list[0] if len(recipe.model_list) == 1 else None, recipe)
        self._tool = LocateTool(recipe) if recipe.locate else None
        self._master = master = self._tool.master if self._tool else None
        self._made = lru_cache(maxsize=8)(lambda size, input_size: Alignment(region, size, master, input_size))

    @property
    def as_taught(self) -> dict[str, Any]:
        """Returns what a model's manifest says of this in its `input`."""
        if self._master:
            return {"aligned_to": self._made(self._master.picture.size, None).name}
        return self._region.model_dump() if self._region else {}

    def as_on_line(self, frame: Picture, input_size: Size) -> tuple[Picture, RegionConfig | None]:
        """Returns the picture and the region that the line gives to the letterbox of a model with this input."""
        if not self._master:
            return frame, self._region
        return self.picture(frame, input_size), self._alignment(frame, input_size).region

    def picture(self, frame: Picture, input_size: Size | None = None) -> Picture:
        """Returns the crop alone. With `input_size`, an aligned one is shrunk as it is for such a model."""
        return self._alignment(frame, input_size).picture(frame, self._pose(frame))

    def mask(self, frame: Picture, marked: np.ndarray) -> np.ndarray:
        """Maps the uint8 plane `marked`, which is 255 on the frame's defects, as `picture` maps the frame."""
        return self._alignment(frame).mask(marked, self._pose(frame))

    def _alignment(self, frame: Picture, input_size: Size | None = None) -> Alignment:
        return self._made(self._master.picture.size, input_size) if self._master else self._made(frame.size, None)

    def _pose(self, frame: Picture) -> Pose:
        return self._tool.pose_in(frame) if self._tool else Pose(0, 0)

"""Reads the pictures as the model will be shown them, and makes the changed copies that it also learns from."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from edgeinspect.config.recipe import RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets import LabelledImage, defect_pixels
from edgeinspect.evaluation.threads import in_threads
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.system.images import read_picture
from edgeinspect.teaching.features import STRIDE, InputPlan
from edgeinspect.teaching.straightening import Straightener
from edgeinspect.tools.locate.model_pictures import ModelPictures

log = logging.getLogger(__name__)

FLIPS = {
    1: "left to right",
    2: "up and down",
    3: "half turn",
    4: "diagonal",
    5: "quarter turn left",
    6: "quarter turn right",
    7: "other diagonal",
}
"""By their bits: 1 reverses the columns, 2 the rows, and 4 then swaps the two."""
_MOST_GAIN, _MOST_SHIFT = 0.12, STRIDE // 2


class Reader:
    """Gives each file's picture, and where its defects are, as a recipe would show them to its model."""

    def __init__(self, recipe: RecipeConfig | None = None) -> None:
        self._shown = recipe and ModelPictures(recipe)
        self.as_taught = self._shown.as_taught if self._shown else {}
        self._raw = PIXEL_FORMATS.get(recipe.files.pixel_format or "") if recipe else None
        sent = {PIXEL_FORMATS.get(camera.pixel_format or "") for camera in recipe.cameras} if recipe else set()
        self._sent = sent.pop() if len(sent) == 1 else None

    def crop(self, image: LabelledImage) -> Picture:
        """Returns what the model is shown of the picture, at its full size."""
        return self._shown.picture(self._frame(image)) if self._shown else self._frame(image)

    def as_on_line(self, image: LabelledImage, plan: InputPlan) -> tuple[Picture, RegionConfig | None]:
        """Returns what the letterbox takes. A taught model notices even a mask's edge that is drawn another way."""
        return self._shown.as_on_line(self._frame(image), plan.size) if self._shown else (self._frame(image), None)

    def defects(self, image: LabelledImage) -> np.ndarray:
        """Returns uint8 (height, width), 255 on the defects that masks or boxes mark."""
        marked = defect_pixels(image).astype(np.uint8) * 255
        return self._shown.mask(self._frame(image), marked) if self._shown else marked

    def readable(self, images: Sequence[LabelledImage]) -> list[LabelledImage]:
        """Leaves out, with a warning, the files that are damaged or in which the recipe does not find the part."""
        failed = set()

        def read(number: int) -> None:
            try:
                self.crop(images[number])
            except ImageError as error:
                log.warning("%s is left out: %s", images[number].path, error)
                failed.add(number)

        in_threads(read, len(images))
        return [image for number, image in enumerate(images) if number not in failed]

    def _frame(self, image: LabelledImage) -> Picture:
        """Returns a colour image as the recipe's Bayer camera would send it."""
        picture = read_picture(image.path, self._raw)
        if self._sent and self._sent.is_bayer and picture.pixel_format.channels == 3:
            return encoded_as(picture.to_bgr(), self._sent)
        return picture


def read_input(image: LabelledImage, reader: Reader, plan: InputPlan) -> np.ndarray:
    """Returns uint8 (channels, height, width), from the letterbox that the line uses."""
    picture, region = reader.as_on_line(image, plan)
    return letterbox(picture, plan.size, plan.channels, region)[0]


def read_views(images: Sequence[LabelledImage], reader: Reader, plan: InputPlan) -> np.ndarray:
    """Returns what the backbones see, as uint8 (pictures, channels, height, width)."""
    views = np.empty((len(images), plan.channels, *plan.view_size[::-1]), np.uint8)
    straighten = plan.straightening and Straightener(plan.straightening, plan.channels, plan.view_size)

    def read(number: int) -> None:
        planes = read_input(images[number], reader, plan)
        views[number] = straighten(planes, planes) if straighten else planes

    in_threads(read, len(images))
    return views


def defect_cells(image: LabelledImage, reader: Reader, plan: InputPlan) -> np.ndarray:
    """Returns, for each cell, whether the picture's defect may be there. Without labels it may be anywhere."""
    planes, placement = letterbox(Picture(reader.defects(image), PIXEL_FORMATS["Mono8"]), plan.size, 1)
    planes *= placement.visible
    if plan.straightening:
        straighten = Straightener(plan.straightening, plan.channels, plan.view_size)
        planes = straighten(read_input(image, reader, plan), planes.repeat(plan.channels, axis=0))
    marked = planes[0].reshape(plan.grid[0], STRIDE, plan.grid[1], STRIDE).any(axis=(1, 3))
    return marked.ravel() if marked.any() else np.ones(plan.cells, bool)


def flipped(planes: np.ndarray, flip: int) -> np.ndarray:
    planes = planes[:, :: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return np.ascontiguousarray(planes.swapaxes(1, 2) if flip & 4 else planes)


def changed_copies(inputs: np.ndarray, count: int, flips: Sequence[int]) -> list[np.ndarray]:
    """Returns `count` copies of the inputs in turn, each a little aside, lighter or darker, and perhaps flipped."""
    random = np.random.default_rng(0)
    choices, copies = (0, *flips), []
    for number in range(count):
        lap, source = divmod(number, len(inputs))
        planes = flipped(inputs[source], choices[(1 + lap + source) % len(choices)])
        shift = np.column_stack([np.eye(2), random.integers(-_MOST_SHIFT, _MOST_SHIFT + 1, 2)])
        gain = 1 + random.uniform(-_MOST_GAIN, _MOST_GAIN)
        moved = (cv2.warpAffine(plane, shift, plane.shape[::-1], borderMode=cv2.BORDER_REFLECT) for plane in planes)
        copies.append(np.array([cv2.convertScaleAbs(plane, alpha=gain) for plane in moved]))
    return copies

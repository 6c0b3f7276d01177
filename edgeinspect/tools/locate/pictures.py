"""Grey pictures at the sizes that the search needs, from a frame in any pixel format."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edgeinspect.core.errors import ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.inference.geometry import Placement
from edgeinspect.inference.letterbox import letterbox_into
from edgeinspect.inference.letterbox.kernel import BLOCK

_LONGEST_SIDE = 32_000
"""OpenCV's `remap` takes nothing larger."""


@dataclass(frozen=True, slots=True)
class Level:
    """A picture, or a piece of it, in which one pixel spans `step` pixels of the frame.

    Points are complex numbers, x + iy, in pixels from the frame's top left corner.
    """

    pixels: np.ndarray
    step: int = 1
    origin: complex = 0

    def index_of(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.step - (0.5 + 0.5j)

    def point_at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (columns + 0.5 + 1j * (rows + 0.5)) * self.step + self.origin

    def sample(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Interpolates at two float32 tables of indices."""
        samples = cv2.remap(self.pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return samples if samples.ndim == 2 else cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)

    def shrunk(self, factor: int) -> "Level":
        if factor == 1:
            return self
        height, width = self.pixels.shape
        if factor > 2 and min(height, width) >= factor:  # OpenCV is quick only at halving.
            return Level(
                shrunk(Picture(self.pixels, PIXEL_FORMATS["Mono8"]), factor).pixels, self.step * factor, self.origin
            )
        whole = cv2.copyMakeBorder(self.pixels, 0, -height % factor, 0, -width % factor, cv2.BORDER_REPLICATE)
        size = whole.shape[1] // factor, whole.shape[0] // factor
        return Level(cv2.resize(whole, size, interpolation=cv2.INTER_AREA), self.step * factor, self.origin)


def shrunk(picture: Picture, step: int) -> Level:
    """Averages squares of `step` pixels into 8-bit grey, in one pass over the raw frame."""
    if not step <= min(picture.size) <= max(picture.size) <= _LONGEST_SIDE:
        raise ImageError(f"a part cannot be located in a picture of {picture.size[0]}x{picture.size[1]} pixels")
    placement = _placement(picture.size[0] // step, picture.size[1] // step, step)
    grey = np.empty((1, *placement.input_size[::-1]), np.uint8)
    letterbox_into(grey, picture, placement)
    return Level(grey[0, :, : placement.content[2]], step)


def full_size(picture: Picture, around: np.ndarray, margin: int) -> Level:
    """The frame's own pixels near some points. Mono and BGR frames are read where they lie."""
    pixel_format = picture.pixel_format
    if pixel_format.packing or pixel_format.colours in ("RGB", "RGBA", "BGRA", "YUV"):
        return shrunk(picture, 1)
    if not pixel_format.is_bayer:
        return Level(picture.pixels)
    left, top = (max(int(side.min()) - margin, 0) for side in (around.real, around.imag))
    piece = picture.pixels[top : int(around.imag.max()) + margin, left : int(around.real.max()) + margin]
    # This kernel takes red, green and blue in the same shares at every place in the mosaic.
    return Level(cv2.GaussianBlur(piece, (3, 3), 0), 1, complex(left, top))


@lru_cache(maxsize=8)
def _placement(width: int, height: int, step: int) -> Placement:
    return Placement((0, 0, width * step, height * step), (0, 0, width, height), (width + -width % BLOCK, height))

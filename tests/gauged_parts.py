"""Pictures of parts whose sizes are known exactly, and recipes that measure and read them."""

import cv2
import numpy as np
import zxingcpp

from edgeinspect.config.loading import default_config
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.station.recipe import Recipe

FINE = 8


def photograph(inside, size=(200, 200), *, levels=(40, 200), blur=1.0, noise=2.0, uneven=0.0, seed=0):
    """A grey picture of the points, as complex numbers, for which `inside` is true. `levels` are outside and inside.

    Each pixel is the mean of 64 points. With `uneven` at 0.3, the light runs from 70% to 130% across the picture.
    """
    random = np.random.default_rng(seed)
    x, y = ((np.arange(side * FINE, dtype=np.float32) + 0.5) / FINE for side in size)
    covered = cv2.resize(inside(x + 1j * y[:, None]).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    across = np.linspace(-1, 1, size[0]) + 1j * np.linspace(-1, 1, size[1])[:, None]
    light = 1 + uneven * (across * np.exp(2j * np.pi * random.random())).real
    grey = cv2.GaussianBlur((levels[0] + (levels[1] - levels[0]) * covered) * light, (0, 0), blur)
    return (grey + random.normal(0, noise, grey.shape)).round().clip(0, 255).astype(np.uint8)


def disc(centre, diameter):
    return lambda points: np.abs(points - centre) < diameter / 2


def bar(centre, width, degrees=0.0):
    """An endless bar, upright at 0 degrees."""
    return lambda points: np.abs(((points - centre) * np.complex64(np.exp(-1j * np.radians(degrees)))).real) < width / 2


def label(*codes, size=(200, 200), degrees=0.0, noise=2.0, blur=0.7):
    """A grey picture of printed codes. Each is (text, format, pixels a module, (x, y) of its middle)."""
    paper = np.full(size[::-1], 255, np.uint8)
    for text, name, module, (x, y) in codes:
        code = zxingcpp.create_barcode(text, zxingcpp.barcode_format_from_str(name))
        ink = np.array(zxingcpp.write_barcode_to_image(code, scale=module, add_quiet_zones=False))[:90]
        top, left = y - ink.shape[0] // 2, x - ink.shape[1] // 2
        paper[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    turn = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), -degrees, 1)
    grey = cv2.GaussianBlur(cv2.warpAffine(paper, turn, size, borderValue=255) * 0.65 + 35, (0, 0), blur)
    return (grey + np.random.default_rng(0).normal(0, noise, grey.shape)).round().clip(0, 255).astype(np.uint8)


def mono(grey):
    return Picture(grey, PIXEL_FORMATS["Mono8"])


def _picture(pixels):
    return mono(pixels) if pixels.ndim == 2 else Picture(pixels, PIXEL_FORMATS["BGR8"])


def recipe_with(**keys):
    """With no model, and with a millimetre a pixel."""
    return Recipe(default_config(**{"model": "none", "scale": {"mm_per_pixel": 1}} | keys).recipe())


def judged(recipe, *pictures, **more):
    """The first view, and the decision."""
    frames = [Frame("made", 0, each if isinstance(each, Picture) else _picture(each)) for each in pictures]
    views = recipe.inspect(frames)
    return views[0], recipe.decide(views, **more)

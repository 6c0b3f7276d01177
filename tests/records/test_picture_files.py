import cv2
import numpy as np
import pytest

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.records.picture_files import encode_jpeg
from tests.records.made_parts import noise


def shown(picture, longest_side):
    return cv2.imdecode(np.frombuffer(encode_jpeg(picture, longest_side), np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize("name", ["BayerRG8", "BayerBG8", "BayerGR10", "BayerGB12"])
@pytest.mark.parametrize("longest_side", [20, 50, 200])
def test_a_mosaic_keeps_its_colours_at_any_size(name, longest_side):
    kind, colour = PIXEL_FORMATS[name], {"B": 30, "G": 120, "R": 220}
    tile = np.array([colour[letter] << kind.bits - 8 for letter in kind.colours], noise(name=name).pixels.dtype)
    odd_and_padded = np.tile(tile.reshape(2, 2), (40, 60))[:61, :101]
    bgr = shown(Picture(odd_and_padded, kind), longest_side)
    assert bgr.shape[1] == min(longest_side, 101)
    np.testing.assert_allclose(bgr.mean((0, 1)), list(colour.values()), atol=3)


@pytest.mark.parametrize(("width", "height"), [(64, 48), (400, 1), (400, 2), (4, 400)])
def test_every_format_and_shape_can_be_shown(width, height):
    for name in PIXEL_FORMATS:
        assert max(shown(noise(0, name, width, height), 30).shape[:2]) == 30, name

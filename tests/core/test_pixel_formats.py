import numpy as np
import pytest

from edgeinspect.core.errors import ImageError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, pixel_format_named, to_bgr, unpack


@pytest.mark.parametrize(
    ("name", "packed", "samples"),
    [
        ("Mono12p", [0x21, 0x43, 0x65], [0x321, 0x654]),
        ("Mono12Packed", [0x21, 0x43, 0x65], [0x213, 0x654]),
        ("Mono10Packed", [0xFF, 0x12, 0x01], [0x3FE, 0x005]),
        ("Mono10p", list((0x001 | 0x3FF << 10 | 0x155 << 20 | 0x200 << 30).to_bytes(5, "little")), [1, 1023, 341, 512]),
    ],
)
def test_packed_samples(name, packed, samples):
    assert unpack(np.array([packed], np.uint8), PIXEL_FORMATS[name]).tolist() == [samples]


@pytest.mark.parametrize(("name", "row", "column"), [("RG", 0, 0), ("GR", 0, 1), ("GB", 1, 0), ("BG", 1, 1)])
def test_red_stays_red_in_each_bayer_order(name, row, column):
    mosaic = np.zeros((8, 8), np.uint16)
    mosaic[row::2, column::2] = 4095
    assert to_bgr(mosaic, PIXEL_FORMATS[f"Bayer{name}12"])[4, 4].tolist() == [0, 0, 255]


def test_a_wrong_name_or_array_is_explained():
    with pytest.raises(ImageError, match="Did you mean 'BayerRG8'"):
        pixel_format_named("bayerrg8")
    with pytest.raises(ImageError, match="uint16"):
        PIXEL_FORMATS["Mono12"].size_of(np.zeros((4, 4), np.uint8))

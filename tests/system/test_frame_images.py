import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from edgeinspect.core.pixel_encoding import encoded_as
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.system.frame_images import as_png
from edgeinspect.system.images import read_picture

BGR = np.random.default_rng(0).integers(70, 180, (12, 20, 3), np.uint8)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        *((name, name) for name in ("Mono8", "RGB8", "BayerRG8", "BayerGB8", "BayerGR8", "BayerBG8")),
        ("BayerGR12", "BayerGR8"),
        ("BGR8", "RGB8"),
    ],
)
def test_a_saved_frame_is_read_as_that_frame_and_shown_in_colour(tmp_path, sent, read):
    frame, path = encoded_as(BGR, PIXEL_FORMATS[sent]), tmp_path / "frame.png"
    path.write_bytes(as_png(frame))
    found = read_picture(path)
    assert found.pixel_format.name == read
    assert np.array_equal(found.pixels, encoded_as(BGR, PIXEL_FORMATS[read]).pixels)
    assert np.array_equal(cv2.imread(str(path))[1:-1, 1:-1], frame.to_bgr()[1:-1, 1:-1])


def test_a_grey_copy_that_kept_the_note_is_read_as_grey(tmp_path):
    path, notes = tmp_path / "frame.png", PngImagePlugin.PngInfo()
    path.write_bytes(as_png(encoded_as(BGR, PIXEL_FORMATS["BayerRG8"])))
    with Image.open(path) as image:
        edited = image.convert("L")
        notes.add_text(*next(iter(image.text.items())))
    edited.save(path, pnginfo=notes)
    assert np.array_equal(read_picture(path).pixels, edited)

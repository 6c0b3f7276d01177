import os

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from edgeinspect.core.errors import ImageError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.datasets.image_headers import read_header
from edgeinspect.system.images import read_picture

RGB = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
GREY = RGB[..., 0]
both = pytest.mark.parametrize("clean", [GREY, RGB], ids=["grey", "colour"])


def deep(clean, bits):
    return np.rint(clean * ((2**bits - 1) / 255)).astype(np.uint8 if bits <= 8 else np.uint16)


def write_packed(path, values, bits, **options):
    """Older versions of imagecodecs read samples that are not whole bytes, but cannot write them."""
    stream = np.packbits(values.reshape(-1, 1) >> np.arange(bits)[::-1] & 1)
    tifffile.imwrite(path, stream.reshape(len(values), -1, *values.shape[2:]), byteorder=">", metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["ImageWidth"].overwrite(values.shape[1])
        file.pages[0].tags["BitsPerSample"].overwrite((bits,) * values[0, 0].size)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def check(path, clean, pixel_format=None, atol=1):
    picture = read_picture(path, PIXEL_FORMATS.get(pixel_format))
    expected = clean if clean.ndim == 3 else np.dstack([clean] * 3)
    np.testing.assert_allclose(picture.to_bgr()[..., ::-1].astype(int), expected, atol=atol)
    assert read_header(path).size == picture.size


@pytest.mark.parametrize("values", [RGB, deep(RGB, 16), RGB / np.float32(255)], ids=["8", "16", "float"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"byteorder": ">", "bigtiff": True},
        {"tile": (16, 16), "compression": "zlib"},
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"compression": "packbits", "byteorder": ">"},
    ],
)
def test_any_layout_gives_the_clean_picture(path, values, planar, options):
    values = np.moveaxis(values, 2, 0) if planar else values
    tifffile.imwrite(path, values, photometric="rgb", planarconfig="separate" if planar else "contig", **options)
    check(path, RGB)


@both
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_depth_is_read_where_the_file_states_it_and_never_guessed(path, clean, bits):
    values, name = deep(clean, bits), f"{'Mono' if clean.ndim == 2 else 'RGB'}{bits}"
    write_packed(path, values, bits)
    check(path, clean)
    tifffile.imwrite(path, values, extratags=[(281, "H", 1, 2**bits - 1)])
    check(path, clean)
    tifffile.imwrite(path, values)
    others = [path.with_suffix(".png"), path.with_suffix(".pnm")]
    for other in others:
        cv2.imwrite(str(other), values if clean.ndim == 2 else values[..., ::-1])
    for file in (path, *others):
        with pytest.raises(ImageError, match=f"--pixel-format {name}"):
            read_picture(file)
        check(file, clean, name)


def test_a_dark_picture_scaled_to_sixteen_bits_is_read(path):
    tifffile.imwrite(path, deep(GREY // 8, 16))
    check(path, GREY // 8)


@pytest.mark.parametrize("bits", [4, 8, 12, 16])
def test_white_may_be_zero(path, bits):
    write_packed(path, deep(255 - GREY, bits), bits, photometric="miniswhite")
    check(path, GREY, atol=9 if bits == 4 else 1)


def test_palettes_inks_and_transparency(path):
    palette = np.random.default_rng(1).integers(0, 256, (3, 256), np.uint16)
    tifffile.imwrite(path, GREY, photometric="palette", colormap=palette * 257)
    check(path, palette.T[GREY])
    tifffile.imwrite(path, deep(np.dstack([255 - RGB, GREY * 0]), 16), photometric="separated")
    check(path, RGB)
    tifffile.imwrite(path, deep(np.dstack([RGB, GREY]), 16), photometric="rgb", extrasamples=["unassalpha"])
    check(path, RGB)
    tifffile.imwrite(path, deep(RGB[..., :2], 16), photometric="minisblack", extrasamples=["unassalpha"])
    check(path, GREY)


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("1", "raw"), ("YCbCr", "tiff_lzw"), ("YCbCr", "jpeg"), ("RGB", "jpeg")]
)
def test_what_other_programs_write(path, mode, compression):
    image = Image.fromarray(RGB[:2, :2]).resize((64, 48)).convert(mode)
    image.save(path, compression=compression)
    check(path, np.asarray(image.convert("RGB")), atol=12)


@pytest.mark.parametrize("as_sub_image", [False, True])
def test_the_picture_is_found_behind_its_thumbnail(path, as_sub_image):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::4, ::4], subfiletype=1, subifds=int(as_sub_image))
        writer.write(RGB)
    check(path, RGB)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (RGB, {"photometric": "cielab"}, "CIELAB"),
        (GREY, {"photometric": "cfa"}, "raw mosaic"),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, "3 channels"),
        (GREY.astype(np.int16) - 9, {}, "run from -9"),
        (np.full((4, 4), np.nan, np.float32), {}, "run from nan"),
        (np.stack([GREY] * 2), {"imagej": True, "truncate": True}, "several pictures"),
    ],
)
def test_what_is_not_understood_is_refused(path, values, options, cause):
    tifffile.imwrite(path, values, **options)
    with pytest.raises(ImageError, match=cause):
        read_picture(path)


def test_a_second_picture_of_another_size_is_no_thumbnail(path):
    tifffile.imwrite(path, GREY)
    tifffile.imwrite(path, GREY[:, :20], append=True)
    with pytest.raises(ImageError, match="several pictures"):
        read_picture(path)


def test_a_missing_strip_is_not_painted_black(path):
    tifffile.imwrite(path, GREY, rowsperstrip=4, compression="zlib")
    os.truncate(path, path.stat().st_size - 5)
    with pytest.raises(ImageError, match="cut off"):
        read_picture(path)

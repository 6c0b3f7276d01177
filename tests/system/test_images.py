import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from edgeinspect.core.errors import ImageError
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.system.images import REPORT_MARK, find_images, read_picture

GREY = np.random.default_rng(0).integers(0, 256, (12, 20), np.uint8)
CLEAN = Image.fromarray(GREY)
TURNED_BACK = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
TURNED_BACK |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


def grey_of(path):
    return read_picture(path).to_bgr()[..., 1]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"{mode}.png", CLEAN.convert(mode)) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        ("cmyk.tif", CLEAN.convert("CMYK")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("big-endian.tiff", Image.frombytes("I;16B", (20, 12), (GREY.astype(">u2") * 257).astype(">u2").tobytes())),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
        ("Ünï cöde [1] 50%.BMP", CLEAN),
    ],
)
@pytest.mark.parametrize("pixels_a_band", [100, 1000])
def test_any_depth_mode_or_name_gives_the_clean_picture(tmp_path, monkeypatch, name, image, pixels_a_band):
    monkeypatch.setattr("edgeinspect.system.images._PIXELS_A_BAND", pixels_a_band)
    image.save(tmp_path / name)
    np.testing.assert_array_equal(grey_of(tmp_path / name), GREY)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", TURNED_BACK)
def test_an_orientation_tag_is_followed(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    CLEAN.transpose(Image.Transpose[TURNED_BACK[orientation]]).save(tmp_path / f"a{suffix}", exif=exif)
    np.testing.assert_array_equal(grey_of(tmp_path / f"a{suffix}"), GREY)


def test_the_content_decides_the_format_and_not_the_name(tmp_path):
    CLEAN.save(tmp_path / "a.jpg", "PNG")
    np.testing.assert_array_equal(grey_of(tmp_path / "a.jpg"), GREY)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_a_file_that_is_cut_off_is_an_error(tmp_path, suffix, kept):
    path = tmp_path / f"a{suffix}"
    CLEAN.resize((400, 240)).save(path)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(ImageError):
        read_picture(path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("filling", [bytes(9000), b"\xff\xd9"], ids=["zeros", "end mark"])
def test_a_jpeg_that_is_cut_off_and_filled_is_an_error_and_a_grey_one_is_not(tmp_path, mode, filling):
    path, image = tmp_path / "a.jpg", CLEAN.resize((400, 240)).convert(mode)
    image.paste("#808080", (300, 160, 400, 240))
    image.save(path)
    assert grey_of(path)[-1, -1] == 128
    path.write_bytes(path.read_bytes()[:3000] + filling)
    with pytest.raises(ImageError, match="cut off"):
        read_picture(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 100_000])
def test_an_absurd_size_is_refused_from_the_header(tmp_path, side):
    CLEAN.save(tmp_path / "a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(ImageError, match="150 megapixels"):
        read_picture(tmp_path / "a.png")


def test_twelve_bits_in_a_sixteen_bit_file_are_not_guessed_at(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) << 4).save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="--pixel-format Mono12"):
        read_picture(tmp_path / "a.png")
    named = read_picture(tmp_path / "a.png", PIXEL_FORMATS["Mono12"])
    np.testing.assert_allclose(named.to_bgr()[..., 0], GREY, atol=1)
    with pytest.raises(ImageError, match="too large for Mono10"):
        read_picture(tmp_path / "a.png", PIXEL_FORMATS["Mono10"])


def test_further_pages_are_not_dropped_silently(tmp_path):
    CLEAN.save(tmp_path / "pages.tif", save_all=True, append_images=[CLEAN])
    with pytest.raises(ImageError, match="several pictures"):
        read_picture(tmp_path / "pages.tif")
    CLEAN.save(tmp_path / "thumbnail.tif", save_all=True, append_images=[CLEAN.resize((5, 3))])
    np.testing.assert_array_equal(grey_of(tmp_path / "thumbnail.tif"), GREY)


def test_a_folder_gives_its_images_in_natural_order_and_nothing_else(tmp_path):
    wanted = ["a2.JPG", "A10.png", "b/1.tiff", "c.bmp"]
    others = ["._a2.JPG", ".hidden/1.png", "Thumbs.db", "notes.txt", "report/1.png", f"report/{REPORT_MARK}"]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "knot").symlink_to(tmp_path / "knot")
    assert [str(path.relative_to(tmp_path)) for path in find_images(tmp_path)] == wanted


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}, {"keep_rgb": True}])
def test_a_small_jpeg_reads_as_pillow_opens_it(tmp_path, mode, options):
    colours = np.random.default_rng(1).integers(0, 256, (37, 53, 3), np.uint8)
    Image.fromarray(colours).convert(mode).save(tmp_path / "a.jpg", **options)
    with Image.open(tmp_path / "a.jpg") as image:
        assert np.array_equal(read_picture(tmp_path / "a.jpg").to_bgr()[..., ::-1], image.convert("RGB"))

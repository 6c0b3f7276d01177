from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.frames import Picture
from edgeinspect.core.manifest import PAD_GREY
from edgeinspect.core.pixel_formats import PIXEL_FORMATS, unpack
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.geometry import placements
from edgeinspect.inference.letterbox import letterbox, letterbox_into
from tests.tiny_models import noise

FORMATS = sorted({pixel_format.name for pixel_format in PIXEL_FORMATS.values()})
sides = st.integers(1, 330)


def content_of(planes, placement):
    """The picture within the input, as BGR or grey."""
    left, top, right, bottom = placement.content
    return planes[::-1, top:bottom, left:right].transpose(1, 2, 0).squeeze(axis=() if len(planes) > 1 else 2)


def resampled(bgr, size):
    """Plain area averaging to shrink, and bilinear to enlarge, an axis at a time and in floating point."""
    picture = bgr.astype(np.float32)
    for target in ((size[0], bgr.shape[0]), size):
        shrinks = target[0] * target[1] < picture.shape[0] * picture.shape[1]
        picture = cv2.resize(picture, target, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    return picture


@given(sides, sides, st.integers(8, 130), st.integers(8, 130), st.sampled_from(["BGR8", "RGB12"]))
def test_any_size_is_averaged_or_interpolated_and_centred_on_grey(width, height, input_width, input_height, name):
    bgr = noise(width, height)
    planes, placement = letterbox(as_sent(bgr, name), (input_width, input_height))
    left, top, right, bottom = placement.content
    assert right - left == input_width or bottom - top == input_height
    assert (left, top) == ((input_width - right + left) // 2, (input_height - bottom + top) // 2)
    np.testing.assert_allclose(content_of(planes, placement), resampled(bgr, (right - left, bottom - top)), atol=1.5)
    planes[:, top:bottom, left:right] = PAD_GREY
    assert (planes == PAD_GREY).all()


def test_a_small_picture_gets_exactly_opencvs_pixels():
    bgr = noise(200, 130)
    np.testing.assert_array_equal(content_of(*letterbox(as_sent(bgr, "BGR8"), (224, 224))), cv2.resize(bgr, (224, 146)))


def test_a_picture_of_the_inputs_size_is_unchanged():
    bgr = noise(96, 64)
    np.testing.assert_array_equal(content_of(*letterbox(as_sent(bgr, "BGR8"), (96, 64))), bgr)


@pytest.mark.parametrize("name", ["YUYV", "NV12"])
def test_yuv_gives_the_colours_that_opencv_reads_from_it(name):
    # Any samples at all, so that colours beyond RGB's range are among them.
    samples = noise(96, 96)
    picture = Picture(samples[:64, :, :2].clip(16) if name == "YUYV" else samples[..., 0].clip(16), PIXEL_FORMATS[name])
    for crop in [(0, 0, 96, 64), (2, 4, 66, 36)]:
        found = content_of(*letterbox(picture, (crop[2] - crop[0], 64), region=RegionConfig(crop=crop)))
        np.testing.assert_allclose(found, picture.to_bgr()[crop[1] : crop[3], crop[0] : crop[2]], atol=1)


@pytest.mark.parametrize("name", ["YUYV", "NV12"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("crop", [(0, 0, 404, 260), (101, 33, 403, 259), (381, 7, 404, 30)])
def test_yuv_gives_the_same_scene_as_bgr(name, channels, crop):
    scene = cv2.resize(noise(6, 4), (404, 260), interpolation=cv2.INTER_CUBIC)
    found, expected = (
        content_of(*letterbox(as_sent(scene, each), (96, 64), channels, RegionConfig(crop=crop))).astype(int)
        for each in (name, "RGB12")
    )
    assert np.abs(found - expected).mean() < 0.7 and np.abs(found - expected).max() < 8


@pytest.mark.parametrize("name", [name for name in FORMATS if not PIXEL_FORMATS[name].is_yuv])
def test_every_pixel_format_gives_the_same_scene(name):
    scene = cv2.resize(noise(6, 4), (404, 260), interpolation=cv2.INTER_CUBIC)
    picture = as_sent(scene, name)
    for region in (None, RegionConfig(crop=(101, 33, 403, 259)), RegionConfig(crop=(381, 7, 404, 30))):
        left, top, right, bottom = region.crop if region else (0, 0, 404, 260)
        found = content_of(*letterbox(picture, (96, 64), region=region))
        expected = resampled(scene[top:bottom, left:right], found.shape[1::-1])
        expected = expected[..., [1, 1, 1]] if name.startswith("Mono") else expected
        assert np.abs(found - expected).mean() < 0.7
        assert np.abs(found - expected).max() < (8 if name.startswith("Bayer") else 1.5)


@pytest.mark.parametrize("name", [name for name in FORMATS if PIXEL_FORMATS[name].packing])
def test_packed_samples_are_read_to_the_last_bit(name):
    pixel_format = PIXEL_FORMATS[name]
    row_bytes = 148 * pixel_format.channels * pixel_format.stored_bits // 8
    packed = Picture(noise(row_bytes, 50)[..., 0], pixel_format)
    plain = Picture(unpack(packed.pixels, pixel_format), PIXEL_FORMATS[name.removesuffix(pixel_format.packing)])
    np.testing.assert_array_equal(letterbox(packed, (160, 64))[0], letterbox(plain, (160, 64))[0])


@pytest.mark.parametrize("order", ["RG", "BG", "GR", "GB"])
@pytest.mark.parametrize("size", [(2, 2), (31, 17), (64, 64), (641, 481)])
def test_red_reaches_the_model_as_red(order, size):
    red = np.full((*size[::-1], 3), (0, 0, 255), np.uint8)
    assert (content_of(*letterbox(as_sent(red, f"Bayer{order}8"), (64, 64))) == (0, 0, 255)).all()


@pytest.mark.parametrize("name", ["Mono8", "BayerRG8", "BGR8"])
def test_a_crack_two_pixels_wide_keeps_its_darkness_wherever_it_lies(name):
    lost = []
    for x in range(1000, 1041):
        frame = np.full((16, 2592, 3), 200, np.uint8)
        frame[:, x : x + 2] = 0
        lost.append((200 - content_of(*letterbox(as_sent(frame, name), (640, 32)))[1].astype(int)).sum(axis=0))
    np.testing.assert_allclose(lost, 2 * 200 * 640 / 2592, atol=1.5)


def test_a_grey_input_takes_luma():
    bgr = noise(128, 128)
    expected = resampled(cv2.cvtColor(bgr.astype(np.float32), cv2.COLOR_BGR2GRAY), (64, 64))
    np.testing.assert_allclose(letterbox(as_sent(bgr, "BGR8"), (64, 64), channels=1)[0][0], expected, atol=0.6)


@pytest.mark.parametrize("name", ["Mono8", "BayerRG10", "RGB16"])
def test_white_and_samples_beyond_their_depth_never_wrap(name):
    picture = as_sent(np.zeros((900, 9000, 3), np.uint8), name)
    picture.pixels[...] = np.iinfo(picture.pixels.dtype).max
    assert (content_of(*letterbox(picture, (64, 64))) == 255).all()


@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[:, ::-1], np.s_[::2, ::3], np.s_[5:45, 7:50], np.s_[..., ::-1]])
def test_any_strides_give_what_a_copy_gives(view):
    pixels = noise(300, 200)[view]
    pixels.flags.writeable = False
    bgr = PIXEL_FORMATS["BGR8"]
    np.testing.assert_array_equal(*(letterbox(Picture(each, bgr), (64, 64))[0] for each in (pixels, pixels.copy())))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
def test_threads_and_float_inputs_give_the_same_picture(dtype):
    picture = as_sent(noise(2048, 1100), "BayerRG8")
    alone, placement = letterbox(picture, (320, 256))
    target = np.zeros(alone.shape, dtype)
    with ThreadPoolExecutor(2) as helpers:
        letterbox_into(target, picture, placement, helpers, 3)
    np.testing.assert_allclose(target, alone if dtype == np.uint8 else alone / 255, atol=3e-4)


@pytest.mark.parametrize("rows", [1, 2, 17, 33, 67])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_threads_that_end_inside_a_band_write_their_own_rows_and_no_others(rows, dtype, monkeypatch):
    monkeypatch.setattr("edgeinspect.inference.letterbox._MIN_SAMPLES_TO_SHARE", 0)
    picture = as_sent(noise(2048, 16 * rows), "BGR8")
    alone, placement = letterbox(picture, (128, 67), 1)
    guarded = np.full((3, 67, 128), 7, dtype)
    with ThreadPoolExecutor(2) as helpers:
        letterbox_into(guarded[1:2], picture, placement, helpers, 3)
    np.testing.assert_array_equal(guarded[1:2], alone if dtype == np.uint8 else alone * np.float32(1 / 255))
    assert (guarded[::2] == 7).all()


def test_masks_hide_exactly_their_pixels():
    region = RegionConfig(crop=(64, 0, 192, 128), masks=([80, 16, 112, 48], [(64, 128), (64, 96), (96.5, 128)]))
    planes, _ = letterbox(as_sent(np.zeros((128, 256, 3), np.uint8), "Mono8"), (64, 64), 1, region)
    expected = np.zeros((64, 64), np.uint8)
    expected[8:24, 8:24] = PAD_GREY
    expected[48:, :16] = np.tri(16) * PAD_GREY
    np.testing.assert_array_equal(planes[0], expected)


def test_a_placement_for_another_frame_is_refused_before_any_memory_is_read():
    with pytest.raises(ValueError, match="another frame"):
        letterbox_into(
            np.empty((3, 64, 64), np.uint8), as_sent(noise(9, 9), "Mono8"), *placements((900, 900), (64, 64))
        )


@pytest.mark.parametrize("name", ["Mono8", "RGB8", "BGR8"])
@pytest.mark.parametrize("size", [(50, 50), (60, 23), (17, 41)])
def test_an_enlarged_picture_is_the_same_in_a_byte_input_and_a_float_one(name, size):
    picture = as_sent(noise(*size), name)
    as_bytes, placement = letterbox(picture, (64, 64))
    as_floats = np.empty(as_bytes.shape, np.float32)
    letterbox_into(as_floats, picture, placement)
    np.testing.assert_array_equal(as_bytes, np.rint(as_floats * 255))


@pytest.mark.parametrize("name", ["Mono8", "BGR8"])
def test_a_crack_one_pixel_high_keeps_its_darkness_at_the_ratio_of_twenty_megapixels(name):
    lost = []
    for y in range(100, 130):
        frame = np.full((784, 100, 3), 200, np.uint8)
        frame[y] = 0
        lost.append((200 - content_of(*letterbox(as_sent(frame, name), (32, 32)))[:, 1].astype(int)).sum(axis=0))
    np.testing.assert_allclose(lost, 200 * 32 / 784, atol=1)

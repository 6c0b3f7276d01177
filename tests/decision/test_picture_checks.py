import cv2
import numpy as np
import pytest

from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.decision.picture_checks import PictureCheck, limits_around, measure
from edgeinspect.sources.rendered import render_part
from edgeinspect.system.images import find_images, read_picture


def picture(pixels, name=None):
    name = name or ("Mono8" if pixels.ndim == 2 else "BGR8")
    return Picture(np.clip(pixels, 0, 255).astype(np.uint8), PIXEL_FORMATS[name])


def noise(mean, deviation, shape=(480, 640)):
    return np.random.default_rng(0).normal(mean, deviation, shape).round()


@pytest.mark.parametrize(
    ("pixels", "word"),
    [
        (noise(0, 0), "black"),
        (noise(5, 2), "black"),
        (noise(255, 0), "saturated"),
        (noise(256, 3), "saturated"),
        (noise(114, 0), "blank"),
        (noise(40, 2.5), "blank"),
        (np.full((1, 1, 3), (30, 90, 200)), "blank"),
    ],
)
def test_blank_and_saturated_frames_are_caught_with_no_set_up(pixels, word):
    assert word in PictureCheck()(picture(pixels))[1]


def test_a_blank_frame_in_a_coloured_light_is_blank_as_a_mosaic_too():
    assert "blank" in PictureCheck()(picture(np.tile([[200, 90], [90, 20]], (240, 320)), "BayerRG8"))[1]


@pytest.mark.parametrize(("ground", "level"), [(0, 200), (240, 0), (128, 20)])
def test_a_small_part_on_a_plain_ground_is_usable(ground, level):
    pixels = noise(ground, 0, (1024, 1024))
    pixels[20:45, 20:45] = level
    assert PictureCheck()(picture(pixels))[1] is None


def test_the_measures_do_not_depend_on_depth_or_packing():
    grey = render_part("cylinder", 1, size=(640, 512)).bgr[..., 1]
    packed = np.zeros((512, 960), np.uint8)
    packed[:, 0::3], packed[:, 2::3] = grey[:, 0::2], grey[:, 1::2]
    clean = measure(picture(grey))
    for other in (Picture(grey.astype(np.uint16) << 4, PIXEL_FORMATS["Mono12"]), picture(packed, "Mono12Packed")):
        assert measure(other).brightness == pytest.approx(clean.brightness, rel=0.03)
        assert measure(other).contrast == pytest.approx(clean.contrast, rel=0.05)


def with_glare(bgr):
    return cv2.circle(bgr.copy(), (320, 256), 110, (255, 255, 255), cv2.FILLED)


@pytest.mark.parametrize(
    ("spoil", "word"),
    [(lambda bgr: bgr * 0.4, "dark"), (with_glare, "glare"), (lambda bgr: cv2.GaussianBlur(bgr, (0, 0), 5), "focus")],
)
def test_a_reference_catches_a_dim_lamp_glare_and_lost_focus(spoil, word):
    parts = [render_part("cylinder", 3, size=(640, 512), bad=bad).bgr for bad in (False, True)]
    check = PictureCheck(limits_around([measure(picture(parts[0]))]))
    assert check(picture(parts[1]))[1] is None
    assert word in check(picture(spoil(parts[1])))[1]


def test_no_ordinary_image_is_rejected(shared):
    photographs = [path for path in find_images(shared / "data") if "masks" not in str(path.relative_to(shared))]
    faults = {path: PictureCheck()(read_picture(path))[1] for path in photographs}
    assert len(faults) > 3000
    assert {path: fault for path, fault in faults.items() if fault} == {}

import ctypes
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.made_parts import draw, errors, photograph, random_pose
from edgeinspect.core.errors import ImageError
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.system.images import read_picture
from edgeinspect.tools.locate import search
from edgeinspect.tools.locate.locator import Locator

MASTER = Pose(320.3, 240.6, 0)


def mono(pixels):
    return Picture(pixels, PIXEL_FORMATS["Mono8"])


def shot(shape, *poses, light=None, **drawing):
    return mono(photograph(draw(shape, poses, **drawing), np.random.default_rng(len(poses)), **light or {}))


@cache
def locator(shape, **settings):
    return Locator(mono(photograph(draw(shape, [MASTER]), np.random.default_rng(99))), **settings)


def poses(count):
    rng = np.random.default_rng(count)
    return [random_pose(rng) for _ in range(count)]


@pytest.mark.parametrize("shape", ["plate", "bracket", "gear"])
@pytest.mark.parametrize("spoilt", [{}, {"light": {"noise": 6, "blur": 2, "gain": 0.7}}, {"cover": 0.2}])
def test_a_part_is_found_to_a_tenth_of_a_pixel_and_degree(shape, spoilt):
    for pose in poses(5):
        assert max(errors(locator(shape).locate(shot(shape, pose, **spoilt)), pose, MASTER)) < 0.1


@pytest.mark.parametrize("shape", ["plate", "bracket", "gear", "keyed disc"])
@pytest.mark.parametrize("scale", [0.95, 1.03, 1.05])
def test_a_slightly_larger_or_smaller_part_is_placed_as_exactly(shape, scale):
    for pose in poses(4):
        pose = Pose(320 + pose.x / 20, 240 + pose.y / 20, pose.angle_deg)
        assert max(errors(locator(shape).locate(shot(shape, pose, scale=scale)), pose, MASTER)) < 0.1


@pytest.mark.parametrize("shape", ["bracket", "blank"])
@pytest.mark.parametrize("scale", [0.92, 1.08, 1.1])
def test_the_next_size_of_a_part_is_not_found(shape, scale):
    for pose in poses(10):
        with pytest.raises(ImageError, match="not found"):
            locator(shape).locate(shot(shape, Pose(160 + pose.x / 2, 120 + pose.y / 2, pose.angle_deg), scale=scale))


@pytest.mark.parametrize("shape", ["keyed plate", "keyed disc"])
def test_a_small_key_tells_the_angle_of_a_nearly_symmetric_part(shape):
    for pose in poses(8):
        distance, angle = errors(locator(shape).locate(shot(shape, pose)), pose, MASTER)
        assert distance < 0.1 and angle < 0.1


@pytest.mark.parametrize(
    "name", ["Mono12", "Mono12p", "BayerRG8", "BayerGB12", "BayerBG10Packed", "BGR8", "RGB16", "RGBa8", "YUYV", "NV12"]
)
def test_every_pixel_format_gives_the_same_pose(name):
    pose = Pose(301.4, 222.2, -131)
    frame = as_sent((shot("plate", pose).to_bgr() * (0.5, 0.9, 1)).astype(np.uint8), name)
    assert max(errors(locator("plate").locate(frame), pose, MASTER)) < 0.1


def test_a_part_is_found_among_clutter_and_in_a_frame_of_another_size():
    rng, pose = np.random.default_rng(0), Pose(700.5, 160.25, 77)
    clutter = np.zeros((501, 903), np.uint8)
    for x, y, to_x, to_y in rng.integers(0, 903, (60, 4)).tolist():
        cv2.line(clutter, (x, y), (to_x, to_y), 90, 3)
    scene = draw("plate", [pose], (903, 501))
    frame = mono(photograph(scene + clutter * (cv2.dilate(scene, np.ones((5, 5))) == 60), rng))
    assert max(errors(locator("plate").locate(frame), pose, MASTER)) < 0.2


def test_a_zone_on_the_very_outline_takes_the_outline_in_and_leaves_a_fixture_out():
    def with_fixture(pose):
        return mono(cv2.rectangle(shot("plate", pose).pixels, (20, 20), (620, 460), 250, 8))

    found = Locator(with_fixture(MASTER), [(220, 171), (420, 171), (420, 311), (220, 311)])
    assert found.radius == pytest.approx(122, abs=3)
    assert max(errors(found.locate(with_fixture(Pose(200, 200, 50))), Pose(200, 200, 50), MASTER)) < 0.1


@pytest.mark.parametrize(
    ("shape", "frame", "reason"),
    [
        ("plate", lambda pose: shot("plate"), "not found"),
        ("plate", lambda pose: shot("gear", pose), "not found"),
        ("plate", lambda pose: shot("plate", pose, scale=0.85), "not found"),
        ("plate", lambda pose: shot("plate", pose, missing=0.5), "not found"),
        ("bracket", lambda pose: shot("bracket", pose, missing=0.5), "not found"),
        ("washer", lambda pose: shot("washer", pose, missing=0.5), "not found"),
        ("plate", lambda pose: shot("plate", pose, mirrored=True), "mirror image"),
        ("keyed plate", lambda pose: shot("keyed plate", pose, mirrored=True), "mirror image"),
        ("keyed plate", lambda pose: shot("keyed plate", pose, cover=0.2), "unsure"),
        ("keyed disc", lambda pose: shot("washer", pose), "unsure"),
        ("plate", lambda pose: shot("plate", Pose(150, 150, 9), Pose(450, 300, pose.angle_deg)), "twice"),
        ("blank", lambda pose: shot("blank", Pose(300, 160), Pose(300, 310)), "twice"),
        ("plate", lambda pose: shot("plate", Pose(90, pose.y)), "partly outside"),
    ],
)
def test_no_pose_is_given_unless_it_is_certain(shape, frame, reason):
    for pose in poses(3):
        with pytest.raises(ImageError, match=reason):
            locator(shape).locate(frame(pose))


def test_noise_of_any_size_is_no_part():
    rng = np.random.default_rng(0)
    for width, height in [(1, 1), (3, 200), (200, 3), (17, 9), (640, 480), (40_000, 4)]:
        with pytest.raises(ImageError):
            locator("plate").locate(mono(rng.integers(0, 256, (height, width), np.uint8)))


def test_the_compiled_search_stays_within_its_arrays(monkeypatch):
    kernel, responses, made = search._kernel(), search._responses, []

    def checked(**arguments):
        table = (ctypes.c_int64 * (arguments["angles"] * arguments["points"])).from_address(arguments["offsets"])
        offsets = np.array(table)
        reach = -(-arguments["places"] // search._LANES) * search._LANES
        assert offsets.min() >= 0 and offsets.max() + reach <= made.pop().size
        calls.append(kernel(**arguments))

    found = locator("bracket")
    monkeypatch.setattr(search, "_responses", lambda codes: made.append(responses(codes)) or made[-1])
    monkeypatch.setattr(search, "_kernel", lambda: checked)
    rng, calls = np.random.default_rng(0), []
    for width, height in rng.integers(4, 300, (30, 2)):
        with pytest.raises(ImageError, match="not found"):
            found.locate(mono(cv2.resize(rng.integers(0, 256, (9, 9), np.uint8), (width, height))))
    assert len(calls) > 15


@pytest.mark.parametrize(("shape", "angle"), [("blank", -30), ("washer", 0)])
def test_a_symmetric_part_gets_the_least_turn(shape, angle):
    found = locator(shape).locate(shot(shape, Pose(250, 200, 150)))
    assert max(errors(found, Pose(250, 200, angle), MASTER)) < 0.1


def test_a_part_that_is_declared_symmetric_needs_no_key():
    found = locator("keyed disc", symmetric=True).locate(shot("washer", Pose(250, 200)))
    assert errors(found, Pose(250, 200), MASTER)[0] < 0.1


@pytest.mark.parametrize("shape", ["plate", "keyed plate"])
def test_a_limit_on_the_angle_does_not_make_a_reversed_part_pass(shape):
    limited = locator(shape, max_angle_deg=20)
    assert limited.locate(shot(shape, Pose(300, 250, -19))).angle_deg == pytest.approx(-19, abs=0.1)
    for angle in (23, 90, 175):
        with pytest.raises(ImageError):
            limited.locate(shot(shape, Pose(300, 250, angle)))


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (lambda: np.full((480, 640), 90, np.uint8), "no clear edges"),
        (lambda: shot("plate").pixels, "no clear edges"),
        (lambda: np.repeat(np.array([[50] * 300 + [200] * 300], np.uint8), 400, axis=0), "run the same way"),
        (lambda: shot("plate", MASTER, scale=0.05).pixels, "pixels across|no clear edges"),
    ],
)
def test_a_master_that_cannot_fix_a_pose_is_refused(pixels, reason):
    with pytest.raises(ImageError, match=reason):
        Locator(mono(pixels()))


def test_real_screws_are_found_whatever_their_thread_and_shading(shared):
    master, *others = map(read_picture, sorted((shared / "data/jobs/screw").glob("teach/good/*.jpg")))
    found = Locator(master)
    for picture in others:
        dark = cv2.warpAffine(np.uint8(master.to_bgr()[..., 0] < 110), found.locate(picture).matrix, picture.size)
        assert np.mean(picture.to_bgr()[dark > 0] < 150) > 0.8


def nest(kind, part=None, shift=(0, 0), seed=0):
    """A fixture with more edges than its part has. `part` is the part's grey level."""
    scene = np.full((480, 640), 120, np.uint8)
    if kind == "pocket":
        cv2.rectangle(scene, (150, 110), (490, 370), 30, 14)
        corners = (210, 160), (430, 320)
    else:
        cv2.rectangle(scene, (60, 60), (580, 420), 30, 14)
        cv2.line(scene, (60, 130), (580, 130), 230, 10)
        corners = ((290, 220), (370, 280)) if kind == "fixture" else ((66, 220), (130, 270))
    for middle in [(180, 135), (460, 135), (180, 345), (320, 345)] if kind == "pocket" else [(130, 350), (500, 200)]:
        cv2.circle(scene, middle, 10 if kind == "pocket" else 30, 230, -1)
    if part:
        cv2.rectangle(scene, *corners, part, -1)
    moved = np.roll(scene, shift, axis=(1, 0)).astype(np.float32)
    return mono(photograph(moved, np.random.default_rng(seed), uneven=0.15))


@pytest.mark.parametrize(
    ("kind", "part", "zone", "shift"),
    [
        ("fixture", 200, None, (0, 0)),
        ("fixture", 145, None, (1, 0)),
        ("fixture", 200, None, (25, -14)),
        ("against a stop", 200, None, (0, 0)),
        ("pocket", 150, [(140, 100), (500, 100), (500, 380), (140, 380)], (0, 0)),
        ("pocket", 150, [(140, 100), (500, 100), (500, 380), (140, 380)], (40, 30)),
    ],
)
def test_an_empty_nest_is_no_part_however_well_the_nest_matches(kind, part, zone, shift):
    found = Locator(nest(kind, part), zone)
    for seed in (1, 2, 3):
        assert found.locate(nest(kind, part, shift, seed)).score > 0.9
        with pytest.raises(ImageError, match="not found"):
            found.locate(nest(kind, None, shift, seed))


def test_the_mark_that_parts_have_left_in_a_nest_is_no_part():
    imprint = 60 + (draw("plate", [MASTER]) - 60) * 0.15
    with pytest.raises(ImageError, match="empty nest"):
        locator("plate").locate(mono(photograph(imprint, np.random.default_rng(0))))


def test_other_print_on_a_part_is_no_empty_nest():
    def printed(seed):
        scene, rng = draw("bracket", [MASTER]), np.random.default_rng(seed)
        scene[235:300, 235:400] = np.kron(rng.choice([90, 180], (13, 33)), np.ones((5, 5)))
        return mono(photograph(scene, rng))

    found = Locator(printed(0), [(210, 160), (430, 160), (430, 320), (210, 320)])
    for seed in range(1, 9):
        assert max(errors(found.locate(printed(seed)), MASTER, MASTER)) < 1

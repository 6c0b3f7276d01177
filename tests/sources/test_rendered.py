import cv2
import numpy as np
import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.sources.rendered import KINDS, render_part

every_kind = pytest.mark.parametrize("kind", KINDS)


def difference(a, b):
    return cv2.absdiff(a, b).max(axis=2)


@every_kind
def test_a_seed_gives_one_picture_and_another_seed_another(kind):
    first, again, other = (render_part(kind, seed, size=(160, 128), bad=True) for seed in (5, 5, 6))
    assert np.array_equal(first.bgr, again.bgr)
    assert np.array_equal(first.xyxy, again.xyxy)
    assert difference(first.bgr, other.bgr).mean() > 10


@every_kind
def test_every_defect_shows_fills_its_box_and_nothing_changes_outside_the_boxes(kind):
    seen = set()
    for seed in range(16):
        good, bad = (render_part(kind, seed, size=KINDS[kind].scene, bad=flag) for flag in (False, True))
        assert good.xyxy.shape == (0, 4)
        assert len(bad.xyxy) >= 1
        change = difference(good.bgr, bad.bgr)
        outside = change.copy()
        for x0, y0, x1, y1 in bad.xyxy.round().astype(int):
            inside = change[y0:y1, x0:x1]
            assert inside.max() >= 20
            _, _, width, height = cv2.boundingRect((inside > 3).astype(np.uint8))
            assert width * height > 0.65 * inside.size
            outside[y0 - 3 : y1 + 3, x0 - 3 : x1 + 3] = 0
        assert outside.max() <= 3
        seen.update(bad.class_ids.tolist())
    assert seen == set(range(len(KINDS[kind].classes)))


@every_kind
def test_the_scene_is_the_same_at_any_size(kind):
    large = render_part(kind, 3, bad=True)
    width, height = KINDS[kind].size
    small = render_part(kind, 3, size=(width // 2, height // 2), bad=True)
    assert large.bgr.shape == (height, width, 3)
    assert np.allclose(large.xyxy, 2 * small.xyxy, atol=0.01)
    shrunk = cv2.resize(large.bgr, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(shrunk, small.bgr).mean() < 4


def test_about_a_third_of_the_seeds_are_bad():
    bad = [len(render_part("bamboo", seed, size=(64, 64)).xyxy) > 0 for seed in range(150)]
    assert 0.23 < np.mean(bad) < 0.43


@pytest.mark.parametrize(
    ("kind", "seed", "size", "message"),
    [
        ("cylindre", 0, None, "Did you mean 'cylinder'"),
        ("bamboo", -1, None, "negative"),
        ("bamboo", 0, (0, 64), "each side"),
        ("bamboo", 0, (100_000, 100_000), "each side"),
    ],
)
def test_mistakes_are_named(kind, seed, size, message):
    with pytest.raises(ConfigError, match=message):
        render_part(kind, seed, size=size)

import numpy as np
import pytest

from edgeinspect.config.picture import PresenceConfig
from edgeinspect.core.errors import SettingError
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.presence import PresenceEye
from edgeinspect.sources.streams import StreamCutter


def belt(*lefts, length=80, light=1.0, turned=False):
    pixels = np.random.default_rng(len(lefts)).normal(100, 2, (120, 320))
    for left in lefts:
        pixels[30:90, max(left, 0) : max(left + length, 0)] = 180
    pixels = (pixels * light).astype(np.uint8)
    return Picture(np.ascontiguousarray(pixels.T) if turned else pixels, PIXEL_FORMATS["Mono8"])


def cut(pictures, views=1, turned=False):
    config = PresenceConfig(empty="belt.png", travel="vertical" if turned else "horizontal")
    cutter = StreamCutter(views, eye=PresenceEye(config, belt(turned=turned)))
    frames = [Frame(str(number), number, picture) for number, picture in enumerate(pictures)]
    return [part for frame in frames for part in cutter.add(frame)], cutter


@pytest.mark.parametrize("step", [3, 11, 40, -11])
@pytest.mark.parametrize("turned", [False, True])
def test_each_part_is_counted_once_while_it_is_wholly_in_view(step, turned):
    places = range(-100, 900, abs(step))[:: np.sign(step)]
    parts, _ = cut([belt(x, x - 250, x - 500, turned=turned) for x in places], turned=turned)
    assert len(parts) == 3
    for frames, fault in parts:
        x = places[int(frames[0].source)]
        assert (fault, frames[0].fault) == (None, None)
        assert any(0 < left < 240 for left in (x, x - 250, x - 500))


def test_an_empty_belt_gives_nothing_and_a_part_that_stops_gives_one():
    assert cut([belt()] * 20)[0] == []
    assert len(cut([belt(120)] * 20 + [belt()] + [belt(120)] * 5)[0]) == 1


def test_a_part_longer_than_the_view_is_uninspected():
    (((frame,), _),) = cut([belt(x, length=400) for x in range(-420, 400, 20)])[0]
    assert "never wholly in the picture" in frame.fault


def test_a_part_that_leaves_before_its_last_view_is_incomplete():
    ((frames, fault),) = cut([belt(120)] + [belt()] * 5, views=4)[0]
    assert fault == f"{len(frames)} of 4 pictures arrived"


def test_a_dead_lamp_is_a_fault_and_not_an_empty_belt():
    parts, cutter = cut([belt()] * 3 + [belt(light=0.05)] * 10)
    assert len(parts) == 1
    assert "lamp" in parts[0][0][0].fault
    assert cutter.blind
    with pytest.raises(SettingError, match="dead lamp"):
        PresenceEye(PresenceConfig(empty="belt.png"), belt(light=0.05))

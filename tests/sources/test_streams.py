from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.picture import PresenceConfig
from edgeinspect.core.frames import Frame, Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.sources.presence import PresenceEye
from edgeinspect.sources.streams import StreamCutter

BELT = Picture(np.full((64, 64), 120, np.uint8), PIXEL_FORMATS["Mono8"])
PART = BELT.copy()
PART.pixels[20:44, 20:44] = 200


@given(st.lists(st.sampled_from(["belt", "part", "failed", "lost", "dropped off"]), max_size=20), st.integers(1, 3))
def test_each_blind_spell_is_one_faulty_part_and_only_a_sighted_part_is_whole(events, views):
    cutter, parts, lost = StreamCutter(views, 0, PresenceEye(PresenceConfig(empty="belt.png"), BELT)), [], 0
    events = [*events, "belt"]
    for at, event in enumerate(events):
        picture = {"belt": BELT, "part": PART}.get(event)
        frame = Frame(event, at, picture, None if picture else event, lost_before=lost)
        if event != "lost":
            parts += cutter.interrupt(frame) if event == "dropped off" else cutter.add(frame)
        lost = lost + 1 if event == "lost" else 0
    parts += cutter.flush()
    spells = sum(blind for blind, _ in groupby(events, lambda event: event not in ("belt", "part")))
    assert sum("may have passed unseen" in (frames[0].fault or "") for frames, _ in parts) == spells
    for frames, fault in parts:
        if not (fault or any(frame.fault for frame in frames)):
            assert (frames[0].source, len(frames)) == ("part", views)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.strip import StripConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.strip import Coil, StripGeometry

SIDE = 200  # Pixels, and at 0.5 mm each, 100 mm.


def frame_at(start_mm, defects, moves="up"):
    """What a perfect detector sees of defects given as (from mm, to mm, near side mm, far side mm)."""
    boxes = []
    for begin, end, near, far in defects:
        first, last = max(begin - start_mm, 0) * 2, min(end - start_mm, 100) * 2
        if first < last:
            first, last = (SIDE - last, SIDE - first) if moves in ("down", "right") else (first, last)
            boxes.append(
                (near * 2, first, far * 2, last) if moves in ("up", "down") else (first, near * 2, last, far * 2)
            )
    xyxy = np.array(boxes, np.float32).reshape(-1, 4)
    found = Detections(xyxy, np.full(len(boxes), 0.8, np.float32), np.zeros(len(boxes), int), ("scratch",))
    return View("frame", found, size=(SIDE, SIDE))


def new_coil(**config):
    geometry = StripGeometry(StripConfig(**config), Scale.uniform([0.5]))
    return Coil("A1", geometry), geometry


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(1, 250)), max_size=5),
    st.integers(20, 100),
    st.sampled_from(["up", "down", "left", "right"]),
)
def test_each_defect_is_mapped_once_and_whole_however_the_frames_cut_it(spans, pitch_mm, moves):
    defects = [(begin, begin + length, 20 * lane, 20 * lane + 8) for lane, (begin, length) in enumerate(spans)]
    coil, _ = new_coil(mm_per_count=0.1, moves=moves)
    places = [coil.place([frame_at(mm, defects, moves)], 5000 + mm * 10, None) for mm in range(0, 600, pitch_mm)]
    assert not any(fault for _, fault in places)
    mapped = [defect for place, _ in places for defect in place.defects] + list(places[-1][0].growing)
    rows = sorted([*defect["across_mm"], *np.multiply(defect["along_m"], 1000)] for defect in mapped)
    np.testing.assert_allclose(rows, [(near, far, begin, end) for begin, end, near, far in defects], atol=0.05)


def test_rules_see_a_defect_at_its_whole_length():
    coil, geometry = new_coil()
    for start_mm in (0, 100, 200):
        view = frame_at(start_mm, [(50, 230, 10, 12)])
        place, _ = coil.place([view], None, None)
    assert geometry.joined(view, place)[0].detections.xyxy.tolist() == [[20, -300, 24, 60]]


def test_strip_that_passes_between_frames_is_a_fault():
    coil, _ = new_coil(speed_m_per_min=60)
    faults = [coil.place([frame_at(0, [])], None, time_s)[1] for time_s in (7, 7.09, 7.25)]
    assert faults[:2] == [None, None]
    assert faults[2].startswith("60 mm of strip")


def test_a_lost_frame_keeps_its_length_of_strip():
    coil, _ = new_coil()
    places = [coil.place(views, None, None)[0] for views in ([frame_at(0, [])], [], [frame_at(200, [])])]
    assert [place.along_m for place in places] == pytest.approx([0, 0.1, 0.2])

import json
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.rules import JudgingSettings
from edgeinspect.config.strip import StripConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.judge import Judge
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


def outlined_frames(painted, starts_mm, moves="up", *, outlines=True):
    """What a perfect detector sees of a strip whose rows run along it, at two pixels a millimetre."""
    for start_mm in starts_mm:
        piece = painted[2 * start_mm : 2 * start_mm + SIDE][:: -1 if moves in ("down", "right") else 1]
        piece = np.ascontiguousarray(piece if moves in ("up", "down") else piece.T)
        contours = cv2.findContours(piece, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        shapes = tuple(cv2.approxPolyDP(each, 1, True)[:, 0].astype(np.float32) + 0.5 for each in contours)
        xyxy = np.array([[*each.min(axis=0), *each.max(axis=0)] for each in shapes], np.float32).reshape(-1, 4)
        arrays = xyxy, np.full(len(xyxy), 0.8, np.float32), np.zeros(len(xyxy), int)
        yield start_mm, View("frame", Detections(*arrays, ("crack",), outlines=shapes * outlines), size=(SIDE, SIDE))


def last_decision(frames, limit_mm, moves="up"):
    coil, geometry = new_coil(mm_per_count=1, moves=moves)
    settings = JudgingSettings(rules=[{"name": "long", "min_length_mm": limit_mm}])
    judge = Judge(settings, {"crack": 0.5}, {None: Scale.uniform([0.5])}, endless=True)
    for start_mm, view in frames:
        place, _ = coil.place([view], start_mm, None)
        assert len(json.dumps(asdict(place))) < 3000
    return judge.decide([geometry.joined(view, place)[0]])


def zigzag(legs, leg_mm):
    """Returns a painted strip, and the crack's length. Each leg crosses 80 mm."""
    corners = np.array([(20 + 160 * (leg % 2), 20 + 2 * leg_mm * leg) for leg in range(legs + 1)], np.int32)
    painted = cv2.polylines(np.zeros((corners[-1, 1] + 2 * SIDE, SIDE), np.uint8), [corners], False, 1, 4)
    return painted, legs * np.hypot(80, leg_mm)


@pytest.mark.parametrize("moves", ["up", "down", "left", "right"])
@pytest.mark.parametrize("pitch_mm", [100, 90, 35])
def test_a_zigzag_is_measured_along_its_course_however_the_frames_cut_it(pitch_mm, moves):
    painted, length_mm = zigzag(9, 40)
    decision = last_decision(outlined_frames(painted, range(0, 360, pitch_mm), moves), 600, moves)
    assert decision.verdict == "scrap"
    assert decision.worst_defect.length_mm == pytest.approx(length_mm, rel=0.04)
    # Two legs of 2.5 mm meet at 53 degrees in a mitre of 5.6 mm, and an outline is good to one pixel.
    assert decision.worst_defect.width_mm == pytest.approx(5.6, abs=0.5)


def test_a_crack_of_many_metres_is_measured_whole_and_carries_only_its_end():
    painted, length_mm = zigzag(100, 50)
    decision = last_decision(outlined_frames(painted, range(0, 5000, 90)), 9000)
    assert decision.worst_defect.length_mm == pytest.approx(length_mm, rel=0.04)


@pytest.mark.parametrize("starts_mm", [(0, 100), (0, 90), (0, *[50] * 100)])
def test_a_dent_that_frames_cut_or_show_again_keeps_its_size(starts_mm):
    painted = cv2.circle(np.zeros((2 * SIDE, SIDE), np.uint8), (100, 200), 40, 1, -1)
    decision = last_decision(outlined_frames(painted, starts_mm), 45)
    assert decision.verdict == "accept"
    assert (decision.worst_defect.length_mm, decision.worst_defect.width_mm) == pytest.approx((40, 40), abs=1.5)


def test_with_boxes_alone_a_wandering_crack_is_longer_than_its_box():
    painted, length_mm = zigzag(6, 200)
    decision = last_decision(outlined_frames(painted, range(0, 1200, 25), outlines=False), 1225)
    assert decision.verdict == "scrap" and decision.worst_defect.length_mm < length_mm

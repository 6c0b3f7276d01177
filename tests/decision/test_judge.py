from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinspect.config.regions import RegionConfig
from edgeinspect.config.rules import JudgingSettings
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import SettingError
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.decision.geometry import Scale, share_inside
from edgeinspect.decision.judge import Judge
from edgeinspect.inference.decode import HeadSpec, Layout, Thresholds, decode
from edgeinspect.inference.nms import suppress

CLASSES = ("dent", "rust", "dust")
SMALL, LARGE, FAR = (0, 0, 10, 10), (0, 0, 100, 20), (300, 300, 310, 310)


def view(*defects, **fields):
    """Each defect is (label, box[, score])."""
    found = Detections(
        np.array([defect[1] for defect in defects], np.float32).reshape(-1, 4),
        np.array([(*defect, 0.9)[2] for defect in defects], np.float32),
        np.array([CLASSES.index(defect[0]) for defect in defects], int),
        CLASSES,
    )
    return View("part.png", found, size=(400, 400), **fields)


def judge(*rules, scales=None, regions=None, endless=False, score=0.25, **settings):
    named = [{"name": f"rule {index}", "class": "dent", **rule} for index, rule in enumerate(rules)]
    scales = {None: Scale.uniform([0.5])} if scales is None else scales
    regions = {camera: RegionConfig(**region) for camera, region in (regions or {}).items()}
    scores = dict.fromkeys(CLASSES, score)
    return Judge(JudgingSettings(rules=named, **settings), scores, scales, regions, endless=endless)


def test_without_rules_any_detection_scraps():
    assert judge().decide([view()]).verdict is Verdict.ACCEPT
    assert judge().decide([view(("dent", SMALL), ("dent", FAR, 0.25))]).reason == "dent: 2 found, 0 allowed"


@pytest.mark.parametrize(
    ("rule", "passes", "fails"),
    [
        ({"min_length_mm": 50}, [(0, 0, 70, 70)], [LARGE]),
        ({"min_width_mm": 20}, [LARGE], [(0, 0, 40, 100)]),
        ({"min_area_mm2": 400}, [(0, 0, 150, 10)], [LARGE]),
        ({"min_length_mm": 60}, [(0, 0, 119, 2)], [(0, 0, 99, 99)]),  # A 70 mm scratch at 45 degrees.
        ({"allowed": 2}, [SMALL, FAR], [SMALL, FAR, LARGE]),
        ({"allowed_area_mm2": 60}, [SMALL, FAR], [SMALL, FAR, FAR]),
        ({"touching": True}, [SMALL, (11, 0, 20, 10)], [SMALL, (10, 5, 20, 15), FAR]),
        ({"touching": True, "within_mm": 2}, [SMALL, (15, 0, 20, 10)], [SMALL, (13, 0, 20, 10)]),
        ({"zone": "weld"}, [FAR], [(45, 0, 200, 10)]),
        ({"outside_zone": "weld"}, [SMALL], [(45, 0, 200, 10)]),
    ],
)
def test_each_condition_on_both_sides_of_its_limit(rule, passes, fails):
    rules = judge(rule, zones={"weld": [0, 0, 50, 50]})
    assert rules.decide([view(*(("dent", box) for box in passes))]).verdict is Verdict.ACCEPT
    assert rules.decide([view(*(("dent", box) for box in fails))]).verdict is Verdict.SCRAP


def test_the_reason_names_the_rule_and_the_measurements():
    reason = judge({"name": "large dent", "min_length_mm": 30}).decide([view(("dent", LARGE), ("dent", SMALL))]).reason
    assert reason == "large dent: 1 found, 0 allowed (largest dent 50.0 x 10.0 mm)"


def test_counts_add_up_over_views_but_defects_touch_only_within_one():
    views = [view(("dent", SMALL)), view(("dent", SMALL))]
    assert judge({"allowed": 1}).decide(views).verdict is Verdict.SCRAP
    assert judge({"allowed": 1, "per": "view"}).decide(views).verdict is Verdict.ACCEPT
    assert judge({"touching": True}).decide(views).verdict is Verdict.ACCEPT


def test_a_class_that_the_rules_forgot_scraps_unless_it_is_declared_harmless():
    rules = judge({"min_length_mm": 30}, {"class": "dust", "verdict": "accept"})
    assert rules.decide([view(("dust", LARGE), ("dent", SMALL))]).verdict is Verdict.ACCEPT
    assert rules.decide([view(("rust", SMALL))]).verdict is Verdict.SCRAP


def test_a_rule_may_look_at_lower_scores_without_lowering_them_for_others():
    rules = judge({"min_score": 0.1, "min_length_mm": 30}, {"allowed": 1})
    assert rules.min_scores == {"dent": 0.1, "rust": 0.25, "dust": 0.25}
    assert rules.decide([view(("dent", LARGE, 0.15))]).verdict is Verdict.SCRAP
    assert rules.decide([view(("dent", SMALL, 0.15), ("dent", FAR, 0.15))]).verdict is Verdict.ACCEPT


def test_a_rule_for_one_camera_also_holds_for_a_file_from_no_known_camera():
    verdicts = [judge({"camera": "top"}).decide([view(("dent", SMALL), camera=name)]) for name in ("top", None, "side")]
    assert [decision.verdict.value for decision in verdicts] == ["scrap", "scrap", "accept"]


ROUTED = [
    {"class": "rust", "verdict": "rework", "route": "paint"},
    {"class": "dust", "verdict": "rework", "route": "wipe"},
]


@given(st.sets(st.sampled_from(CLASSES)), st.sampled_from([None, "view", "part", "capped"]))
def test_the_severest_outcome_wins_and_a_fault_never_accepts_or_reworks(labels, fault):
    seen = view(*((label, SMALL) for label in labels))
    other = view(fault="lost" if fault == "view" else None)
    other = replace(other, detections=replace(other.detections, capped=fault == "capped"))
    decision = judge(*ROUTED, routes=["wipe", "paint"]).decide([seen, other], "late" if fault == "part" else None)
    if "dent" in labels:
        assert decision.verdict is Verdict.SCRAP
    elif fault:
        assert decision.verdict is Verdict.UNINSPECTED
    else:
        assert decision.route == ("paint" if "rust" in labels else "wipe" if labels else None)
        assert decision.verdict is (Verdict.REWORK if labels else Verdict.ACCEPT)


def test_a_zone_outside_the_picture_is_a_fault_and_not_a_rule_that_never_fires():
    decision = judge({"zone": "weld"}, zones={"weld": [0, 1100, 2592, 1220]}).decide([view(("dent", SMALL))])
    assert (decision.verdict, decision.reason) == ("uninspected", "the zone 'weld' lies outside this 400x400 picture")


def test_no_view_or_a_calibration_for_another_frame_size_is_no_evidence():
    assert judge().decide([]).verdict is Verdict.UNINSPECTED
    rules = judge({"min_length_mm": 1}, scales={None: Scale(np.eye(3), (800, 800))})
    assert "calibrated at another frame size" in rules.decide([view()]).reason


@pytest.mark.parametrize(
    ("rules", "path", "message"),
    [
        ([{"class": "dnet"}], ("rules", 0, "class"), "Did you mean 'dent'"),
        ([{}, {"verdict": "accept"}], ("rules", 1, "class"), "accepts a class that 'rule 0' sends to scrap"),
        ([{"min_length_mm": 5}, {"min_length_mm": 9, **ROUTED[0], "class": "dent"}], ("rules", 1), "never decide"),
    ],
)
def test_rules_that_misname_a_class_or_contradict_each_other_are_refused(rules, path, message):
    with pytest.raises(SettingError, match=message) as refusal:
        judge(*rules)
    assert refusal.value.path == path


@given(st.tuples(*[st.integers(0, 60)] * 2, *[st.integers(5, 40)] * 2))
def test_the_share_of_a_box_in_a_concave_zone_agrees_with_counting_pixels(box):
    zone = [(10, 10), (80, 10), (80, 80), (60, 80), (60, 30), (30, 30), (10, 80)]
    mask = cv2.fillPoly(np.zeros((1000, 1000), np.uint8), [np.array(zone) * 10], 1)
    x, y, width, height = box
    counted = mask[10 * y : 10 * (y + height), 10 * x : 10 * (x + width)].mean()
    assert share_inside((x, y, x + width, y + height), zone) == pytest.approx(counted, abs=0.05)


def test_a_harmless_class_does_not_hide_a_defect_that_scores_a_little_less():
    table = np.array([[50], [50], [20], [20], [0.79], [0.1], [0.8]], np.float32)
    found = suppress(decode({"out": table}, [HeadSpec("out", Layout.CLASS_ROWS)], Thresholds(CLASSES, [0.25] * 3)), 0.5)
    assert found.labels == ["dust", "dent"]
    assert judge({"class": "dust", "verdict": "accept"}).decide([View("a", found)]).verdict is Verdict.SCRAP


@pytest.mark.parametrize("rule", [{"allowed": 1}, {"touching": True}])
def test_one_box_of_two_classes_is_one_defect(rule):
    rules = judge({"class": ["dent", "rust"], **rule})
    assert rules.decide([view(("dent", SMALL), ("rust", SMALL))]).verdict is Verdict.ACCEPT
    assert rules.decide([view(("dent", SMALL), ("rust", LARGE))]).verdict is Verdict.SCRAP


REWORK = {"verdict": "rework", "route": "polish"}
SHORT = {"max_length_mm": 20, **REWORK}
LONG = (0, 0, 320, 2)


@pytest.mark.parametrize(
    ("rules", "box", "verdict"),
    [
        ([SHORT], SMALL, "rework"),
        ([SHORT], LONG, "scrap"),
        ([SHORT], (0, 0, 36, 36), "scrap"),  # 18 mm a side, and 25 mm from corner to corner.
        ([{"max_width_mm": 6, **REWORK}], LARGE, "scrap"),
        ([{"max_area_mm2": 30, "allowed": 5}], LARGE, "scrap"),
        ([SHORT, {"min_length_mm": 170}], LONG, "scrap"),
        ([SHORT, {"allowed": 3}], LONG, "scrap"),
        ([SHORT, {"min_length_mm": 20, "zone": "far"}], LONG, "scrap"),
        ([SHORT, {"min_length_mm": 20, "max_length_mm": 100, **REWORK}], LARGE, "rework"),
        ([SHORT, {"min_length_mm": 20, "max_length_mm": 100, **REWORK}], LONG, "scrap"),
        ([{"max_length_mm": 20, "allowed": 5}, {"min_length_mm": 20, "allowed": 1}], LONG, "accept"),
        ([{"max_length_mm": 20, "allowed": 5}, {**REWORK}], LONG, "rework"),
        ([{**SHORT, "zone": "far"}], LONG, "accept"),
        ([{**SHORT, "min_length_mm": 10}], SMALL, "accept"),
    ],
)
def test_a_defect_beyond_an_upper_limit_scraps_unless_another_rule_covers_its_size(rules, box, verdict):
    assert judge(*rules, zones={"far": FAR}).decide([view(("dent", box))]).verdict == verdict


def test_the_reason_gives_the_diagonal_where_that_decides():
    reason = judge(SHORT).decide([view(("dent", (0, 0, 36, 36)))]).reason
    assert "dent 18.0 x 18.0 mm, 25.5 mm corner to corner is beyond max_length_mm 20" in reason


@given(st.floats(1, 150), st.floats(0, np.pi / 2))
def test_a_scratch_at_any_angle_is_never_judged_milder_than_its_true_length(length_mm, angle):
    box = (0, 0, 2 * length_mm * np.cos(angle), 2 * length_mm * np.sin(angle))
    verdict = judge({"min_length_mm": 10, "max_length_mm": 60, **REWORK}).decide([view(("dent", box))]).verdict
    assert verdict == "scrap" or length_mm < 60.01
    assert verdict != "accept" or length_mm < 10.01


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"min_length_mm": 50}, "scrap"),
        ({"allowed": 2}, "scrap"),
        ({"zone": "far", **REWORK}, "scrap"),
        (SHORT, "rework"),
    ],
)
def test_a_rule_for_all_classes_never_lets_an_unnamed_class_pass(rule, verdict):
    rules = judge({"min_length_mm": 90, "min_score": 0.1}, {"class": [], **rule}, zones={"far": FAR})
    assert rules.decide([view(("rust", SMALL))]).verdict == verdict


CROP = {"crop": (0, 0, 100, 100)}


@pytest.mark.parametrize(
    ("rule", "region", "key"),
    [
        ({"zone": "far"}, CROP, "zone"),
        ({"zone": "far"}, {"masks": [FAR]}, "zone"),
        ({"zone": "far"}, {"masks": [(0, 0, 305, 400), (305, 0, 400, 400)]}, "zone"),
        ({"outside_zone": "all"}, CROP, "outside_zone"),
        ({"min_length_mm": 71}, CROP, "min_length_mm"),
        ({"min_width_mm": 51}, CROP, "min_width_mm"),
        ({"min_area_mm2": 2501}, CROP, "min_area_mm2"),
        ({"min_score": 1}, {}, "min_score"),
    ],
)
def test_a_rule_that_can_never_fire_is_refused(rule, region, key):
    with pytest.raises(SettingError, match="never") as refusal:
        judge(rule, regions={None: region}, zones={"far": FAR, "all": (0, 0, 400, 400)})
    assert refusal.value.path == ("rules", 0, key)


def test_a_threshold_of_one_and_a_tiny_crop_are_refused():
    with pytest.raises(SettingError, match="never found"):
        judge(score=1)
    with pytest.raises(ValueError, match="2x2 pixels"):
        RegionConfig(crop=(5, 5, 7, 7))


@pytest.mark.parametrize(
    ("rule", "region", "words"),
    [
        ({"min_length_mm": 300}, {}, "this 400x400 picture holds 282.8 at most"),
        ({"outside_zone": "all"}, {}, "covers all that is seen"),
        ({}, {"masks": [(2, 0, 400, 400), (0, 2, 400, 400)]}, "masks hide"),
    ],
)
def test_where_only_the_frame_tells_that_a_rule_cannot_fire_the_part_is_uninspected(rule, region, words):
    decision = judge(rule, regions={None: region}, zones={"all": (0, 0, 400, 400)}).decide([view()])
    assert decision.verdict is Verdict.UNINSPECTED and words in decision.reason


def test_a_rule_stands_if_one_camera_or_a_strip_can_break_it():
    regions = {"top": CROP, "side": {"masks": [(0, 0, 305, 400)]}}
    views = [view(camera="top"), view(camera="side")]
    assert judge({"zone": "far"}, regions=regions, zones={"far": FAR}).decide(views).verdict is Verdict.ACCEPT
    assert judge({"min_length_mm": 900}, regions={None: CROP}, endless=True).decide([view()]).verdict is Verdict.ACCEPT


POLISH = {"verdict": "rework", "route": "polish"}


@pytest.mark.parametrize(
    ("rules", "version"),
    [
        ([], 1),
        ([{"min_area_mm2": 4, "allowed": 2}], 1),
        ([{"class": []}], 1),
        ([{"max_area_mm2": 20, **POLISH}, {"min_area_mm2": 20}], 1),
        ([{"max_area_mm2": 20, **POLISH}, {"min_area_mm2": 30}], 2),
        ([{"max_width_mm": 20}], 2),
        ([{"min_length_mm": 20}], 2),
        ([{"class": [], "allowed": 1}], 2),
    ],
)
def test_only_rules_that_decide_otherwise_than_in_the_first_release_have_a_new_version(rules, version):
    assert judge(*rules).rules_version == version

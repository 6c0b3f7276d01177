import numpy as np
import pytest

from edgeinspect.config.loading import default_config
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.findings import Pose
from edgeinspect.core.verdicts import View
from edgeinspect.decision.judge import Judge

CLASSES = ("screw", "dent")
SCREWS = {"name": "screws", "class": "screw"}


def judge(*rules, **keys):
    config = default_config(rules=list(rules), zones={"left": [0, 0, 100, 200]}, **keys).recipe()
    return Judge(config, dict.fromkeys(CLASSES, 0.5), {})


def view(*middles, class_id=0, score=0.9, **fields):
    boxes = np.array([[x - 15, 85, x + 15, 115] for x in middles], np.float32).reshape(-1, 4)
    found = Detections(boxes, np.full(len(boxes), score, np.float32), np.full(len(boxes), class_id), CLASSES)
    return View("part", found, size=(200, 200), **fields)


@pytest.mark.parametrize(
    ("keys", "seen", "verdict"),
    [
        ({"at_least": 1}, view(), "scrap"),
        ({"at_least": 2}, view(30), "scrap"),
        ({"at_least": 2}, view(30, 70, 150), "accept"),
        ({"exactly": 2}, view(30, 70), "accept"),
        ({"exactly": 2}, view(30, 70, 150), "scrap"),
        ({"exactly": 2, "zone": "left"}, view(30, 70, 150), "accept"),
        ({"exactly": 2, "zone": "left"}, view(30, 105), "scrap"),
        ({"exactly": 1, "outside_zone": "left"}, view(95), "scrap"),
        ({"exactly": 1, "zone": "left"}, view(150, pose=Pose(100, 100, 180, 100, 100)), "accept"),
        ({"exactly": 1, "min_score": 0.95}, view(30), "scrap"),
        ({"exactly": 1, "verdict": "rework", "route": "refit"}, view(), "rework"),
        ({"exactly": 1}, view(fault="too dark"), "uninspected"),
    ],
)
def test_a_rule_requires_a_count(keys, seen, verdict):
    assert judge(SCREWS | keys).decide([seen]).verdict == verdict


def test_the_reason_gives_both_counts_and_a_required_thing_is_no_defect():
    decision = judge(SCREWS | {"exactly": 2}).decide([view(30)])
    assert decision.reason == "screws: 1 found, exactly 2 required" and decision.worst_defect is None


def test_other_classes_are_still_defects():
    counting = judge(SCREWS | {"at_least": 1, "per": "part"})
    assert counting.decide([view(30), view(70, class_id=1)]).reason == "dent: 1 found, 0 allowed"


def test_the_model_reports_down_to_a_count_s_own_threshold():
    assert judge(SCREWS | {"at_least": 1, "min_score": 0.2}).min_scores == {"screw": 0.2, "dent": 0.5}


@pytest.mark.parametrize(("per", "verdict"), [("part", "accept"), ("view", "scrap")])
def test_views_add_up_or_each_must_show_the_count(per, verdict):
    counting = judge(SCREWS | {"exactly": 2, "per": per}, part={"views": 2})
    assert counting.decide([view(30, 70), view()]).verdict == verdict


@pytest.mark.parametrize(
    ("rule", "keys", "message"),
    [
        ({"name": "any", "exactly": 1}, {}, "with `class`"),
        (SCREWS | {"exactly": 0}, {}, "0"),
        (SCREWS | {"exactly": 1, "at_least": 1}, {}, "either"),
        (SCREWS | {"exactly": 1, "allowed": 1}, {}, "no other limit"),
        (SCREWS | {"exactly": 1, "verdict": "accept"}, {}, "harmless"),
        (SCREWS | {"exactly": 1}, {"part": {"views": 2}}, "per: view"),
    ],
)
def test_an_unclear_count_is_refused(rule, keys, message):
    with pytest.raises(ConfigError, match=message):
        judge(rule, **keys)


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ([{"class": ["screw", "dent"], "exactly": 2}], "0: 1 found, exactly 2 required"),
        ([{"class": "screw", "exactly": 1}, {"class": "dent", "exactly": 1}], "0: 0 found, exactly 1 required"),
        ([{"class": "screw", "exactly": 1}, {"class": "dent", "verdict": "accept"}], "0: 0 found, exactly 1 required"),
    ],
)
def test_a_thing_that_is_found_as_two_classes_counts_once_as_the_likelier(rules, reason):
    counting = judge(*({"name": str(index), **rule} for index, rule in enumerate(rules)))

    def seen(second_at):
        both = view(30, score=0.6).detections, view(second_at, class_id=1).detections
        return [View("part", Detections.joined(both, CLASSES), size=(200, 200))]

    assert counting.decide(seen(31)).reason == reason
    assert counting.decide(seen(70)).verdict == "accept"


def test_a_rule_without_a_class_leaves_counted_things_alone():
    rules = judge(SCREWS | {"exactly": 2}, {"name": "anything"})
    assert rules.decide([view(30, 70)]).verdict == "accept"
    assert rules.decide([view(30, 70), view(150, class_id=1)]).reason == "anything: 1 found, 0 allowed"
    with pytest.raises(ConfigError, match="every class of the model is counted"):
        judge({"name": "both", "class": list(CLASSES), "at_least": 1}, {"name": "anything"})

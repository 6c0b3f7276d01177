import cv2
import numpy as np
import pytest

from benchmarks import made_labels
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.findings import Pose
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.evaluation.bench_frames import as_sent
from tests.gauged_parts import judged, label, mono, recipe_with

SIZE = (480, 480)


def reading(zone=(90, 90, 390, 390), **keys):
    return recipe_with(zones={"label": list(zone)}, codes=[{"name": "serial", "zone": "label", **keys}])


def printed(text="SN-000017", name="DataMatrix", module=4, **keys):
    return label((text, name, module, (240, 240)), size=SIZE, **keys)


@pytest.mark.parametrize(
    ("name", "text", "module"),
    [
        ("DataMatrix", "SN-000017", 4),
        ("QRCode", "Größe 漢字 <b>", 3),
        ("Code128", "SN-0017", 2),
        ("Code39", "AB12", 2),
        ("EAN13", "4006381333931", 2),
    ],
)
@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 200, 305])
def test_the_usual_codes_are_read_at_any_angle(name, text, module, degrees):
    view, decision = judged(reading(), printed(text, name, module, degrees=degrees, noise=4))
    assert (view.values, decision.verdict) == ({"serial": text}, Verdict.ACCEPT)


@pytest.mark.parametrize("name", ["Mono12", "Mono12p", "BayerRG8", "BayerGB10p", "RGB8"])
def test_a_light_code_on_dark_is_read_in_every_pixel_format(name):
    picture = as_sent(np.dstack([255 - printed()] * 3), name)
    assert judged(reading((151, 153, 333, 331)), picture)[0].values == {"serial": "SN-000017"}


def test_the_zone_follows_the_part_and_takes_no_code_from_beside_it():
    codes = ("mine", "DataMatrix", 4, (300, 240)), ("other", "DataMatrix", 4, (300, 310))
    picture, pose = label(*codes, size=SIZE, degrees=45), Pose(240, 240, 45, 240, 240)
    view = View("made", None, size=SIZE, picture=mono(picture), pose=pose)
    tool = reading((255, 195, 345, 280)).tools[0]
    (found,) = tool.inspect([view])
    assert found.values == {"serial": "mine"}
    assert np.mean(found.marks["serial"][:4], axis=0) == pytest.approx(pose.to_frame([(300, 240)])[0], abs=2)
    (aside,) = tool.inspect([View("made", None, size=SIZE, picture=mono(picture), pose=pose._replace(x=460))])
    assert "reaches outside" in aside.fault


def test_a_required_code_that_is_not_read_never_accepts():
    torn = printed()
    torn[235:280] = 200
    view, decision = judged(reading(), torn)
    assert (view.values, decision.verdict) == ({"serial": None}, Verdict.UNINSPECTED)
    assert judged(reading(formats="QRCode"), printed())[1].reason == "serial: no code was read"
    assert judged(reading(required=False), torn)[1].verdict is Verdict.ACCEPT
    assert not reading(required=False).info.knows_its_parts


@pytest.mark.parametrize("names", [("DataMatrix", "DataMatrix"), ("QRCode", "DataMatrix"), ("Code128", "Code128")])
@pytest.mark.parametrize("places", [((240, 160), (240, 320)), ((240, 240), (200, 340)), ((165, 150), (315, 330))])
def test_two_different_codes_in_a_zone_are_not_a_read(names, places):
    def pair(*texts):
        modules = [2 if name == "Code128" else 3 for name in names]
        return label(*zip(texts, names, modules, places, strict=True), size=SIZE)

    view, decision = judged(reading(), pair("A1", "B2"))
    assert (view.values, decision.verdict) == ({"serial": None}, Verdict.UNINSPECTED)
    assert decision.reason == "serial: the zone holds different codes, 'A1' and 'B2'"
    assert judged(reading(), pair("A1", "A1"))[0].values == {"serial": "A1"}


def test_a_second_code_that_is_hard_to_read_is_still_noticed():
    recipe, random = reading((20, 20, 280, 280)), np.random.default_rng(5)
    for names in [("DataMatrix", "DataMatrix"), ("QRCode", "QRCode"), ("QRCode", "DataMatrix")] * 40:
        places = [(x, int(random.uniform(120, 180))) for x in (102, 198)]
        codes = zip(("SN-000017", "SN-000018"), names, (3, 3), places, strict=True)
        spoilt = {"degrees": random.uniform(0, 360), "noise": random.uniform(1, 8), "blur": random.uniform(0.5, 1)}
        assert judged(recipe, label(*codes, size=(300, 300), **spoilt))[0].values == {"serial": None}


@pytest.mark.parametrize("name", ["DataMatrix", "QRCode", "Code128"])
def test_a_neighbour_s_code_cannot_stand_in_for_a_damaged_one(name):
    module = 2 if name == "Code128" else 4
    picture = label(("A1", name, module, (240, 160)), ("B2", name, module, (240, 320)), size=SIZE)
    picture[265:375, 234:246] = 200
    assert judged(reading((90, 250, 390, 390)), picture)[1].reason == "serial: no code was read"
    view, decision = judged(reading(match_plc=True), picture, expected_text="A1")
    assert (view.values, decision.verdict) == ({"serial": None}, Verdict.UNINSPECTED)
    assert decision.reason == "serial: the zone holds 'A1', and another code that cannot be read"


@pytest.mark.parametrize("name", ["DataMatrix", "QRCode", "Code128"])
def test_a_scratched_torn_or_smeared_neighbour_is_noticed_and_a_mark_or_frame_is_not_one(name):
    recipe, random = reading(made_labels.ZONE), np.random.default_rng(1)
    for damage in range(len(made_labels.DAMAGES)):
        assert judged(recipe, made_labels.beside_a_damaged_code(name, damage, random))[0].values == {"serial": None}
    for kind in (3, 4, 5):
        assert judged(recipe, made_labels.beside_other_print(name, kind, random))[0].values == {"serial": "SN-017"}


@pytest.mark.parametrize("name", ["Mono8", "BayerRG8"])
def test_a_blank_zone_is_not_searched_but_a_faint_code_is_read(name, monkeypatch):
    faint = (150 + (printed("17", noise=20) - 201.0) / 30).round().astype(np.uint8)
    tool = reading().tools[0]

    def value_in(grey):
        return tool.inspect([View("made", None, size=SIZE, picture=as_sent(np.dstack([grey] * 3), name))])[0].values

    assert value_in(faint) == {"serial": "17"}
    monkeypatch.delattr("zxingcpp.read_barcodes")
    assert value_in(label(size=SIZE, noise=3)) == {"serial": None}


@pytest.mark.parametrize("name", ["DataMatrix", "QRCode", "Code128"])
@pytest.mark.parametrize("size", [0.5, 0.9])
def test_text_beside_a_code_is_no_second_code(name, size):
    picture = label(("A1", name, 2 if name == "Code128" else 4, (240, 160)), size=SIZE)
    for row, text in enumerate(["LOT 48820-BM", "SN-000017 WX", "EXP 2027/08"]):
        cv2.putText(picture, text, (130, 260 + round(30 * size * row)), cv2.FONT_HERSHEY_SIMPLEX, size, 35, 2)
    assert judged(reading(), picture)[1].verdict is Verdict.ACCEPT


def test_one_view_is_enough_and_views_must_agree():
    blank = printed()
    blank[180:300, 180:300] = 40
    assert judged(reading(), blank, printed())[1].verdict is Verdict.ACCEPT
    assert judged(reading(), printed("A"), printed("B"))[1].verdict is Verdict.UNINSPECTED


def test_the_whole_text_must_match_the_pattern():
    recipe = reading(pattern=r"SN-\d{6}")
    assert judged(recipe, printed())[1].verdict is Verdict.ACCEPT
    assert judged(recipe, printed("SN-0000177"))[1].reason == r"serial: 'SN-0000177' does not match SN-\d{6}"
    with pytest.raises(ConfigError, match="no regular expression"):
        reading(pattern="(")


@pytest.mark.parametrize(
    ("expected", "verdict"), [("SN-000017", Verdict.ACCEPT), ("SN-00001", Verdict.SCRAP), ("", Verdict.UNINSPECTED)]
)
def test_the_text_must_be_the_plcs(expected, verdict):
    assert judged(reading(match_plc=True), printed(), expected_text=expected)[1].verdict is verdict
    assert judged(reading(), printed(), expected_text=expected)[1].verdict is Verdict.ACCEPT


def test_without_a_zone_the_whole_picture_is_searched():
    assert judged(recipe_with(codes=[{"name": "lot"}]), printed("L7", "QRCode"))[0].values == {"lot": "L7"}


def test_a_code_that_is_not_required_still_cannot_dodge_its_checks():
    blank = printed()
    blank[235:280] = 200
    optional = reading(required=False, match_plc=True)
    assert judged(optional, blank, expected_text="")[1].verdict is Verdict.ACCEPT
    assert judged(optional, blank, expected_text="SN-000017")[1].verdict is Verdict.UNINSPECTED
    pair = label(("A1", "DataMatrix", 3, (240, 160)), ("B2", "DataMatrix", 3, (240, 320)), size=SIZE)
    assert judged(reading(required=False, pattern="A."), pair)[1].verdict is Verdict.UNINSPECTED


@pytest.mark.parametrize(("name", "text"), [("ITF", "12345678901234"), ("EAN13", "414699482850")])
def test_a_piece_of_a_bar_code_is_not_read_as_a_shorter_code(name, text):
    whole, tool = printed(text, name, 2), reading((60, 150, 420, 330)).tools[0]
    for tear in range(190, 310, 2):
        torn = whole.copy()
        torn[:, tear:] = 200
        assert tool.inspect([View("made", None, size=SIZE, picture=mono(torn))])[0].values == {"serial": None}
    assert judged(reading(formats=name), whole)[0].values["serial"].startswith(text)

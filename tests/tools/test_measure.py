import re

import numpy as np
import pytest

from edgeinspect.core.errors import ConfigError
from edgeinspect.core.findings import Pose
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.evaluation.bench_frames import as_sent
from tests.gauged_parts import bar, disc, judged, mono, photograph, recipe_with

MIDDLE = 100 + 100j
ZONES = {"all": [10, 10, 190, 190], "band": [10, 60, 190, 140], "left": [10, 40, 96, 160], "right": [104, 40, 190, 160]}


def measuring(kind, zones=ZONES, **keys):
    return recipe_with(zones=zones, measures=[{"name": "it", "kind": kind, **keys}])


def value(recipe, picture):
    view, _ = judged(recipe, picture)
    assert view.fault is None
    return view.values["it"]


def posed(recipe, grey, pose):
    view = View("made", None, size=grey.shape[::-1], picture=mono(grey), pose=pose)
    return recipe.tools[0].inspect([view])[0]


@pytest.mark.parametrize("levels", [(40, 190), (190, 40), (90, 150)])
def test_a_diameter_is_within_a_fifth_of_a_pixel_despite_noise_blur_and_uneven_light(levels):
    recipe, random = measuring("diameter", zone="all"), np.random.default_rng(levels)
    for seed in range(12):
        diameter, centre = random.uniform(24, 130), MIDDLE + complex(*random.uniform(-20, 20, 2))
        spoilt = {"blur": random.uniform(0.5, 2.5), "noise": random.uniform(1, 6), "uneven": 0.3}
        picture = photograph(disc(centre, diameter), levels=levels, seed=seed, **spoilt)
        assert value(recipe, picture) == pytest.approx(diameter, abs=0.2)


@pytest.mark.parametrize("height", [1.5, 3, 12])
def test_a_burr_and_a_scratch_are_left_out(height):
    def spoilt(points):
        burr = disc(MIDDLE, 120 + 2 * height)(points) & (np.abs(np.angle(points - MIDDLE)) < 0.6)
        return disc(MIDDLE, 120)(points) ^ bar(MIDDLE + 20, 4, 30)(points) | burr

    assert value(measuring("diameter", zone="all"), photograph(spoilt)) == pytest.approx(120, abs=0.1)


def test_of_a_washers_two_circles_the_outer_is_measured_unless_the_inner_is_picked():
    washer = photograph(lambda points: disc(MIDDLE, 150)(points) ^ disc(MIDDLE, 70)(points))
    assert value(measuring("diameter", zone="all"), washer) == pytest.approx(150, abs=0.1)
    assert value(measuring("diameter", zone="all", pick="inner"), washer) == pytest.approx(70, abs=0.1)


def test_a_bore_is_found_although_the_parts_own_edges_cross_the_zone():
    plate = photograph(lambda points: bar(MIDDLE, 150, 10)(points) & ~disc(MIDDLE, 90)(points))
    assert value(measuring("diameter", zone="all"), plate) == pytest.approx(90, abs=0.1)


def test_a_large_circle_is_as_exact():
    recipe = measuring("diameter", {"all": [0, 0, 500, 500]}, zone="all")
    assert value(recipe, photograph(disc(245.3 + 256j, 431.7), (500, 500))) == pytest.approx(431.7, abs=0.1)


NO_CIRCLE = {
    "nothing": lambda points: points.real < 0,
    "half of it": lambda points: disc(MIDDLE, 120)(points) & (points.real < 100),
    "a square": lambda points: bar(MIDDLE, 120)(points) & bar(MIDDLE, 120, 90)(points),
    "an edge": lambda points: points.real < 90,
    "one that the zone cuts off": disc(MIDDLE, 215),
}


@pytest.mark.parametrize("shape", NO_CIRCLE)
def test_without_enough_of_a_circle_a_part_is_uninspected_even_with_no_tolerance(shape):
    view, decision = judged(measuring("diameter", zone="all"), photograph(NO_CIRCLE[shape], noise=6, uneven=0.3))
    assert (decision.verdict, view.values) == (Verdict.UNINSPECTED, {"it": None})
    assert "circle" in decision.reason


@pytest.mark.parametrize(
    ("kind", "keys"), [("diameter", {"zone": "all"}), ("width", {"zone": "band"}), ("diameter", {"zone": "small"})]
)
def test_noise_and_texture_are_never_measured(kind, keys):
    recipe = measuring(kind, ZONES | {"small": [90, 90, 110, 110]}, **keys)
    for seed in range(30):
        random = np.random.default_rng(seed)
        grain = np.kron(random.normal(128, 25, (200, 200)), np.ones((1 + seed % 3,) * 2))[:200, :200]
        assert judged(recipe, grain.clip(0, 255).astype(np.uint8))[1].verdict is Verdict.UNINSPECTED


@pytest.mark.parametrize("degrees", [0, 37, 90, 181, 300])
def test_zones_follow_the_part(degrees):
    turn, pose = np.exp(1j * np.radians(degrees)), Pose(160.3, 141.8, degrees, 100, 100)

    def moved(shape):
        return photograph(lambda points: shape((points - complex(*pose[:2])) / turn + MIDDLE), (300, 300), uneven=0.2)

    width = posed(measuring("width", zone="band"), moved(bar(MIDDLE + 5, 77.7, 6)), pose)
    bore = posed(measuring("diameter", zone="left"), moved(disc(50 + 90j, 55.5)), pose)
    assert (width.values["it"], bore.values["it"]) == pytest.approx((77.7, 55.5), abs=0.1)
    assert np.mean(bore.marks["it"][:-1], axis=0) == pytest.approx(pose.to_frame([(50, 90)])[0], abs=0.1)


@pytest.mark.parametrize("kind", ["diameter", "width", "brightness"])
def test_a_zone_that_has_left_the_picture_is_a_fault(kind):
    found = posed(measuring(kind, zone="all"), photograph(disc(MIDDLE + 20, 100)), Pose(120, 100, 0, 100, 100))
    assert (found.values, found.fault) == ({"it": None}, "it: the zone 'all' reaches outside this 200x200 picture")


def test_a_width_needs_both_edges():
    _, decision = judged(measuring("width", zone="band"), photograph(lambda points: points.real < 90))
    assert decision.reason == "it: two straight edges were not found in the zone 'band'"


def test_a_width_is_found_across_a_zone_that_is_drawn_along_it_and_past_a_chip():
    chipped = photograph(lambda points: bar(MIDDLE, 50.4, 92)(points) & ~disc(70 + 75j, 30)(points))
    assert value(measuring("width", zone="band"), chipped) == pytest.approx(50.4, abs=0.05)


def test_distances_between_circles_and_edges():
    holes = photograph(lambda points: disc(50.2 + 80j, 40)(points) | disc(150.2 + 120j, 50)(points))
    hole_and_edge = photograph(lambda points: disc(50.2 + 80j, 40)(points) | (points.real > 150))
    for picture, keys, truth in [
        (holes, {"circles": ["left", "right"]}, np.hypot(100, 40)),
        (hole_and_edge, {"circles": "left", "edges": "right"}, 99.8),
        (photograph(bar(MIDDLE, 88.8, -5)), {"edges": ["left", "right"]}, 88.8),
    ]:
        assert value(measuring("distance", **keys), picture) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("degrees", [0.5, 30, 89, 91, 135, 179.5])
def test_an_angle_is_the_opening_of_the_corner(degrees):
    tip, half = 100 + 20j, np.radians(degrees / 2)
    rays = [1j * np.exp(1j * side * half) for side in (1, -1)]
    apart = 15 if degrees < 90 else 0
    zones = {
        name: [
            [(z := tip + side * apart + ray * corner).real, z.imag] for corner in (30 - 9j, 95 - 9j, 95 + 9j, 30 + 9j)
        ]
        for name, ray, side in zip("ab", rays, (-1, 1), strict=True)
    }

    def wedge(points):
        return (((points - tip + apart) / rays[0]).imag < 0) & (((points - tip - apart) / rays[1]).imag > 0)

    recipe = recipe_with(scale=None, zones=zones, measures=[{"name": "it", "kind": "angle", "edges": ["a", "b"]}])
    assert value(recipe, photograph(wedge)) == pytest.approx(degrees, abs=0.1)


def test_pixels_that_are_not_square_are_allowed_for():
    measure = {"name": "it", "kind": "diameter", "zone": "all"}
    recipe = recipe_with(scale={"mm_per_pixel": [0.1, 0.15]}, zones=ZONES, measures=[measure])
    oval = photograph(lambda points: np.hypot(0.1 * (points.real - 100), 0.15 * (points.imag - 100)) < 7)
    assert value(recipe, oval) == pytest.approx(14, abs=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "Mono8",
        "Mono12",
        "Mono10p",
        "Mono12Packed",
        "BayerRG8",
        "BayerGB12p",
        "BayerGR16",
        "RGB8",
        "BGRa8",
        "YUYV",
        "NV12",
    ],
)
def test_every_pixel_format_gives_the_same_values(name):
    grey = photograph(disc(MIDDLE, 100.3))
    picture = as_sent(np.dstack([grey] * 3), name)
    zones = {"odd": [23, 17, 181, 183], "inside": [81, 83, 119, 121]}
    assert value(measuring("diameter", zones, zone="odd"), picture) == pytest.approx(100.3, abs=0.05)
    assert value(measuring("brightness", zones, zone="inside"), picture) == pytest.approx(200, abs=0.5)


@pytest.mark.parametrize("name", ["BGR8", "RGB8", "BayerRG8", "BayerGB12p"])
def test_a_zones_colour(name):
    bgr = np.dstack([photograph(bar(MIDDLE, 20))] * 3)
    bgr[33:167, 5:101] = (30, 60, 200)
    picture, zones = as_sent(bgr, name), {"cap": [[11, 41], [95, 45], [51, 159]]}
    assert value(measuring("brightness", zones, zone="cap", channel="red"), picture) == pytest.approx(200, abs=0.5)
    assert value(measuring("colour", zones, zone="cap", rgb=[200, 60, 30]), picture) < 0.5
    assert (
        judged(measuring("colour", zones, zone="cap", rgb=[30, 60, 200], max=10), picture)[1].verdict is Verdict.SCRAP
    )


def test_colour_is_not_measured_without_colour():
    recipe = measuring("colour", zone="all", rgb=[200, 200, 200])
    assert judged(recipe, photograph(disc(MIDDLE, 99)))[1].reason == "it: this picture has no colour"
    with pytest.raises(ConfigError, match="needs colour"):
        recipe.tools[0].check_pixel_format("top", PIXEL_FORMATS["Mono8"])


def test_tolerances_decide_and_every_view_counts():
    small, right, large = (photograph(disc(MIDDLE, diameter)) for diameter in (98, 100, 102))
    recipe = measuring("diameter", zone="all", min_mm=99, max_mm=101)
    assert judged(recipe, right)[1].verdict is Verdict.ACCEPT
    assert re.fullmatch(r"it: 9[78]\.\d+ mm is under 99", judged(recipe, small)[1].reason)
    assert judged(recipe, right, large)[1].verdict is Verdict.SCRAP
    assert judged(recipe, right, photograph(bar(MIDDLE, 50)))[1].verdict is Verdict.UNINSPECTED
    reamed = measuring("diameter", zone="all", min_mm=99, verdict="rework", route="ream")
    assert (judged(reamed, small)[1].route, reamed.info.routes) == ("ream", ("ream",))


def test_only_a_shape_shows_that_a_part_is_there():
    assert measuring("diameter", zone="all").info.knows_its_parts
    assert not measuring("brightness", zone="all", min=1).info.knows_its_parts


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("diameter", {}, "name the zone"),
        ("diameter", {"zone": "al"}, "no zone 'al'.*'all'"),
        ("diameter", {"zone": "all", "max": 12}, "does not take this.*max_mm"),
        ("diameter", {"zone": "all", "min_mm": 12, "max_mm": 11}, "above min_mm"),
        ("diameter", {"zone": "all", "camera": "top"}, "no camera 'top'"),
        ("diameter", {"zone": "all", "verdict": "rework"}, "go together"),
        ("diameter", {"zone": "speck"}, "8 to 16000 pixels"),
        ("width", {"zone": "triangle"}, "four corners"),
        ("angle", {"edges": ["left", "left"]}, "two different zones"),
        ("colour", {"zone": "all"}, "right colour"),
    ],
)
def test_a_mistake_is_named(kind, keys, message):
    with pytest.raises(ConfigError, match=message):
        measuring(kind, ZONES | {"speck": [5, 5, 9, 9], "triangle": [[0, 0], [50, 0], [0, 50]]}, **keys)


def test_millimetres_need_a_scale_and_names_are_unique():
    bore = {"name": "it", "kind": "diameter", "zone": "all"}
    with pytest.raises(ConfigError, match="need a scale"):
        recipe_with(scale=None, zones=ZONES, measures=[bore])
    with pytest.raises(ConfigError, match="two measures or codes are named 'it'"):
        recipe_with(zones=ZONES, measures=[bore], codes=[{"name": "it"}])


def test_the_height_of_a_part_with_a_broken_side_does_not_stand_in_for_its_width():
    def square(points):
        return bar(MIDDLE, 100)(points) & bar(MIDDLE, 100, 90)(points)

    recipe = measuring("width", {"around": [30, 40, 170, 160]}, zone="around", min_mm=99, max_mm=101)
    assert judged(recipe, photograph(square))[1].verdict is Verdict.ACCEPT
    broken = photograph(lambda points: square(points) & ~disc(155 + 100j, 70)(points))
    too_wide = photograph(lambda points: (points.real > 50) & bar(MIDDLE, 100, 90)(points))
    for picture in (broken, too_wide):
        assert judged(recipe, picture)[1].verdict is Verdict.UNINSPECTED

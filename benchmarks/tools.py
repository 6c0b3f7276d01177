"""Measures drawn parts of known size (goal: a diameter within 0.2 pixel), and times the measures and codes.

The goals are under 0.3 ms for a measure, and under 2 ms for a code in its zone. Times are from a raw 5 MP frame.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import arguments, print_table, take_turns, timed
from edgeinspect.core.detections import Detections
from edgeinspect.core.findings import Pose
from edgeinspect.core.verdicts import View
from edgeinspect.evaluation.bench_frames import as_sent
from tests.gauged_parts import bar, disc, label, mono, photograph, recipe_with

PARTS = 200
FRAME = (2592, 2048)
MIDDLE = 150 + 150j
ZONES = {
    "round": [60, 60, 240, 240],
    "band": [60, 110, 240, 190],
    "left": [60, 100, 140, 200],
    "right": [160, 100, 240, 200],
}
FORMATS = ("Mono8", "BayerRG8", "BGR8")


def view_of(picture: Any, pose: Pose) -> View:
    return View("drawn", Detections.empty(), size=picture.size, picture=picture, pose=pose)


def errors_px(kind: str, zone: str, shape: Callable[..., Any], random: np.random.Generator) -> list[object]:
    tool, errors = recipe_with(zones=ZONES, measures=[{"name": "it", "kind": kind, "zone": zone}]).tools[0], []
    for _ in range(PARTS):
        size, degrees, aside = random.uniform(40, 130), random.uniform(0, 360), complex(*random.uniform(-12, 12, 2))
        dark, contrast = random.uniform(20, 70), random.uniform(60, 130)
        grey = photograph(
            shape(MIDDLE + aside, size, degrees),
            (300, 300),
            levels=random.permutation([dark, dark + contrast]),
            blur=random.uniform(0.5, 2.5),
            noise=random.uniform(1, 8),
            uneven=random.uniform(0, 0.25),
            seed=random.integers(2**32),
        )
        value = tool.inspect([view_of(mono(grey), Pose(150, 150, degrees, 150, 150))])[0].values["it"]
        if isinstance(value, float):
            errors.append(abs(value - size))
    return [kind, f"{len(errors)} of {PARTS}", *map(float, np.percentile(errors, [50, 99, 100]))]


def times_ms(name: str, grey: np.ndarray, degrees: float = 20, **keys: Any) -> list[object]:
    """The drawing is turned about its middle, and put in the middle of the frame."""
    tool, side = recipe_with(**{"zones": ZONES} | keys).tools[0], len(grey)
    move = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, -degrees, 1)
    move[:, 2] += (np.array(FRAME) - side) / 2
    bgr = cv2.cvtColor(cv2.warpAffine(grey, move, FRAME, borderMode=cv2.BORDER_REPLICATE), cv2.COLOR_GRAY2BGR)
    pose = Pose(FRAME[0] / 2, FRAME[1] / 2, degrees, side / 2, side / 2)
    views = {each: view_of(as_sent(bgr, each), pose) for each in FORMATS}
    found = sum(tool.inspect([view])[0].values["it"] is not None for view in views.values())
    times = take_turns({each: timed(lambda view=view: tool.inspect([view])) for each, view in views.items()}, 3, 40)
    return [name, f"{found} of {len(views)}", *(float(np.median(times[each]["total"])) for each in FORMATS)]


def measure_ms(name: str, shape: Callable[..., Any], kind: str, side: int = 300, **keys: Any) -> list[object]:
    zones = keys.pop("zones", ZONES)
    return times_ms(name, photograph(shape, (side, side)), zones=zones, measures=[{"name": "it", "kind": kind, **keys}])


def code_ms(name: str, *codes: tuple[str, str, int]) -> list[object]:
    grey = label(*[(*code, (150, 150)) for code in codes], size=(300, 300))
    return times_ms(name, grey, codes=[{"name": "it", "zone": "round"}])


def main() -> None:
    arguments(__doc__).parse_args()
    random = np.random.default_rng(2027)
    rows = [
        errors_px("diameter", "round", lambda centre, size, _: disc(centre, size), random),
        errors_px("width", "band", bar, random),
    ]
    print_table("Error in pixels", ("measure", "found", "median", "p99", "worst"), rows)

    def holes(points: np.ndarray) -> np.ndarray:
        return disc(100 + 150j, 50)(points) | disc(200 + 150j, 50)(points)

    large = {"zones": {"round": [20, 20, 780, 780]}, "zone": "round"}
    rows = [
        measure_ms("diameter, 120 px", disc(MIDDLE, 120), "diameter", zone="round"),
        measure_ms("diameter, 700 px", disc(400 + 400j, 700), "diameter", 800, **large),
        measure_ms("width", bar(MIDDLE, 100), "width", zone="band"),
        measure_ms("distance of two circles", holes, "distance", circles=["left", "right"]),
        measure_ms("angle", bar(MIDDLE, 100), "angle", edges=["left", "right"]),
        measure_ms("brightness", disc(MIDDLE, 120), "brightness", zone="round"),
        code_ms("DataMatrix", ("SN-000017", "DataMatrix", 6)),
        code_ms("QR code", ("SN-000017", "QRCode", 4)),
        code_ms("Code 128", ("000017", "Code128", 2)),
        code_ms("no code in the zone"),
    ]
    print_table("Median milliseconds", ("tool", "found", *FORMATS), rows)


if __name__ == "__main__":
    main()

"""Times `locate` in a 5 MP frame against a plain OpenCV pyramid search, and measures how well it finds parts.

Both run on the same frames, at random angles, with OpenCV on two threads. The made parts have noise, blur and uneven
light. Each screw master is one of the first good pictures of `teach`, with default settings, and is scored on `test`.
"""

import itertools
import math
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import arguments, print_table, take_turns, timed
from benchmarks.made_parts import draw, errors, photograph, random_pose
from edgeinspect.core.errors import ImageError
from edgeinspect.core.findings import Pose
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.bench_frames import as_sent
from edgeinspect.inference.letterbox import letterbox
from edgeinspect.system.images import read_picture
from edgeinspect.tools.locate.alignment import Alignment
from edgeinspect.tools.locate.locator import Locator

FRAME = (2448, 2048)
CONDITIONS = {
    "noise 4, blur 1.2, light ±30%": ({}, {}),
    "noise 8, blur 2, dimmer": ({}, {"noise": 8, "blur": 2, "gain": 0.7}),
    "a fifth covered": ({"cover": 0.2}, {}),
}


class PyramidSearch:
    """Correlates turned templates at the top of a pyramid, and then three angles at each level below.

    Every template is turned once and kept, so that only the search is timed.
    """

    def __init__(self, master: np.ndarray, centre: Pose, radius: float) -> None:
        self._top = int(math.log2(radius / 12))
        self._masters, self._centre, self._radius = self._pyramid(master), centre, radius
        self._angles = math.ceil(2 * math.pi * radius / 2**self._top / 2)
        self._template = cache(self._turned)

    def __call__(self, frame: Picture) -> Pose:
        bayer = frame.pixel_format.is_bayer
        levels = self._pyramid(cv2.cvtColor(frame.pixels, cv2.COLOR_BayerBG2GRAY) if bayer else frame.pixels)
        step = 360 / self._angles
        _, x, y, angle = max(self._match(levels[-1], self._top, n * step, 0, 0) for n in range(self._angles))
        for level in reversed(range(self._top)):
            step, reach = step / 2, math.ceil(self._radius / 2**level) + 3
            left, top = max(2 * x - reach, 0), max(2 * y - reach, 0)
            piece = levels[level][top : 2 * y + reach + 1, left : 2 * x + reach + 1]
            _, x, y, angle = max(self._match(piece, level, angle + n * step, left, top) for n in (-1, 0, 1))
        return Pose(x + 0.5, y + 0.5, angle, self._centre.x, self._centre.y)

    def _match(self, picture: np.ndarray, level: int, angle: float, left: int, top: int) -> tuple:
        template = self._template(level, round(angle, 6))
        _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(picture, template, cv2.TM_CCOEFF_NORMED))
        return score, left + x + len(template) // 2, top + y + len(template) // 2, angle

    def _turned(self, level: int, angle: float) -> np.ndarray:
        half, centre = math.ceil(self._radius / 2**level), (np.array(self._centre[:2]) - 0.5) / 2**level
        matrix = cv2.getRotationMatrix2D(tuple(centre), -angle, 1)
        matrix[:, 2] += half - centre
        return cv2.warpAffine(self._masters[level], matrix, (2 * half + 1, 2 * half + 1))

    def _pyramid(self, grey: np.ndarray) -> list[np.ndarray]:
        return list(itertools.accumulate(range(self._top), lambda level, _: cv2.pyrDown(level), initial=grey))


def mono(pixels: np.ndarray) -> Picture:
    return Picture(pixels, PIXEL_FORMATS["Mono8"])


def speed(scale: float, format_name: str) -> list[object]:
    rng, middle = np.random.default_rng(1), Pose(FRAME[0] / 2, FRAME[1] / 2)
    master = photograph(draw("plate", [middle], FRAME, scale=scale), rng)
    poses = [random_pose(rng, FRAME, 1.05 * scale) for _ in range(6)]
    tint = np.array([0.7, 1, 0.85], np.float32)
    greys = (photograph(draw("plate", [pose], FRAME, scale=scale), rng) for pose in poses)
    frames = [as_sent((grey[..., None] * tint).astype(np.uint8), format_name) for grey in greys]
    searches = {"ours": Locator(mono(master)).locate, "OpenCV": PyramidSearch(master, middle, 124 * scale)}
    worst = [
        max(errors(search(frame), pose, middle)[0] for frame, pose in zip(frames, poses, strict=True))
        for search in searches.values()
    ]
    each = itertools.cycle(frames)
    times = take_turns({name: timed(lambda s=search: s(next(each))) for name, search in searches.items()}, 4, 6, 1)
    ours, theirs = (float(np.median(stages["total"])) for stages in times.values())
    slowest = float(times["ours"]["total"].max())
    return [f"{200 * scale:.0f}x{140 * scale:.0f}", format_name, ours, slowest, theirs, theirs / ours, *worst]


def aligning(format_name: str) -> list[object]:
    """Times a whole 5 MP master's way to a 384x304 input, as a model that was taught on aligned parts needs it."""
    pose, size = Pose(1310, 1000, 30, FRAME[0] / 2, FRAME[1] / 2), (384, 304)
    grey = photograph(draw("plate", [pose], FRAME, scale=6), np.random.default_rng(1))
    frame, alignment = as_sent(np.dstack([grey] * 3), format_name), Alignment(None, FRAME, input_size=size)
    ways = {"aligned": lambda: letterbox(alignment.picture(frame, pose), size), "plain": lambda: letterbox(frame, size)}
    times = take_turns({name: timed(way) for name, way in ways.items()}, 4, 6, 1)
    return [format_name, *(float(np.median(stages["total"])) for stages in times.values())]


def accuracy(shape: str, condition: str, count: int = 40) -> list[object]:
    rng, size, scale = np.random.default_rng(2), (800, 600), 1.5
    middle, (drawing, lighting) = Pose(400.3, 300.6, 10), CONDITIONS[condition]
    locator = Locator(mono(photograph(draw(shape, [middle], size, scale=scale), rng)))
    misses = []
    for pose in (random_pose(rng, size, scale) for _ in range(count)):
        frame = mono(photograph(draw(shape, [pose], size, scale=scale, **drawing), rng, **lighting))
        with suppress(ImageError):
            misses.append(errors(locator.locate(frame), pose, middle))
    return [shape, condition, f"{len(misses)} of {count}", *np.max(misses or [(math.nan,) * 2], axis=0).tolist()]


def screws(job: Path) -> list[list[object]]:
    pictures, rows = [read_picture(path) for path in sorted(job.glob("test/*/*.jpg"))], []
    for path in sorted(job.glob("teach/good/*.jpg"))[:10]:
        master = read_picture(path)
        locator, scores, overlaps = Locator(master), [], []
        for picture in pictures:
            with suppress(ImageError):
                pose = locator.locate(picture)
                scores.append(pose.score)
                overlaps.append(_overlap(master, picture, pose))
        rows.append([path.name, f"{len(scores)} of {len(pictures)}", min(scores), min(overlaps)])
    return rows


def _overlap(master: Picture, picture: Picture, pose: Pose) -> float:
    """The dark pixels' intersection over union, which checks a pose without edges. Threads and shadows lower it."""
    first, second = (
        cv2.threshold(each.to_bgr()[..., 1], 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
        for each in (master, picture)
    )
    moved = cv2.warpAffine(first, pose.matrix, picture.size)
    return float((moved & second).sum() / (moved | second).sum())


def main() -> None:
    options = arguments(__doc__).parse_args()
    cv2.setNumThreads(2)
    print_table(
        f"ms to locate a plate at any angle in a {FRAME[0]}x{FRAME[1]} frame",
        ["part", "format", "ours", "our slowest", "OpenCV", "OpenCV / ours", "our worst px", "OpenCV's worst px"],
        [speed(scale, name) for scale in (1.2, 2.8, 6) for name in ("Mono8", "BayerRG8")],
    )
    rows = [aligning(name) for name in ("Mono8", "BayerRG8", "BGR8")]
    print_table("ms from a 5 MP frame to the input", ["format", "aligned", "not aligned"], rows)
    print_table(
        "Made parts about 300 pixels long",
        ["part", "condition", "located", "worst px", "worst degrees"],
        [
            accuracy(shape, condition)
            for shape in ("plate", "bracket", "gear", "keyed disc")
            for condition in CONDITIONS
        ],
    )
    print_table(
        "Real screws", ["master", "located", "least score", "least overlap"], screws(options.shared / "data/jobs/screw")
    )


if __name__ == "__main__":
    main()

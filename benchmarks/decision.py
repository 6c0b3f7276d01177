"""Times the picture checks (goal: under 0.2 ms a frame) and the rules (goal: under 0.1 ms a part)."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from edgeinspect.config.loading import load_config
from edgeinspect.config.picture import PictureLimits
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import View
from edgeinspect.decision.geometry import Scale
from edgeinspect.decision.judge import Judge
from edgeinspect.decision.picture_checks import PictureCheck
from edgeinspect.packaged import packaged_config

CLASSES = ("dent", "gouge", "lost_paint")
FRAMES = [
    ("Mono8", (200, 200)),
    ("BayerRG8", (2048, 2592)),
    ("BayerRG12p", (2048, 3888)),
    ("Mono12", (2048, 2592)),
    ("BGR8", (3648, 5472, 3)),
]
# More than the processor's caches hold, since a camera's frame is never in them.
ROTATED_BYTES = 400e6


def report(name: str, calls: list[Callable[[], object]]) -> None:
    times = []
    for call in itertools.islice(itertools.cycle(calls), 2000):
        started = time.perf_counter()
        call()
        times.append((time.perf_counter() - started) * 1000)
    print(f"{name:<42} p50 {np.median(times):.3f} ms   p99 {np.percentile(times, 99):.3f} ms")


def main() -> None:
    rng = np.random.default_rng(0)
    for name, shape in FRAMES:
        kind = PIXEL_FORMATS[name]
        deep = kind.stored_bits == 16
        picture = Picture(rng.integers(0, 2**kind.bits if deep else 256, shape, np.uint16 if deep else np.uint8), kind)
        check = partial(PictureCheck(PictureLimits()), detect_frozen=True)
        copies = min(200, int(ROTATED_BYTES / picture.pixels.nbytes))
        report(f"picture checks, {name} {picture.size}", [partial(check, picture.copy()) for _ in range(copies)])
    judge = Judge(
        load_config(packaged_config("cylinder")).recipe(), dict.fromkeys(CLASSES, 0.25), {None: Scale.uniform([0.23])}
    )
    for count in (0, 1, 3, 10, 30, 300):
        parts = []
        for _ in range(50):
            corners = rng.uniform(0, 2000, (count, 2))
            xyxy = np.hstack([corners, corners + rng.uniform(20, 300, (count, 2))]).astype(np.float32)
            found = Detections(xyxy, np.full(count, 0.9, np.float32), rng.integers(0, 3, count), CLASSES)
            parts.append(partial(judge.decide, [View("part", found, size=(2592, 2048))]))
        report(f"the cylinder's six rules, {count} defects", parts)


if __name__ == "__main__":
    main()

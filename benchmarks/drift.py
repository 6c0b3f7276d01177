"""Measures how soon the drift watch notices a dimmed lamp or lost focus, its false alarms, and what it costs.

The baseline comes from one set of good parts, and the line is drawn at random from another.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

import cv2
import numpy as np

from benchmarks.harness import arguments
from edgeinspect.config.acceptance import Baseline
from edgeinspect.config.picture import ANY_CAMERA
from edgeinspect.core.detections import Detections
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.core.verdicts import Verdict, View
from edgeinspect.decision.drift import DriftTest, picture_ranges, reject_rate_range
from edgeinspect.decision.picture_checks import measure
from edgeinspect.sources.rendered import render_part
from edgeinspect.system.images import find_images, read_picture

RUNS, STEADY_PARTS, PATIENCE_PARTS = 20, 10_000, 2000
CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "lamp dimmed by a fifth": lambda bgr: cv2.convertScaleAbs(bgr, alpha=0.8),
    "blurred over 5 pixels": lambda bgr: cv2.blur(bgr, (5, 5)),
}


def views_of(pictures: Sequence[np.ndarray]) -> list[View]:
    return [View("", Detections.empty(), stats=measure(Picture(bgr, PIXEL_FORMATS["BGR8"]))) for bgr in pictures]


def first_warning(baseline: Baseline, line: Sequence[View], parts: int, seed: int) -> int | None:
    test, draws = DriftTest(baseline), np.random.default_rng(seed).integers(len(line), size=parts).tolist()
    return next((count for count, draw in enumerate(draws, 1) if test.add(Verdict.ACCEPT, [line[draw]])), None)


def report(name: str, accepted: Sequence[np.ndarray], line: Sequence[np.ndarray]) -> None:
    ranges = picture_ranges([[view.stats] for view in views_of(accepted) if view.stats])
    baseline = Baseline(
        recipe=1,
        model_sha256="",
        recorded=datetime.now(),
        cameras={ANY_CAMERA: ranges},
        reject_rate=reject_rate_range(0, at_most=0.02),
    )
    print(f"{name}: baseline from {len(accepted)} pictures, line from {len(line)} others")
    steady, started = views_of(line), time.process_time()
    warned = [first_warning(baseline, steady, STEADY_PARTS, seed) for seed in range(RUNS)]
    each_us = (time.process_time() - started) / sum(parts or STEADY_PARTS for parts in warned) * 1e6
    print(f"  steady: {sum(map(bool, warned))} of {RUNS} runs of {STEADY_PARTS} parts warned; {each_us:.1f} us a part")
    for change, changed in CHANGES.items():
        drifted = views_of([changed(bgr) for bgr in line])
        delays = [delay for seed in range(RUNS) if (delay := first_warning(baseline, drifted, PATIENCE_PARTS, seed))]
        after = f", after {min(delays)} to {max(delays)} parts" if delays else ""
        print(f"  {change}: {len(delays)} of {RUNS} runs warned{after}")


def main() -> None:
    tiles = arguments(__doc__).parse_args().shared / "data/magnetic-tile/images"
    if tiles.is_dir():
        good = (
            [read_picture(path).to_bgr() for path in find_images(tiles / split) if path.name.startswith("free")]
            for split in ("train", "val")
        )
        report("Magnetic tiles", *good)
    cylinders = [render_part("cylinder", seed=seed, size=(324, 256), bad=False).bgr for seed in range(400)]
    report("Rendered cylinders", cylinders[:200], cylinders[200:])


if __name__ == "__main__":
    main()

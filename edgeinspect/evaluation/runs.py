"""Runs a detector over labelled pictures, through the same path as the line."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import DataError, ImageError
from edgeinspect.core.frames import Picture
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.metrics import CURVE_MIN_SCORE, Scores, Truth, score
from edgeinspect.inference.detector import Detector
from edgeinspect.system.images import read_picture

PICTURES_AT_ONCE = 8


@dataclass(frozen=True)
class Run:
    """A run holds two `Detections` for each picture, made at different thresholds."""

    faint: list[Detections]
    """These include the lowest scores, for the precision-recall curves."""
    reported: list[Detections]
    """These pass the detector's own thresholds, as on the line."""
    min_scores: dict[str, float]

    def scores(self, truths: Sequence[Truth], classes: Sequence[str]) -> Scores:
        min_scores = [self.min_scores.get(name, 1.0) for name in classes]
        curves, on_line = (score(found, truths, classes, min_scores).classes for found in (self.faint, self.reported))
        return Scores(
            tuple(
                replace(curve, found=counts.found, false_alarms=counts.false_alarms)
                for curve, counts in zip(curves, on_line, strict=True)
            )
        )


def run_detector(
    detector: Detector, pictures: Iterable[Picture], advance: Callable[[int], object] = lambda count: None
) -> Run:
    own = detector.min_scores
    thresholds = np.array([own[name] for name in detector.classes], np.float32)
    # With one threshold and no seams, the reported detections are simply the best of the faint ones.
    is_map = bool(detector.manifest and detector.manifest.head == "map")
    one_pass = detector.tile is None and len(set(own.values())) == 1 and not is_map
    run = Run([], [], own)
    remaining = iter(pictures)
    while batch := list(islice(remaining, PICTURES_AT_ONCE)):
        detector.min_scores = min(CURVE_MIN_SCORE, *own.values())
        try:
            faint = detector.detect_many(batch)
        finally:
            detector.min_scores = own
        if one_pass:
            reported = [found[found.scores >= thresholds[found.class_ids]] for found in faint]
        else:
            reported = detector.detect_many(batch)
        if is_map:  # A region swells as its threshold falls, so those that the line reports keep the line's outlines.
            missed = (found[found.scores < thresholds[found.class_ids]] for found in faint)
            faint = [
                Detections.joined(both, detector.classes).best_first() for both in zip(reported, missed, strict=True)
            ]
        run.faint.extend(faint)
        run.reported.extend(reported)
        advance(len(batch))
    return run


def read_pictures(images: Sequence[LabelledImage]) -> Iterator[Picture]:
    """Yields the pictures in order. Other threads decode a few ahead."""
    with ThreadPoolExecutor(2) as readers:
        ahead = [readers.submit(read_image, image) for image in images[:PICTURES_AT_ONCE]]
        for image in images[PICTURES_AT_ONCE:]:
            ahead.append(readers.submit(read_image, image))
            yield ahead.pop(0).result()
        yield from (reading.result() for reading in ahead)


def read_image(image: LabelledImage) -> Picture:
    try:
        return read_picture(image.path)
    except ImageError as error:
        raise DataError(f"{image.path}: {error}. Replace it, or take it out of the data set.") from error

"""Chooses the pictures that calibrate INT8, and others that judge an engine."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import cv2
import numpy as np

from edgeinspect.core.errors import DataError
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PIXEL_FORMATS
from edgeinspect.evaluation.as_taught import AsTaught
from edgeinspect.evaluation.datasets import Dataset, LabelledImage
from edgeinspect.evaluation.datasets.splitting import duplicate_groups
from edgeinspect.evaluation.runs import read_pictures
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import Placement, placements
from edgeinspect.inference.letterbox import letterbox, letterbox_into

# Budgets in the network's own input pixels bound both the time and the memory.
CALIBRATION_PIXELS, MAX_FOR_CALIBRATION = 25e6, 128
JUDGING_PIXELS, MAX_FOR_JUDGING = 80e6, 1000
MIN_PICTURES = 8
"""This many pictures are used even when they exceed the budget."""


@dataclass(frozen=True)
class BuildPictures:
    calibration_inputs: list[np.ndarray]
    """Each is a uint8 (1, channels, height, width) array from the runtime's letterbox."""
    pictures: list[Picture]
    """These pictures check an engine. None of them is used for calibration."""
    truths: list[LabelledImage]
    """These are the labels of `pictures`, in the same pixel coordinates."""
    classes: tuple[str, ...]
    typical_picture: Picture
    """This picture keeps its full size, and is used for timing."""


def choose_pictures(dataset: Dataset, detector: Detector, as_taught: AsTaught = list) -> BuildPictures:
    # A map's guard compares scores alone, so it needs neither boxes nor the model's class names.
    dataset = dataset.with_unboxed() if detector.gives_map else dataset.for_classes(detector.classes)
    calibrating, judging = _split(dataset)
    input_pixels = detector.input_size[0] * detector.input_size[1]
    limit = int(np.clip(CALIBRATION_PIXELS / input_pixels, MIN_PICTURES, MAX_FOR_CALIBRATION))
    calibrating = as_taught(_bad_and_good_in_turn(calibrating)[:limit])
    pixels = np.cumsum([len(_placements(image, detector)) * input_pixels for image in judging])
    if detector.region and not (detector.manifest and detector.manifest.input.aligned_to):  # These are kept whole.
        pixels += np.cumsum([np.prod(image.size) for image in judging])
    judging = judging[: np.clip((pixels <= JUDGING_PIXELS).sum(), MIN_PICTURES, MAX_FOR_JUDGING)]
    judging = as_taught(judging)
    shrunk = [_shrunk(picture, image, detector) for picture, image in zip(read_pictures(judging), judging, strict=True)]
    return BuildPictures(
        list(_inputs(calibrating, detector)),
        [picture for picture, _ in shrunk],
        [truth for _, truth in shrunk],
        dataset.classes,
        next(read_pictures(judging[:1])),
    )


def _split(dataset: Dataset) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Returns pictures for calibration and for judging: train and val, or else a third and the rest."""
    if {"train", "val"} <= dataset.given.keys():
        return _shuffled(dataset.splits["train"]), _shuffled(dataset.splits["val"])
    groups = duplicate_groups(_shuffled(dataset.images))
    if len(groups) < 2:
        raise DataError(
            f"{dataset.root} holds one picture. Give some to calibrate on and some to judge by: 50 or more."
        )
    count = min(-(-len(groups) // 3), MAX_FOR_CALIBRATION)
    return list(chain(*groups[:count])), list(chain(*groups[count:]))


def _shuffled(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    return random.Random(0).sample(images, len(images))


def _bad_and_good_in_turn(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Alternates bad and good parts. Defects give a network its largest values, and may be rare in the data."""
    bad, good = ([image for image in images if image.bad == is_bad] for is_bad in (True, False))
    return [image for pair in zip_longest(bad, good) for image in pair if image]


def _placements(image: LabelledImage, detector: Detector) -> Sequence[Placement]:
    return placements(image.size, detector.input_size, detector.region, detector.tile)


def _inputs(images: Sequence[LabelledImage], detector: Detector) -> Iterator[np.ndarray]:
    """Yields one network input for each picture. Of several tiles, it prefers one that shows a defect."""
    generator = random.Random(0)
    for picture, image in zip(read_pictures(images), images, strict=True):
        tiles = _placements(image, detector)
        centres = image.xyxy.reshape(-1, 2, 2).mean(axis=1)
        with_defects = [tile for tile in tiles if _contains_any(tile, centres)]
        tensor = np.empty((1, detector.input_channels, *detector.input_size[::-1]), np.uint8)
        letterbox_into(tensor[0], picture, generator.choice(with_defects or tiles))
        yield tensor


def _contains_any(tile: Placement, points: Iterable[np.ndarray]) -> bool:
    left, top, right, bottom = tile.window
    return any(left <= x < right and top <= y < bottom for x, y in points)


def _shrunk(picture: Picture, image: LabelledImage, detector: Detector) -> tuple[Picture, LabelledImage]:
    """Shrinks a large picture to what the network sees, so that hundreds fit in memory and are decoded once."""
    if detector.tile or detector.region or (np.array(image.size) <= detector.input_size).all():
        return picture, image
    planes, placement = letterbox(picture, detector.input_size, detector.input_channels)
    left, top, right, bottom = placement.content
    xyxy = placement.to_input(image.xyxy) - np.array([left, top, left, top], np.float32)
    shrunk = as_picture(planes[:, top:bottom, left:right])
    return shrunk, replace(image, size=shrunk.size, xyxy=xyxy)


def as_picture(planes: np.ndarray) -> Picture:
    """Makes a picture from a network's uint8 (channels, height, width) input."""
    return Picture(cv2.merge(list(planes)), PIXEL_FORMATS["Mono8" if len(planes) == 1 else "RGB8"])

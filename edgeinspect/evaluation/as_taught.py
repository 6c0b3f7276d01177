"""Shows labelled pictures to a model as its recipe would: aligned, cropped and masked."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from edgeinspect.config.loading import load_config
from edgeinspect.config.recipe import ModelConfig
from edgeinspect.core.errors import ConfigError, DataError, ImageError, SettingError
from edgeinspect.evaluation.datasets import LabelledImage
from edgeinspect.evaluation.runs import read_image
from edgeinspect.inference.detector import Detector
from edgeinspect.tools.locate.alignment import Alignment, alignment_for
from edgeinspect.tools.locate.tool import LocateTool

log = logging.getLogger(__name__)

AsTaught = Callable[[Sequence[LabelledImage]], list[LabelledImage]]


@contextmanager
def as_taught(detector: Detector, config_path: Path | None) -> Iterator[AsTaught]:
    """Yields a function that aligns pictures and labels, if the model was taught so. Its files last until the exit."""
    aligned_to = detector.manifest.input.aligned_to if detector.manifest else ""
    if not aligned_to:
        yield list
        return
    tool, alignment = _find_recipe(Path(detector.path), aligned_to, config_path)
    origin = json.loads(aligned_to.partition(" ")[2])[:2]
    with TemporaryDirectory(prefix="edgeinspect-aligned-") as scratch:
        folders = (Path(scratch, str(number)) for number in count())

        def aligned(images: Sequence[LabelledImage]) -> list[LabelledImage]:
            kept = []
            for image, folder in zip(images, folders, strict=False):
                frame = read_image(image)
                try:
                    pose = tool.pose_in(frame)
                    picture = alignment.picture(frame, pose)
                except ImageError as error:
                    log.warning("%s is left out: %s", image.path, error)
                    continue
                folder.mkdir()
                path = folder / f"{image.path.stem}.png"
                path.write_bytes(cv2.imencode(".png", picture.to_bgr())[1].tobytes())
                matrix = cv2.invertAffineTransform(pose.matrix)
                matrix[:, 2] -= origin
                kept.append(replace(_moved(image, matrix, picture.size), path=path))
            if images and not kept:
                raise DataError("The part was located in none of these pictures. Give whole frames from the station.")
            return kept

        yield aligned


def _find_recipe(path: Path, aligned_to: str, config_path: Path | None) -> tuple[LocateTool, Alignment]:
    config = load_config(config_path)
    for recipe in config.recipes:
        for model in (*recipe.model_list, ModelConfig.model_construct(path=path)):
            with suppress(SettingError):
                alignment = alignment_for(model, aligned_to, recipe)
                return LocateTool(recipe), alignment
    raise ConfigError(
        f"{path} was taught on aligned parts. Add --config, with a recipe that has its master picture and crop."
    )


def _moved(image: LabelledImage, matrix: np.ndarray, size: tuple[int, int]) -> LabelledImage:
    """Returns the labels in the aligned picture's pixels, without the defects that lie outside its crop."""
    kept: list[int] = []
    boxes, outlines = [], {}
    for index, box in enumerate(image.xyxy):
        points = image.outlines.get(index, box[[[0, 1], [2, 1], [2, 3], [0, 3]]])
        points = np.clip(points @ matrix[:, :2].T + matrix[:, 2], 0, size).astype(np.float32)
        if np.ptp(points, axis=0).all():
            if index in image.outlines:
                outlines[len(kept)] = points
            boxes.append([*points.min(axis=0), *points.max(axis=0)])
            kept.append(index)
    xyxy = np.array(boxes, np.float32).reshape(-1, 4)
    return replace(image, size=size, xyxy=xyxy, class_ids=image.class_ids[kept], outlines=outlines, masks=())

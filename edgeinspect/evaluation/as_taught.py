"""Shows labelled pictures to a model as its recipe would: aligned, cropped and masked."""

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
from edgeinspect.core.findings import Pose
from edgeinspect.evaluation.datasets.labels import UNNAMED_DEFECT, LabelledImage
from edgeinspect.evaluation.runs import read_image
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.geometry import Size
from edgeinspect.tools.locate.alignment import Alignment, alignment_for
from edgeinspect.tools.locate.tool import LocateTool

log = logging.getLogger(__name__)

AsTaught = Callable[[Sequence[LabelledImage]], list[LabelledImage]]


@contextmanager
def as_taught(detector: Detector, config_path: Path | None) -> Iterator[AsTaught]:
    """Yields a function that aligns pictures and labels, if the model was taught so.

    Until the exit, its files last and the detector has the recipe's masks.
    """
    aligned_to = detector.manifest.input.aligned_to if detector.manifest else ""
    if not aligned_to:
        yield list
        return
    tool, alignment = _find_recipe(detector, aligned_to, config_path)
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
                kept.append(replace(_moved(image, alignment, pose, picture.size), path=path))
            if images and not kept:
                raise DataError("The part was located in none of these pictures. Give whole frames from the station.")
            return kept

        own, detector.region = detector.region, alignment.region
        try:
            yield aligned
        finally:
            detector.region = own


def _find_recipe(detector: Detector, aligned_to: str, config_path: Path | None) -> tuple[LocateTool, Alignment]:
    config, path = load_config(config_path), Path(detector.path)
    for recipe in config.recipes:
        for model in (*recipe.model_list, ModelConfig.model_construct(path=path)):
            with suppress(SettingError):
                alignment = alignment_for(model, aligned_to, recipe, None if detector.tile else detector.input_size)
                return LocateTool(recipe), alignment
    raise ConfigError(
        f"{path} was taught on aligned parts. Add --config, with a recipe that has its master picture and crop."
    )


def _moved(image: LabelledImage, alignment: Alignment, pose: Pose, size: Size) -> LabelledImage:
    """Returns the labels in the aligned picture's pixels. A defect outside its crop loses its box."""
    xyxy, moved = alignment.from_frame(image.xyxy, map(image.outlines.get, range(len(image.xyxy))), pose)
    kept = np.flatnonzero((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))
    outlines = {number: outline for number, index in enumerate(kept) if (outline := moved[index]) is not None}
    if len(xyxy) and not len(kept):  # The part is still bad, and the line would pass it.
        image = replace(image, unboxed_class=UNNAMED_DEFECT)
    return replace(image, size=size, xyxy=xyxy[kept], class_ids=image.class_ids[kept], outlines=outlines, masks=())

"""Runs a model, which finds boxes or outlines and gives each view a score."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from edgeinspect.config.recipe import ModelConfig, RecipeConfig
from edgeinspect.config.regions import RegionConfig
from edgeinspect.core.detections import Detections
from edgeinspect.core.errors import ConfigError, ImageError, SettingError
from edgeinspect.core.findings import Findings, Pose, follow
from edgeinspect.core.frames import Picture
from edgeinspect.core.pixel_formats import PixelFormat
from edgeinspect.core.verdicts import View
from edgeinspect.decision.picture_checks import featureless
from edgeinspect.inference.detector import Detector
from edgeinspect.inference.learn_appearance import learn_appearance
from edgeinspect.packaged import packaged_model
from edgeinspect.tools.tool import Tool, ToolSetup

if TYPE_CHECKING:
    from edgeinspect.tools.locate.alignment import Alignment


def build(setup: ToolSetup) -> list["DetectTool"]:
    tools: list[DetectTool] = []
    for index, model in enumerate(setup.config.model_list):
        tool = DetectTool(model, setup.config)
        if shared := [name for other in tools for name in other.classes if name in tool.classes]:
            problem = f"two models have the class '{shared[0]}'. Give one a prefix: {{path: ..., prefix: second_}}"
            raise SettingError(("models", index), problem)
        tools.append(tool)
    return tools


class DetectTool(Tool):
    name = "detect"

    def __init__(self, model: ModelConfig, recipe: RecipeConfig) -> None:
        self._model, self._recipe = model, recipe
        self.detector = Detector(
            model.path or packaged_model("cylinder"),
            backend=model.backend or recipe.backend,
            threads=recipe.threads,
            iou=recipe.iou if model.iou is None else model.iou,
            tile=recipe.tile if model.tile is None else model.tile,
        )
        self.classes = tuple(model.prefix + name for name in self.detector.classes)
        self.knows_the_part = bool(self.detector.appearances)
        self._is_defect = np.array([name not in recipe.counted_classes for name in self.classes])
        self._alignment = self._alignment_as_taught()

    @property
    def min_scores(self) -> dict[str, float]:
        """The least score that is reported, by class. Setting it ignores other models' classes."""
        return {self._model.prefix + name: score for name, score in self.detector.min_scores.items()}

    @min_scores.setter
    def min_scores(self, scores: Mapping[str, float]) -> None:
        self.detector.min_scores = {name: scores[self._model.prefix + name] for name in self.detector.classes}

    def inspect(self, views: Sequence[View]) -> list[Findings]:
        findings = []
        for view, found in zip(views, self._detect(views), strict=True):
            fault = found.unfamiliar
            if not (fault or self.knows_the_part or len(found)):
                fault = featureless(view.seen)
            if self._model.prefix:
                found = replace(found, classes=self.classes)
            if not self._is_defect.all():  # A component that is there does not make the part likelier to be bad.
                found = replace(found, score=float(found.scores[self._is_defect[found.class_ids]].max(initial=0)))
            findings.append(Findings(found, fault=fault, keep_going=True))
        return findings

    def learn(self, good_views: Callable[[], Iterator[View]]) -> bool:
        """Learns what the parts look like, unless the model knows every one of these already."""
        detector = self.detector
        if self.knows_the_part and not any(self._detect([view])[0].unfamiliar for view in good_views()):
            return False
        pictures = map(self._shown, good_views())
        mosaic = any((camera.pixel_format or "").startswith("Bayer") for camera in self._recipe.cameras)
        learnt = learn_appearance(pictures, detector.input_size, detector.input_channels, detector.tile, mosaic=mosaic)
        detector.appearances += (learnt,)
        self.knows_the_part = True
        return True

    def self_test(self) -> bool:
        return self.detector.self_test()

    def is_proven_by(self, known_views: Sequence[View]) -> bool:
        return any(label in self.classes for view in known_views for label in view.detections.labels)

    def check_pixel_format(self, camera: str, pixel_format: PixelFormat) -> None:
        if pixel_format.colours == "Y" and self.detector.needs_colour():
            raise ConfigError(
                f"{self.detector.path} learnt from colour, and the camera '{camera}' sends {pixel_format.name}. "
                "Set a colour pixel_format, such as BayerRG8, or train on grey pictures."
            )

    def warm_up(self, views: Sequence[View]) -> None:
        self._detect([replace(view, pose=Pose(0, 0)) for view in views] if self._alignment else views)

    def for_lane(self) -> "DetectTool":
        lane = copy(self)
        lane.detector = self.detector.for_lane()
        return lane

    def prefetch(self, picture: Picture) -> None:
        if not self._alignment:
            self.detector.prefetch(picture)

    def close(self) -> None:
        self.detector.close()

    def _detect(self, views: Sequence[View]) -> list[Detections]:
        started = perf_counter()
        shown = [self._shown(view) for view in views]
        align_ms = (perf_counter() - started) * 1000
        found = self.detector.detect_many([picture for picture, _ in shown], [region for _, region in shown])
        self.stages_ms = self.detector.stages_ms
        if self._alignment is None:
            return found
        self.stages_ms = {"align": align_ms, **self.stages_ms}
        return [
            self._alignment.to_frame(each, view.pose or Pose(0, 0), view.seen.size)
            for view, each in zip(views, found, strict=True)
        ]

    def _shown(self, view: View) -> tuple[Picture, RegionConfig | None]:
        """The picture that the model gets, and the region of it that counts."""
        if self._alignment:
            assert view.pose
            return self._alignment.picture(view.seen, view.pose), self._alignment.region
        region = self._model.region or self._recipe.region_of(view.camera) or self.detector.region
        return view.seen, _followed(region, view.pose, view.seen.size) if region and view.pose else region

    def _alignment_as_taught(self) -> "Alignment | None":
        manifest = self.detector.manifest
        if not (manifest and manifest.input.aligned_to):
            return None
        from edgeinspect.tools.locate.alignment import alignment_for

        input_size = None if self.detector.tile else self.detector.input_size
        return alignment_for(self._model, manifest.input.aligned_to, self._recipe, input_size)


def _followed(region: RegionConfig, pose: Pose, size: tuple[int, int]) -> RegionConfig:
    """The region moved with the part. Its crop becomes the upright box around the turned one."""
    crop = region.crop
    if crop:
        corners = pose.to_frame([(x, y) for x in crop[::2] for y in crop[1::2]])
        left, top, right, bottom = np.round([*corners.min(axis=0), *corners.max(axis=0)]).astype(int).tolist()
        if min(left, top, size[0] - right, size[1] - bottom) < 0:
            raise ImageError("the part lies so far aside that the crop reaches outside the picture")
        crop = left, top, right, bottom
    return region.model_copy(update={"crop": crop, "masks": tuple(follow(mask, pose) for mask in region.masks)})

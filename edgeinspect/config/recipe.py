"""A recipe: the model, camera settings and rules for one kind of part."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from edgeinspect.config.acceptance import AcceptanceConfig
from edgeinspect.config.camera import CameraConfig, PixelFormatName
from edgeinspect.config.codes import CodeConfig
from edgeinspect.config.locate import LocateConfig
from edgeinspect.config.measures import MeasureConfig, ValueConfig
from edgeinspect.config.picture import PictureConfig, PresenceConfig
from edgeinspect.config.regions import RegionConfig, TileConfig
from edgeinspect.config.rules import JudgingSettings
from edgeinspect.config.section import BLANK, ConfigPath, OneOrMore, Positive, Section, mistake_at
from edgeinspect.config.strip import StripConfig
from edgeinspect.core.errors import did_you_mean
from edgeinspect.core.lazy_model import Fraction


class PartConfig(Section):
    """How frames make up a part."""

    views: Annotated[int, Field(ge=1, le=256)] = 1
    """Frames from each camera."""
    view_interval_ms: Positive | None = None
    """Between the views that the station itself takes."""
    gap_ms: Positive | None = None
    """With hardware triggers, a pause this long ends a part."""
    frame_timeout_ms: Positive = 1000
    """From a trigger, or the announcement of one, to its picture."""
    deadline_ms: Positive | None = None
    presence: PresenceConfig | None = None


class FilesConfig(Section):
    """How image files make up a part."""

    group_by: Literal["file", "folder", "name"] = "file"
    name_pattern: str = r"(.+)[_-][^_-]+"
    """Files whose stems agree in the first group are one part."""
    pixel_format: PixelFormatName | None = None
    """For files that hold a camera's raw samples."""

    @field_validator("name_pattern")
    @classmethod
    def _has_a_group(cls, pattern: str) -> str:
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"this is no regular expression: {error}") from error
        if not groups:
            raise ValueError("put brackets around the piece of the name that tells the part, as in (.+)_view\\d+")
        return pattern


class SelfTestConfig(Section):
    """The golden set: pictures, or folders of them, whose verdicts are known."""

    good: OneOrMore[ConfigPath] = ()
    bad: OneOrMore[ConfigPath] = ()


class ModelConfig(Section):
    """One of a recipe's models. What it leaves out is as the recipe says."""

    path: ConfigPath | None
    """None is the demonstration model."""
    prefix: str = ""
    """Goes before the name of each class, to tell it from another model's."""
    backend: str | None = None
    iou: Fraction | None = None
    region: RegionConfig | None = None
    tile: TileConfig | bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _just_the_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given


class RecipeConfig(JudgingSettings):
    number: Annotated[int, Field(ge=1, le=65535)] = 1
    name: str = "default"
    as_run: str | None = None
    """The checksum of a recipe that ran here before, which runs in place of this one."""
    locate: LocateConfig | None = None
    model: ConfigPath | None = None
    models: tuple[ModelConfig, ...] | None = None
    """Several models in place of `model`. `model: none` is short for an empty list."""
    backend: str | None = None
    threads: Annotated[int, Field(ge=1, le=256)] | None = None
    min_score: Fraction | dict[str, Fraction] | None = None
    iou: Fraction | None = None
    region: RegionConfig | None = None
    tile: TileConfig | bool | None = None
    """Default: as the model was trained."""
    measures: tuple[MeasureConfig, ...] = ()
    codes: tuple[CodeConfig, ...] = ()
    cameras: tuple[CameraConfig, ...] = ()
    part: PartConfig = Field(default_factory=PartConfig)
    files: FilesConfig = Field(default_factory=FilesConfig)
    picture: PictureConfig = Field(default_factory=PictureConfig)
    strip: StripConfig | None = None
    self_test: SelfTestConfig = Field(default_factory=SelfTestConfig)
    acceptance: AcceptanceConfig = Field(default_factory=AcceptanceConfig)

    @property
    def pictures_a_part(self) -> int:
        return self.part.views * max(1, len(self.cameras))

    @property
    def model_list(self) -> tuple[ModelConfig, ...]:
        """The models that run, whichever key names them."""
        return (ModelConfig.model_construct(path=self.model),) if self.models is None else self.models

    @property
    def route_names(self) -> tuple[str, ...]:
        own = (value.route for value in (*self.measures, *self.codes) if value.route)
        return self.routes or tuple(dict.fromkeys((*super().route_names, *own)))

    def vouches_for_every_view(self, value: ValueConfig) -> bool:
        """Whether a check that fails on an empty nest leaves no view to a model that might pass one."""
        return value.camera is None or len(self.cameras) == 1 or not self.model_list

    @property
    def locates_every_view(self) -> bool:
        return self.locate is not None and (self.locate.camera is None or len(self.cameras) == 1)

    def region_of(self, camera_name: str | None) -> RegionConfig | None:
        return next((camera.region for camera in self.cameras if camera.label == camera_name), None) or self.region

    @model_validator(mode="before")
    @classmethod
    def _model_or_models(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("model") in (None, BLANK):
            return given
        if isinstance(given["model"], list):
            raise mistake_at("model", "list several models under `models`")
        if given.get("models") not in (None, BLANK, (), []):
            raise mistake_at("model", "give either `model` or `models`")
        if str(given["model"]).lower() == "none":
            return {key: value for key, value in given.items() if key != "model"} | {"models": ()}
        return {key: value for key, value in given.items() if key != "models"}

    @model_validator(mode="before")
    @classmethod
    def _one_camera(cls, given: Any) -> Any:
        """`camera` is short for a list of one."""
        if not isinstance(given, dict) or "camera" not in given:
            return given
        if "cameras" in given:
            raise mistake_at("camera", "give either `camera` or `cameras`")
        camera = {} if given["camera"] is BLANK else given["camera"]
        rest = {key: value for key, value in given.items() if key != "camera"}
        return rest | {"cameras": [camera]}

    @model_validator(mode="after")
    def _cameras_are_distinct(self) -> "RecipeConfig":
        for index, camera in enumerate(self.cameras):
            if any(camera.label == other.label or camera.device == other.device for other in self.cameras[:index]):
                raise mistake_at(("cameras", index, "device"), "each camera needs a device and a name of its own")
        return self

    @model_validator(mode="after")
    def _rules_can_be_measured(self) -> "RecipeConfig":
        names = [camera.label for camera in self.cameras]
        if self.rules and not self.model_list:
            raise mistake_at("rules", "rules judge what a model finds, and this recipe has no model")
        for index, rule in enumerate(self.rules):
            if rule.camera is not None and rule.camera not in names:
                hint = did_you_mean(rule.camera, names) if names else "Name it under `cameras`."
                raise mistake_at(("rules", index, "camera"), f"there is no camera '{rule.camera}'. {hint}")
            if rule.requires and self.strip:
                raise mistake_at(("rules", index), "a strip has no parts to count things on")
            sees_several = self.part.views > 1 or (rule.camera is None and len(names) > 1)
            if rule.requires and sees_several and "per" not in rule.model_fields_set:
                problem = "say `per: view` if each view must show this many, or `per: part` if the views add up"
                raise mistake_at(("rules", index), problem)
            if rule.millimetre_keys and not self._has_scale(rule.camera):
                raise mistake_at(("rules", index, rule.millimetre_keys[0]), _NEEDS_SCALE)
        if self.strip and not self._has_scale(None):
            raise mistake_at("strip", _NEEDS_SCALE)
        if self.strip and (self.pictures_a_part > 1 or self.part.presence):
            raise mistake_at("strip", "a strip has one camera and one view, and is always present")
        return self

    @model_validator(mode="after")
    def _values_can_be_had(self) -> "RecipeConfig":
        names: set[str] = set()
        cameras = [camera.label for camera in self.cameras]
        for section in ("measures", "codes"):
            for index, value in enumerate(getattr(self, section)):
                problem = value.problem_among(names, self.zones, cameras, self.routes)
                if value.route and not self.routes and len(self.route_names) > 1:
                    problem = "route", "with several routes, list them in `routes`, mildest first"
                if isinstance(value, MeasureConfig) and value.unit == "mm" and not self._has_scale(value.camera):
                    problem = "kind", _NEEDS_SCALE
                if problem:
                    raise mistake_at((section, index, problem[0]), problem[1])
                names.add(value.name)
        return self

    @model_validator(mode="after")
    def _part_can_be_located(self) -> "RecipeConfig":
        if self.locate is None:
            return self
        zone, camera, cameras = self.locate.zone, self.locate.camera, [camera.label for camera in self.cameras]
        if zone is not None and zone not in self.zones:
            hint = did_you_mean(zone, self.zones) if self.zones else "Define it under `zones`."
            raise mistake_at(("locate", "zone"), f"there is no zone '{zone}'. {hint}")
        if camera is not None and camera not in cameras:
            hint = did_you_mean(camera, cameras) if cameras else "Name it under `cameras`."
            raise mistake_at(("locate", "camera"), f"there is no camera '{camera}'. {hint}")
        if self.strip:
            raise mistake_at("locate", "a strip has no part to locate")
        return self

    def _has_scale(self, camera_name: str | None) -> bool:
        cameras = [camera for camera in self.cameras if camera_name in (None, camera.label)]
        return self.scale is not None or (bool(cameras) and all(camera.scale for camera in cameras))


_NEEDS_SCALE = "millimetres need a scale. Add `scale: {mm_per_pixel: ...}`, or run `edgeinspect calibrate`"

"""Camera settings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from edgeinspect.config.camera_families import DEVICE_EXAMPLES, family_of
from edgeinspect.config.regions import RegionConfig
from edgeinspect.config.scale import ScaleConfig
from edgeinspect.config.section import ConfigPath, Positive, Section, mistake_at
from edgeinspect.core.errors import did_you_mean
from edgeinspect.core.pixel_formats import PIXEL_FORMATS

Trigger = Literal["free", "software", "hardware"]


def _known_format(name: str) -> str:
    if name not in PIXEL_FORMATS:
        raise ValueError(f"unknown pixel format '{name}'. {did_you_mean(name, PIXEL_FORMATS)}")
    return name


PixelFormatName = Annotated[str, AfterValidator(_known_format)]


class SensorWindow(Section):
    """The part of the sensor that is read out."""

    x: NonNegativeInt = 0
    y: NonNegativeInt = 0
    width: PositiveInt
    height: PositiveInt


class CameraConfig(Section):
    """A setting that is left out stays as the feature file, or else the camera, has it."""

    device: str = "basler0"
    name: str | None = None
    features_file: ConfigPath | None = None
    pixel_format: PixelFormatName | None = None
    exposure_us: Positive | None = None
    gain_db: float | None = None
    window: SensorWindow | None = None
    trigger: Trigger | None = None
    trigger_line: str = "Line1"
    trigger_edge: Literal["rising", "falling"] = "rising"
    rate_hz: Positive | None = None
    features: dict[str, bool | int | float | str] = {}
    buffers: Annotated[int, Field(ge=4, le=256)] = 16
    emulator_images: ConfigPath | None = None
    region: RegionConfig | None = None
    scale: ScaleConfig | None = None
    """`region` and `scale` override the recipe's for this camera."""

    @field_validator("device")
    @classmethod
    def _well_named(cls, device: str) -> str:
        if family_of(device) is None:
            raise ValueError(f"'{device}' names no camera. Write {DEVICE_EXAMPLES}")
        return device

    @model_validator(mode="after")
    def _rate_is_usable(self) -> "CameraConfig":
        if self.rate_hz and self.trigger == "hardware":
            raise mistake_at("rate_hz", "a hardware trigger sets the rate. Remove rate_hz")
        return self

    @property
    def label(self) -> str:
        return self.name or self.device

    @property
    def kept_settings(self) -> set[str]:
        """The settings in this config that the camera remembers until it loses power."""
        keys = ("features_file", "pixel_format", "exposure_us", "gain_db", "window", "rate_hz")
        return {key for key in keys if getattr(self, key) is not None} | set(self.features)

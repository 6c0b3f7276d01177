"""Camera settings."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from edgeinspect.config.camera_families import DEVICE_EXAMPLES, FAMILIES, family_of
from edgeinspect.config.camera_logins import hide_passwords, set_passwords_aside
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
    """Once it is read, it has `***` in the place of any password."""
    name: str | None = None
    features_file: ConfigPath | None = None
    pixel_format: PixelFormatName | None = None
    exposure_us: Positive | None = None
    gain_db: float | None = None
    window: SensorWindow | None = None
    resolution: tuple[PositiveInt, PositiveInt] | None = None
    trigger: Trigger | None = None
    trigger_line: str = "Line1"
    trigger_edge: Literal["rising", "falling"] = "rising"
    rate_hz: Positive | None = None
    latency_ms: Annotated[float, Field(ge=0, le=10_000)] | None = None
    """The longest that a camera with no trigger of its own takes to send a frame after its exposure."""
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
            shown = f"...@{device.rpartition('@')[2]}" if "@" in device else device
            raise ValueError(f"'{hide_passwords(shown)}' names no camera. Write {DEVICE_EXAMPLES}")
        if re.match(r"(?i)rtsps?://.*[/?#].*@", device):
            raise ValueError("write / ? # in a password as %2F %3F %23, and @ after the host's name as %40")
        return set_passwords_aside(device)

    @field_validator("resolution", mode="before")
    @classmethod
    def _width_and_height(cls, resolution: Any) -> Any:
        return resolution.lower().split("x") if isinstance(resolution, str) else resolution

    @model_validator(mode="after")
    def _fits_its_family(self) -> "CameraConfig":
        if (family := family_of(self.device)) and family.genicam:
            if self.resolution:
                raise mistake_at("resolution", "this camera reads out a part of its sensor. Set `window` instead")
            if self.latency_ms is not None:
                raise mistake_at("latency_ms", "this camera has a trigger of its own. Remove latency_ms")
            if self.emulator_images and family is not FAMILIES[0]:
                raise mistake_at("emulator_images", "only Basler's emulator serves images. Set `device: basler0`")
        return self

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

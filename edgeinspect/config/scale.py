"""These settings convert pixels to millimetres."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from edgeinspect.config.section import ConfigPath, OneOrMore, Positive, Section

_Row = tuple[float, float, float]


class ScaleConfig(Section):
    mm_per_pixel: Annotated[OneOrMore[Positive], Field(min_length=1, max_length=2)] | None = None
    """This is one figure, or one across and one down."""
    calibration: ConfigPath | None = None

    @model_validator(mode="after")
    def _one_source(self) -> "ScaleConfig":
        if (self.mm_per_pixel is None) == (self.calibration is None):
            raise ValueError("give either mm_per_pixel or calibration")
        return self


class LensCalibration(Section):
    """A pixel at r radii from the centre would be 1 + k1 r^2 + k2 r^4 times as far from it through a perfect lens."""

    centre: tuple[float, float]
    radius: Positive
    k1: float
    k2: float = 0


class Calibration(Section):
    """`edgeinspect calibrate` writes this file."""

    version: Literal[1] = 1
    frame_size: tuple[PositiveInt, PositiveInt]
    lens: LensCalibration | None = None
    """It is left out if no distortion showed."""
    pixels_to_mm: tuple[_Row, _Row, _Row]
    """This homography maps pixels, once they are corrected for the lens, onto the target's plane."""
    worst_error_mm: float

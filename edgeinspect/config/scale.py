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


class Calibration(Section):
    """`edgeinspect calibrate` writes this file."""

    version: Literal[1] = 1
    frame_size: tuple[PositiveInt, PositiveInt]
    pixels_to_mm: tuple[_Row, _Row, _Row]
    """This homography maps pixels onto the target's plane."""
    worst_error_mm: float

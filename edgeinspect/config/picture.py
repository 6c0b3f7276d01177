"""These settings decide whether a picture is usable, and whether a part is in it."""

from typing import Annotated, Literal

from pydantic import Field

from edgeinspect.config.section import ConfigPath, Section
from edgeinspect.core.lazy_model import Fraction

ANY_CAMERA = "any"


class PictureLimits(Section):
    """The limits are on a scale of 0 to 255, whatever the camera's bit depth."""

    min_brightness: float = 0
    max_brightness: float = 255
    min_contrast: float = 0
    min_sharpness: float = 0
    max_saturated_fraction: Fraction = 1


class PictureReference(Section):
    """`edgeinspect reference` writes this file."""

    version: Literal[1] = 1
    cameras: dict[str, PictureLimits]
    """The limits are keyed by the camera's name. ANY_CAMERA serves files, and cameras that are not listed."""


class PictureConfig(Section):
    reference: ConfigPath | None = None
    detect_frozen: bool | None = None
    """By default only real cameras are checked, since the emulator repeats its pictures exactly."""


class PresenceConfig(Section):
    """Finds parts in the picture where there is no trigger."""

    empty: ConfigPath
    """This is a picture of the lit belt with nothing on it."""
    travel: Literal["horizontal", "vertical"] = "horizontal"
    difference: Annotated[float, Field(gt=0, lt=255)] = 20
    """A part differs from the belt by at least this many grey levels."""
    eye: Annotated[float, Field(gt=0, le=1)] = 0.2
    """A part is counted when it enters this share of the picture, around its middle."""

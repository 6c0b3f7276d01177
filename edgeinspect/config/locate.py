"""How to find the part in the picture."""

from typing import Annotated

from pydantic import Field

from edgeinspect.config.section import ConfigPath, Section

DEFAULT_MIN_SCORE = 0.65


class LocateConfig(Section):
    """With this, zones, masks and crops are in the master picture's pixels, and follow the part."""

    picture: ConfigPath
    """The master: a good part, taken by the station's own camera."""
    zone: str | None = None
    """The zone that holds the part, and nothing that stays behind when it moves. Default: the whole picture."""
    camera: str | None = None
    """Only this camera's views are located."""
    min_score: Annotated[float, Field(ge=0.4, le=0.99)] = DEFAULT_MIN_SCORE
    """The share of the master's edges that must be found."""
    max_angle_deg: Annotated[float, Field(gt=0, le=180)] = 180
    """How far the part can be turned from the master, either way."""
    symmetric: bool = False
    """True if any of the turns at which the part looks alike will do."""

"""These settings are for inspecting endless strip."""

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from edgeinspect.config.section import ConfigPath, Positive, Section


class StripConfig(Section):
    """Places frames along a coil. With no encoder, speed or pitch, each frame begins where the last one ended."""

    moves: Literal["up", "down", "left", "right"] = "up"
    """The strip moves in this direction in the picture."""
    mm_per_count: Positive | None = None
    speed_m_per_min: Positive | None = None
    pitch_mm: Positive | None = None
    join_mm: Positive = 3
    """Pieces of one class in different frames are one defect when they are this close."""
    maps: ConfigPath = Field(Path("coils"), validate_default=True)

    @model_validator(mode="after")
    def _one_way_to_place(self) -> "StripConfig":
        if sum(value is not None for value in (self.mm_per_count, self.speed_m_per_min, self.pitch_mm)) > 1:
            raise ValueError("give only one of mm_per_count, speed_m_per_min and pitch_mm")
        return self

"""These settings are for reporting power and carbon."""

from typing import Literal

from pydantic import NonNegativeFloat, model_validator

from edgeinspect.config.section import Positive, Section


class EnergyConfig(Section):
    """This section chooses the power sensor and the grid's carbon factor."""

    sensor: Literal["auto", "jetson", "pi5", "rapl", "nvml", "none"] = "auto"
    declared_w: Positive | None = None
    """This is the station's mean power at work, for an estimate where there is no sensor."""
    idle_w: NonNegativeFloat | None = None
    """This is the power with no parts coming. Where there is a sensor, it is measured in the line's pauses instead."""
    grid_g_co2e_per_kwh: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _idle_is_no_more_than_work(self) -> "EnergyConfig":
        if self.declared_w and self.idle_w and self.idle_w > self.declared_w:
            raise ValueError("idle_w is above declared_w, the draw at work. Swap or correct them.")
        return self

"""Reports the energy used over a period, as JSON and as text."""

from dataclasses import dataclass
from typing import Any, Literal

JOULES_PER_WH = 3600

Kind = Literal["measured", "estimated", "unavailable"]


@dataclass(frozen=True, slots=True)
class EnergyReport:
    """A figure that is not known is None, never 0."""

    kind: Kind
    covers: str
    """This says what the figures include or, if there are none, why."""
    parts: int
    seconds: float
    sensor: str | None = None
    rails: tuple[str, ...] = ()
    energy_j: float | None = None
    latest_w: float | None = None
    idle_w: float | None = None
    grid_g_co2e_per_kwh: float | None = None

    def to_json(self) -> dict[str, Any]:
        total_j, grid = self.energy_j, self.grid_g_co2e_per_kwh
        above_idle_j = None if total_j is None or self.idle_w is None else max(total_j - self.idle_w * self.seconds, 0)
        total_wh = _share(total_j, JOULES_PER_WH)
        co2e_g = None if total_wh is None or grid is None else total_wh / 1000 * grid
        return {
            "kind": self.kind,
            "sensor": self.sensor,
            "covers": self.covers,
            "rails": list(self.rails),
            "parts": self.parts,
            "seconds": self.seconds,
            "mean_w": _share(total_j, self.seconds),
            "latest_w": self.latest_w,
            "idle_w": self.idle_w,
            "energy_j": total_j,
            "energy_wh": total_wh,
            "j_per_part": _share(total_j, self.parts),
            "j_per_part_above_idle": _share(above_idle_j, self.parts),
            "grid_g_co2e_per_kwh": grid,
            "co2e_g": co2e_g,
            "co2e_g_per_part": _share(co2e_g, self.parts),
        }

    def __str__(self) -> str:
        return f"Energy{'' if self.kind == 'unavailable' else ','} {self.in_words}"

    @property
    def in_words(self) -> str:
        """Returns the text without the word "Energy", for a table row that has its own label."""
        if self.kind == "unavailable":
            return f"unavailable: {self.covers}"
        known = self.to_json()
        units = {
            "mean_w": "W",
            "j_per_part": "J a part",
            "j_per_part_above_idle": "J a part above idle",
            "energy_wh": "Wh",
            "co2e_g": "gCO2e",
        }
        figures = [f"{float(f'{known[key]:.3g}'):g} {unit}" for key, unit in units.items() if known[key] is not None]
        return f"{self.kind}: {', '.join(figures)}. Covers {self.covers}."


def _share(total: float | None, count: float) -> float | None:
    return total / count if total is not None and count else None

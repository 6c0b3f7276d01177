"""Computes exact one-sided Clopper-Pearson bounds: what a count of wrong parts proves about the rate on the line."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context, Decimal

import numpy as np

RISK = 0.05
"""This is the chance that the true rate lies above its bound."""


@dataclass(frozen=True)
class Rate:
    wrong: int
    parts: int

    @property
    def seen(self) -> float | None:
        return self.wrong / self.parts if self.parts else None

    @property
    def upper_95(self) -> float:
        """Returns the highest rate that would give this few wrong parts at least one time in twenty."""
        if self.wrong >= self.parts:
            return 1.0
        low, high = self.wrong / self.parts, 1.0
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (middle, high) if _chance_of_at_most(self.wrong, self.parts, middle) > RISK else (low, middle)
        return high

    @property
    def at_most(self) -> str:
        """Formats the bound. It is rounded up, or one just over a limit would seem to meet it."""
        return percent(self.upper_95, ROUND_UP)

    @property
    def right_at_least(self) -> str:
        return percent(1 - self.upper_95, ROUND_DOWN)

    def to_json(self, name: str, parts_name: str) -> dict[str, float | None]:
        return {
            f"{name}s": self.wrong,
            parts_name: self.parts,
            f"{name}_rate": self.seen,
            f"{name}_rate_upper_95": self.upper_95,
        }

    def __str__(self) -> str:
        if self.seen is None:
            return "no parts"
        return f"{self.wrong} of {self.parts} ({percent(self.seen)}; at most {self.at_most})"


def parts_needed(limit: float, wrong: int = 0) -> int:
    """Returns the fewest parts that prove a rate under `limit`, if no more than `wrong` of them are wrong."""
    plenty = range(wrong + 1, math.ceil((2 * wrong + 10) / limit))
    return plenty.start + bisect_left(plenty, True, key=lambda parts: _chance_of_at_most(wrong, parts, limit) <= RISK)


def percent(fraction: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """Formats a fraction to three significant figures, so that a few parts per million are not shown as zero."""
    return f"{Context(3, rounding).normalize(Decimal(str(fraction)) * 100):f}%"


def _chance_of_at_most(wrong: int, parts: int, rate: float) -> float:
    """Returns the cumulative binomial probability, summed in logarithms."""
    if rate >= 1:
        return 0.0
    counts = np.arange(1, wrong + 1)
    steps = np.log((parts - counts + 1) / counts * (rate / (1 - rate)))
    return float(np.exp(np.logaddexp.reduce(np.cumsum([parts * math.log1p(-rate), *steps]))))

"""These settings validate a recipe, and watch it for drift."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from edgeinspect.config.section import ConfigPath, Section

LEAST_RATE = 1e-9


def parse_rate(given: Any) -> float:
    """Parses a rate that is written as `2%`, or as the fraction 0.02."""
    text = str(given).strip()
    try:
        rate = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        raise ValueError(f"'{text}' is no rate. Write it as 0.5% or 0.005, with a point for the decimals") from None
    if rate == 0:
        raise ValueError("no sample can prove a rate of 0. Give the most that the plant can bear, such as 0.1%")
    if not LEAST_RATE <= rate < 1:
        raise ValueError(f"a rate lies between 0 and 100%, and {text} does not. Write 2% or 0.02")
    return rate


Rate = Annotated[float, BeforeValidator(parse_rate)]


class AcceptanceConfig(Section):
    """This section holds the plant's limits, and names the drift baseline."""

    max_escape_rate: Rate | None = None
    max_false_reject_rate: Rate | None = None
    repeats: str | None = None
    """This groups shots by part: `folder`, `name`, or a pattern whose first group finds the part in a shot's name."""
    baseline: ConfigPath | None = None
    """`validate` writes it, and the station watches for drift from it."""
    usual_reject_rate: Rate | None = None
    """This is the line's usual reject rate. The default is that of the known parts, as an upper limit only."""

    @field_validator("repeats")
    @classmethod
    def _tells_parts_apart(cls, repeats: str | None) -> str | None:
        try:
            if repeats not in (None, "folder", "name") and not re.compile(repeats or "").groups:
                raise ValueError("write folder, name, or a pattern with brackets around the part, as in (.+)_shot\\d+")
        except re.error as error:
            raise ValueError(f"this is no regular expression: {error}") from error
        return repeats


class Range(Section):
    """A running mean should stay within this range."""

    low: float
    usual: float
    high: float
    window: Annotated[int, Field(ge=1)]
    """The mean runs over about this many values."""

    @model_validator(mode="after")
    def _in_order(self) -> "Range":
        if not self.low <= self.usual <= self.high:
            raise ValueError("`usual` must lie between `low` and `high`")
        return self


class PictureRanges(Section):
    brightness: Range
    sharpness: Range
    """Sharpness is in percent of the brightness, so that a dim lamp is not taken for lost focus."""


class Baseline(Section):
    """A baseline records how one model ran in one recipe when it was validated."""

    recipe: int
    model_sha256: str
    recorded: datetime
    cameras: dict[str, PictureRanges]
    score: Range | None = None
    """This is the range of the best score on parts where something is found."""
    reject_rate: Range


class BaselineFile(Section):
    """The file keeps earlier models' baselines too, for a recipe that goes back to one."""

    version: Literal[1] = 1
    baselines: tuple[Baseline, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _not_from_later(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("version", 1) != 1:
            raise ValueError("this edgeinspect reads baselines of version 1. A later one needs an upgrade")
        return given

    def find(self, recipe: int, model_sha256: str) -> Baseline | None:
        return next((one for one in self.baselines if (one.recipe, one.model_sha256) == (recipe, model_sha256)), None)

    def including(self, baseline: Baseline) -> "BaselineFile":
        replaced = self.find(baseline.recipe, baseline.model_sha256)
        return BaselineFile(baselines=(*(one for one in self.baselines if one is not replaced), baseline))

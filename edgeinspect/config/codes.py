"""Describes the codes that a recipe reads."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from edgeinspect.config.measures import ValueConfig
from edgeinspect.config.section import OneOrMore

UsualFormat = Literal["DataMatrix", "QRCode", "Code128", "Code39", "Code93", "EAN13", "EAN8", "UPCA"]
"""A torn ITF code reads as a shorter one, and half an EAN-13 as a UPC-E, so those two must be asked for."""
CodeFormat = Literal[UsualFormat, "UPCE", "ITF", "Aztec", "PDF417", "MicroQRCode", "DataBar", "Codabar"]


class CodeConfig(ValueConfig):
    """Without a zone, the whole picture is searched."""

    formats: Annotated[OneOrMore[CodeFormat], Field(min_length=1)] | None = None
    """By default the usual ones are read."""
    required: bool = True
    pattern: str | None = None
    """The whole text must match this regular expression."""
    match_plc: bool = False
    """The text must be the one that the PLC gave with the part's trigger."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"this is no regular expression: {error}") from error
        return pattern

"""What the station keeps."""

from pathlib import Path

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from edgeinspect.config.section import ConfigPath, Positive, Section


class RecordsConfig(Section):
    """The journal and its pictures."""

    folder: ConfigPath = Field(Path("records"), validate_default=True)
    pictures_gb: NonNegativeFloat = 8
    """Past this quota the oldest pictures go. 0 keeps none."""
    journal_gb: Positive = 8
    """Past this quota the oldest parts go."""
    recipes_gb: Positive = 2
    """Past this quota the archived recipes that were used longest ago go, with their models."""
    accepted_every: NonNegativeInt = 100
    """Keep the pictures of one accepted part in so many. 0 keeps none."""

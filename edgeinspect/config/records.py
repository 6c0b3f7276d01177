"""These settings say what the station records."""

from pathlib import Path

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from edgeinspect.config.section import ConfigPath, Positive, Section


class RecordsConfig(Section):
    """This section sets the folder and the quotas of the journal and its pictures."""

    folder: ConfigPath = Field(Path("records"), validate_default=True)
    pictures_gb: NonNegativeFloat = 8
    """Past this quota the oldest pictures go. 0 keeps none."""
    journal_gb: Positive = 8
    """Past this quota the oldest parts go."""
    recipes_gb: Positive = 2
    """Past this quota the archived recipes that were used longest ago go, with their models."""
    accepted_every: NonNegativeInt = 100
    """The pictures of one accepted part in this many are kept. 0 keeps none."""

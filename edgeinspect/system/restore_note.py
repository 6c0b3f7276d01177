"""A restore leaves a note beside the config, since it may not know where the station keeps its state."""

import json
import secrets
from pathlib import Path
from typing import NamedTuple


class RestoreNote(NamedTuple):
    id: str
    """The station keeps the id of the last note that it acted on."""
    recipe: int | None
    """This recipe was live when the backup was made."""


def note_path(config_path: Path) -> Path:
    return config_path.with_name(f".{config_path.name}.restored")


def new_note(recipe: int | None) -> bytes:
    return json.dumps(RestoreNote(secrets.token_hex(8), recipe)._asdict()).encode()


def read_note(config_path: Path) -> RestoreNote | None:
    try:
        return RestoreNote(**json.loads(note_path(config_path).read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError):
        return RestoreNote("unreadable", None)

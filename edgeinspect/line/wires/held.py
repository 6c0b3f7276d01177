"""Notes which lines a service drives, so that they can be made safe after a crash even if its config has changed."""

import json
import os
from pathlib import Path
from typing import TypeVar

from edgeinspect.config.wires import OutputWires

Wires = TypeVar("Wires", bound=OutputWires)


def note_held(section: str, wires: OutputWires) -> None:
    if path := _note_path(section):
        path.write_text(wires.model_dump_json())


def read_held(section: str, kind: type[Wires]) -> Wires | None:
    path = _note_path(section)
    return kind.model_validate(json.loads(path.read_bytes())) if path and path.exists() else None


def _note_path(section: str) -> Path | None:
    """Returns a path in the runtime folder, which systemd empties after ExecStopPost, so no note outlives its run."""
    folder = os.environ.get("RUNTIME_DIRECTORY")
    return Path(folder, f"held-{section}.json") if folder else None

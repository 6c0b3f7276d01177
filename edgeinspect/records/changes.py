"""Records a change that is made outside the station's own process, such as on the page or by a command."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from edgeinspect.core.changes import Actor, change_event
from edgeinspect.records.database import FILE_NAME, RecordsError, open_for_writing
from edgeinspect.records.rows import INSERT_EVENT, event_row
from edgeinspect.system.station_files import give_to_owner_of


def record_change(folder: Path | None, by: Actor, what: str, old: Any, new: Any) -> None:
    """Adds the change to the journal in `folder`. A station without records has no folder, and records nothing."""
    if folder is None:
        return
    event = change_event(by, what, old, new)
    try:
        made = [path for path in (*reversed(folder.parents), folder, folder / FILE_NAME) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        with closing(open_for_writing(folder)) as database, database:
            database.execute(INSERT_EVENT, event_row(event.kind, event.message, event.details))
        for path in made:  # The station must be able to write to a journal that `sudo edgeinspect` has begun.
            give_to_owner_of(path.parent, path)
    except (OSError, sqlite3.Error) as error:
        raise RecordsError(f"The change cannot be recorded in {folder}: {error}. Check the disk.") from error

"""The disk and the clock."""

import os
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from edgeinspect.app.doctor.board import program_output
from edgeinspect.app.doctor.findings import Finding, error, ok, warning
from edgeinspect.config.records import RecordsConfig

GB = 1e9
LEAST_FREE_GB = 0.5
DAY_S = 86_400


def check_disk(records: RecordsConfig | None) -> Iterator[Finding]:
    if records is None:
        yield warning("No records are kept, and part numbers restart at 1.", "Add `records:` to the config.")
        return
    folder = records.folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield error(
            f"This user cannot write records to {folder}.",
            "Set records.folder; the service may write under /var/lib/edgeinspect.",
        )
        return
    free_gb = shutil.disk_usage(nearest).free / GB
    quota_gb = records.pictures_gb + records.journal_gb + records.recipes_gb
    if free_gb < LEAST_FREE_GB:
        yield error(f"Only {free_gb:.2f} GB are free for {folder}.", "Free some space, or move records.folder.")
    elif free_gb < quota_gb and free_gb + _size_gb(folder) < quota_gb:
        message = f"{folder} may grow to {quota_gb:g} GB, and its disk has {free_gb:.1f} GB free."
        yield warning(message, "Lower records.pictures_gb and records.journal_gb, or use a larger disk.")
    else:
        yield ok(f"{free_gb:.0f} GB are free for {folder}.")


def _size_gb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / GB


def check_clock() -> Iterator[Finding]:
    """Verdicts do not depend on it, but the records' times do."""
    now = f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"
    remedy = "Name the plant's time server as NTP= in /etc/systemd/timesyncd.conf, or fit the clock's battery."
    if time.time() < Path(__file__).stat().st_mtime - DAY_S:
        yield error(f"The clock says {now}, which is before edgeinspect was installed.", remedy)
    elif program_output("timedatectl", "show", "--property=NTPSynchronized", "--value") == "yes":
        yield ok(f"The clock says {now}, and follows a time server.")
    else:
        yield warning(f"The clock says {now}, and is not known to follow a time server.", remedy)

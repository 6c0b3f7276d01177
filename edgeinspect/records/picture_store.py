"""Keeps pictures within their quota. It runs as a sidecar."""

import os
import re
import shutil
import sqlite3
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.core.frames import Picture
from edgeinspect.records.database import RecordsError
from edgeinspect.records.journal_file import SET_ASIDE_FOLDER
from edgeinspect.records.part_numbers import SPARE_STEP
from edgeinspect.records.picture_files import (
    FOLDER_NAME,
    THUMBNAIL_SIDE,
    encode_jpeg,
    encode_raw,
    raw_path,
    thumbnail_path,
)
from edgeinspect.records.reading import Records
from edgeinspect.system.atomic_files import replacing
from edgeinspect.system.images import make_report_folder
from edgeinspect.system.priority import SpareTime, lower_priority
from edgeinspect.system.sidecar import StationLink

KEEP_FREE_BYTES = 500e6
"""Pictures leave this much of the disk, or a tenth of a small one, to the journal and the system."""
IDLE_CORE_TIMEOUT_S = 1.5
_STEP_FRACTION = 0.05
_BLOCK_BYTES = 4096
_OUR_FILE = re.compile(r"(?:\.\d+\.)?(\d+)-\d+\.(?:png|jpg)")
"""The pattern also matches the scratch files that a crash leaves behind."""


class Pace(NamedTuple):
    compress: bool
    """Compressing takes ten times as long."""
    in_spare_time: bool


class PictureStore:
    def __init__(self, folder: Path, quota_bytes: float) -> None:
        self._folder = folder
        self._quota_bytes = quota_bytes
        self._pictures_folder = folder / FOLDER_NAME
        self._may_add_bytes = 0.0
        self._keep_free_bytes = 0.0
        self._spare_time = SpareTime()

    def keep(self, part: int, pictures: list[Picture | None], pace: Pace) -> tuple[list[int], str | None]:
        """Keeps all of a part's pictures, or none. Returns the parts whose pictures it deleted, and any error."""
        expired: list[int] = []
        files: dict[Path, memoryview | bytes] = {}
        try:
            encode = partial(self._encode, part, pictures, pace.compress)
            files = self._spare_time.run(encode, IDLE_CORE_TIMEOUT_S) if pace.in_spare_time else encode()
            size_bytes = sum(_on_disk(len(content)) for content in files.values())
            make_report_folder(self._pictures_folder, ours=True)  # Someone may have moved it meanwhile.
            if self._space_problem(size_bytes):
                expired = self._make_room(size_bytes)
                if error := self._space_problem(size_bytes):
                    return expired, error
            self._may_add_bytes -= size_bytes
            for path, content in files.items():
                with replacing(path) as scratch:
                    scratch.write_bytes(content)
                _drop_from_cache(path)
        except (OSError, sqlite3.Error, cv2.error, EdgeInspectError) as failure:
            for path in files:
                with suppress(OSError):
                    path.unlink()
            return expired, getattr(failure, "strerror", None) or str(failure)
        return expired, None

    def _encode(self, part: int, pictures: list[Picture | None], compress: bool) -> dict[Path, memoryview | bytes]:
        files: dict[Path, memoryview | bytes] = {}
        for view, picture in enumerate(pictures):
            if picture:
                files[raw_path(self._folder, part, view)] = encode_raw(picture, compress).data
                files[thumbnail_path(self._folder, part, view)] = encode_jpeg(picture, THUMBNAIL_SIDE)
        return files

    def _space_problem(self, size_bytes: int) -> str | None:
        if shutil.disk_usage(self._pictures_folder).free - size_bytes < self._keep_free_bytes:
            return "the disk is nearly full"
        if size_bytes > self._may_add_bytes:
            return "records.pictures_gb leaves no room beside the reviewed pictures; raise it"
        return None

    def _make_room(self, size_bytes: int) -> list[int]:
        """Deletes the oldest pictures for the quota and the disk, and returns their parts.

        It frees a twentieth at a time, and then counts afresh, since another station may share the folder.
        """
        if size_bytes > self._quota_bytes:
            return []
        by_part = self._files_by_part()
        sizes = {part: sum(size for _, size in files) for part, files in by_part.items()}
        used_bytes, disk = sum(sizes.values()), shutil.disk_usage(self._pictures_folder)
        self._keep_free_bytes = min(KEEP_FREE_BYTES, disk.total / 10)
        capacity_bytes = min(self._quota_bytes, used_bytes + max(disk.free - self._keep_free_bytes, 0))
        step_bytes = max(size_bytes, capacity_bytes * _STEP_FRACTION)
        freed_bytes, expired = 0, []

        def room_bytes() -> float:
            return freed_bytes + min(self._quota_bytes - used_bytes, disk.free - self._keep_free_bytes)

        if room_bytes() < step_bytes:
            removable = sorted(sizes.keys() - self._reviewed_parts(), key=lambda part: part % SPARE_STEP)
            if disk.free + sum(sizes[part] for part in removable) - size_bytes < self._keep_free_bytes:
                # Deleting every picture would not free enough, so new pictures only take the place of old ones.
                self._keep_free_bytes = disk.free
            for part in removable:
                for path, _ in by_part[part]:
                    Path(path).unlink(missing_ok=True)
                with suppress(OSError):
                    Path(path).parent.rmdir()
                freed_bytes += sizes[part]
                expired.append(part)
                if room_bytes() >= step_bytes:
                    break
        self._may_add_bytes = min(self._quota_bytes - used_bytes + freed_bytes, step_bytes)
        return expired

    def _reviewed_parts(self) -> set[int]:
        """Returns the reviewed parts, with those in journals that were set aside, as far as they can be read."""
        with Records(self._folder) as records:
            reviewed = records.reviewed_parts()
        for folder in self._folder.glob(f"{SET_ASIDE_FOLDER}/*"):
            with suppress(RecordsError), Records(folder) as records:
                reviewed |= records.reviewed_parts()
        return reviewed

    def _files_by_part(self) -> dict[int, list[tuple[str, int]]]:
        by_part = defaultdict(list)
        for thousand in self._pictures_folder.glob("[0-9]" * 7):
            with suppress(FileNotFoundError), os.scandir(thousand) as entries:
                for entry in entries:
                    if ours := _OUR_FILE.fullmatch(entry.name):
                        by_part[int(ours[1])].append((entry.path, _on_disk(entry.stat().st_size)))
        return by_part


def _drop_from_cache(path: Path) -> None:
    """Drops the file from the page cache, so that pictures do not evict the journal's index and the libraries."""
    with suppress(AttributeError), path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def serve(station: StationLink) -> None:
    messages = station.messages()
    folder, quota_bytes, low_priority = next(messages)
    if low_priority:
        lower_priority()
    store = PictureStore(folder, quota_bytes)
    for part, pictures, pace in messages:
        station.reply((part, *store.keep(part, pictures, pace)))

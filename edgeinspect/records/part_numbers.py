"""Hands out part numbers that never repeat, without waiting for the disk.

A small file holds the first number that nobody has leased, and a count of starts. A station leases numbers well ahead
of need, so a crash skips numbers and cannot repeat one. The file is written in place, which works on a full disk.
"""

import errno
import fcntl
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgeinspect.records.database import RecordsError

FILE_NAME = "part-numbers"
SMALLEST_LEASE = 10_000
LEASE_FOR_S = 300
SPARE_STEP = 10**10
"""If the disk stays dead until the lease runs out, the count goes on at this times the number of the start."""

_FIRST_RANDOM_START = 100_000
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(slots=True)
class _Counters:
    unleased: int = 1
    starts: int = 0


class PartNumbers:
    def __init__(self, folder: Path, last_recorded: int = 0) -> None:
        self._path = folder / FILE_NAME
        self._leases: deque[range] = deque()
        self._last = last_recorded
        self._leased_inode: int | None = None
        self._lock = threading.Lock()
        self._taken, self._counted_from = 0, time.monotonic()
        try:
            with self._locked_counters() as counters:
                counters.starts += 1
            self._start = counters.starts
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            # Nothing can record this start, so its number is drawn from those that counting will not reach.
            self._start = _FIRST_RANDOM_START + secrets.randbelow(800_000)
        self.renew()

    def take(self) -> int:
        with self._lock:
            self._taken += 1
            if not self._leases:
                self._last += 1
                return self._start * SPARE_STEP + self._last
            lease = self._leases.popleft()
            if len(lease) > 1:
                self._leases.appendleft(lease[1:])
            self._last = lease[0]
            return self._last

    def renew(self, last_recorded: int = 0) -> None:
        """Leases more once half are gone. It waits for the disk, so it is called off the inspection thread.

        Leases are invalid once their file is replaced, or when `last_recorded`, the highest number in a journal that
        has replaced ours, lies ahead of them.
        """
        with self._lock:
            left = sum(map(len, self._leases))
            highest = self._leases[-1][-1] if self._leases else self._last
            rate_hz = self._taken / max(time.monotonic() - self._counted_from, 1)
        invalid = last_recorded > self._last or not self._file_covers(highest)
        wanted = max(SMALLEST_LEASE, round(rate_hz * LEASE_FOR_S))
        if left > wanted // 2 and not invalid:
            return
        try:
            with self._locked_counters() as counters:
                first = max(counters.unleased, (self._last if invalid else highest) + 1, last_recorded + 1)
                counters.unleased = first + wanted
                if self._start < _FIRST_RANDOM_START:
                    counters.starts = max(counters.starts, self._start)
            self._leased_inode = self._path.stat().st_ino
        except (OSError, RecordsError):
            return  # The spare numbers stand in, and the journal reports the disk.
        with self._lock:
            if invalid:
                self._leases.clear()
                self._last = max(self._last, last_recorded)
            joins = self._leases and self._leases[-1].stop == first
            if lease := range(self._leases.pop().start if joins else max(first, self._last + 1), first + wanted):
                self._leases.append(lease)
            self._taken, self._counted_from = 0, time.monotonic()

    def give_back(self) -> None:
        """Returns the unused numbers, unless another station has leased later ones, so that a restart skips none."""
        with self._lock:
            unused = self._leases[-1] if self._leases else range(0)
            self._leases.clear()
        with self._locked_counters() as counters:
            if counters.unleased == unused.stop:
                counters.unleased = unused.start

    def _file_covers(self, number: int) -> bool:
        """Returns False if the file was moved, deleted or restored, so that others could lease `number` too."""
        try:
            return self._path.stat().st_ino == self._leased_inode and int(self._path.read_bytes()[:20]) > number
        except (OSError, ValueError):
            return False

    @contextmanager
    def _locked_counters(self) -> Iterator[_Counters]:
        with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                counters = _Counters(*map(int, file.read(64).split()))
            except (TypeError, ValueError):
                raise RecordsError(
                    f"{self._path} is damaged. Delete it: numbers then go on from the journal."
                ) from None
            yield counters
            os.pwrite(file.fileno(), b"%020d %020d\n" % (counters.unleased, counters.starts), 0)
            os.fsync(file.fileno())

"""The state file survives a crash, a power cut and a full disk, and is written outside the frame's path.

It has two slots of a fixed size, each with a serial number and a CRC. A write goes in place to the slot that does not
hold the last synced copy, so it needs no free space and cannot damage that copy.
"""

import fcntl
import hashlib
import json
import math
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from edgeinspect.core.errors import EdgeInspectError

FORMAT_VERSION = 1
SLOT_BYTES = 32_768
_SERVICE_FOLDER = "/var/lib/edgeinspect"
_SYNC_EVERY_S = 5
_CLOSE_TIMEOUT_S = 5


def state_path(config_path: Path, folder: str = "") -> Path:
    """Returns a path in the service's state folder, else beside the config, else in the user's own state folder."""
    config_path = config_path.absolute()
    folder = folder or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    if not folder and os.access(config_path.parent, os.W_OK):
        return config_path.with_name(f".{config_path.name}.state")
    users = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "edgeinspect")
    digest = hashlib.sha256(os.fsencode(os.path.normpath(config_path))).hexdigest()[:8]
    return Path(folder or users, f"{config_path.stem}-{digest}.state")


def last_saved(config_path: Path) -> dict[str, Any]:
    """Returns the values that a station on this config saved last, as a service or not. It may be running."""
    found = []
    for path in (state_path(config_path), state_path(config_path, _SERVICE_FOLDER)):
        with suppress(OSError):
            content = path.read_bytes()
            copies = _decoded(content[:SLOT_BYTES]), _decoded(content[SLOT_BYTES:])
            found += [(path.stat().st_mtime, copy["serial"], copy["values"]) for copy in copies if copy]
    return max(found, key=lambda each: each[:2])[2] if found else {}


class StateFile:
    """Holds JSON values by name. One process at a time has it open."""

    def __init__(self, path: Path, on_write: Callable[[OSError | None], None] = lambda error: None) -> None:
        """`on_write` is called after each write, with its error or None. A write that fails is tried again."""
        self.path = path
        self.values: dict[str, Any] = {}
        self._on_write = on_write
        self._changed = threading.Condition()
        self._one_write = threading.Lock()
        self._dirty = self._urgent = self._closed = False
        self._unsynced_since = math.inf
        with ExitStack() as undo:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
                undo.callback(os.close, self._file)
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._read()
                os.posix_fallocate(self._file, 0, 2 * SLOT_BYTES)
            except BlockingIOError:
                raise EdgeInspectError(f"Another station already runs on this config: it holds {path}.") from None
            except OSError as error:
                raise EdgeInspectError(
                    f"The station cannot keep its state in {path}: {error.strerror}. "
                    "Make it writable, or name another folder in the variable STATE_DIRECTORY."
                ) from error
            undo.pop_all()
        self._writer = threading.Thread(target=self._write_changes, name="state", daemon=True)
        self._writer.start()

    def update(self, *, urgent: bool = True, **values: Any) -> None:
        """Sets values without waiting. Unless `urgent`, they are safe from a power cut only after some seconds."""
        with self._changed:
            self.values = self.values | values
            self._dirty = True
            self._urgent |= urgent
            self._changed.notify()

    def flush(self) -> None:
        """Returns once the values are on the disk, or `on_write` has been given the error."""
        self._try_to_write(sync=True)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._writer.join(_CLOSE_TIMEOUT_S)

    def _read(self) -> None:
        slots = [os.pread(self._file, SLOT_BYTES, index * SLOT_BYTES) for index in (0, 1)]
        copies = [_decoded(slot) for slot in slots]
        newest = int(copies[1].get("serial", 0) > copies[0].get("serial", 0))
        if copies[newest].get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise EdgeInspectError(f"{self.path} was written by a later edgeinspect. Upgrade, or delete it.")
        self.values = copies[newest].get("values", {})
        # A damaged slot may have been the newer one.
        self.damaged = any(slot.strip(b"\0") and not copy for slot, copy in zip(slots, copies, strict=True))
        self._serial, self._slot = copies[newest].get("serial", 0), 1 - newest

    def _write_changes(self) -> None:
        closed = False
        while not closed:
            with self._changed:
                self._changed.wait_for(lambda: self._dirty or self._closed, _SYNC_EVERY_S)
                closed, urgent, dirty = self._closed, self._urgent, self._dirty
                self._dirty = self._urgent = False
            if dirty or self._unsynced_since < math.inf:
                self._try_to_write(sync=closed or urgent or monotonic() >= self._unsynced_since + _SYNC_EVERY_S)
        with self._one_write:
            os.close(self._file)
            self._file = -1

    def _try_to_write(self, *, sync: bool) -> None:
        try:
            self._write(sync=sync)
        except OSError as error:
            self._on_write(error)
        else:
            self._on_write(None)

    def _write(self, *, sync: bool) -> None:
        with self._one_write:
            self._serial += 1
            self._unsynced_since = min(self._unsynced_since, monotonic())
            text = json.dumps({"version": FORMAT_VERSION, "serial": self._serial, "values": self.values}).encode()
            line = b"%08x %s\n" % (zlib.crc32(text), text)
            if len(line) > SLOT_BYTES or os.pwrite(self._file, line, self._slot * SLOT_BYTES) < len(line):
                raise OSError(0, "it does not fit")
            if sync:
                os.fsync(self._file)
                self._slot, self._unsynced_since = 1 - self._slot, math.inf


def _decoded(slot: bytes) -> dict[str, Any]:
    crc, _, text = slot.partition(b"\n")[0].partition(b" ")
    with suppress(ValueError):
        if int(crc, 16) == zlib.crc32(text):
            return json.loads(text)
    return {}

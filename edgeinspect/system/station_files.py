"""Changes the files that make up a station, such as its config and users, while it may be running."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgeinspect.core.errors import ConfigError
from edgeinspect.system.atomic_files import replacing


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lets one thread or process at a time change the files in this file's folder."""
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replaces a file whole. A link stays one, and owner and permissions stay, but a `private` file is never public.

    A new file belongs to its folder's owner, so that the station can read what `sudo edgeinspect` wrote.
    """
    target = path.resolve()
    with explaining_write_errors(path), replacing(target) as scratch:
        scratch.touch(0o600 if private else 0o666)
        if target.exists():
            scratch.chmod(target.stat().st_mode & ~(0o007 if private else 0))
        give_to_owner_of(target if target.exists() else target.parent, scratch)
        scratch.write_bytes(content)


def give_to_owner_of(model: Path, path: Path) -> None:
    with suppress(PermissionError):  # Only root can give a file away.
        os.chown(path, model.stat().st_uid, model.stat().st_gid)


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Check the disk and the permissions.") from error

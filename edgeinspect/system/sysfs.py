"""Reads the kernel's small files under /sys and /proc."""

import os
from pathlib import Path

_MAX_BYTES = 1 << 20


def read_text(path: Path) -> str:
    """Reads the file, and raises OSError also for a sleeping sensor's EAGAIN, which `open` would turn into None."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, _MAX_BYTES).decode(errors="replace").strip("\0\n ")
    finally:
        os.close(descriptor)


def read_value(path: Path) -> str:
    """Reads the file, or returns "" if it is absent or cannot be read, as with a sensor that is powered down."""
    try:
        return read_text(path)
    except OSError:
        return ""

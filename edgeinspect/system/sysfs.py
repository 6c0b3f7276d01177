"""Reads the kernel's small files under /sys and /proc."""

import os
from pathlib import Path

_MOST_BYTES = 1 << 20


def read_text(path: Path) -> str:
    """Raises OSError also for a sleeping sensor's EAGAIN, which Python's own files turn into None."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, _MOST_BYTES).decode(errors="replace").strip("\0\n ")
    finally:
        os.close(descriptor)


def read_value(path: Path) -> str:
    """Empty where the file is absent or, as with a sensor that is powered down, refuses to be read."""
    try:
        return read_text(path)
    except OSError:
        return ""

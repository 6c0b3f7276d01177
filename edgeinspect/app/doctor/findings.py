"""The outcome of a check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    """With an error the station cannot do its job. With a warning it can, but not as well."""
    message: str
    remedy: str | None = None
    """None where there is nothing to do, or where the message already says what."""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, remedy: str | None = None) -> Finding:
    return Finding("warning", message, remedy)


def error(message: str, remedy: str | None = None) -> Finding:
    return Finding("error", message, remedy)

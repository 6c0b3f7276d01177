"""Who changed what, from where. Each change, review and reset is recorded in this form."""

import getpass
import json
from dataclasses import dataclass
from typing import Any, Literal

from edgeinspect.core.status import Event

_LONGEST_VALUE_SHOWN = 120


@dataclass(frozen=True, slots=True)
class Actor:
    origin: Literal["page", "plc", "signal", "command"]
    user: str | None = None
    """None for a PLC, a signal, and a page without logins."""
    address: str | None = None
    """The browser's IP address."""

    @classmethod
    def at_the_shell(cls) -> "Actor":
        try:
            return cls("command", getpass.getuser())
        except (KeyError, OSError):  # A container's user may have no name.
            return cls("command")

    def __str__(self) -> str:
        place = " ".join(filter(None, ("PLC" if self.origin == "plc" else self.origin, self.address)))
        return f"{self.user} ({place})" if self.user else place


PLC = Actor("plc")
SIGNAL = Actor("signal")


def change_event(by: Actor, what: str, old: Any, new: Any, kind: Literal["change", "review"] = "change") -> Event:
    """`old` and `new` are values that JSON can hold, and None where there was or is nothing."""
    details = {"user": by.user, "from": by.origin, "address": by.address, "what": what, "old": old, "new": new}
    return Event(kind, f"{by}: {what}: {_shown(old)} -> {_shown(new)}", details)


def differences(old: dict[str, Any], new: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns both without the keys on which they agree."""
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    return {key: old.get(key) for key in keys}, {key: new.get(key) for key in keys}


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}..."

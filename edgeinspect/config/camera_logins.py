"""Keeps the passwords in a camera's address out of the config, and so out of all that is logged, stored or shown.

A config holds the address with `***` for each password. Only the process that read it can get the whole one back.
"""

import re

_HIDDEN = "***"
_PASSWORDS = (
    # A path loses one of the two slashes.
    re.compile(r"(:/{1,2}[^\s:/]*:)\S+(?=@)"),
    # Some cameras take a login in the query or the path, and a GStreamer element takes it as a property.
    re.compile(r"""((?<![a-z])(?:pass(?:wo?r?d|phrase)?|pwd?|token)=)(?:"[^"]*"|'[^']*'|\S+?(?=&|_\w+=|\s|$))""", re.I),
)
_as_typed: dict[str, str] = {}


def hide_passwords(text: str) -> str:
    for password in _PASSWORDS:
        text = password.sub(rf"\g<1>{_HIDDEN}", text)
    return text


def set_passwords_aside(address: str) -> str:
    """Returns the address without its passwords."""
    hidden = hide_passwords(address)
    if hidden != address:
        _as_typed[hidden] = address
    return hidden


def with_passwords(address: str) -> str:
    """Returns the address as it was last typed, to connect with."""
    return _as_typed.get(address, address)

"""The people who may log in to a station's page. Only hashes of their passwords are kept."""

import hashlib
import hmac
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, ValidationError

from edgeinspect.core.changes import Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.lazy_model import LazyModel
from edgeinspect.records.changes import record_change
from edgeinspect.system.station_files import locked, write_file

Role = Literal["operator", "engineer"]

SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 200
LONGEST_NAME = 40
MOST_USERS = 200
# OWASP's setting for scrypt in 16 MB, which a small board can spare while it inspects.
_COST = {"n": 2**14, "r": 8, "p": 5}


class User(LazyModel):
    model_config = ConfigDict(extra="forbid")

    role: Role
    salt: str
    scrypt: str

    def has_password(self, password: str) -> bool:
        return hmac.compare_digest(_hashed(password, self.salt).encode(), self.scrypt.encode())


NOBODY = User.model_construct(role="operator", salt="", scrypt="")
"""Stands in for an unknown name, so that the time of a refusal does not tell which names exist."""


class _UsersFile(LazyModel):
    version: Literal[1] = 1
    users: dict[str, User]


def read_users(path: Path) -> dict[str, User]:
    """Returns the users by name. A damaged file raises, since no users would mean no login."""
    try:
        return _UsersFile.model_validate_json(path.read_bytes()).users
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Let the station's user read it.") from None
    except ValidationError:
        raise ConfigError(f"{path} is damaged, or from a later edgeinspect. Restore it, or delete it.") from None


def normal_name(name: str) -> str:
    """Names match without regard to case, since a touch keyboard capitalises the first letter."""
    return unicodedata.normalize("NFC", name.strip().lower())


class Users:
    """Changes a station's users, and records each change in `records_folder`."""

    def __init__(self, path: Path, records_folder: Path | None) -> None:
        self.path, self._records_folder = path, records_folder

    def roles(self) -> dict[str, Role]:
        return {name: user.role for name, user in sorted(read_users(self.path).items())}

    def add(self, name: str, role: Role, password: str, by: Actor) -> None:
        name = normal_name(name)
        if not 0 < len(name) <= LONGEST_NAME or ":" in name or not name.isprintable():
            raise ConfigError(f"A name has 1 to {LONGEST_NAME} characters, and no colon.")
        user = _with_password(role, password)
        with self._changing(name, by) as users:
            if name in users:
                raise ConfigError(f"There is a user {name} already.")
            if len(users) >= MOST_USERS:
                raise ConfigError(f"A station has at most {MOST_USERS} users. Remove one first.")
            users[name] = user

    def change(self, name: str, by: Actor, *, role: Role | None = None, password: str | None = None) -> None:
        name = normal_name(name)
        with self._changing(name, by) as users:
            old = _known(users, name)
            users[name] = old.model_copy(update={"role": role or old.role})
            if password is not None:
                users[name] = _with_password(role or old.role, password)

    def remove(self, name: str, by: Actor) -> None:
        name = normal_name(name)
        with self._changing(name, by) as users:
            _known(users, name)
            del users[name]

    @contextmanager
    def _changing(self, name: str, by: Actor) -> Iterator[dict[str, User]]:
        with locked(self.path):
            users = read_users(self.path)
            old = users.get(name)
            yield users
            # The last user may go only at the shell, since the page would then need no login.
            if (users or by.origin == "page") and all(user.role != "engineer" for user in users.values()):
                raise ConfigError("A station with users needs an engineer, who manages them. Add an engineer first.")
            new = users.get(name)
            write_file(self.path, _UsersFile(users=users).model_dump_json(indent=2).encode(), private=True)
        if (old and old.role) != (new and new.role):
            record_change(self._records_folder, by, f"user {name}", old and old.role, new and new.role)
        if old and new and old.salt != new.salt:
            record_change(self._records_folder, by, f"password of {name}", "(hidden)", "(hidden)")


def _known(users: dict[str, User], name: str) -> User:
    if name not in users:
        raise ConfigError(f"There is no user {name}. The users are: {', '.join(sorted(users)) or 'none'}.")
    return users[name]


def _with_password(role: Role, password: str) -> User:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD or not password.isprintable():
        raise ConfigError(f"A password is one line of {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    salt = secrets.token_hex(16)
    return User(role=role, salt=salt, scrypt=_hashed(password, salt))


def _hashed(password: str, salt: str) -> str:
    return hashlib.scrypt(unicodedata.normalize("NFC", password).encode(), salt=salt.encode(), **_COST).hex()

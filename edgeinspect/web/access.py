"""Who is at the page, and what they may do."""

import asyncio
import base64
import hashlib
import hmac
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from edgeinspect.app.users import NOBODY, Role, User, normal_name, read_users
from edgeinspect.core.changes import Actor

ENGINEERS_ONLY = "Only an engineer may do this. Log in as one."


@dataclass(frozen=True, slots=True)
class Visitor:
    name: str | None
    role: Role


def visitor(request: Request) -> Visitor:
    return request.scope["user"]


def actor(request: Request) -> Actor:
    """Returns who asks, for the record of a change that an operator may make."""
    return Actor("page", visitor(request).name, request.client.host if request.client else None)


def engineer(request: Request) -> Actor:
    """Returns who asks, and refuses the request unless that is an engineer."""
    if visitor(request).role != "engineer":
        raise HTTPException(403, ENGINEERS_ONLY)
    return actor(request)


class Logins:
    """Checks logins against the users' file as it is now, and against the one login that the config may give."""

    def __init__(self, shared_login: bytes | None, users_file: Path | None) -> None:
        """`shared_login` is `user:password`."""
        self._shared_login, self._users_file = shared_login, users_file
        self._users: dict[str, User] = {}
        self._file_state: tuple[int, ...] | None = None
        self._proven: dict[str, bytes] = {}
        # A hash is slow on purpose. One at a time leaves the cores to inspection.
        self._hasher = ThreadPoolExecutor(1)

    def refresh(self) -> bool:
        """Reads the users again if their file has changed, and returns True if it has."""
        if self._users_file is None:
            return False
        try:
            found = self._users_file.stat()
            state = found.st_ino, found.st_ctime_ns, found.st_size
        except FileNotFoundError:
            state = None
        if state == self._file_state:
            return False
        self._users, self._proven = read_users(self._users_file), {}
        self._file_state = state
        return True

    @property
    def required(self) -> bool:
        return bool(self._shared_login or self._users)

    def remembered(self, login: bytes) -> Visitor | None:
        """Returns the visitor if no slow hash is needed to know them."""
        if self._shared_login and hmac.compare_digest(_digest(login), _digest(self._shared_login)):
            # Everyone knows a shared password, so it is an engineer's only until there are named users.
            return Visitor(login.partition(b":")[0].decode(), "operator" if self._users else "engineer")
        name = _split(login)[0]
        if hmac.compare_digest(self._proven.get(name, b""), _digest(login.partition(b":")[2])):
            return Visitor(name, self._users[name].role)
        return None

    async def check(self, login: bytes) -> Visitor | None:
        if not self._users:
            return None
        name, password = _split(login)
        user = self._users.get(name, NOBODY)
        if await asyncio.wrap_future(self._hasher.submit(user.has_password, password)) and self._users.get(name) == user:
            self._proven[name] = _digest(login.partition(b":")[2])
            return Visitor(name, user.role)
        return None


def basic_login(authorization: str) -> bytes:
    """Returns `user:password` from the header, or nothing if it holds none."""
    scheme, _, given = authorization.partition(" ")
    try:
        return base64.b64decode(given.strip(), validate=True) if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _split(login: bytes) -> tuple[str, str]:
    name, _, password = login.decode(errors="replace").partition(":")
    return normal_name(name), password


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()

"""Checks who is at the page: by HTTP Basic, or by the cookie of someone who has switched user."""

import asyncio
import base64
import hashlib
import hmac
import secrets
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from starlette.exceptions import HTTPException

from edgeinspect.app.users import NOBODY, Role, User, normal_name, read_users
from edgeinspect.web.rate_limiter import RateLimiter

WRONG_LOGINS_PER_S, WRONG_LOGIN_BURST = 0.2, 10
SESSION_IDLE_S = 3600
"""A session ends this long after its last change, since an engineer may walk away from a shared panel."""
_MOST_SESSIONS = 1000


@dataclass(frozen=True, slots=True)
class Visitor:
    name: str | None
    role: Role
    named: bool = False
    """False for the shared login, and on a page without logins."""
    session: str | None = None


@dataclass(slots=True)
class _Session:
    name: str
    salt: str
    """A new password has a new salt, which ends the session."""
    used_at: float


class Logins:
    """Knows the users' file as it is now, and the one shared login that the config may give."""

    def __init__(self, shared_login: bytes | None, users_file: Path | None) -> None:
        """`shared_login` is `user:password`."""
        self._shared_login, self._users_file = shared_login, users_file
        self._users: dict[str, User] = {}
        self._file_state: tuple[int, ...] | None = None
        self._proven: dict[str, bytes] = {}
        self._known_wrong: deque[bytes] = deque(maxlen=256)
        self._wrong_logins = RateLimiter(WRONG_LOGINS_PER_S, WRONG_LOGIN_BURST)
        self._sessions: dict[str, _Session] = {}
        # A hash is slow on purpose. One at a time leaves the cores to inspection, and lets each guess be counted.
        self._hashing = asyncio.Lock()

    @property
    def required(self) -> bool:
        return bool(self._shared_login or self._users)

    def refresh(self) -> None:
        """Reads the users again if their file has changed."""
        if self._users_file is None:
            return
        try:
            found = self._users_file.stat()
            state = found.st_ino, found.st_ctime_ns, found.st_size
        except FileNotFoundError:
            state = None
        if state != self._file_state:
            self._users, self._file_state = read_users(self._users_file), state
            self._proven.clear()
            self._known_wrong.clear()

    async def check(self, client: str, login: bytes | None) -> Visitor | None:
        """Returns whose `user:password` this is. It raises 429 for a client that guesses."""
        if self._wrong_logins.tokens(client) < 1:
            raise _too_many_guesses()
        if login is None:
            return None
        if known := self._remembered(login):
            return known
        async with self._hashing:
            # An open page repeats its old password. That is one guess, and must not lock out the new password.
            if (known := self._remembered(login)) or _digest(login) in self._known_wrong:
                return known
            if self._wrong_logins.tokens(client) < 1:
                raise _too_many_guesses()
            name, password = _split(login)
            user = self._users.get(name, NOBODY)
            right = bool(self._users) and await asyncio.to_thread(user.has_password, password)
            if right and self._users.get(name) == user:
                self._proven[name] = _digest(password.encode())
                return Visitor(name, user.role, True)
            self._known_wrong.append(_digest(login))
            self._wrong_logins.spend(client)
            return None

    def begin_session(self, name: str) -> str | None:
        """Returns the token for the cookie, or None unless this is a named user."""
        self.refresh()
        if name not in self._users:
            return None
        if len(self._sessions) >= _MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        token = secrets.token_urlsafe(32)
        self._sessions[token] = _Session(name, self._users[name].salt, time.monotonic())
        return token

    def end_session(self, token: str | None) -> None:
        self._sessions.pop(token or "", None)

    def in_session(self, token: str | None, *, renew: bool) -> Visitor | None:
        session = self._sessions.get(token or "")
        user = session and self._users.get(session.name)
        if not (session and user) or user.salt != session.salt or time.monotonic() > session.used_at + SESSION_IDLE_S:
            return None
        if renew:
            session.used_at = time.monotonic()
        return Visitor(session.name, user.role, True, token)

    def _remembered(self, login: bytes) -> Visitor | None:
        name, password = _split(login)
        if hmac.compare_digest(self._proven.get(name, b""), _digest(password.encode())):
            return Visitor(name, self._users[name].role, True)
        # A named user's name is theirs alone, so that the record of who did what is right.
        if self._shared_login and hmac.compare_digest(_digest(login), _digest(self._shared_login)):
            # Everyone knows a shared password, so it is an engineer's only until there are named users.
            shown = f"{name} (shared login)" if name in self._users else name
            return Visitor(shown, "operator" if self._users else "engineer")
        return None


def basic_login(authorization: str | None) -> bytes | None:
    """Returns `user:password` from the header."""
    if not authorization:
        return None
    scheme, _, given = authorization.partition(" ")
    try:
        return base64.b64decode(given.strip(), validate=True) if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _too_many_guesses() -> HTTPException:
    return HTTPException(429, "Too many wrong logins. Wait a few seconds.", {"Retry-After": "5"})


def _split(login: bytes) -> tuple[str, str]:
    name, _, password = login.decode(errors="replace").partition(":")
    return normal_name(name), password


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()

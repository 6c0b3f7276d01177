"""Switching user, and managing the users, over HTTP."""

import asyncio
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinspect.app.users import Role, Users, normal_name
from edgeinspect.web.access import actor, engineer, session_cookie, visitor
from edgeinspect.web.logins import Logins, Visitor
from edgeinspect.web.replies import Input, Json, body_of


class _Name(Input):
    name: str


class _Login(_Name):
    password: str


class _NewUser(_Login):
    role: Role


class _UserChange(_Name):
    role: Role | None = None
    password: str | None = None


class _OwnPassword(Input):
    old_password: str
    password: str


class UsersApi:
    def __init__(self, users: Users | None) -> None:
        """A station without a config file has nowhere to keep users."""
        self._kept = users
        self.routes = [
            Route("/api/me", self._me),
            Route("/api/me/password", self._own_password, methods=["POST"]),
            Route("/api/login", self._log_in, methods=["POST"]),
            Route("/api/logout", self._log_out, methods=["POST"]),
            Route("/api/users", self._list),
            Route("/api/users", self._add, methods=["POST"]),
            Route("/api/users/change", self._change, methods=["POST"]),
            Route("/api/users/remove", self._remove, methods=["POST"]),
        ]

    @property
    def _users(self) -> Users:
        if self._kept is None:
            raise HTTPException(404, "This station runs without a config file, so it has no users.")
        return self._kept

    def _me(self, request: Request) -> Response:
        me, roles = visitor(request), self._kept.roles() if self._kept else {}
        return Json(
            {
                "name": me.name,
                "role": me.role,
                "named": me.named,
                "in_session": me.session is not None,
                "has_users": bool(roles),
                "has_config": self._kept is not None,
            }
        )

    async def _log_in(self, request: Request) -> Response:
        login = await body_of(request, _Login)
        return _as_user(request, (await _checked(request, login.name, login.password)).name or "")

    async def _log_out(self, request: Request) -> Response:
        _logins(request).end_session(visitor(request).session)
        reply = Json({})
        reply.delete_cookie(session_cookie(request))
        return reply

    async def _own_password(self, request: Request) -> Response:
        change, name = await body_of(request, _OwnPassword), visitor(request).name or ""
        await _checked(request, name, change.old_password)
        await asyncio.to_thread(partial(self._users.change, name, actor(request), password=change.password))
        return _as_user(request, name)

    def _list(self, request: Request) -> Response:
        engineer(request)
        return Json({"users": [{"name": name, "role": role} for name, role in self._users.roles().items()]})

    async def _add(self, request: Request) -> Response:
        by, user = engineer(request), await body_of(request, _NewUser)
        is_first = not self._users.roles()
        await asyncio.to_thread(self._users.add, user.name, user.role, user.password, by)
        # From now on the page needs a login, so whoever made the first user goes on as that user.
        return _as_user(request, normal_name(user.name)) if is_first else Json({})

    async def _change(self, request: Request) -> Response:
        by, user = engineer(request), await body_of(request, _UserChange)
        await asyncio.to_thread(partial(self._users.change, user.name, by, role=user.role, password=user.password))
        return _as_user(request, by.user) if by.user and by.user == normal_name(user.name) else Json({})

    async def _remove(self, request: Request) -> Response:
        by, user = engineer(request), await body_of(request, _Name)
        await asyncio.to_thread(self._users.remove, user.name, by)
        return Json({})


def _logins(request: Request) -> Logins:
    return request.scope["auth"]


async def _checked(request: Request, name: str, password: str) -> Visitor:
    known = await _logins(request).check(actor(request).address or "", f"{name}:{password}".encode())
    if known is None or not known.named:
        raise HTTPException(403, "The name or the password is wrong.")
    return known


def _as_user(request: Request, name: str) -> Response:
    """Returns a reply whose cookie makes this browser that user."""
    logins, reply = _logins(request), Json({"name": name})
    logins.end_session(visitor(request).session)
    if token := logins.begin_session(name):
        secure = request.url.scheme == "https"
        reply.set_cookie(session_cookie(request), token, httponly=True, samesite="strict", secure=secure)
    return reply

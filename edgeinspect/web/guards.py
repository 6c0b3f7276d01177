"""What every request passes first: its rate and size, the name it came by, the site it came from, and its login."""

import socket
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeinspect.core.errors import ConfigError
from edgeinspect.web.access import engineer, session_cookie
from edgeinspect.web.logins import Logins, Visitor, basic_login
from edgeinspect.web.rate_limiter import RateLimiter
from edgeinspect.web.replies import error_reply

MAX_BODY_BYTES = 4096
REQUESTS_PER_S, REQUEST_BURST = 100, 400
"""From one address. An open page makes about ten a second."""

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="edgeinspect", charset="UTF-8"'}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RequestGuard:
    def __init__(
        self,
        app: ASGIApp,
        login: bytes | None,
        names: tuple[str, ...],
        users_file: Path | None = None,
        uploads: Mapping[str, int] | None = None,
    ) -> None:
        """`uploads` maps the start of a path to the bytes that an engineer may send there, as JSON or as they are."""
        self._app, self._logins = app, Logins(login, users_file)
        self._names = {name.lower() for name in names}
        self._own_names = {socket.gethostname().lower(), f"{socket.gethostname().lower()}.local"}
        self._uploads = sorted((uploads or {}).items(), reverse=True)
        self._requests = RateLimiter(REQUESTS_PER_S, REQUEST_BURST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        try:
            await self._admit(HTTPConnection(scope))
        except HTTPException as refusal:
            app = error_reply(refusal.status_code, refusal.detail, dict(refusal.headers or {}))
        except (ConfigError, OSError) as error:  # Without the users' file, nobody can be let in.
            app = error_reply(503, str(error))
        await app(scope, receive, send_with_headers)

    async def _admit(self, request: HTTPConnection) -> None:
        scope, headers, client = request.scope, request.headers, request.client.host if request.client else ""
        is_health_check = scope["path"] == "/healthz"
        if not is_health_check:
            self._logins.refresh()
        # Other sites are turned away first, so that they cannot use up a browser's rate limit.
        if not self._is_our_name(headers.get("host", ""), is_health_check):
            raise HTTPException(421, "The station does not go by this name. Use its address, or add it to page.names.")
        if _comes_from_another_site(scope, headers):
            raise HTTPException(403, "Requests from other websites are refused.")
        if self._requests.tokens(client) < 1:
            raise HTTPException(429, f"More than {REQUESTS_PER_S} requests a second. Slow down.", {"Retry-After": "1"})
        self._requests.spend(client)
        if not is_health_check:
            scope["user"], scope["auth"] = await self._identify(request, client), self._logins
        self._check_body(request)

    def _is_our_name(self, host: str, is_health_check: bool) -> bool:
        """A hostile site can point its own name at the station, but cannot make a browser call it by a bare address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in self._own_names and (self._logins.required or is_health_check):
                return True
            return name == "localhost" or name in self._names or bool(ip_address(name))
        except ValueError:
            return False

    async def _identify(self, request: HTTPConnection, client: str) -> Visitor:
        # With `names`, a client on loopback may be a proxy.
        if not self._logins.required and not self._names and ip_address(client).is_loopback:
            return Visitor(None, "engineer")
        token, login = request.cookies.get(session_cookie(request)), basic_login(request.headers.get("authorization"))
        known = self._logins.in_session(token, renew=request.scope["method"] == "POST")
        if known := known or await self._logins.check(client, login):
            return known
        # The page's script says itself that a login is needed. A challenge would stall it behind the browser's prompt.
        raise HTTPException(401, "Log in.", None if "x-requested-with" in request.headers else _CHALLENGE)

    def _check_body(self, request: HTTPConnection) -> None:
        headers, is_post = request.headers, request.scope["method"] == "POST"
        upload = next((limit for start, limit in self._uploads if request.scope["path"].startswith(start)), None)
        limit, types = MAX_BODY_BYTES, ["application/json"]
        if upload and is_post:
            engineer(request)
            limit, types = upload, [*types, "application/octet-stream"]
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit:
            raise HTTPException(
                413, f"A request needs a Content-Length of at most {limit} bytes.", {"Connection": "close"}
            )
        # No form can send these types, and no other site's script may without permission, which is never given.
        if is_post and headers.get("content-type", "").split(";")[0].strip() not in types:
            raise HTTPException(415, f"Send the header Content-Type: {' or '.join(types)}.")


def _comes_from_another_site(scope: Scope, headers: Headers) -> bool:
    """A link from elsewhere may open the page. Nothing else from elsewhere is served."""
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers["host"].lower():
        return True
    is_link = scope["method"] == "GET" and scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link

"""What every request passes first: its rate and size, the name it came by, the site it came from, and its login."""

import base64
import hashlib
import hmac
import socket
import time
from collections import OrderedDict, deque
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeinspect.web.replies import error_reply

MAX_BODY_BYTES = 4096
REQUESTS_PER_S, REQUEST_BURST = 100, 400
"""From one address. An open page makes about ten a second."""
WRONG_LOGINS_PER_S, WRONG_LOGIN_BURST = 0.2, 10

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


class RateLimiter:
    """A token bucket for each of the latest client addresses."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._per_s, self._burst = per_s, burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def tokens(self, client: str) -> float:
        tokens, at = self._buckets.get(client, (self._burst, 0))
        return min(self._burst, tokens + (time.monotonic() - at) * self._per_s)

    def spend(self, client: str) -> None:
        self._buckets[client] = (self.tokens(client) - 1, time.monotonic())
        self._buckets.move_to_end(client)
        if len(self._buckets) > 4096:
            self._buckets.popitem(last=False)


class RequestGuard:
    def __init__(self, app: ASGIApp, login: bytes | None, names: tuple[str, ...]) -> None:
        self._app = app
        self._login_digest = login and hashlib.sha256(base64.b64encode(login)).digest()
        own_names = (socket.gethostname(), f"{socket.gethostname()}.local") if login else ()
        self._names = {name.lower() for name in ("localhost", *own_names, *names)}
        self._requests = RateLimiter(REQUESTS_PER_S, REQUEST_BURST)
        self._wrong_logins = RateLimiter(WRONG_LOGINS_PER_S, WRONG_LOGIN_BURST)
        self._known_wrong: deque[bytes] = deque(maxlen=256)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, client = Headers(scope=scope), (scope["client"] or ("",))[0]
        # Other sites are turned away first, so that they cannot use up a browser's rate limit.
        if not self._is_our_name(headers.get("host", "")):
            return error_reply(421, "The station does not go by this name. Use its address, or add it to page.names.")
        if _comes_from_another_site(scope, headers):
            return error_reply(403, "Requests from other websites are refused.")
        if self._requests.tokens(client) < 1:
            return error_reply(429, f"More than {REQUESTS_PER_S} requests a second. Slow down.", {"Retry-After": "1"})
        self._requests.spend(client)
        if scope["path"] != "/healthz" and (refusal := self._login_refusal(client, headers)):
            return refusal
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            limit = f"A request needs a Content-Length of at most {MAX_BODY_BYTES} bytes."
            return error_reply(413, limit, {"Connection": "close"})
        # No form can send this type, and no other site's script may without permission, which is never given.
        if scope["method"] == "POST" and headers.get("content-type", "").split(";")[0].strip() != "application/json":
            return error_reply(415, "Send the header Content-Type: application/json.")
        return None

    def _is_our_name(self, host: str) -> bool:
        """A hostile site can point its own name at the station, but cannot make a browser call it by a bare address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        except ValueError:
            return False

    def _login_refusal(self, client: str, headers: Headers) -> Response | None:
        if not self._login_digest:
            return None
        if self._wrong_logins.tokens(client) < 1:
            return error_reply(429, "Too many wrong logins. Wait a few seconds.", {"Retry-After": "5"})
        if authorization := headers.get("authorization"):
            scheme, _, given = authorization.partition(" ")
            digest = hashlib.sha256(given.strip().encode()).digest()
            if scheme.lower() == "basic" and hmac.compare_digest(digest, self._login_digest):
                return None
            # An open page repeats its old password. That is one guess, and must not lock out the new password.
            if digest not in self._known_wrong:
                self._known_wrong.append(digest)
                self._wrong_logins.spend(client)
        # The page's script says itself that a login is needed. A challenge would stall it behind the browser's prompt.
        return error_reply(401, "Log in.", None if "x-requested-with" in headers else _CHALLENGE)


def _comes_from_another_site(scope: Scope, headers: Headers) -> bool:
    """A link from elsewhere may open the page. Nothing else from elsewhere is served."""
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers["host"].lower():
        return True
    is_link = scope["method"] == "GET" and scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link

"""Tells an endpoint who is asking, and lets it demand an engineer."""

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from edgeinspect.core.changes import Actor
from edgeinspect.web.logins import Visitor


def visitor(request: HTTPConnection) -> Visitor:
    return request.scope["user"]


def actor(request: HTTPConnection) -> Actor:
    """Returns who asks, for the record of a change that an operator may make."""
    return Actor("page", visitor(request).name, request.client.host if request.client else None)


def engineer(request: HTTPConnection) -> Actor:
    """Returns who asks, and refuses the request unless that is an engineer."""
    if visitor(request).role != "engineer":
        raise HTTPException(403, "Only an engineer may do this. Switch user under Station.")
    return actor(request)


def session_cookie(request: HTTPConnection) -> str:
    """Returns the cookie's name. Browsers share cookies between ports, and a device may run two stations."""
    return f"edgeinspect-{(request.scope.get('server') or ('', 0))[1]}"

"""JSON in and out, and errors as JSON."""

import json
import sqlite3
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from edgeinspect.core.errors import ConfigError, EdgeInspectError
from edgeinspect.core.lazy_model import LazyModel


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, since a file's name may hold bytes that UTF-8 cannot carry."""
        return json.dumps(content, separators=(",", ":")).encode()


class Input(LazyModel):
    """A request's query or body."""

    model_config = ConfigDict(extra="forbid")


_Input = TypeVar("_Input", bound=Input)


def query_of(request: Request, kind: type[_Input]) -> _Input:
    """An empty field, as a form sends it, is one that is not given."""
    return kind.model_validate({name: value for name, value in request.query_params.items() if value})


async def body_of(request: Request, kind: type[_Input]) -> _Input:
    return kind.model_validate_json(await request.body(), strict=True)


def error_reply(status: int, message: str, headers: dict[str, str] | None = None) -> Json:
    return Json({"error": message}, status, headers)


async def _explain(_: Request, error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return error_reply(error.status_code, error.detail)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return error_reply(400, f"{first['loc'][0] if first['loc'] else 'body'}: {first['msg']}")
    return error_reply(400 if isinstance(error, ConfigError | ClientDisconnect) else 503, str(error))


ERROR_HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, ValidationError, ClientDisconnect, EdgeInspectError, sqlite3.Error, OSError), _explain
)

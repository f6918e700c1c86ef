"""JSON in and out, and refusals in words."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

Body = TypeVar("Body")

MAX_BODY_BYTES = 1 << 20

_parameters: dict[Handler, tuple[Sequence[str], Sequence[str]]] = {}


class RefusalError(Exception):
    """Ends a request with this status and `{"error": message}`."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


def reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


async def read_body(request: web.Request, kind: type[Body]) -> Body:
    # A form on another site cannot send this type, whatever else its browser leaves out.
    if request.content_type != "application/json":
        raise RefusalError(415, "send JSON, with `Content-Type: application/json`")
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise RefusalError(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB") from None
    except web.RequestPayloadError:
        raise RefusalError(400, "the body is broken") from None
    try:
        return msgspec.json.decode(body.decode(json.detect_encoding(body)), type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise RefusalError(400, f"the body cannot be used: {error}") from None


def takes(*single: str, repeated: Sequence[str] = ()) -> Callable[[Handler], Handler]:
    """Names a route's query parameters. A route without this takes none."""

    def note(handler: Handler) -> Handler:
        _parameters[handler] = single, repeated
        return handler

    return note


def check_parameters(request: web.Request) -> None:
    """One that was ignored would pass for a filter that works."""
    single, repeated = _parameters.get(request.match_info.handler, ((), ()))
    for name in request.query:
        if name not in single and name not in repeated:
            known = ", ".join(f"`{each}`" for each in (*repeated, *single)) or "none"
            raise RefusalError(400, f"unknown parameter `{name[:64]}`: this route takes {known}")
        if name in single and len(request.query.getall(name)) > 1:
            raise RefusalError(400, f"`{name}` can be given only once")


def whole_number(request: web.Request, name: str, default: int, allowed: range) -> int:
    """A parameter of the query."""
    text = request.query.get(name, "").strip() or str(default)
    if not re.fullmatch(r"-?\d{1,19}", text) or int(text) not in allowed:
        bounds = f"{allowed.start} to {allowed.stop - 1}"
        raise RefusalError(400, f"`{name}` must be a whole number from {bounds}")
    return int(text)

"""Puts the routes behind the guards, and serves them."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.config.edit import ChangedMeanwhileError
from edged.database import DatabaseError
from edged.errors import EdgedError
from edged.web import origins
from edged.web.access import ADMISSION
from edged.web.link import Link, NoAnswerError
from edged.web.replies import MAX_BODY_BYTES, RefusalError, check_parameters, reply
from edged.web.routes import events, node, public, rules
from edged.web.site import SITE, Site
from edged.web.viewers import Viewers

DISK_THREADS = 2
KEEPALIVE_S = 75.0
MAX_CONNECTIONS = 256
STOP_S = 0.2

_STATUSES = [
    (ChangedMeanwhileError, 409),
    (NoAnswerError, 503),
    (DatabaseError, 503),
    (EdgedError, 422),
]
_PUBLIC = {route.handler for route in public.routes if isinstance(route, web.RouteDef)}


def make_app(link: Link) -> web.Application:
    app = web.Application(middlewares=[_refusals, _guards], client_max_size=MAX_BODY_BYTES)
    app[SITE] = Site(link)
    app.on_response_prepare.append(_add_headers)
    for subject in (public, node, rules, events):
        app.add_routes(subject.routes)
    app.router.add_get("/api/live", Viewers(app[SITE]).serve, allow_head=False)
    return app


async def serve(link: Link, listening: socket.socket) -> None:
    """Until cancelled."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(DISK_THREADS))
    # aiohttp would log a traceback for each malformed request, such as HTTPS to this port.
    quiet = logging.getLogger("edged.web.protocol")
    quiet.disabled = True
    runner = web.AppRunner(
        make_app(link),
        access_log=None,
        logger=quiet,
        auto_decompress=False,
        keepalive_timeout=KEEPALIVE_S,
        shutdown_timeout=STOP_S,
    )
    await runner.setup()
    assert runner.server
    try:
        await _accept(runner.server, listening)
    finally:
        await runner.cleanup()


async def _accept(server: web.Server, listening: socket.socket) -> None:
    loop = asyncio.get_running_loop()

    def make_room() -> None:
        """The oldest go, so that idle connections cannot lock people out."""
        for connection in server.connections[: 1 - MAX_CONNECTIONS]:
            connection.force_close()

    def connect() -> asyncio.Protocol:
        loop.call_soon(make_room)  # by then, those accepted in the same batch are counted
        return server()

    with contextlib.closing(await loop.create_server(connect, sock=listening)):
        await asyncio.Future()


@web.middleware
async def _guards(request: web.Request, handler: Handler) -> web.StreamResponse:
    site = request.app[SITE]
    origins.check_host(request, site.config)
    origins.check_origin(request)
    target = request.match_info.handler
    # The metrics hold no picture and change nothing, so only a configured secret closes them.
    if target not in _PUBLIC and (target is not node.prometheus or site.access.has_password):
        request[ADMISSION] = site.access.check(request)
    if request.path.startswith("/api/") and not request.match_info.http_exception:
        check_parameters(request)
    return await handler(request)


@web.middleware
async def _refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusalError as refusal:
        status, message, headers = refusal.status, str(refusal), refusal.headers
    except web.HTTPError as error:
        status, message, headers = error.status, error.reason.lower(), None
    except EdgedError as error:
        status = next(code for kind, code in _STATUSES if isinstance(error, kind))
        message, headers = request.app[SITE].link.scrub(str(error)), None
    except ConnectionError:
        raise  # the client has gone
    except Exception:
        logging.getLogger(__name__).exception("the web page failed on a request")
        status, message, headers = 500, "something went wrong; edged's log has more", None
    return reply({"error": message}, status, headers)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(origins.PROTECTIVE_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")

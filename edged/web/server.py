"""Puts the routes behind the guards, and serves them."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import logging
import re
import socket
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from edged.config.problems import ConfigProblem
from edged.config.saving import ChangedMeanwhileError
from edged.config.schema import Web
from edged.core.database import DatabaseError
from edged.core.errors import EdgedError
from edged.web.access import ADMISSION
from edged.web.link import DaemonLink, NoAnswerError
from edged.web.port import TlsFiles
from edged.web.replies import MAX_BODY_BYTES, RefusalError, check_parameters, reply
from edged.web.routes import events, node, public, setup, sightings
from edged.web.site import SITE, Site
from edged.web.viewers import Viewers

THREADS = 4  # for the disk, and for one each of what-if and a test message
KEEPALIVE_S = 75.0
MAX_CONNECTIONS = 256
STOP_S = 0.2
TLS_HANDSHAKE = b"\x16"

_STATUSES = [
    (ChangedMeanwhileError, 409),
    (NoAnswerError, 503),
    (DatabaseError, 503),
    (EdgedError, 422),
]
_PUBLIC = {route.handler for route in public.routes if isinstance(route, web.RouteDef)}

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "media", "connect", "manifest")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # so no string is ever parsed as markup
)
PROTECTIVE_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Server": "edged",
}

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?")


def make_app(link: DaemonLink) -> web.Application:
    app = web.Application(middlewares=[_refusals, _guards], client_max_size=MAX_BODY_BYTES)
    app[SITE] = Site(link)
    app.on_response_prepare.append(_add_headers)
    for subject in (public, node, events, sightings, setup):
        app.add_routes(subject.routes)
    app.router.add_get("/api/live", Viewers(app[SITE]).serve, allow_head=False)
    return app


async def serve(link: DaemonLink, listening: socket.socket) -> None:
    """Until cancelled."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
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
        tls = link.config.web and link.config.web.tls
        await _accept(runner.server, listening, TlsFiles(tls) if tls else None)
    finally:
        await runner.cleanup()


async def _accept(server: web.Server, listening: socket.socket, tls: TlsFiles | None) -> None:
    loop = asyncio.get_running_loop()

    def make_room() -> None:
        """The oldest go, so that idle connections cannot lock people out."""
        for connection in server.connections[: 1 - MAX_CONNECTIONS]:
            connection.force_close()

    def connect() -> asyncio.Protocol:
        loop.call_soon(make_room)  # by then, those accepted in the same batch are counted
        return server()

    if tls is None:
        with contextlib.closing(await loop.create_server(connect, sock=listening)):
            await asyncio.Future()
    assert tls
    listening.setblocking(False)
    greeting: deque[asyncio.Task[None]] = deque()
    while True:
        try:
            visitor, _ = await loop.sock_accept(listening)
        except OSError:
            await asyncio.sleep(STOP_S)
            continue
        greeting.append(asyncio.create_task(_greet(visitor, connect, tls)))
        if len(greeting) > MAX_CONNECTIONS:
            greeting.popleft().cancel()


async def _greet(
    visitor: socket.socket, connect: Callable[[], asyncio.Protocol], tls: TlsFiles
) -> None:
    """People type http:// whatever the port speaks, so its first byte decides how it is heard."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    with contextlib.suppress(OSError, asyncio.TimeoutError), contextlib.ExitStack() as on_failure:
        on_failure.callback(visitor.close)
        loop.add_reader(visitor, readable.set)
        try:
            await asyncio.wait_for(readable.wait(), KEEPALIVE_S)
        finally:
            loop.remove_reader(visitor)
        context = tls.context() if visitor.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE else None
        on_failure.pop_all()
        await loop.connect_accepted_socket(connect, visitor, ssl=context)


@web.middleware
async def _guards(request: web.Request, handler: Handler) -> web.StreamResponse:
    site = request.app[SITE]
    check_host(request, site.config)
    if site.config.tls and not request.secure:
        if request.method == "GET" and request.path == "/":
            return web.Response(status=307, headers={"Location": f"https://{request.host}/"})
        if request.path != "/healthz":
            raise RefusalError(403, "this port takes HTTPS; the request was sent in clear")
    check_origin(request)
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
    except ConfigProblem as problem:
        status, message, headers = 422, str(problem.report(None)), None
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
    response.headers.update(PROTECTIVE_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


# Keeps other web sites out: they may neither call this server nor pose as it by a DNS trick.


def check_host(request: web.Request, config: Web) -> None:
    written = request.headers.get("Host")
    if written is None:
        return  # HTTP/1.0, as from a load balancer's probe; every browser sends one
    found = _HOST_HEADER.fullmatch(written.lower())
    if not found or not _is_own(found[1] or found[2], config):
        raise RefusalError(403, "edged does not know itself by this name: add it to `web.names`")


def check_origin(request: web.Request) -> None:
    if request.method == "GET" and request.path == "/":
        return  # a link from elsewhere opens the page, which holds no data of its own
    # Browsers send this only over HTTPS and to loopback, and not for every WebSocket.
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    else:
        origin, host = request.headers.get("Origin"), request.headers.get("Host", "").lower()
        is_own = origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
    if not is_own:
        raise RefusalError(403, "requests from other sites are refused")


def _is_own(name: str, config: Web) -> bool:
    names = [*config.names, urlsplit(config.url or "").hostname or "localhost"]
    if name in ("localhost", *(own.lower().rstrip(".") for own in names)):
        return True
    try:
        # DNS cannot redirect a bare address, and behind NAT the box does not know its own.
        return ipaddress.ip_address(name).is_loopback or not config.is_loopback
    except ValueError:
        box = socket.gethostname().lower()
        return not config.is_loopback and name in (box, f"{box.partition('.')[0]}.local")

"""The running daemon: its cameras, status, metrics and controls."""

from __future__ import annotations

import msgspec
from aiohttp import web

from edged.web import metrics
from edged.web.frames import TIMEOUT_S, WIDTHS
from edged.web.replies import RefusalError, read_body, reply, takes, whole_number
from edged.web.site import SITE

routes = web.RouteTableDef()


class Arming(msgspec.Struct, forbid_unknown_fields=True):
    armed: bool | None
    camera: str | None = None
    delay: float | None = None


@routes.get("/api/site")
async def site(request: web.Request) -> web.Response:
    return reply(request.app[SITE].describe())


@routes.get("/api/status")
async def status(request: web.Request) -> web.Response:
    return reply(await request.app[SITE].status())


@routes.get("/metrics")
async def prometheus(request: web.Request) -> web.Response:
    text = metrics.exposition(await request.app[SITE].status())
    return web.Response(body=text.encode(), headers={"Content-Type": metrics.CONTENT_TYPE})


@routes.post("/api/arming")
async def arm(request: web.Request) -> web.Response:
    order = await read_body(request, Arming)
    return reply(await request.app[SITE].link.ask("arm", **msgspec.structs.asdict(order)))


@routes.post("/api/reload")
async def reload(request: web.Request) -> web.Response:
    return reply(await request.app[SITE].link.ask("reload"))


@routes.get("/api/cameras/{camera:[^/]+}/picture")
@takes("width")
async def picture(request: web.Request) -> web.Response:
    site = request.app[SITE]
    width = whole_number(request, "width", WIDTHS[-1], range(1, 8193))
    frame = await site.frames.next(site.camera_name(request))
    if frame is None:
        raise RefusalError(503, f"the camera has given no picture for {TIMEOUT_S:g} s")
    return web.Response(body=frame.jpeg(width), content_type="image/jpeg")

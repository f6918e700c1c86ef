"""The running daemon: its cameras, their rules and masks, its status, metrics and controls."""

from __future__ import annotations

import asyncio
import textwrap

import msgspec
from aiohttp import web

from edged.config import edit
from edged.config.yaml_writer import to_yaml
from edged.web import metrics
from edged.web.frames import TIMEOUT_S, WIDTHS
from edged.web.replies import RefusalError, read_body, reply, takes, whole_number
from edged.web.site import SITE

routes = web.RouteTableDef()

RULES = "/api/cameras/{camera:[^/]+}/rules"
_SKELETON = "cameras:\n  {name}:\n    source: rtsp://USER:PASSWORD@ADDRESS/STREAM\n"


class ArmBody(msgspec.Struct, forbid_unknown_fields=True):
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
    order = await read_body(request, ArmBody)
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


# A camera's rules and masks, for the editor.


@routes.get(RULES)
async def read(request: web.Request) -> web.Response:
    site = request.app[SITE]
    name = site.camera_name(request)
    if (path := site.link.config_path) is None:
        return reply(edit.drawing_of(site.link.config.cameras[name]))
    return reply(await asyncio.to_thread(edit.read_drawing, path, name))


@routes.put(RULES)
async def save(request: web.Request) -> web.Response:
    site = request.app[SITE]
    name, drawing = site.camera_name(request), await read_body(request, edit.CameraEdit)
    saved, outcome = await site.save(
        lambda path: edit.save_drawing(path, name, drawing, site.link.check)
    )
    return reply(msgspec.structs.asdict(saved) | outcome)


@routes.post(f"{RULES}/yaml")
async def as_yaml(request: web.Request) -> web.Response:
    site = request.app[SITE]
    name, drawing = site.camera_name(request), await read_body(request, edit.CameraEdit)
    text = await asyncio.to_thread(edit.drawing_as_yaml, drawing)
    if site.link.config_path is None:
        text = _SKELETON.format(name=to_yaml(name)) + textwrap.indent(text, "    ")
    return reply({"yaml": text})

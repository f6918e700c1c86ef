"""A camera's rules and masks, for the editor."""

from __future__ import annotations

import asyncio
import textwrap
from pathlib import Path

import msgspec
from aiohttp import web

from edged.config import edit
from edged.config.flow import to_yaml
from edged.errors import EdgedError
from edged.web.replies import RefusalError, read_body, reply
from edged.web.site import SITE

routes = web.RouteTableDef()

RULES = "/api/cameras/{camera:[^/]+}/rules"
_SKELETON = "cameras:\n  {name}:\n    source: rtsp://USER:PASSWORD@ADDRESS/STREAM\n"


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
    name, drawing = site.camera_name(request), await read_body(request, edit.Drawing)
    if (path := site.link.config_path) is None:
        raise RefusalError(422, "edged is running without a config file, so it cannot save rules")
    async with site.saving:
        saved = await asyncio.to_thread(edit.save_drawing, path, name, drawing, site.link.check)
        return reply(msgspec.structs.asdict(saved) | await _reload(request, path))


@routes.post(f"{RULES}/yaml")
async def as_yaml(request: web.Request) -> web.Response:
    site = request.app[SITE]
    name, drawing = site.camera_name(request), await read_body(request, edit.Drawing)
    text = await asyncio.to_thread(edit.drawing_as_yaml, drawing)
    if site.link.config_path is None:
        text = _SKELETON.format(name=to_yaml(name)) + textwrap.indent(text, "    ")
    return reply({"yaml": text})


async def _reload(request: web.Request, path: Path) -> dict[str, list[str]]:
    try:
        outcome = await request.app[SITE].link.ask("reload")
    except EdgedError as error:
        raise EdgedError(f"{path} was saved, but is not in force: {error}") from None
    return {"needs_restart": outcome["needs_restart"]}

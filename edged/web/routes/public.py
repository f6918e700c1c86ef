"""What needs no login: the page's own files, the login itself, and a bare sign of health."""

from __future__ import annotations

import contextlib

import msgspec
from aiohttp import web

from edged.core.errors import EdgedError
from edged.web.own_secret import LINK_PARAMETER
from edged.web.replies import RefusalError, read_body, reply
from edged.web.site import SITE

routes = web.RouteTableDef()


class Login(msgspec.Struct, forbid_unknown_fields=True):
    password: str


@routes.get("/")
async def page(request: web.Request) -> web.Response:
    site, secret = request.app[SITE], request.query.get(LINK_PARAMETER)
    if secret and not site.access.has_password:  # other sites could guess a password this way
        with contextlib.suppress(RefusalError):  # the page says that the link is out of date
            onwards = web.Response(status=303, headers={"Location": "./"})
            await site.access.log_in(request, secret, onwards)
            return onwards
    return site.assets.serve(request, "index.html")


@routes.get("/static/{file:.+}")
async def static(request: web.Request) -> web.Response:
    return request.app[SITE].assets.serve(request, request.match_info["file"])


@routes.get("/api/login")
async def login_method(request: web.Request) -> web.Response:
    return reply({"password": request.app[SITE].access.has_password})


@routes.post("/api/login")
async def log_in(request: web.Request) -> web.Response:
    login, response = await read_body(request, Login), reply({})
    await request.app[SITE].access.log_in(request, login.password, response)
    return response


@routes.post("/api/logout")
async def log_out(request: web.Request) -> web.Response:
    response = reply({})
    await request.app[SITE].access.log_out(request, response)
    return response


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    try:
        healthy = (await request.app[SITE].status())["healthy"]
    except EdgedError:
        healthy = False
    return reply({"healthy": healthy}, 200 if healthy else 503)

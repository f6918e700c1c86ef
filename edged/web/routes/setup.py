"""Setting the site up: its cameras, its destinations, and where it is."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from edged.config import site_edit
from edged.config.saving import Check, ConfigFile
from edged.config.site_edit import CameraChange, NotifyChange, SettingsChange
from edged.core.errors import EdgedError
from edged.outputs.notify.destination import NotifyDestination, url_problem
from edged.outputs.notify.last_sent import LastSent
from edged.outputs.test_alarm import make_test_alarm
from edged.web.probe import ProbeRequest, probe
from edged.web.replies import RefusalError, read_body, reply
from edged.web.site import SITE, Site

routes = web.RouteTableDef()

CAMERA = "/api/cameras/{camera:[^/]+}"
DESTINATION = "/api/notify/{name:[^/]+}"


@routes.post(f"{CAMERA}/probe")
async def probe_camera(request: web.Request) -> web.Response:
    site, typed = request.app[SITE], await read_body(request, CameraChange)
    cameras = site.link.config.cameras
    old = cameras.get(request.match_info["camera"])
    source, *in_url = site_edit.network_source(_as_url(typed.source or (old.source if old else "")))
    username, password = in_url[0] or typed.username, in_url[1] or typed.password
    same_host = old and site_edit.is_same_host(old.source, source)
    wanted = ProbeRequest(
        source,
        *site_edit.login_for(old, source, username, password),
        fingerprint=site.pinned(old) if old and same_host and password is None else None,
        rotate=old.rotate if old and typed.rotate is None else typed.rotate or 0,
        private=[camera for camera in cameras.values() if camera.privacy],
        own=old if old and old.privacy else None,
    )
    if site.probing.locked():
        raise RefusalError(429, "another camera is being tried; wait for that to end")
    async with site.probing:
        found = msgspec.structs.asdict(await probe(wanted))
    shown = ("description", "picture") if typed.source is None else found.keys() - {"problem"}
    return reply({key: found[key] for key in shown})


@routes.put(CAMERA)
async def save_camera(request: web.Request) -> web.Response:
    name, change = request.match_info["camera"], await read_body(request, CameraChange)
    return await _change(
        request, lambda file, check: site_edit.save_camera(file, name, change, check)
    )


@routes.delete(CAMERA)
async def remove_camera(request: web.Request) -> web.Response:
    name = request.app[SITE].camera_name(request)
    return await _change(
        request, lambda file, check: site_edit.remove_entry(file, "cameras", name, check)
    )


@routes.get("/api/notify")
async def destinations(request: web.Request) -> web.Response:
    link = request.app[SITE].link

    def describe() -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "service": each.service,
                **{
                    key: getattr(each, key)
                    for key in ("cameras", "rules", "labels", "types", "pictures")
                },
                "scheduled": each.schedule is not None,
                "last_sent": LastSent(link.state_dir, f"notify.{name}").read(each.url),
            }
            for name, each in link.config.notify.items()
        ]

    return reply({"destinations": await asyncio.to_thread(describe)})


@routes.put(DESTINATION)
async def save_destination(request: web.Request) -> web.Response:
    name, change = request.match_info["name"], await read_body(request, NotifyChange)
    if change.url and (
        problem := await asyncio.to_thread(url_problem, site_edit.service_url(change.url))
    ):
        raise EdgedError(problem)
    return await _change(
        request, lambda file, check: site_edit.save_destination(file, name, change, check)
    )


@routes.delete(DESTINATION)
async def remove_destination(request: web.Request) -> web.Response:
    name = _destination_name(request)
    return await _change(
        request, lambda file, check: site_edit.remove_entry(file, "notify", name, check)
    )


@routes.post(f"{DESTINATION}/test")
async def test_destination(request: web.Request) -> web.Response:
    site, name = request.app[SITE], _destination_name(request)
    config, state_dir = site.link.config, site.link.state_dir
    destination = NotifyDestination(f"notify.{name}", config.notify[name])

    def test() -> list[dict[str, str]]:
        results = list(
            destination.test(*make_test_alarm(config.node, next(iter(config.cameras), "test")))
        )
        if results[0].verdict == "ok":
            LastSent(state_dir, destination.name).note(destination.settings.url, wait=2)
        return [result._asdict() for result in results]

    if site.testing.locked():
        raise RefusalError(429, "another test is under way; wait for that to end")
    async with site.testing:
        return reply({"results": await asyncio.to_thread(test)})


@routes.patch("/api/settings")
async def save_settings(request: web.Request) -> web.Response:
    change = await read_body(request, SettingsChange)
    return await _change(request, lambda file, check: site_edit.save_settings(file, change, check))


async def _change(request: web.Request, edit: Callable[[ConfigFile, Check], None]) -> web.Response:
    site: Site = request.app[SITE]
    _, outcome = await site.save(lambda path: edit(ConfigFile(path), site.link.check))
    return reply(outcome)


def _destination_name(request: web.Request) -> str:
    if (name := request.match_info["name"]) not in request.app[SITE].link.config.notify:
        raise RefusalError(404, "no destination has that name")
    return name


def _as_url(address: str) -> str:
    """A bare host is an RTSP camera's."""
    address = address.strip()
    return address if "://" in address or address.startswith(("/", ".")) else f"rtsp://{address}"

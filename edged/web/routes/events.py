"""Past events, with their pictures and clips."""

from __future__ import annotations

import asyncio
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web

from edged.evidence import marks
from edged.evidence.history import (
    FILTERED_COLUMNS,
    LARGEST_POSITION,
    HistoryEntry,
    HistoryFilter,
    Verdict,
)
from edged.web.replies import RefusalError, read_body, reply, takes, whole_number
from edged.web.site import SITE

routes = web.RouteTableDef()

PAGE_SIZES = range(1, 501)
POSITIONS = range(1, LARGEST_POSITION + 1)
UTC_OFFSETS = range(-86400, 86401)
MAX_FILTER_VALUES = 200
LATEST = 253_402_000_000  # the end of the year 9999


@routes.get("/api/events")
@takes("since", "until", "limit", "before", repeated=FILTERED_COLUMNS)
async def newest(request: web.Request) -> web.Response:
    limit = whole_number(request, "limit", 50, PAGE_SIZES)
    before = whole_number(request, "before", LARGEST_POSITION, POSITIONS)
    search = request.app[SITE].history.newest
    entries = await asyncio.to_thread(search, read_filter(request), before=before, limit=limit + 1)
    return reply({"events": list(map(_describe, entries[:limit])), "more": len(entries) > limit})


@routes.get("/api/events/counts")
@takes("since", "until", "utc_offset", repeated=FILTERED_COLUMNS)
async def counts(request: web.Request) -> web.Response:
    offset = whole_number(request, "utc_offset", 0, UTC_OFFSETS)
    count = request.app[SITE].history.counts_per_hour
    hours = await asyncio.to_thread(count, read_filter(request), offset)
    return reply({"hours": [{"start": start, "count": hours[start]} for start in hours]})


@routes.get("/api/events/choices")
async def choices(request: web.Request) -> web.Response:
    return reply(await asyncio.to_thread(request.app[SITE].history.choices))


@routes.get("/api/events/{id}")
async def one(request: web.Request) -> web.Response:
    return reply(_describe(await _entry(request)))


class Marks(msgspec.Struct, forbid_unknown_fields=True):
    verdict: Verdict | msgspec.UnsetType | None = msgspec.UNSET
    kept: bool | None = None


@routes.patch("/api/events/{id}")
async def mark(request: web.Request) -> web.Response:
    link, wanted = request.app[SITE].link, await read_body(request, Marks)
    event_id = (await _entry(request)).event["id"]
    if wanted.kept is not None:
        limit = link.config.evidence.max_mb
        await asyncio.to_thread(marks.set_kept, link.state_dir, event_id, limit, kept=wanted.kept)
    if wanted.verdict is not msgspec.UNSET:
        await asyncio.to_thread(marks.set_verdict, link.state_dir, event_id, wanted.verdict)
    return reply(_describe(await _entry(request)))


@routes.delete("/api/events/{id}")
async def delete(request: web.Request) -> web.Response:
    state_dir, entry = request.app[SITE].link.state_dir, await _entry(request)
    return reply({"clip_stays": await asyncio.to_thread(marks.delete_alarm, state_dir, entry)})


@routes.get("/api/events/{id}/picture")
async def picture(request: web.Request) -> web.FileResponse:
    return await _file((await _entry(request)).picture, "picture")


@routes.get("/api/events/{id}/clip")
async def clip(request: web.Request) -> web.FileResponse:
    return await _file((await _entry(request)).clip, "clip")


async def _entry(request: web.Request) -> HistoryEntry:
    entry = await asyncio.to_thread(request.app[SITE].history.find, request.match_info["id"])
    if entry is None:
        raise RefusalError(404, "the history has no such event")
    return entry


async def _file(path: Path | None, what: str) -> web.FileResponse:
    if path is None or not await asyncio.to_thread(path.is_file):
        raise RefusalError(404, f"this event has no {what}")
    return web.FileResponse(path)  # never cached, or it would open after a logout


def _describe(entry: HistoryEntry) -> dict[str, Any]:
    address = f"api/events/{quote(str(entry.event.get('id')), safe='')}"
    return {
        "position": entry.position,
        "event": entry.event,
        "picture": entry.picture and f"{address}/picture",
        "clip": entry.clip and f"{address}/clip",
        "clip_offset": entry.clip_offset,
        "clip_pending": entry.clip_pending,
        "verdict": entry.verdict,
        "kept": entry.kept,
        "picture_gone": entry.picture_gone,
        "clip_gone": entry.clip_gone,
    }


def read_filter(request: web.Request) -> HistoryFilter:
    if len(request.query) > MAX_FILTER_VALUES:
        raise RefusalError(400, f"a filter can have at most {MAX_FILTER_VALUES} values")
    cameras, rules, labels, types = (request.query.getall(key, []) for key in FILTERED_COLUMNS)
    since, until = _moment(request, "since"), _moment(request, "until")
    return HistoryFilter(cameras, rules, labels, types, since, until)


def _moment(request: web.Request, name: str) -> float | None:
    if not (text := request.query.get(name, "").strip()):
        return None
    for read in (float, _iso_time):
        try:
            if abs(moment := read(text)) < LATEST:
                return moment
        except (ValueError, OverflowError):
            continue
    raise RefusalError(400, f"`{name}` must be a Unix time, or one such as 2030-01-31T07:15:00Z")


def _iso_time(text: str) -> float:
    moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()

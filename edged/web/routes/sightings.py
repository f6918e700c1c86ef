"""What was seen: the timeline, the counts, rules tried on past paths, and the store's size."""

from __future__ import annotations

import asyncio
import csv
import io
import itertools
import time
from dataclasses import replace
from typing import Any, get_args

import msgspec
from aiohttp import web

from edged.config import edit
from edged.core.events import timestamp
from edged.core.units import MB
from edged.evidence.counts import COLUMNS, Unit, count_rows
from edged.evidence.counts_file import CountStore, coverage
from edged.evidence.export import csv_cell
from edged.evidence.sightings import SightingStore, describe_sighting
from edged.evidence.what_if import verdict_line, what_if
from edged.vision.observations import outline_of
from edged.web.replies import RefusalError, read_body, reply, takes, whole_number
from edged.web.routes.events import read_filter
from edged.web.site import SITE

routes = web.RouteTableDef()

WEEK = 7 * 86400
MAX_ROWS = 200_000
_TIMES, _NAMES = ("since", "until"), ("camera", "rule", "label")


@routes.get("/api/sightings")
@takes(*_TIMES, "limit", repeated=_NAMES)
async def sightings(request: web.Request) -> web.Response:
    store, where = SightingStore(request.app[SITE].link.state_dir), read_filter(request)
    limit = whole_number(request, "limit", 100, range(1, 501))

    def read() -> dict[str, Any]:
        found = store.newest(where, limit + 1)
        described = [
            describe_sighting(each)
            | {
                "path": outline_of(each.path),
                "thumbnail": f"api/sightings/{each.id}/thumbnail" if pictured else None,
            }
            for each, pictured in found[:limit]
        ]
        return {"sightings": described, "more": len(found) > limit}

    return reply(await asyncio.to_thread(read))


@routes.get("/api/sightings/{id}/thumbnail")
async def thumbnail(request: web.Request) -> web.Response:
    store = SightingStore(request.app[SITE].link.state_dir)
    if (jpeg := await asyncio.to_thread(store.thumbnail, request.match_info["id"])) is None:
        raise RefusalError(404, "this sighting has no thumbnail")
    return web.Response(body=jpeg, content_type="image/jpeg")


@routes.get("/api/cameras/{camera:[^/]+}/coverage")
@takes(*_TIMES)
async def camera_coverage(request: web.Request) -> web.Response:
    site, where, now = request.app[SITE], read_filter(request), time.time()
    name, until = site.camera_name(request), min(max(where.until or now, 0), now)
    since = until - 86400 if where.since is None else max(where.since, 0)
    where = replace(where, cameras=[name], since=since, until=until)
    spans = await asyncio.to_thread(CountStore(site.link.state_dir).spans, where, running=True)
    states = coverage(spans, name, since, until)
    return reply(
        {
            "coverage": [
                {"state": s.state, "start": timestamp(s.start), "end": timestamp(s.end)}
                for s in states
            ]
        }
    )


@routes.get("/api/counts")
@takes(*_TIMES, "by", "format", repeated=_NAMES)
async def counts(request: web.Request) -> web.Response:
    link, where = request.app[SITE].link, read_filter(request)
    unit: Any = request.query.get("by", "hour")
    form = request.query.get("format", "json")
    if unit not in get_args(Unit) or form not in ("json", "csv"):
        raise RefusalError(400, "`by` must be hour, day or month, and `format` json or csv")
    found = count_rows(CountStore(link.state_dir), where, unit, link.config.timezone, running=True)
    rows = await asyncio.to_thread(list, itertools.islice(found, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise RefusalError(
            422, f"that is over {MAX_ROWS} rows; choose a shorter time, or use `edged counts`"
        )
    if form == "json":
        return reply({"counts": rows})
    csv.writer(text := io.StringIO()).writerows(
        [COLUMNS, *(map(csv_cell, row.values()) for row in rows)]
    )
    headers = {"Content-Disposition": 'attachment; filename="counts.csv"'}
    return web.Response(
        body=text.getvalue().encode("utf-8-sig"), content_type="text/csv", headers=headers
    )


@routes.post("/api/cameras/{camera:[^/]+}/what-if")
@takes(*_TIMES, repeated=["rule"])
async def try_rules(request: web.Request) -> web.Response:
    site, where = request.app[SITE], read_filter(request)
    name, drawing = site.camera_name(request), await read_body(request, edit.CameraEdit)
    where = replace(where, since=time.time() - WEEK) if where.since is None else where
    async with site.rerunning:  # one at a time, and none for a page that has asked again since
        if request.transport is None:
            raise ConnectionResetError
        config = await asyncio.to_thread(edit.with_drawing, site.link.config, name, drawing)
        outcome = await asyncio.to_thread(
            what_if, site.link.state_dir, config, name, where, running=True
        )
    return reply(msgspec.structs.asdict(outcome) | {"verdicts": verdict_line(outcome)})


@routes.get("/api/storage")
async def storage(request: web.Request) -> web.Response:
    site = request.app[SITE]
    config = site.link.config
    history = await asyncio.to_thread(site.history.usage)
    seen = await asyncio.to_thread(SightingStore(site.link.state_dir).usage)
    history |= {"max_bytes": config.evidence.max_mb * MB, "keep": config.evidence.keep}
    seen |= {
        "max_bytes": config.sighting_bytes,
        "keep": config.sightings.keep or config.evidence.keep,
    }
    return reply({"history": history, "sightings": seen})

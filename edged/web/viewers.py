"""The open pages. While there are none, nothing here runs."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Annotated, Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from edged.core.errors import EdgedError
from edged.web.access import ADMISSION, Admission
from edged.web.site import Site

MAX_VIEWERS = 16
MAX_UNSENT = 200
MAX_REQUEST_BYTES = 4096
PING_S = 20.0
REPORT_INTERVAL_S = 1.0


class FrameRequest(msgspec.Struct):
    camera: str
    width: Annotated[int, msgspec.Meta(ge=0)] = 0


class Viewer:
    """One WebSocket. It gets a frame for each request, so at most one per camera waits for it."""

    def __init__(self, socket: web.WebSocketResponse, site: Site, admitted: Admission) -> None:
        self._socket = socket
        self._admitted = admitted
        self._site = site
        self._unsent: asyncio.Queue[str] = asyncio.Queue(MAX_UNSENT)
        self._overrun = asyncio.Event()
        self._widths: dict[str, int] = {}
        self._senders: dict[str, asyncio.Task[None]] = {}

    def send(self, update: str) -> None:
        try:
            self._unsent.put_nowait(update)
        except asyncio.QueueFull:
            self._overrun.set()  # a page that comes back starts afresh, and misses nothing

    async def serve(self) -> None:
        jobs = (self._take_requests(), self._send_updates(), self._overrun.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (*tasks, *self._senders.values()):
                task.cancel()
        if not self._admitted():
            await self._socket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"logged out")

    async def _take_requests(self) -> None:
        async for message in self._socket:
            if message.type is not WSMsgType.TEXT:
                continue
            try:
                request = msgspec.json.decode(message.data, type=FrameRequest)
            except (msgspec.DecodeError, RecursionError):
                await self._socket.close(code=WSCloseCode.INVALID_TEXT, message=b"not a request")
                return
            if (camera := request.camera) in self._site.link.config.cameras:
                self._widths[camera] = request.width
                if camera not in self._senders or self._senders[camera].done():
                    self._senders[camera] = asyncio.create_task(self._send_frames(camera))

    async def _send_updates(self) -> None:
        with contextlib.suppress(ConnectionError):
            while (update := await self._unsent.get()) and self._admitted():
                await self._socket.send_str(update)

    async def _send_frames(self, camera: str) -> None:
        with contextlib.suppress(ConnectionError):
            while camera in self._widths and camera in self._site.link.config.cameras:
                if frame := await self._site.frames.next(camera):
                    if not self._admitted():
                        return
                    message = frame.message(self._widths.pop(camera))
                    del frame  # a slow viewer holds a JPEG, not the pixels
                    await self._socket.send_bytes(message)


class Viewers:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._viewers: set[Viewer] = set()
        self._reporters: list[asyncio.Task[None]] = []

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            heartbeat=PING_S, max_msg_size=MAX_REQUEST_BYTES, compress=False
        )
        await socket.prepare(request)
        if len(self._viewers) >= MAX_VIEWERS:
            reason = f"{MAX_VIEWERS} pages are open already, which is the most"
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason.encode())
            return socket
        viewer = Viewer(socket, self._site, request[ADMISSION])
        self._viewers.add(viewer)
        if not self._reporters:
            jobs = (self._report(), self._pass_on_events())
            self._reporters = [asyncio.create_task(job) for job in jobs]
        try:
            await self._greet(viewer)
            await viewer.serve()
        finally:
            self._viewers.remove(viewer)
            while self._reporters and not self._viewers:
                self._reporters.pop().cancel()
        return socket

    async def _greet(self, viewer: Viewer) -> None:
        viewer.send(_update("site", self._site.describe()))
        viewer.send(_update("status", await self._status()))
        viewer.send(_update("history", (await self._extent())[0]))

    async def _report(self) -> None:
        config, extent = self._site.link.config, None
        while True:
            await asyncio.sleep(REPORT_INTERVAL_S)
            if config is not self._site.link.config:
                config = self._site.link.config
                self._broadcast("site", self._site.describe())
            self._broadcast("status", await self._status())
            if (latest := await self._extent()) != extent:
                extent = latest
                self._broadcast("history", extent[0])

    async def _pass_on_events(self) -> None:
        while True:
            for event in await self._site.link.next_events():
                self._broadcast("event", event)

    async def _status(self) -> dict[str, Any] | None:
        with contextlib.suppress(EdgedError):
            return await self._site.status()
        return None

    async def _extent(self) -> tuple[int, int]:
        with contextlib.suppress(EdgedError):  # the list of events says why
            return await asyncio.to_thread(self._site.history.extent)
        return 0, 0

    def _broadcast(self, topic: str, value: Any) -> None:
        update = _update(topic, value)
        for viewer in self._viewers:
            viewer.send(update)


def _update(topic: str, value: Any) -> str:
    return msgspec.json.encode({topic: value}).decode()

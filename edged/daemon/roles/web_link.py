"""The web server's link to the supervisor. Importing this loads asyncio and aiohttp."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import socket
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from edged.config.load import LoadedConfig
from edged.config.secrets import secrets_of
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.core.picture import Picture
from edged.daemon import logs
from edged.daemon.plan import make_plan
from edged.daemon.process.messages import BEAT_INTERVAL_S, CommandReply, CommandRequest, Configure
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.web import NewEvents, Snapshot, WantEvents, WantSnapshot, WebSetup
from edged.vision.tracks import Still
from edged.web.link import NoAnswerError
from edged.web.server import serve

ANSWER_S = 4.0
RELOAD_S = 25.0
MAX_ASKING = 8


def serve_page(session: WorkerSession, setup: WebSetup, listening: socket.socket) -> None:
    async def run() -> None:
        link = SupervisorLink(session, setup)
        await asyncio.gather(link.listen(), serve(link, listening))

    asyncio.run(run())


class SupervisorLink:
    def __init__(self, session: WorkerSession, setup: WebSetup) -> None:
        self.config = setup.config
        self.config_path = Path(setup.config_path) if setup.config_path else None
        self.state_dir = Path(setup.state_dir)
        self.own_secret = setup.own_secret
        self._session = session
        self._numbers = itertools.count()
        self._asking = asyncio.Semaphore(MAX_ASKING)
        self._awaited: dict[Hashable, asyncio.Future[Any]] = {}

    async def ask(self, command: str, **arguments: Any) -> Any:
        timeout = RELOAD_S if command == "reload" else ANSWER_S
        try:
            answer = await asyncio.wait_for(self._ask(command, arguments), timeout)
        except asyncio.TimeoutError:
            raise NoAnswerError("the daemon is not answering") from None
        if answer.error:
            raise EdgedError(answer.error)
        return answer.result

    async def next_still(self, camera: str) -> tuple[Still, Picture]:
        still, picture = await self._exchange(WantSnapshot(camera), (Snapshot, camera))
        return still, picture

    async def next_events(self) -> list[Event]:
        return list(await self._exchange(WantEvents(), NewEvents))

    def check(self, loaded: LoadedConfig) -> None:
        # The command line may have overridden these.
        make_plan(loaded.replace(detector=self.config.detector, model_dir=self.config.model_dir))

    def scrub(self, text: str) -> str:
        return logs.scrub(text)

    async def listen(self) -> None:
        """Takes the supervisor's messages, and sends heartbeats, until told to stop."""
        readable = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._session.fileno(), readable.set)
        while True:
            while (message := self._session.next_message(0)) is not None:
                self._take(message)
            readable.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(readable.wait(), BEAT_INTERVAL_S)

    async def _ask(self, command: str, arguments: dict[str, Any]) -> CommandReply:
        async with self._asking:
            ask = CommandRequest(next(self._numbers), command, arguments)
            answer: CommandReply = await self._exchange(ask, (CommandReply, ask.number))
            return answer

    async def _exchange(self, request: object, key: Hashable) -> Any:
        self._session.send(request)
        future = self._awaited[key] = asyncio.get_running_loop().create_future()
        try:
            return await future
        finally:
            if self._awaited.get(key) is future:
                del self._awaited[key]

    def _take(self, message: object) -> None:
        match message:
            case Configure(config):
                logs.hide(secrets_of(config))
                self.config = config
            case CommandReply(number):
                self._deliver((CommandReply, number), message)
            case Snapshot(still):
                self._deliver(
                    (Snapshot, still.camera), (still, self._session.take_picture(still.size))
                )
            case NewEvents(events):
                self._deliver(NewEvents, events)

    def _deliver(self, key: Hashable, value: Any) -> None:
        if (future := self._awaited.get(key)) and not future.done():
            future.set_result(value)

"""The web page's process: its messages, and the supervisor's side."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from pathlib import Path

from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.core.events import Event
from edged.daemon.finished import FinishedFrame
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerServices
from edged.daemon.process.messages import Configure, WorkerMessage
from edged.daemon.roles.auxiliary import AuxiliaryHandle, Stills, copy_pixels
from edged.vision.tracks import Still
from edged.web.own_secret import login_link, own_secret

MAX_UNSENT_EVENTS = 50


class WebSetup(WorkerMessage):
    config: Config
    config_path: str | None
    state_dir: str
    own_secret: str


class WantSnapshot(WorkerMessage):
    """Asks for the camera's next frame that has pixels."""

    camera: str


class Snapshot(WorkerMessage):
    """The descriptor of its pixels comes with it."""

    still: Still


class WantEvents(WorkerMessage):
    """Asks for the events since the last `NewEvents`, as soon as there is one."""


class NewEvents(WorkerMessage):
    events: list[Event]


class WebHandle(AuxiliaryHandle):
    """It sends a snapshot or events only when asked, so a stuck page has nothing pile up for it."""

    role = "web"
    to_worker = WebSetup | Snapshot | NewEvents
    from_worker = WantSnapshot | WantEvents

    def __init__(self, plan: Plan, state_dir: Path, services: WorkerServices) -> None:
        super().__init__("web", services)
        self._plan = plan
        self._state_dir = state_dir
        self._own_secret = own_secret(state_dir) if self.wanted else ""
        self._wanted_snapshots: set[str] = set()
        self._wants_events = False
        self._unsent_events: deque[Event] = deque(maxlen=MAX_UNSENT_EVENTS)

    @property
    def wanted(self) -> bool:
        return self._plan.config.web is not None

    def link(self) -> str | None:
        """Where the page is. It may log in, so it is no part of status, which travels."""
        url, settings = self.notices.facts.get("url"), self._plan.config.web
        if url and settings and not settings.logins:
            return login_link(url, self._own_secret)
        return url

    def on_event(self, event: Event) -> None:
        self._unsent_events.append(event)
        self._send_events()

    def on_frame(self, frame: FinishedFrame, stills: Stills) -> None:
        if frame.ref.camera in self._wanted_snapshots and frame.ref.has_pixels:
            with contextlib.suppress(OSError):  # out of memory: the next frame may do
                descriptor = copy_pixels(frame)
                self._wanted_snapshots.remove(frame.ref.camera)
                self.send(Snapshot(stills.describe(frame)), descriptor)
                os.close(descriptor)

    def follow(self, plan: Plan) -> None:
        self._plan = plan
        self.send(Configure(plan.config))

    def _begin(self) -> None:
        config, path = self._plan.config, self._plan.path
        config_path = str(path.absolute()) if path else None
        setup = WebSetup(config, config_path, str(self._state_dir), self._own_secret)
        self._send_begin(setup, secrets_of(config))

    def _on_message(self, message: object) -> None:
        if isinstance(message, WantSnapshot) and message.camera in self._plan.config.cameras:
            self._wanted_snapshots.add(message.camera)
        elif isinstance(message, WantEvents):
            self._wants_events = True
            self._send_events()

    def _send_events(self) -> None:
        if self._wants_events and self._unsent_events:
            self._wants_events = False
            self.send(NewEvents(list(self._unsent_events)))
            self._unsent_events.clear()

    def _on_reaped(self) -> None:
        self._wanted_snapshots.clear()
        self._wants_events = False

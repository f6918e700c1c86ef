"""The supervisor's side of the web page."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from pathlib import Path

from edged.config.secrets import secrets_of
from edged.daemon.finished import Finished
from edged.daemon.handles.base import Services
from edged.daemon.handles.side import SideHandle
from edged.daemon.messages.common import Configure
from edged.daemon.messages.protocol import FromWorker
from edged.daemon.messages.web import Happened, Shot, WantEvents, WantShot, WebRole
from edged.daemon.plan import Plan
from edged.daemon.stills import Stills, copy_pixels
from edged.graph.events import Event
from edged.web.own_secret import login_link, own_secret

MAX_UNTOLD = 50


class WebHandle(SideHandle):
    """It sends a shot or events only when asked, so a stuck page has nothing pile up for it."""

    def __init__(self, plan: Plan, state_dir: Path, services: Services) -> None:
        super().__init__("web", services)
        self._plan = plan
        self._state_dir = state_dir
        self._own_secret = own_secret(state_dir) if self.wanted else ""
        self._wanted_shots: set[str] = set()
        self._wants_events = False
        self._untold: deque[Event] = deque(maxlen=MAX_UNTOLD)

    @property
    def wanted(self) -> bool:
        return self._plan.config.web is not None

    def link(self) -> str | None:
        """Where the page is. It may log in, so it is no part of status, which travels."""
        url, settings = self.notices.facts.get("url"), self._plan.config.web
        if url and settings and not settings.logins:
            return login_link(url, self._own_secret)
        return url

    def hear_event(self, event: Event) -> None:
        self._untold.append(event)
        self._tell_events()

    def see(self, frame: Finished, stills: Stills) -> None:
        if frame.stamp.camera in self._wanted_shots and frame.stamp.has_pixels:
            with contextlib.suppress(OSError):  # out of memory: the next frame may do
                descriptor = copy_pixels(frame)
                self._wanted_shots.remove(frame.stamp.camera)
                self.send(Shot(stills.describe(frame)), descriptor)
                os.close(descriptor)

    def follow(self, plan: Plan) -> None:
        self._plan = plan
        self.send(Configure(plan.config))

    def _begin(self) -> None:
        config, path = self._plan.config, self._plan.path
        config_path = str(path.absolute()) if path else None
        role = WebRole(config, config_path, str(self._state_dir), self._own_secret)
        self._send_begin(role, secrets_of(config))

    def _on_message(self, message: FromWorker) -> None:
        if isinstance(message, WantShot) and message.camera in self._plan.config.cameras:
            self._wanted_shots.add(message.camera)
        elif isinstance(message, WantEvents):
            self._wants_events = True
            self._tell_events()

    def _tell_events(self) -> None:
        if self._wants_events and self._untold:
            self._wants_events = False
            self.send(Happened(list(self._untold)))
            self._untold.clear()

    def _on_reaped(self) -> None:
        self._wanted_shots.clear()
        self._wants_events = False

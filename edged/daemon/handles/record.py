"""The supervisor's side of the reader of a camera's `clip_source`."""

from __future__ import annotations

import time

from edged.config.camera import Camera
from edged.config.secrets import secrets_of
from edged.daemon.handles.base import Services
from edged.daemon.handles.side import SideHandle
from edged.daemon.messages.common import Announce, Warn
from edged.daemon.messages.evidence import RecordRole
from edged.daemon.messages.ingest import Ended, LinkChanged
from edged.daemon.messages.protocol import FromWorker
from edged.daemon.packet_memory import PacketMemory

REPORT_AGAIN_AFTER_S = 600.0  # a poor link comes and goes


class RecordHandle(SideHandle):
    def __init__(self, stream: Camera, memory: PacketMemory, services: Services) -> None:
        super().__init__(f"record.{memory.camera}", services)
        self.kind = "record"
        self.stream = stream
        self.memory = memory
        self._offline = False
        self._quiet_until = 0.0

    def stop(self) -> None:
        super().stop()
        self.kill()  # it may be inside a read, and has nothing to save

    def _begin(self) -> None:
        role = RecordRole(self.stream, self.memory.camera, self._services.front.state_dir)
        self._send_begin(role, secrets_of(self.stream), self.memory.descriptor)

    def _on_message(self, message: FromWorker) -> None:
        match message:
            case LinkChanged("offline", cause) | Ended(cause) if cause:
                self._report_loss(cause)
            case LinkChanged("online"):
                self._offline = False
                self.notices.take(Warn("link", None))
        self.notices.facts["online"] = (
            isinstance(message, LinkChanged) and message.state == "online"
        )

    def _report_loss(self, cause: str) -> None:
        camera, now = self.memory.camera, time.monotonic()
        text = f"camera {camera} takes clips from its source; its clip_source is offline: {cause}"
        self.notices.take(Warn("link", text))
        if not self._offline and now >= self._quiet_until:
            self._offline, self._quiet_until = True, now + REPORT_AGAIN_AFTER_S
            self.notices.take(Announce("fault", text, camera, {"reason": "clip_source_offline"}))

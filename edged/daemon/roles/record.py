"""The supervisor's side of clips: a packet ring for each stream, and a `clip_source`'s reader."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping

from edged.config.camera import Camera
from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.daemon.process.handle import WorkerServices
from edged.daemon.process.messages import Announce, Warn, WorkerMessage
from edged.daemon.process.workers import Workers
from edged.daemon.roles.auxiliary import AuxiliaryHandle
from edged.daemon.roles.ingest import IngestHandle, LinkChanged, PacketMemory, SourceEnded

REPORT_AGAIN_AFTER_S = 600.0  # a poor link comes and goes
log = logging.getLogger(__name__)


class RecordSetup(WorkerMessage):
    """The descriptor of the camera's packet ring comes with the `Begin` that carries this."""

    stream: Camera
    camera: str
    state_dir: str | None


class RecordHandle(AuxiliaryHandle):
    role = "record"
    to_worker = RecordSetup
    from_worker = LinkChanged | SourceEnded

    def __init__(self, stream: Camera, memory: PacketMemory, services: WorkerServices) -> None:
        super().__init__(f"record.{memory.camera}", services)
        self.stream = stream
        self.memory = memory
        self._offline = False
        self._quiet_until = 0.0

    def stop(self) -> None:
        super().stop()
        self.kill()  # it may be inside a read, and has nothing to save

    def _begin(self) -> None:
        setup = RecordSetup(self.stream, self.memory.camera, self._services.callbacks.state_dir)
        self._send_begin(setup, secrets_of(self.stream), self.memory.descriptor)

    def _on_message(self, message: object) -> None:
        match message:
            case LinkChanged("offline", cause) | SourceEnded(cause) if cause:
                self._report_loss(cause)
            case LinkChanged("online"):
                if self._offline:
                    self._announce(
                        "recovered", f"the clip_source of camera {self.memory.camera} is back"
                    )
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
            self._announce("fault", text)

    def _announce(self, kind: str, text: str) -> None:
        self.notices.take(
            Announce(kind, text, self.memory.camera, {"reason": "clip_source_offline"})
        )


class ClipRecorders:
    def __init__(self, workers: Workers) -> None:
        self.packets: dict[str, PacketMemory] = {}
        self._recorders: dict[str, RecordHandle] = {}
        self._workers = workers

    @property
    def launched(self) -> list[RecordHandle]:
        return [recorder for recorder in self._recorders.values() if recorder.launched_at]

    def arrange(self, config: Config, ingests: Mapping[str, IngestHandle]) -> None:
        reserved = {camera: self._reserve(camera, config) for camera in config.clip_cameras}
        self.packets = {camera: memory for camera, memory in reserved.items() if memory}
        wanted = {
            camera: (config.cameras[camera].clip_stream, memory)
            for camera, memory in self.packets.items()
            if memory.fallback
        }
        for camera, recorder in list(self._recorders.items()):
            if (recorder.stream, recorder.memory) != wanted.get(camera):
                self._recorders.pop(camera).stop()
        for camera in wanted.keys() - self._recorders.keys():
            self._recorders[camera] = RecordHandle(*wanted[camera], self._workers.services)
        for camera, ingest in ingests.items():
            memory = self.packets.get(camera)
            ingest.keep_packets_in(memory and (memory.fallback or memory))

    def note_frame(self, camera: str) -> None:
        """A recorder starts with its camera, so that two files keep step."""
        if (recorder := self._recorders.get(camera)) and not recorder.launched_at:
            self._workers.launch(recorder)

    def _reserve(self, camera: str, config: Config) -> PacketMemory | None:
        """What is there and still fits stays, with its packets."""
        size, two_streams = config.evidence.buffer_bytes, bool(config.cameras[camera].clip_source)
        present = self.packets.get(camera)
        if present and (present.size, bool(present.fallback)) == (size, two_streams):
            return present
        try:
            fallback = PacketMemory(camera, config.evidence.fallback_bytes) if two_streams else None
            return PacketMemory(camera, size, fallback)
        except OSError as error:
            log.error("camera %s has no memory for clips: %s", camera, error.strerror)
            return None

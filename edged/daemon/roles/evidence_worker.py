"""The process that draws pictures, cuts clips and keeps the history."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from edged.config.schema import Config
from edged.core import linux
from edged.daemon.process.messages import Configure
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.evidence import (
    DropCounts,
    EventStored,
    EvidenceSetup,
    ObservationsStored,
    PictureDrawn,
    StoreEvent,
    StoreObservations,
)
from edged.daemon.roles.ingest import AttachPackets
from edged.evidence.archive import Archive
from edged.evidence.clips import Clips
from edged.evidence.observation_log import ObservationLog
from edged.evidence.picture import draw_alarm
from edged.video.packet_ring import PacketRing

NICENESS = 5  # under load, alarms come before their pictures
KEPT_HEAP_BYTES = 12 << 20
BUSY_UPKEEP_S, IDLE_UPKEEP_S = 0.5, 5.0


def run(session: WorkerSession, setup: EvidenceSetup) -> None:
    os.nice(NICENESS)
    linux.keep_heap(KEPT_HEAP_BYTES)
    with contextlib.closing(_EvidenceWorker(session, setup)) as worker:
        session.ready()
        while True:
            match session.next_message(worker.upkeep_at - time.monotonic()):
                case StoreEvent() as request:
                    worker.take(request)
                case StoreObservations(batch_id, encoded):
                    session.send(ObservationsStored(worker.observations.add(batch_id, encoded)))
                case AttachPackets(camera, fallback=True):
                    worker.clips.attach_fallback(camera, PacketRing(session.take_descriptor()))
                case AttachPackets(camera):
                    worker.clips.attach(camera, PacketRing(session.take_descriptor()))
                case Configure(config):
                    worker.follow(config)
            if time.monotonic() >= worker.upkeep_at:
                worker.do_upkeep()


class _EvidenceWorker:
    def __init__(self, session: WorkerSession, setup: EvidenceSetup) -> None:
        self._session = session
        self._config = setup.config
        self._archive = Archive(Path(setup.state_dir), setup.config, session.context)
        self.observations = ObservationLog(
            Path(setup.state_dir), setup.config, session.context, setup.started
        )
        self.observations.dropped, self.observations.removed = (
            self._archive.dropped,
            self._archive.removed,
        )
        if setup.config.evidence.history:
            self.observations.prepare()
        self._worked = False
        self.clips = Clips(self._archive, setup.config, session.context)
        self.upkeep_at = time.monotonic() + BUSY_UPKEEP_S  # after the event that it was begun for
        session.heartbeat.statistics = self._archive.statistics

    def take(self, request: StoreEvent) -> None:
        event, config, jpeg = request.event, self._config, None
        camera = event.get("camera")
        if still := request.still:
            picture = self._session.take_picture(still.size)
            jpeg = draw_alarm(
                picture, still, event, config.cameras.get(still.camera), config.timezone
            )
            self._session.send(PictureDrawn(jpeg))  # before the disk can hold it up
        if config.evidence.history:
            self._archive.add(
                event, jpeg, request.moment if camera in config.clip_cameras else None
            )
        self._session.send(EventStored())
        self._worked = True
        self.upkeep_at = min(self.upkeep_at, time.monotonic() + BUSY_UPKEEP_S)

    def follow(self, config: Config) -> None:
        self.clips.follow(config)
        self.observations.follow(config)
        self._config = self._archive.config = config
        self.upkeep_at = 0.0

    def do_upkeep(self) -> None:
        busy = self._config.evidence.history and (
            self.clips.cut_due() | self._archive.prune() | self.observations.prune()
        )
        if dropped := self._archive.dropped:
            self._session.send(DropCounts(dict(dropped)))
            dropped.clear()
        if not self._worked:
            linux.trim_heap()  # of the last picture or clip
        self._worked = False
        self.upkeep_at = time.monotonic() + (BUSY_UPKEEP_S if busy else IDLE_UPKEEP_S)

    def close(self) -> None:
        self.clips.close()
        self._archive.close()
        self.observations.close()

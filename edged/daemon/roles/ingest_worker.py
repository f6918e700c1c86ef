"""The process of one camera's ingest: a slot is the credit to admit a frame."""

from __future__ import annotations

import contextlib
import math
import time
from pathlib import Path

from edged.config.decoder import SOFTWARE
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.ingest import (
    AttachPackets,
    DetachPackets,
    Dropped,
    IngestSetup,
    LendSlot,
    LinkChanged,
    SourceEnded,
)
from edged.errors import SourceError
from edged.graph.liaison import Liaison
from edged.graph.source import Busy, Capture, Decoding, Discarded, Link, Pause, Source, SourceItem
from edged.runtime.tickets import Stamp
from edged.stages.ingest import Ingest
from edged.video.packet_ring import PacketRing, RingWriter
from edged.video.pins import Pins

REASON = "certificate_changed"


class CertificateWatch:
    def __init__(self, liaison: Liaison, camera: str, state_dir: str | None) -> None:
        self.pins = Pins(Path(state_dir) if state_dir else None, liaison.kept, liaison.keep)
        self._liaison = liaison
        self._camera = camera
        self._refused = False

    def follow(self, link: Link) -> None:
        """One fault until it connects again, however many certificates are shown meanwhile."""
        camera = self._camera
        if link.distrusted and not self._refused:
            self._refused = True
            message = f"camera {camera}: {link.detail}"
            self._liaison.announce("fault", message, camera, reason=REASON)
        elif link.state == "online" and self._refused:
            self._refused = False
            message = f"camera {camera} shows an accepted certificate again"
            self._liaison.announce("recovered", message, camera, reason=REASON)


def run(session: WorkerSession, setup: IngestSetup) -> None:
    packets = RingWriter()
    certificates = CertificateWatch(session.liaison, setup.name, setup.state_dir)
    source = Ingest(
        setup.camera,
        live=setup.live,
        resume_at=setup.resume_at,
        tap=packets,
        pins=certificates.pins,
    )
    admission = _Admission(session, setup, source, packets)
    admission.catch_up()
    session.ready()
    try:
        with contextlib.closing(source.read()) as items:
            for item in items:
                admission.handle(item)
                if isinstance(item, Link):
                    certificates.follow(item)
    except SourceError as error:
        session.send(SourceEnded(str(error)))
    else:
        session.send(SourceEnded())


class _Admission:
    def __init__(
        self, session: WorkerSession, setup: IngestSetup, source: Source, packets: RingWriter
    ) -> None:
        self._session = session
        self._setup = setup
        self._source = source
        self._packets = packets
        self._ring = session.take_ring(setup.layout)
        self._slots: list[int] = []
        self._had_slot = False  # the first is on its way; waiting for it is no overload
        self._decoder_problem = ""
        session.liaison.show("decoder", SOFTWARE)

    def handle(self, item: SourceItem) -> None:
        match item:
            case Busy(seconds):
                self._session.heartbeat.beat(seconds)
            case Capture():
                self._admit(item)
            case Pause(seconds):
                until = time.monotonic() + seconds
                while (left := until - time.monotonic()) > 0:
                    self._listen(left)
            case Discarded(reason, was_frame):
                self._session.send(Dropped(reason, was_frame))
            case Link(state, detail):
                self._session.send(LinkChanged(state, detail))
            case Decoding(decoder, problem):
                self._report_decoder(decoder, problem)

    def _report_decoder(self, decoder: str, problem: str) -> None:
        """One fault for each fall, however many later attempts fail."""
        liaison, name = self._session.liaison, self._setup.name
        message = f"camera {name} is decoded in software: {problem}" if problem else None
        liaison.show("decoder", decoder)
        liaison.warn("decoder", message)
        if message and not self._decoder_problem:
            liaison.announce("fault", message, name, reason="decoder_failed")
        elif self._decoder_problem and not message:
            liaison.announce("recovered", f"camera {name} is decoded by {decoder} again", name)
        self._decoder_problem = problem

    def catch_up(self) -> None:
        while self._listen(0):
            pass

    def _admit(self, capture: Capture) -> None:
        self.catch_up()
        while not self._slots and not (self._setup.live and self._had_slot):
            self._listen(math.inf)
        if not self._slots:
            self._session.send(Dropped("no_slot", was_frame=True))
            return
        slot = self._slots.pop(0)  # in turn, so that all of the ring is in use from the start
        if capture.fill:
            capture.fill(self._ring.blank_picture(slot, capture.size))
        self._session.send(Stamp.of(capture, self._setup.name, slot))

    def _listen(self, seconds: float) -> bool:
        message = self._session.next_message(seconds)
        if isinstance(message, LendSlot):
            self._slots.append(message.slot)
            self._source.scene_active = message.scene_active
            self._had_slot = True
        elif isinstance(message, AttachPackets):
            self._packets.attach(PacketRing(self._session.take_descriptor()))
        elif isinstance(message, DetachPackets):
            self._packets.attach(None)
        return message is not None

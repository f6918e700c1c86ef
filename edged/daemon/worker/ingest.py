"""The role of one camera's ingest: a slot is the credit to admit a frame."""

from __future__ import annotations

import contextlib
import math
import time

from edged.config.decoder import SOFTWARE
from edged.daemon.messages.evidence import AttachPackets, DetachPackets
from edged.daemon.messages.ingest import Dropped, Ended, IngestRole, Lend, LinkChanged
from edged.daemon.worker.certificates import Certificates
from edged.daemon.worker.session import Session
from edged.errors import SourceError
from edged.graph.source import Busy, Capture, Decoding, Discarded, Link, Pause, Source, SourceItem
from edged.runtime.tickets import Stamp
from edged.stages.ingest import Ingest
from edged.video.packet_ring import PacketRing, RingWriter


def run_ingest(session: Session, role: IngestRole) -> None:
    packets = RingWriter()
    certificates = Certificates(session.liaison, role.name, role.state_dir)
    source = Ingest(
        role.camera, live=role.live, resume_at=role.resume_at, tap=packets, pins=certificates.pins
    )
    admission = _Admission(session, role, source, packets)
    admission.catch_up()
    session.ready()
    try:
        with contextlib.closing(source.read()) as items:
            for item in items:
                admission.handle(item)
                if isinstance(item, Link):
                    certificates.follow(item)
    except SourceError as error:
        session.send(Ended(str(error)))
    else:
        session.send(Ended())


class _Admission:
    def __init__(
        self, session: Session, role: IngestRole, source: Source, packets: RingWriter
    ) -> None:
        self._session = session
        self._role = role
        self._source = source
        self._packets = packets
        self._ring = session.take_ring(role.layout)
        self._slots: list[int] = []
        self._had_slot = False  # the first is on its way; waiting for it is no overload
        self._decoder_problem = ""
        session.liaison.show("decoder", SOFTWARE)

    def handle(self, item: SourceItem) -> None:
        match item:
            case Busy(seconds):
                self._session.heart.beat(seconds)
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
        liaison, name = self._session.liaison, self._role.name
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
        while not self._slots and not (self._role.live and self._had_slot):
            self._listen(math.inf)
        if not self._slots:
            self._session.send(Dropped("no_slot", was_frame=True))
            return
        slot = self._slots.pop(0)  # in turn, so that all of the ring is in use from the start
        if capture.fill:
            capture.fill(self._ring.blank_picture(slot, capture.size))
        self._session.send(Stamp.of(capture, self._role.name, slot))

    def _listen(self, seconds: float) -> bool:
        message = self._session.next_message(seconds)
        if isinstance(message, Lend):
            self._slots.append(message.slot)
            self._source.scene_active = message.scene_active
            self._had_slot = True
        elif isinstance(message, AttachPackets):
            self._packets.attach(PacketRing(self._session.take_descriptor()))
        elif isinstance(message, DetachPackets):
            self._packets.attach(None)
        return message is not None

"""The process of one camera's ingest: a slot is the credit to admit a frame."""

from __future__ import annotations

import contextlib
import math
import time
from pathlib import Path

from edged.config.camera import SOFTWARE
from edged.core.errors import SourceError
from edged.core.source import (
    Busy,
    Capture,
    DecoderChanged,
    Discarded,
    LinkState,
    Pause,
    Source,
    SourceItem,
)
from edged.core.stage import StageContext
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
from edged.runtime.messages import FrameRef
from edged.video.ingest import Ingest
from edged.video.packet_ring import PacketRing, RingWriter
from edged.video.pins import Pins

REASON = "certificate_changed"


class CertificateWatch:
    def __init__(self, context: StageContext, camera: str, state_dir: str | None) -> None:
        self.pins = Pins(Path(state_dir) if state_dir else None, context.kept, context.keep)
        self._context = context
        self._camera = camera
        self._refused = False

    def follow(self, link: LinkState) -> None:
        """One fault until it connects again, however many certificates are shown meanwhile."""
        camera = self._camera
        if link.distrusted and not self._refused:
            self._refused = True
            message = f"camera {camera}: {link.detail}"
            self._context.announce("fault", message, camera, reason=REASON)
        elif link.state == "online" and self._refused:
            self._refused = False
            message = f"camera {camera} shows an accepted certificate again"
            self._context.announce("recovered", message, camera, reason=REASON)


def run(session: WorkerSession, setup: IngestSetup) -> None:
    packets = RingWriter()
    certificates = CertificateWatch(session.context, setup.name, setup.state_dir)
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
                if isinstance(item, LinkState):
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
        session.context.show("decoder", SOFTWARE)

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
            case LinkState(state, detail):
                self._session.send(LinkChanged(state, detail))
            case DecoderChanged(decoder, problem):
                self._report_decoder(decoder, problem)

    def _report_decoder(self, decoder: str, problem: str) -> None:
        """One fault for each fall, however many later attempts fail."""
        context, name = self._session.context, self._setup.name
        message = f"camera {name} is decoded in software: {problem}" if problem else None
        context.show("decoder", decoder)
        context.warn("decoder", message)
        if message and not self._decoder_problem:
            context.announce("fault", message, name, reason="decoder_failed")
        elif self._decoder_problem and not message:
            again = f"camera {name} is decoded by {decoder} again"
            context.announce("recovered", again, name, reason="decoder_failed")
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
        self._session.send(FrameRef.of(capture, self._setup.name, slot))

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

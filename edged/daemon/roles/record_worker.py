"""The process of the reader of a camera's `clip_source`: packets into the ring, and no decoding."""

from __future__ import annotations

import math
import time

from edged.core.errors import SourceError
from edged.core.source import Busy, LinkState, Pause
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.ingest import LinkChanged, SourceEnded
from edged.daemon.roles.ingest_worker import CertificateWatch
from edged.daemon.roles.record import RecordSetup
from edged.video.ingest import read_packets
from edged.video.packet_ring import PacketRing, RingWriter


def run(session: WorkerSession, setup: RecordSetup) -> None:
    writer = RingWriter()
    writer.attach(PacketRing(session.take_descriptor()))
    certificates = CertificateWatch(session.context, setup.camera, setup.state_dir)
    session.ready()
    try:
        for item in read_packets(setup.stream, writer, pins=certificates.pins):
            match item:
                case Busy(seconds):
                    session.heartbeat.beat(seconds)
                case Pause(seconds):
                    until = time.monotonic() + seconds
                    while (left := until - time.monotonic()) > 0:
                        session.next_message(left)
                case LinkState(state, detail):
                    session.send(LinkChanged(state, detail))
                    certificates.follow(item)
    except SourceError as error:
        session.send(SourceEnded(str(error)))
    else:
        session.send(SourceEnded())
    while True:  # a file is over; a process that ended would be replaced, and play it again
        session.next_message(math.inf)

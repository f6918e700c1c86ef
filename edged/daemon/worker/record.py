"""The role of the reader of a camera's `clip_source`: packets into the ring, and no decoding."""

from __future__ import annotations

import math
import time

from edged.daemon.messages.evidence import RecordRole
from edged.daemon.messages.ingest import Ended, LinkChanged
from edged.daemon.worker.certificates import Certificates
from edged.daemon.worker.session import Session
from edged.errors import SourceError
from edged.graph.source import Busy, Link, Pause
from edged.stages.ingest import read_packets
from edged.video.packet_ring import PacketRing, RingWriter


def run_record(session: Session, role: RecordRole) -> None:
    writer = RingWriter()
    writer.attach(PacketRing(session.take_descriptor()))
    certificates = Certificates(session.liaison, role.camera, role.state_dir)
    session.ready()
    try:
        for item in read_packets(role.stream, writer, pins=certificates.pins):
            match item:
                case Busy(seconds):
                    session.heart.beat(seconds)
                case Pause(seconds):
                    until = time.monotonic() + seconds
                    while (left := until - time.monotonic()) > 0:
                        session.next_message(left)
                case Link(state, detail):
                    session.send(LinkChanged(state, detail))
                    certificates.follow(item)
    except SourceError as error:
        session.send(Ended(str(error)))
    else:
        session.send(Ended())
    while True:  # a file is over; a process that ended would be replaced, and play it again
        session.next_message(math.inf)

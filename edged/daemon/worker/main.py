"""A worker process from its first message to its exit code."""

from __future__ import annotations

import contextlib
import faulthandler
import logging
import os
import socket
import sys

import cv2
import setproctitle

from edged.daemon import logs
from edged.daemon.messages.common import GaveUp, Hello
from edged.daemon.messages.evidence import EvidenceRole, RecordRole
from edged.daemon.messages.ingest import IngestRole
from edged.daemon.messages.protocol import Begin, ToWorker
from edged.daemon.messages.publish import PublishRole
from edged.daemon.messages.stage import StageRole
from edged.daemon.messages.web import WebRole
from edged.daemon.worker.ingest import run_ingest
from edged.daemon.worker.publish import run_publish
from edged.daemon.worker.record import run_record
from edged.daemon.worker.session import Session, StopRequestedError
from edged.daemon.worker.stage import run_stage
from edged.daemon.worker.web import run_web
from edged.errors import EXIT_ERROR, EXIT_TRY_AGAIN, EdgedError, describe_error
from edged.transport.channel import Channel, ChannelClosedError

log = logging.getLogger(__name__)


def work(end: socket.socket) -> int:
    logs.start_logging()
    faulthandler.enable()
    cv2.setNumThreads(1)
    channel: Channel[ToWorker] = Channel(end, ToWorker)
    try:
        _play_role(channel)
    except (StopRequestedError, ChannelClosedError):
        pass
    except Exception as error:
        if isinstance(error, EdgedError):
            last_words = GaveUp(logs.scrub(str(error)), error.exit_code)
        elif isinstance(error, MemoryError):
            last_words = GaveUp("memory has run out", EXIT_TRY_AGAIN)
        else:
            log.exception("%s crashed", setproctitle.getproctitle())
            last_words = GaveUp(logs.scrub(describe_error(error)), EXIT_ERROR)
        with contextlib.suppress(ChannelClosedError):
            channel.send(last_words)
        return EXIT_ERROR
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    return 0


def _play_role(channel: Channel[ToWorker]) -> None:
    channel.send(Hello(os.getpid()))
    while not (received := channel.receive()):
        pass  # each call blocks, but a long message takes several
    begin, *unread = received
    assert isinstance(begin, Begin)
    setproctitle.setproctitle(f"edged: {begin.title}")
    logs.hide(begin.secrets)
    logs.zone = begin.timezone
    session = Session(channel, begin, unread)
    match begin.role:
        case StageRole():
            run_stage(session, begin.role)
        case IngestRole():
            run_ingest(session, begin.role)
        case RecordRole():
            run_record(session, begin.role)
        case EvidenceRole():
            from edged.daemon.worker.evidence import run_evidence  # no other needs its imports

            run_evidence(session, begin.role)
        case PublishRole():
            run_publish(session, begin.role)
        case WebRole():
            run_web(session, begin.role)

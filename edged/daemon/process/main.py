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

from edged.core.errors import EXIT_ERROR, EXIT_TRY_AGAIN, EdgedError, describe_error
from edged.daemon import logs
from edged.daemon.process.messages import Begin, GaveUp, Hello, ToAnyWorker
from edged.daemon.process.session import StopRequestedError, WorkerSession
from edged.daemon.roles import Role
from edged.runtime.channel import Channel, ChannelClosedError

log = logging.getLogger(__name__)


def work(role: Role, end: socket.socket) -> int:
    logs.start_logging()
    faulthandler.enable()
    cv2.setNumThreads(1)
    channel: Channel[object] = Channel(end, ToAnyWorker | role.load_handle().to_worker)
    try:
        _run_role(role, channel)
    except (StopRequestedError, ChannelClosedError):
        pass
    except Exception as error:
        if isinstance(error, EdgedError):
            gave_up = GaveUp(logs.scrub(str(error)), error.exit_code)
        elif isinstance(error, MemoryError):
            gave_up = GaveUp("memory has run out", EXIT_TRY_AGAIN)
        else:
            log.exception("%s crashed", setproctitle.getproctitle())
            gave_up = GaveUp(logs.scrub(describe_error(error)), EXIT_ERROR)
        with contextlib.suppress(ChannelClosedError):
            channel.send(gave_up)
        return EXIT_ERROR
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    return 0


def _run_role(role: Role, channel: Channel[object]) -> None:
    channel.send(Hello(os.getpid()))
    received: list[object] = []
    while len(received) < 2:
        received += channel.receive()
    begin, setup, *unread = received
    assert isinstance(begin, Begin)
    setproctitle.setproctitle(f"edged: {begin.title}")
    logs.hide(begin.secrets)
    logs.zone = begin.timezone
    role.load_entry_point()(WorkerSession(channel, begin, unread), setup)

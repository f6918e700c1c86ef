"""What any worker and the supervisor say to each other, whatever its role."""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import zmq
from msgspec import msgpack

from edged.config.schema import Config

BEAT_INTERVAL_S = 1.0
MAX_BEAT_BYTES = 1 << 16


class WorkerMessage(msgspec.Struct, array_like=True, tag=True):
    pass


class Begin(WorkerMessage):
    """The first message to a fresh process. The second is its role's setup."""

    title: str
    secrets: list[str]
    timezone: str | None
    heartbeat_address: str
    token: str
    frame_timeout: float
    self_test_interval: float
    replaces_another: bool
    replica_index: int
    last_fault: str
    kept: bytes | None


class Configure(WorkerMessage):
    config: Config


class Stop(WorkerMessage):
    pass


class Hello(WorkerMessage):
    pid: int


class Ready(WorkerMessage):
    pass


class GaveUp(WorkerMessage):
    """A worker's last words. `exit_code` is the daemon's, should this end it."""

    reason: str
    exit_code: int


class CommandRequest(WorkerMessage):
    """One of the daemon's commands. The `CommandReply` has the same number."""

    number: int
    command: str
    arguments: dict[str, Any] = {}


class CommandReply(WorkerMessage):
    number: int
    result: Any = None
    error: str = ""


class Keep(WorkerMessage):
    state: bytes


class Observed(WorkerMessage):
    encoded: bytes


class Announce(WorkerMessage):
    kind: str
    message: str
    camera: str | None
    fields: dict[str, Any]


class Show(WorkerMessage):
    name: str
    value: Any


class Warn(WorkerMessage):
    subject: str
    message: str | None


Notice = CommandRequest | Keep | Observed | Announce | Show | Warn
"""What a worker of any role may say at any time."""


ToAnyWorker = Begin | Configure | CommandReply | Stop
FromAnyWorker = Hello | Ready | GaveUp | Notice


# Heartbeats and statistics, from each worker's working loop to the supervisor, over zmq.


class Heartbeat(msgspec.Struct, array_like=True):
    token: str
    """Names one life of one worker, so that a dead process's last beat revives nobody."""
    sent_at: float
    within: float
    """The next beat is due in this many seconds."""
    statistics: dict[str, Any]


class HeartbeatSender:
    """A worker's end. It has no thread of its own: a stuck loop goes quiet."""

    def __init__(self, address: str, token: str, longest_work: float) -> None:
        self.statistics: Callable[[], dict[str, Any]] = dict
        self._token = token
        self.longest_work = longest_work
        self._due = 0.0
        self._socket = zmq.Context().socket(zmq.PUSH)
        self._socket.setsockopt(zmq.SNDHWM, 4)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.connect(address)

    def beat(self, longest_work: float | None = None) -> float:
        """Call before each piece of work. Returns how long the loop may sleep."""
        now = time.monotonic()
        if longest_work is not None and longest_work != self.longest_work:
            self.longest_work, self._due = longest_work, now
        if now >= self._due:
            self._due = now + BEAT_INTERVAL_S
            statistics = {"cpu_seconds": round(time.process_time(), 3), **self.statistics()}
            beat = Heartbeat(self._token, now, BEAT_INTERVAL_S + self.longest_work, statistics)
            with contextlib.suppress(zmq.Again):  # the supervisor is not reading
                self._socket.send(msgpack.encode(beat), zmq.NOBLOCK)
        return self._due - now


class HeartbeatListener:
    """The supervisor's end. The address is abstract, so nothing is left behind."""

    def __init__(self) -> None:
        self.address = f"ipc://@edged-{secrets.token_hex(8)}"
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PULL)
        self._socket.setsockopt(zmq.IPC_FILTER_UID, os.geteuid())
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_BEAT_BYTES)
        self._socket.setsockopt(zmq.RCVHWM, 16)
        self._socket.bind(self.address)

    def beats(self) -> Iterator[Heartbeat]:
        """What has come since the last call."""
        with contextlib.suppress(zmq.Again, msgspec.DecodeError):
            while True:
                yield msgpack.decode(self._socket.recv(zmq.NOBLOCK), type=Heartbeat)

    def close(self) -> None:
        self._socket.close(linger=0)

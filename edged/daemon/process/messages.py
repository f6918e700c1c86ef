"""What any worker and the supervisor say to each other, whatever its role."""

from __future__ import annotations

from typing import Any

import msgspec

from edged.config.schema import Config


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


Notice = CommandRequest | Keep | Announce | Show | Warn
"""What a worker of any role may say at any time."""


ToAnyWorker = Begin | Configure | CommandReply | Stop
FromAnyWorker = Hello | Ready | GaveUp | Notice

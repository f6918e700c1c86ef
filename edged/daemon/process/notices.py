"""What any worker may tell or ask the daemon, whatever its role."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.daemon import logs
from edged.daemon.control import Commands, carry_out
from edged.daemon.process.messages import (
    Announce,
    CommandReply,
    CommandRequest,
    Keep,
    Notice,
    Observed,
    Show,
    Warn,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DaemonCallbacks:
    """What the daemon does for its workers. A replay does none of it."""

    raise_event: Callable[..., None] = lambda *_, **__: None
    commands_for: Callable[[str], Commands] = lambda _: {}
    """By where the commands come from."""
    add_picture: Callable[[Event, bytes], None] = lambda *_: None
    """Hands an event's JPEG to the publisher."""
    state_dir: str | None = None
    observe: Callable[[bytes], None] = lambda _: None


class Notices:
    """Those of one worker."""

    def __init__(
        self,
        name: str,
        command_source: str,
        callbacks: DaemonCallbacks,
        send: Callable[[CommandReply], None],
    ) -> None:
        self.kept: bytes | None = None
        self.facts: dict[str, Any] = {}
        self.warnings: dict[str, str] = {}
        self._name = name
        self._command_source = command_source
        self._callbacks = callbacks
        self._send = send

    def take(self, notice: Notice) -> None:
        match notice:
            case Keep(state):
                self.kept = state
            case Observed(encoded):
                self._callbacks.observe(encoded)
            case Show(name, value):
                self.facts[name] = value
            case Warn(subject, None):
                self.warnings.pop(subject, None)
            case Warn(subject, str(message)):
                self.warnings[subject] = logs.scrub(message)
            case Announce(kind, message, camera, fields):
                log.warning("%s", message)
                fields = {"stage": self._name, **fields, "message": logs.scrub(message)}
                self._callbacks.raise_event(kind, camera, **fields)
            case CommandRequest(number, command, arguments):
                commands = self._callbacks.commands_for(self._command_source)
                try:
                    self._send(CommandReply(number, carry_out(commands, command, arguments)))
                except EdgedError as error:
                    self._send(CommandReply(number, error=str(error)))

    def withdraw(self) -> None:
        """The process has gone, and what it showed with it."""
        self.facts, self.warnings = {}, {}

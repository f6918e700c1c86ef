"""What a worker tells or asks the supervisor apart from its role's own work."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edged.daemon import logs
from edged.daemon.control import Commands, carry_out
from edged.daemon.messages.common import Announce, Answer, Ask, Keep, Notice, Show, Warn
from edged.errors import EdgedError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Front:
    """What the daemon does for its workers. A replay does none of it."""

    raise_event: Callable[..., None] = lambda *_, **__: None
    commands_for: Callable[[str], Commands] = lambda _: {}
    """By the name of the worker that asks."""
    state_dir: str | None = None


class Notices:
    """Those of one worker."""

    def __init__(self, name: str, front: Front, send: Callable[[Answer], None]) -> None:
        self.kept: bytes | None = None
        self.facts: dict[str, Any] = {}
        self.warnings: dict[str, str] = {}
        self._name = name
        self._front = front
        self._send = send

    def take(self, notice: Notice) -> None:
        match notice:
            case Keep(state):
                self.kept = state
            case Show(name, value):
                self.facts[name] = value
            case Warn(subject, None):
                self.warnings.pop(subject, None)
            case Warn(subject, str(message)):
                self.warnings[subject] = logs.scrub(message)
            case Announce(kind, message, camera, fields):
                log.warning("%s", message)
                fields = {"stage": self._name, **fields, "message": logs.scrub(message)}
                self._front.raise_event(kind, camera, **fields)
            case Ask(number, command, arguments):
                commands = self._front.commands_for(self._name)
                try:
                    self._send(Answer(number, carry_out(commands, command, arguments)))
                except EdgedError as error:
                    self._send(Answer(number, error=str(error)))

    def withdraw(self) -> None:
        """The process has gone, and what it showed with it."""
        self.facts, self.warnings = {}, {}

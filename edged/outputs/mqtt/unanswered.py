"""The messages of one connection that the broker has yet to acknowledge."""

import time

from edged.outputs.mqtt.failures import BrokerError
from edged.outputs.mqtt.standing import Message

PATIENCE = 10.0
"""Seconds. A broker may discard a message without a word, and keep the connection."""
MAX_OVERDUE = 200
"""paho holds each until the connection ends."""


class Unanswered:
    def __init__(self) -> None:
        self._awaited: dict[int, tuple[float, Message]] = {}
        self._overdue: dict[int, Message] = {}
        self._doubted_since: float | None = None

    def __len__(self) -> int:
        """Those that are overdue no longer count, or they would stop all others for good."""
        return len(self._awaited)

    def add(self, number: int, message: Message) -> None:
        self._awaited[number] = time.monotonic(), message

    def answer(self, number: int) -> Message | None:
        awaited = self._awaited.pop(number, None)
        message = awaited[1] if awaited else self._overdue.pop(number, None)
        if message is not None:
            self._doubted_since = None
        return message

    def newly_overdue(self) -> list[Message]:
        """Raises if what was sent after the first of them has got no answer either."""
        now, overdue = time.monotonic(), []
        for number, (sent_at, message) in list(self._awaited.items()):
            if now - sent_at < PATIENCE:
                break
            deaf = self._doubted_since is not None and sent_at >= self._doubted_since
            if deaf or len(self._overdue) >= MAX_OVERDUE:
                raise BrokerError("it does not acknowledge messages; check its rules and limits")
            del self._awaited[number]
            self._overdue[number] = message
            overdue.append(message)
        if overdue and self._doubted_since is None:
            self._doubted_since = now
        return overdue

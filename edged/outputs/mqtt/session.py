"""What every connection to the broker has to set up again: retained topics and subscriptions."""

import threading
from collections.abc import Callable
from typing import NamedTuple

CLEARED = b""
"""The payload that makes a broker forget a topic."""


class Retained:
    """What the broker should retain for this node, and which of it has yet to be sent.

    Holds one payload for each topic, so a long outage queues nothing. Safe between threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: dict[str, bytes] = {}
        self._unsent: dict[str, bytes] = {}
        self._to_clear: set[str] = set()

    def replace(self, wanted: dict[str, bytes]) -> bool:
        """Topics no longer named are cleared. Returns whether there is anything to send."""
        with self._lock:
            gone = self._wanted.keys() - wanted.keys()
            self._to_clear = (self._to_clear | gone) - wanted.keys()
            self._unsent.update(dict.fromkeys(gone, CLEARED))
            for topic, payload in wanted.items():
                if self._wanted.get(topic) != payload:
                    self._unsent[topic] = payload
            self._wanted = wanted
            return bool(self._unsent)

    def found(self, topic: str) -> None:
        """The broker retains this topic. One that is not wanted is left from an earlier config."""
        with self._lock:
            if topic not in self._wanted:
                self._to_clear.add(topic)
                self._unsent[topic] = CLEARED

    def cleared(self, topic: str) -> None:
        with self._lock:
            self._to_clear.discard(topic)

    def resend(self) -> None:
        """For a new connection, which sends the first wanted topic before anything else."""
        with self._lock:
            self._unsent = self._wanted | dict.fromkeys(self._to_clear, CLEARED)

    def repeat(self, topic: str) -> None:
        with self._lock:
            if topic in self._wanted or topic in self._to_clear:
                self._unsent[topic] = self._wanted.get(topic, CLEARED)

    @property
    def all_sent(self) -> bool:
        return not self._unsent

    def take(self) -> tuple[str, bytes] | None:
        with self._lock:
            topic = next(iter(self._unsent), None)
            return None if topic is None else (topic, self._unsent.pop(topic))


class Message(NamedTuple):
    topic: str
    payload: bytes
    event_id: str | None = None
    qos: int = 1
    retain: bool = False


class Subscription(NamedTuple):
    on_message: Callable[[Message], None]
    """Runs on the connection's thread, so it may neither block nor raise."""
    retain_as_published: bool = False
    """Otherwise, and always before MQTT 5, `retain` marks only what the broker had stored."""


class SessionState:
    """Any thread may add to it, and then wakes the connection."""

    def __init__(self) -> None:
        self.retained = Retained()
        self.subscriptions: dict[str, Subscription] = {}

    def on_stored(self, topic_filter: str, found: Callable[[str], None]) -> None:
        """Hear, on each connection, which of these topics the broker retains."""

        def on_message(message: Message) -> None:
            if message.retain:
                found(message.topic)

        self.subscriptions.setdefault(topic_filter, Subscription(on_message))

"""A short connection beside the node's own, driven by the thread that uses it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from edged.outputs.mqtt.account import Account
from edged.outputs.mqtt.connection import Connection
from edged.outputs.mqtt.failures import BrokerError
from edged.outputs.mqtt.standing import Message, Standing, Subscription

PATIENCE = 20.0
"""Seconds that the broker gets for each answer."""


class Visit:
    """Logged in on return. Every method but `close` may raise BrokerError."""

    def __init__(self, account: Account, purpose: str) -> None:
        self._session = Standing()
        self._refusal: str | None = None
        self._connection = Connection(account.as_guest(purpose), self._session, self._answered)
        try:
            self._connection.log_in(None, give_up=lambda: False)  # the keep-alive ends the wait
        except BrokerError:
            self._connection.close()
            raise

    def publish(self, *messages: Message) -> str | None:
        """Stops at the first that the broker refuses, and returns its reason."""
        self._refusal = None
        for message in messages:
            self._connection.send(message)
            self._insist(lambda: self._connection.idle)
            if self._refusal:
                break
        return self._refusal

    def subscribe(self, listeners: Mapping[str, Callable[[Message], None]]) -> bool:
        """Whether the broker granted all. Messages are heard during `wait`."""
        for topic_filter, on_message in listeners.items():
            self._session.subscriptions[topic_filter] = Subscription(on_message)
        granted = self._connection.subscribed
        self._insist(lambda: all(granted.get(name) is not None for name in listeners))
        return all(granted[name] for name in listeners)

    def wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            self._connection.step(None, left)
        return done()

    def close(self) -> None:
        self._connection.say_goodbye()
        self._connection.close()

    def _insist(self, done: Callable[[], bool]) -> None:
        if not self.wait(done, PATIENCE):
            raise BrokerError("it has stopped answering")

    def _answered(self, _message: Message, refusal: str | None) -> None:
        self._refusal = refusal

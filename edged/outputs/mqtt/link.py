"""Stay connected to the broker, for ever, from a thread that never touches the disk."""

from __future__ import annotations

import logging
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from edged.core.backoff import Backoff, doubling
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.connection import Connection
from edged.outputs.mqtt.session import Message, SessionState, Subscription
from edged.outputs.thread import WatchedThread

log = logging.getLogger(__name__)

FIRST_RETRY = 0.25
LONGEST_RETRY = 3.0
"""Seconds between attempts, which double from the first to this."""
STEADY_AFTER = 10.0
"""Seconds. A connection that ends sooner does not reset the backoff."""
SHORT_CONNECTIONS_TO_SUSPECT_A_TWIN = 4
SHORT_CONNECTIONS_TO_DELAY_EXTRAS = 2

PATIENCE = 20.0
"""Seconds that the broker gets for each answer."""


class BrokerLink:
    def __init__(
        self,
        account: Account,
        on_answer: Callable[[Message, str | None], None],
        on_change: Callable[[], None],
    ) -> None:
        """Both callbacks run on the link's thread; `on_change` follows a connection or its end."""
        self.address = account.settings.address
        self.problem = ""
        """Why there is no connection; empty while connected, and before the first failure."""
        self.last_problem = ""
        self.failures = 0
        self._account = account
        self._on_answer = on_answer
        self._on_change = on_change
        self.session = SessionState()
        self.extras = SessionState()
        """Discovery and commands. A strict broker hangs up on topics that it does not allow, so
        after a few short connections the alarms get their turn first."""
        self.connection = Connection(account, self.session, self._answered)
        """Replaced when it ends, and what was queued on it is then forgotten."""
        self._logged: set[str] = set()
        self._refused_trees: set[str] = set()
        self._short_connections = 0
        self._stop_by: float | None = None
        self._retry_now = threading.Event()
        self._wakeup, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._thread = WatchedThread("MQTT", self._run)

    def start(self) -> None:
        self._thread.start()

    def check(self) -> None:
        self._thread.check()

    @property
    def state(self) -> str:
        if self.connection.accepted:
            return "connected"
        return "disconnected" if self.failures else "connecting"

    def wake(self) -> None:
        """Call after `connection.send`, and after a change to a session."""
        with suppress(OSError):  # it has plenty to wake it already, or has stopped
            self._waker.send(b"!")

    def announce_again(self) -> None:
        for session in (self.session, self.extras):
            session.retained.resend()
        self.wake()

    def retry_now(self) -> None:
        self._retry_now.set()

    def stop(self, deadline: float) -> None:
        """Send what is queued until this monotonic time, at most, and disconnect."""
        self._stop_by = deadline
        self.retry_now()
        self.wake()
        if self._thread.join(deadline):
            self._wakeup.close()
            self._waker.close()
        else:
            self.wake()  # to find that its time is up

    @property
    def _out_of_time(self) -> bool:
        return self._stop_by is not None and time.monotonic() >= self._stop_by

    def _run(self) -> None:
        backoff = Backoff(doubling(FIRST_RETRY, LONGEST_RETRY))
        while self._stop_by is None:
            began = time.monotonic()
            try:
                self._use(self.connection)
            except BrokerError as error:
                steady = self.connection.accepted and time.monotonic() - began > STEADY_AFTER
                if steady:
                    backoff.reset()
                self._fail(str(error), steady)
                self._retry_now.wait(backoff.next_wait())
                self._retry_now.clear()

    def _use(self, connection: Connection) -> None:
        if self._short_connections < SHORT_CONNECTIONS_TO_DELAY_EXTRAS:
            connection.adopt(self.extras)
        try:
            with self._thread.busy():
                connection.log_in(self._wakeup, lambda: self._out_of_time)
            if connection.accepted:
                self._announce()
                self._converse(connection)
        finally:
            connection.close()

    def _converse(self, connection: Connection) -> None:
        extras_at = time.monotonic() + STEADY_AFTER
        while not self._out_of_time:
            if time.monotonic() >= extras_at:
                connection.adopt(self.extras)
            if self._stop_by is not None and connection.idle:
                connection.say_goodbye()
                return
            with self._thread.busy():
                connection.step(self._wakeup)

    def _answered(self, message: Message, refusal: str | None) -> None:
        tree = message.topic.partition("/")[0]
        if refusal and message.retain and tree not in self._refused_trees:
            self._refused_trees.add(tree)
            log.warning(
                "the MQTT broker refuses %s (%s); check its access rules", message.topic, refusal
            )
        self._on_answer(message, refusal)

    def _announce(self) -> None:
        if self._short_connections < SHORT_CONNECTIONS_TO_SUSPECT_A_TWIN:
            log.info("connected to the MQTT broker at %s", self.address)
            if lacks := self.connection.abilities.lacks:
                log.warning("the MQTT broker lacks %s, so edged does without", lacks)
            self._logged.clear()
        self.problem = ""
        self._on_change()

    def _fail(self, reason: str, steady: bool) -> None:
        short = self.connection.accepted and not steady
        self._short_connections = self._short_connections + 1 if short else 0
        if self._short_connections >= SHORT_CONNECTIONS_TO_SUSPECT_A_TWIN:
            reason = (
                "it keeps closing the connection; "
                "check that no other machine has the same node name or mqtt.client_id, "
                "and that the broker allows the topics of mqtt.discovery and mqtt.commands"
            )
        self.problem = f"no connection to the MQTT broker at {self.address}: {reason}"
        self.last_problem = self.problem
        if reason not in self._logged:
            self._logged.add(reason)
            log.warning("%s. Alarms wait in the outbox.", self.problem)
        self.failures += 1
        self.connection = Connection(self._account, self.session, self._answered)
        self._on_change()


class ShortConnection:
    """A short connection beside the node's own, driven by the thread that uses it.

    Logged in on return. Every method but `close` may raise BrokerError.
    """

    def __init__(self, account: Account, purpose: str) -> None:
        self._session = SessionState()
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

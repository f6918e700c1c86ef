"""Get every event to the broker at least once: new ones at once, and the backlog behind them.

The caller of `deliver` hands events to the connection and the outbox. The courier's own thread
removes what the broker has acknowledged and feeds it the backlog. The link's thread only leaves
answers in a queue. None of them touches the disk.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from edged.graph.events import Event
from edged.outputs.background import Background
from edged.outputs.mqtt.account import Account
from edged.outputs.mqtt.connection import Connection
from edged.outputs.mqtt.link import Link
from edged.outputs.mqtt.standing import Message
from edged.outputs.outbox.outbox import PASS_DISK_AFTER, Outbox
from edged.outputs.payload import encode, is_late

log = logging.getLogger(__name__)

BACKLOG_WINDOW = 10
"""Unanswered events above which the backlog waits, leaving room for new alarms."""
BACKLOG_PAUSE = 0.02
"""Seconds between windows. A flood would overflow the broker's queue for a slow subscriber."""
SUBSCRIBER_GRACE = 2.0
"""Seconds that the backlog waits on a new connection, for subscribers to find the broker too."""
RETRY_REFUSED_AFTER = 30.0
RETRY_MISSED_AFTER = 1.0


class _Answer(NamedTuple):
    event_id: str
    refusal: str | None


class _Walk(msgspec.Struct):
    """One pass through the outbox, oldest first. A new connection or file needs a new one."""

    connection: Connection
    openings: int
    begins: float
    position: int = 0


class Courier:
    def __init__(
        self, account: Account, state_dir: Path, node: str, on_fault: Callable[[Event], None]
    ) -> None:
        self.delivered = 0
        self.refusal = ""
        """Why the broker is refusing events; empty if it is not."""
        self._work = threading.Event()
        self.link = Link(account, self._answered, self._work.set)
        limit = round(account.settings.outbox_mb * 1e6)
        self.outbox = Outbox(state_dir, limit, node, self._announce_fault)
        self._topics = account.topics
        self._on_fault = on_fault
        self._on_safer: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._answers: deque[_Answer] = deque()
        self._walk = _Walk(self.link.connection, openings=0, begins=0.0)
        self._next_window_at = 0.0
        self._retry_refused_at = math.inf
        self._hurrying = False
        self._stopping = False
        self._progress = threading.Event()
        self._thread = Background("outbox", self._run)

    def start(self, on_safer: Callable[[], None]) -> None:
        """`on_safer` is called, from any thread, when events may have been stored or delivered."""

        def on_progress() -> None:
            self._work.set()
            on_safer()

        self.link.start()
        self.outbox.start(on_progress)
        self._on_safer = on_safer
        self._thread.start()

    def check(self) -> None:
        self.link.check()
        self.outbox.check()
        self._thread.check()

    def caught_up(self) -> bool:
        return self.link.connection.accepted and (bool(self.refusal) or not len(self.outbox))

    def deliver(self, events: Sequence[Event]) -> None:
        """Send now, then store."""
        with self._lock:  # the broker may be so quick that its answer would come before `add`
            for event in events:
                self._send_now(event)
            self.outbox.add(events)
        self._work.set()

    def flush(self, deadline: float) -> None:
        """Wait, until this monotonic time at most, for all that can be delivered."""
        self._hurrying = True
        self._work.set()
        # An attempt that is under way may have begun before the broker came back.
        hopeless = self.link.failures + 2
        while time.monotonic() < deadline and self.link.failures < hopeless:
            self._progress.clear()
            if self.caught_up():
                return
            self.link.retry_now()
            self._progress.wait(deadline - time.monotonic())

    def stop(self, deadline: float) -> None:
        self._stopping = True
        self.link.stop(deadline)
        self._work.set()
        self._settle_answers()
        self.outbox.stop(max(deadline, time.monotonic() + 0.1))

    def _send_now(self, event: Event) -> None:
        connection = self.link.connection
        # During an outage it joins the backlog. The very first connection is worth waiting for.
        if connection.accepted or not self.link.failures:
            self._send(connection, event, late=is_late(event))

    def _send(self, connection: Connection, event: Event, *, late: bool) -> None:
        payload = encode({**event, "late": True} if late else event)
        connection.send(Message(self._topics.event(event["camera"]), payload, event["id"]))
        self.link.wake()

    def _announce_fault(self, fault: Event) -> None:
        self._send_now(fault)
        self._on_fault(fault)

    def _answered(self, message: Message, refusal: str | None) -> None:
        if message.event_id is not None:
            refusal = refusal and f"{message.topic}: {refusal}"
            self._answers.append(_Answer(message.event_id, refusal))
            self._work.set()

    def _run(self) -> None:
        while True:
            self._work.clear()
            if self._stopping:
                return
            with self._thread.busy():
                self._settle_answers()
                rest = self._feed_backlog()
            self._progress.set()
            self._on_safer()
            self._work.wait(None if rest == math.inf else rest)

    def _settle_answers(self) -> None:
        with self._lock:
            answers = [self._answers.popleft() for _ in range(len(self._answers))]
        taken = [event_id for event_id, refusal in answers if refusal is None]
        if taken:
            self.outbox.remove(taken)
        self.delivered += len(taken)
        for event_id, refusal in answers:
            self.link.connection.unsettled.discard(event_id)
            if refusal is not None:
                self._refused(refusal)
        if not len(self.outbox):
            self.refusal = ""
            self._retry_refused_at = math.inf

    def _refused(self, reason: str) -> None:
        self._retry_refused_at = min(self._retry_refused_at, time.monotonic() + RETRY_REFUSED_AFTER)
        if not self.refusal:
            self.refusal = f"the MQTT broker refuses events ({reason}); check its rules and limits"
            log.error("%s. They wait in the outbox.", self.refusal)

    def _feed_backlog(self) -> float:
        """Send the next window if it is due. Returns the seconds until another call may be."""
        connection, now = self.link.connection, time.monotonic()
        room = BACKLOG_WINDOW - len(connection.unsettled)
        if not connection.accepted or room <= 0:
            return math.inf
        walk = self._walk_for(connection, now)
        due = max(self._next_window_at, 0.0 if self._hurrying else walk.begins)
        if now < due:
            return due - now
        if (letters := self.outbox.after(walk.position, room)) is None:
            return PASS_DISK_AFTER  # or as soon as the disk has answered
        if letters:
            for letter in letters:
                self._send(connection, msgspec.json.decode(letter.event), late=True)
            walk.position = letters[-1].position
            self._next_window_at = now + BACKLOG_PAUSE
            return BACKLOG_PAUSE
        if len(self.outbox) and not connection.unsettled and self._retry_refused_at == math.inf:
            # Such as one that the last publisher had stored, and this one was given again.
            self._retry_refused_at = now + RETRY_MISSED_AFTER
        if now >= self._retry_refused_at or walk.openings != self.outbox.openings:
            self._retry_refused_at = math.inf
            walk.position = 0
            return 0.0
        return self._retry_refused_at - now

    def _walk_for(self, connection: Connection, now: float) -> _Walk:
        if self._walk.connection is not connection:
            self._walk = _Walk(connection, self.outbox.openings, begins=now + SUBSCRIBER_GRACE)
        elif self._walk.openings != self.outbox.openings:
            self._walk = _Walk(connection, self.outbox.openings, self._walk.begins)
        return self._walk

"""Get every event to the broker at least once: new ones at once, and the backlog behind them.

The caller of `deliver` hands events to the connection and the outbox. The sender's own thread
removes what the broker has acknowledged and feeds it the backlog. The link's thread only leaves
answers in a queue. None of them touches the disk.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from edged.config.outputs import NO_COMMANDS, Mqtt
from edged.config.schema import Config
from edged.core.events import Event, encode, is_late, make_event, moment_of
from edged.outputs.destination import Destination
from edged.outputs.home_assistant import Discovery
from edged.outputs.mqtt.account import Account
from edged.outputs.mqtt.commands import Commands
from edged.outputs.mqtt.connection import Connection
from edged.outputs.mqtt.link import BrokerLink
from edged.outputs.mqtt.pictures import BrokerPictures
from edged.outputs.mqtt.session import Message
from edged.outputs.mqtt.status import StatusPublisher
from edged.outputs.outbox import PASS_DISK_AFTER
from edged.outputs.pictures import PictureSender
from edged.outputs.sender import RETRY_REFUSED_AFTER, Sender, SenderContext

OVER_AFTER = 5.0
"""Seconds on one connection. A broker that comes and goes faster has one long outage."""

log = logging.getLogger(__name__)

BACKLOG_WINDOW = 10
"""Unanswered events above which the backlog waits, leaving room for new alarms."""
BACKLOG_PAUSE = 0.02
"""Seconds between windows. A flood would overflow the broker's queue for a slow subscriber."""
SUBSCRIBER_GRACE = 2.0
"""Seconds that the backlog waits on a new connection, for subscribers to find the broker too."""
RETRY_MISSED_AFTER = 1.0


class Outages:
    """A broker's outage as two events, so that the history shows when alarms could not leave."""

    def __init__(self, link: BrokerLink, node: str) -> None:
        self._link = link
        self._node = node
        self._failures = 0
        self._down_since: float | None = None
        self._up_since: float | None = None

    def resume(self, fault: Event) -> None:
        """Go on with the outage that an earlier publisher reported."""
        began = moment_of(fault)
        self._down_since = time.monotonic() - max(
            0, time.time() - began.timestamp() if began else 0
        )

    def review(self) -> Event | None:
        """Call every second or so."""
        link, now = self._link, time.monotonic()
        if link.failures != self._failures:
            self._failures, self._up_since = link.failures, None
            if self._down_since is None:
                self._down_since = now
                return self._event("fault", link.last_problem)
        elif self._down_since is not None and link.connection.accepted:
            self._up_since = self._up_since or now
            if now - self._up_since >= OVER_AFTER:
                seconds, self._down_since = round(self._up_since - self._down_since), None
                message = f"the MQTT broker at {link.address} is back after {seconds} s"
                return self._event("recovered", message, seconds=seconds)
        return None

    def _event(self, kind: str, message: str, **fields: int) -> Event:
        source = {"stage": "publish", "output": "mqtt", "reason": "broker_offline"}
        return make_event(kind, self._node, None, time.time(), **source, **fields, message=message)


class _Acknowledgement(NamedTuple):
    event_id: str
    refusal: str | None


class _BacklogPass(msgspec.Struct):
    """One pass through the outbox, oldest first. A new connection or file needs a new one."""

    connection: Connection
    openings: int
    begins: float
    position: int = 0


class MqttSender(Sender):
    """Also keeps the node's status on the broker, and takes commands from it."""

    ATTEMPTS_AT_STOP = 2  # one that is under way may have begun before the broker came back

    def __init__(self, destination: Destination[Mqtt], context: SenderContext) -> None:
        super().__init__(destination, context)
        settings, node = destination.settings, context.config.node
        account = Account.of(settings, node)
        self._topics = account.topics
        self._link = link = BrokerLink(account, self._answered, self._work.set)
        self._lock = threading.Lock()
        self._answers: deque[_Acknowledgement] = deque()
        self._walk = _BacklogPass(link.connection, openings=0, begins=0.0)
        self._next_window_at = 0.0
        self._retry_refused_at = math.inf
        self._hurrying = False
        pictures = BrokerPictures(account, link)
        self._pictures = PictureSender(pictures, lambda: self._caught_up() and pictures.ready())
        self._outages = Outages(link, node)
        self._presence = StatusPublisher(link, account.topics, settings)
        self._discovery = Discovery(link, settings, node)
        self._commands = Commands(account.topics, context.obey)
        if settings.takes_commands:
            self._commands.listen(link.extras)
        elif settings.commands is None:
            log.info("%s", NO_COMMANDS)
        self.configure(context.config)

    def start(self) -> None:
        self._link.start()
        super().start()

    def deliver(self, events: Sequence[Event]) -> None:
        """Send now, then store."""
        with self._lock:  # the broker may be so quick that its answer would come before the storing
            for event in events:
                self._send_now(event)
            super().deliver(events)

    def configure(self, config: Config) -> None:
        self._commands.follow(config.cameras)
        self._unannounced: Config | None = config

    def report(self, status: dict[str, Any]) -> Event | None:
        super().report(status)
        self._presence.update(status, len(self.outbox))
        if self._unannounced is not None:  # after the states, so that no entity starts unknown
            self._discovery.follow(self._unannounced)
            self._unannounced = None
        return self._outages.review()

    def resume_outage(self, fault: Event) -> None:
        self._outages.resume(fault)

    def statistics(self) -> dict[str, Any]:
        statistics = {"broker": self._link.state, **super().statistics()}
        if self._commands.ignored:
            statistics["dropped"]["commands"] = self._commands.ignored
        return statistics

    def check(self) -> None:
        self._link.check()
        super().check()
        self._commands.check()
        self._presence.check_supervisor()

    def stop(self, deadline: float) -> None:
        self._presence.leave()
        self._stopping = True
        self._link.stop(deadline)
        self._settle_answers()
        super().stop(deadline)

    def _hurry(self) -> None:
        self._commands.stop()
        self._hurrying = True

    def _reachable(self) -> bool:
        return self._link.connection.accepted

    def _failures(self) -> int:
        return self._link.failures

    def _holdups(self) -> list[str]:
        return [self._link.problem, self._refusal]

    def _send_now(self, event: Event) -> None:
        connection = self._link.connection
        # During an outage it joins the backlog. The very first connection is worth waiting for.
        if connection.accepted or not self._link.failures:
            self._send(connection, event, late=is_late(event))

    def _send(self, connection: Connection, event: Event, *, late: bool) -> None:
        payload = encode({**event, "late": True} if late else event)
        connection.send(Message(self._topics.event(event["camera"]), payload, event["id"]))
        self._link.wake()

    def _on_fault(self, fault: Event) -> None:
        self._send_now(fault)
        super()._on_fault(fault)

    def _answered(self, message: Message, refusal: str | None) -> None:
        if message.event_id is not None:
            refusal = refusal and f"{message.topic}: {refusal}"
            self._answers.append(_Acknowledgement(message.event_id, refusal))
            self._work.set()

    def _step(self) -> float:
        if self._hurrying:
            self._link.retry_now()
        with self._thread.busy():
            self._settle_answers()
            return self._feed_backlog()

    def _settle_answers(self) -> None:
        with self._lock:
            answers = [self._answers.popleft() for _ in range(len(self._answers))]
        for refusal in filter(None, (answer.refusal for answer in answers)):
            retry_at = time.monotonic() + RETRY_REFUSED_AFTER
            self._retry_refused_at = min(self._retry_refused_at, retry_at)
            self._refused(f"the MQTT broker refuses events ({refusal}); check its rules and limits")
        self._taken([event_id for event_id, refusal in answers if refusal is None])
        self._link.connection.unsettled.difference_update(answer.event_id for answer in answers)
        if not len(self.outbox):
            self._retry_refused_at = math.inf

    def _feed_backlog(self) -> float:
        """Send the next window if it is due. Returns the seconds until another call may be."""
        connection, now = self._link.connection, time.monotonic()
        room = BACKLOG_WINDOW - len(connection.unsettled)
        if not connection.accepted or room <= 0:
            return math.inf
        walk = self._walk_for(connection, now)
        due = max(self._next_window_at, 0.0 if self._hurrying else walk.begins)
        if now < due:
            return due - now
        if (records := self.outbox.after(walk.position, room)) is None:
            return PASS_DISK_AFTER  # or as soon as the disk has answered
        if records:
            for record in records:
                self._send(connection, msgspec.json.decode(record.event), late=True)
            walk.position = records[-1].position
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

    def _walk_for(self, connection: Connection, now: float) -> _BacklogPass:
        if self._walk.connection is not connection:
            self._walk = _BacklogPass(
                connection, self.outbox.openings, begins=now + SUBSCRIBER_GRACE
            )
        elif self._walk.openings != self.outbox.openings:
            self._walk = _BacklogPass(connection, self.outbox.openings, self._walk.begins)
        return self._walk

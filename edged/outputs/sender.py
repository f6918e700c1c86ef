"""Gets every event to one destination at least once, from an outbox and a thread of its own."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edged.config.schema import Config
from edged.core.backoff import Backoff, doubling
from edged.core.events import Event, is_late
from edged.core.units import MB
from edged.outputs.destination import ArmRequest, DeliveryError, Destination, EventPicture
from edged.outputs.outbox import PASS_DISK_AFTER, Outbox
from edged.outputs.outbox_file import OutboxRecord
from edged.outputs.pictures import PictureSender, PictureStore
from edged.outputs.thread import WatchedThread

log = logging.getLogger(__name__)

FIRST_RETRY = 0.25
LONGEST_RETRY = 10.0
"""Seconds between attempts, which double from the first to this."""
RETRY_REFUSED_AFTER = 30.0


class SenderContext(NamedTuple):
    """The callbacks are called from any thread."""

    config: Config
    state_dir: Path
    on_fault: Callable[[Event], None]
    """Gets the outbox's troubles, which the outbox already holds."""
    on_progress: Callable[[], None]
    """Events may have been stored or delivered."""
    obey: Callable[[ArmRequest], None]
    stored_picture: Callable[[str], bytes | None]
    """An event's, from the history. It may wait for the disk."""


class Sender(ABC):
    """Only `flush` and `stop` wait, and no longer than the monotonic time that they are given."""

    ATTEMPTS_AT_STOP = 1
    _pictures: PictureStore

    def __init__(self, destination: Destination[Any], context: SenderContext) -> None:
        limit, node = round(destination.settings.outbox_mb * MB), context.config.node
        self.outbox = Outbox(context.state_dir, destination.name, limit, node, self._on_fault)
        self._destination = destination
        self._context = context
        self._delivered = 0
        self._refusal = ""
        """Why some events have been stepped over; empty if none is left."""
        self._stopping = False
        self._work = threading.Event()
        self._progress = threading.Event()
        self._thread = WatchedThread(destination.name, self._run)

    def start(self) -> None:
        self.outbox.start(self._disk_answered)
        self._thread.start()

    def deliver(self, events: Sequence[Event]) -> None:
        self.outbox.add(events)
        self._work.set()

    def add_picture(self, picture: EventPicture) -> None:
        if self._destination.settings.pictures:
            self._pictures.add(picture)

    def configure(self, config: Config) -> None:  # noqa: B027
        """After a reload."""

    def report(self, status: dict[str, Any]) -> Event | None:
        """Call every second or so. Returns the beginning or the end of an outage, if any."""
        self.outbox.notice_stall()
        return None

    def resume_outage(self, fault: Event) -> None:  # noqa: B027
        """Go on with the outage that `report` began in an earlier process."""

    def problems(self) -> list[str]:
        return list(filter(None, [*self._holdups(), self.outbox.problem, self._pictures.problem]))

    def statistics(self) -> dict[str, Any]:
        pictures = {"pictures": self._pictures.dropped} if self._pictures.dropped else {}
        return {
            "backlog": len(self.outbox),
            "delivered": self._delivered,
            "pictures": self._pictures.sent,
            "dropped": {**self.outbox.dropped, **pictures},
        }

    def check(self) -> None:
        """Raises if a thread has died or hung."""
        for part in (self.outbox, self._thread, self._pictures):
            part.check()

    def flush(self, deadline: float) -> None:
        """Wait for all that can be delivered."""
        hopeless = self._failures() + self.ATTEMPTS_AT_STOP
        self._hurry()
        self._work.set()
        while (left := deadline - time.monotonic()) > 0:
            self._progress.clear()
            if self._caught_up() or self._failures() >= hopeless:
                break
            self._progress.wait(left)
        self._pictures.stop(deadline)

    def stop(self, deadline: float) -> None:
        self._stopping = True
        self._work.set()
        self.outbox.stop(max(deadline, time.monotonic() + 0.1))

    @abstractmethod
    def _step(self) -> float:
        """Send what is due. Returns the seconds until more may be, unless something happens."""

    @abstractmethod
    def _hurry(self) -> None:
        """Cut short any pause: the process is about to end."""

    @abstractmethod
    def _reachable(self) -> bool: ...

    @abstractmethod
    def _failures(self) -> int:
        """Grows with each attempt to reach the destination that fails."""

    @abstractmethod
    def _holdups(self) -> list[str]:
        """Why events wait. Some may be empty."""

    def _caught_up(self) -> bool:
        return self._reachable() and (bool(self._refusal) or not len(self.outbox))

    def _taken(self, event_ids: Collection[str]) -> None:
        if event_ids:
            self.outbox.remove(event_ids)
        self._delivered += len(event_ids)
        if not len(self.outbox):
            self._refusal = ""

    def _refused(self, refusal: str) -> None:
        if not self._refusal:
            self._refusal = refusal
            log.error("%s. They wait in the outbox.", refusal)

    def _on_fault(self, fault: Event) -> None:
        self._context.on_fault(fault)

    def _disk_answered(self) -> None:
        self._work.set()
        self._context.on_progress()

    def _run(self) -> None:
        while True:
            self._work.clear()
            if self._stopping:
                break
            rest = self._step()
            self._progress.set()
            self._context.on_progress()
            self._work.wait(None if rest == math.inf else rest)
        self._destination.close()


class SerialSender(Sender):
    """Calls the destination's `send` with one event at a time, in order."""

    def __init__(self, destination: Destination[Any], context: SenderContext) -> None:
        super().__init__(destination, context)
        name, settings = destination.name, destination.settings
        # On a connection of their own, so that no alarm waits for a picture.
        apart = type(destination)(name, settings) if settings.pictures else destination
        self._pictures = PictureSender(apart, self._caught_up)
        self._problem = ""
        """Why nothing gets through; empty if that is not so."""
        self._openings = 0
        self._position = 0
        """All that is still in the outbox up to here has been refused."""
        self._refused_position = 0
        self._retry_refused_at = 0.0
        self._retry_at = 0.0
        self._backoff = Backoff(doubling(FIRST_RETRY, LONGEST_RETRY))

    def _hurry(self) -> None:
        self._retry_at = 0.0

    def _reachable(self) -> bool:
        return not self._problem

    def _failures(self) -> int:
        return self._backoff.failures

    def _holdups(self) -> list[str]:
        waiting = len(self.outbox)
        return [f"{why} ({waiting} waiting)" for why in (self._problem, self._refusal) if why]

    def _step(self) -> float:
        with self._thread.busy():
            records = self._next()
        if records is None:
            return PASS_DISK_AFTER  # or as soon as the disk has answered
        if records:
            self._send(records[0])  # however slow, no reason to restart the others' publisher
            return 0.0
        self._destination.close()
        retry_at = max(self._retry_at, 0.0 if self._problem else self._retry_refused_at)
        return max(retry_at - time.monotonic(), FIRST_RETRY) if len(self.outbox) else math.inf

    def _next(self) -> list[OutboxRecord] | None:
        """The oldest that has not been offered; failing that, the refused ones take turns."""
        now = time.monotonic()
        if self._openings != self.outbox.openings:
            self._openings, self._position = self.outbox.openings, 0
        if now < self._retry_at:
            return []
        refused = (self._refused_position, 0) if now >= self._retry_refused_at else ()
        for position in (self._position, *refused):
            if (records := self.outbox.after(position, 1)) != []:
                return records
        return []

    def _send(self, record: OutboxRecord) -> None:
        event = msgspec.json.decode(record.event)
        try:
            self._destination.send({**event, "late": True} if is_late(event) else event)
        except DeliveryError as error:
            if not error.refused:
                self._fail(error)
                return
            self._step_over(record, error)
        else:
            self._taken([record.id])
        self._position = max(self._position, record.position)
        self._backoff.reset()
        if self._problem:
            log.info("%s answers again", self._destination.title)
            self._problem = ""

    def _step_over(self, record: OutboxRecord, error: DeliveryError) -> None:
        if record.position <= self._position or not self._refusal:
            self._retry_refused_at = time.monotonic() + RETRY_REFUSED_AFTER
        if record.position <= self._position:
            self._refused_position = record.position
        self._refused(f"{self._destination.title} refuses events: {error}")

    def _fail(self, error: DeliveryError) -> None:
        problem = f"events do not reach {self._destination.title}: {error}"
        if problem != self._problem:
            log.warning("%s. They wait in the outbox.", problem)
        self._problem = problem
        self._retry_at = time.monotonic() + max(self._backoff.next_wait(), error.retry_after)

"""Sends a destination's waiting events as messages: singly, or a backlog as one summary."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec

from edged.config.outputs import Notify
from edged.config.schema import Config
from edged.core.backoff import Backoff
from edged.core.events import Event, is_alarm, make_event, moment_of
from edged.outputs.destination import DeliveryError, Destination, EventPicture
from edged.outputs.notify.apprise_child import SendRequest
from edged.outputs.notify.apprise_process import AppriseProcess
from edged.outputs.notify.last_sent import LastSent
from edged.outputs.notify.message import main_event, single, summary
from edged.outputs.notify.selection import FLAP_GRACE, Selection, over_before_told
from edged.outputs.outbox import PASS_DISK_AFTER, READ_AHEAD
from edged.outputs.pictures import MAX_WAITING, PictureStore
from edged.outputs.sender import Sender, SenderContext

log = logging.getLogger(__name__)

PICTURE_WAIT = 4.0
BACKLOG_AGE = 20.0
"""Seconds overdue. Messages as old as this go as a summary, as do more than `MAX_SINGLY`."""
MAX_SINGLY = 3
MAX_IN_SUMMARY = 5000
LINGER = 16.0
"""Seconds for which Apprise stays loaded after a message, since one often follows another."""
RETRY_WAITS = [2, 4, 8, *[10] * 30, *[60] * 30, 300]  # a mail server may lock a hasty account
OUTAGE_AFTER = 60.0
HOLD_KEY = "not_before"
"""In the outbox's copy of an event: the Unix time until which its message is held back."""


class NotifySender(Sender):
    def __init__(self, destination: Destination[Notify], context: SenderContext) -> None:
        super().__init__(destination, context)
        self._config = context.config
        self._selection = Selection(destination.name, destination.settings, context.config)
        self._apprise = AppriseProcess()
        self._pictures = PictureStore()
        self._pictured: deque[str] = deque(maxlen=MAX_WAITING)
        """The latest events that were selected. Pictures of others are not kept."""
        self._waiting: dict[str, Event] = {}
        self._position = self._openings = 0
        self._checked_url = ""
        self._problem = self._missed = ""
        self._backoff = Backoff(RETRY_WAITS)
        self._retry_at = self._used_at = 0.0
        self._failing_since: float | None = None
        self._outage_told = False
        self._idle = self._hurrying = False
        self._last_sent = LastSent(context.state_dir, destination.name)
        self._passed_over = 0

    def deliver(self, events: Sequence[Event]) -> None:
        selected = []
        for event in events:
            if (wait := self._selection.wait_for(event, time.monotonic())) is not None:
                selected.append({**event, HOLD_KEY: time.time() + wait})
                self._pictured.append(event["id"])
        self._passed_over += len(events) - len(selected)
        if selected:
            self._idle, self._retry_at = (
                False,
                min(self._retry_at, time.monotonic() + RETRY_WAITS[0]),
            )
            super().deliver(selected)

    def add_picture(self, picture: EventPicture) -> None:
        if picture.event_id in self._pictured:
            super().add_picture(picture)
            self._work.set()

    def configure(self, config: Config) -> None:
        settings = config.notify[self._destination.name.partition(".")[2]]
        if settings.url != self._destination.settings.url:
            self._retry_at = 0.0
        self._config, self._destination.settings = config, settings
        self._selection.configure(settings, config)
        self._work.set()

    def report(self, status: dict[str, Any]) -> Event | None:
        super().report(status)
        since, title = self._failing_since, self._destination.title
        if (
            since is not None and time.monotonic() - since >= OUTAGE_AFTER
        ) and not self._outage_told:
            kind, message = "fault", self._problem
        elif since is None and self._outage_told and not self._waiting:
            kind, message = "recovered", f"messages reach {title} again"
        else:
            return None
        self._outage_told = not self._outage_told
        source = {"stage": "publish", "output": self._destination.name, "reason": "notify_offline"}
        return make_event(kind, self._config.node, None, time.time(), **source, message=message)

    def resume_outage(self, fault: Event) -> None:
        self._outage_told, self._failing_since = True, time.monotonic()

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | {"passed_over": self._passed_over, "problem": self._problem}

    def _hurry(self) -> None:
        self._hurrying, self._retry_at = True, 0.0

    def _reachable(self) -> bool:
        return not self._problem

    def _failures(self) -> int:
        return self._backoff.failures

    def _holdups(self) -> list[str]:
        return [self._problem and f"{self._problem} ({len(self.outbox)} waiting)", self._missed]

    def _caught_up(self) -> bool:
        return self._idle or not len(self.outbox)

    def _run(self) -> None:
        super()._run()
        self._apprise.close()

    def _step(self) -> float:
        with self._thread.busy():
            if not self._read_outbox():
                return PASS_DISK_AFTER  # or as soon as the disk has answered
            due = self._due()
        self._idle, now = not due, time.monotonic()
        if due and now >= self._retry_at:
            return self._send_next(due)
        if self._checked_url != self._destination.settings.url and not (due or self._hurrying):
            self._check_url()
        if now - self._used_at >= LINGER:
            self._apprise.close()
        return 0.5 if self._waiting or self._apprise.running else math.inf

    def _read_outbox(self) -> bool:
        if self._openings != self.outbox.openings:
            self._openings, self._position = self.outbox.openings, 0
        while len(self._waiting) < MAX_IN_SUMMARY:
            if not (records := self.outbox.after(self._position, READ_AHEAD)):
                return records is not None
            self._waiting |= {record.id: msgspec.json.decode(record.event) for record in records}
            self._position = records[-1].position
        return True

    def _due(self) -> list[Event]:
        """Off duty, a trouble waits for the schedule, in case it is still there then."""
        now = time.time()
        on_duty = self._selection.is_on_duty(now)

        def is_held(event: Event) -> bool:
            waits = 0.1 < event.get(HOLD_KEY, 0) - now <= FLAP_GRACE  # or the clock was set back
            return waits or not (on_duty or is_alarm(event))

        if over := over_before_told(
            filter(is_held, self._waiting.values()), self._waiting.values()
        ):
            self._passed_over += len(over)
            self.outbox.remove(over)
            self._forget(over)
        due = [event for event in self._waiting.values() if not is_held(event)]
        return sorted(due, key=lambda event: str(event["time"]))

    def _send_next(self, due: list[Event]) -> float:
        incident = due[0].get("incident")
        events = [each for each in due if incident and each.get("incident") == incident] or due[:1]
        overdue = time.time() - min(each.get(HOLD_KEY, math.inf) for each in due)
        is_backlog = (
            self._backoff.failures or overdue > BACKLOG_AGE or len(due) - len(events) >= MAX_SINGLY
        )
        if is_backlog and len(due) > 1:
            events, message = due, summary(due, self._config)
        else:
            message = single(events, self._config)
        picture, may_come = self._picture_of(main_event(events))
        if may_come:
            return 0.2
        try:
            result = self._apprise.ask(
                SendRequest(self._destination.settings.url, *message, picture)
            )
        except DeliveryError as error:
            self._fail(error)
            self._retry_at = time.monotonic() + self._backoff.next_wait()
        else:
            self._succeed([event["id"] for event in events])
            self._missed = result.missed and (
                f"some recipients of {self._destination.title} missed a message: {result.missed}"
            )
            if result.took_picture or result.picture_problem:
                self._note_picture(result.picture_problem)
        self._used_at = time.monotonic()
        return 0.0

    def _picture_of(self, event: Event) -> tuple[bytes | None, bool]:
        """And, if there is none, whether it is worth waiting for."""
        wanted = self._destination.settings.pictures and self._config.evidence.pictures
        if not wanted or "stream_time" not in event:
            return None, False
        if picture := self._pictures.find(event["id"]):
            return picture, False
        moment = moment_of(event)
        if moment and 0 <= time.time() - moment.timestamp() < PICTURE_WAIT and not self._hurrying:
            return None, True
        return self._context.stored_picture(event["id"]), False

    def _check_url(self) -> None:
        """Now, or a mistyped URL would show only at the first alarm."""
        self._checked_url = self._destination.settings.url
        try:
            self._apprise.ask(SendRequest(self._checked_url))
        except DeliveryError as error:
            self._fail(error)
        else:
            self._problem, self._failing_since = "", None

    def _succeed(self, event_ids: list[str]) -> None:
        if self._problem:
            log.info("%s answers again", self._destination.title)
        self._problem, self._failing_since = "", None
        self._last_sent.note(self._destination.settings.url)
        self._backoff.reset()
        self._taken(event_ids)
        self._forget(event_ids)

    def _note_picture(self, problem: str) -> None:
        pictures = self._pictures
        pictures.sent, pictures.failed = (
            pictures.sent + (not problem),
            pictures.failed + bool(problem),
        )
        advice = f"set {self._destination.name}.pictures to false if that is as it should be"
        pictures.problem = (
            problem and f"{self._destination.title} gets no pictures: {problem}; {advice}"
        )

    def _fail(self, error: DeliveryError) -> None:
        problem = f"messages do not reach {self._destination.title}: {error}"
        if problem != self._problem:
            log.warning("%s. They wait in the outbox.", problem)
        self._problem, self._failing_since = problem, self._failing_since or time.monotonic()
        self._checked_url = self._destination.settings.url

    def _forget(self, event_ids: list[str]) -> None:
        for event_id in event_ids:
            del self._waiting[event_id]
        self._pictures.forget(event_ids)

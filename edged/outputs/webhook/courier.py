"""Get every event to the webhook at least once, in order, one POST at a time."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from edged.config.webhook import Webhook
from edged.graph.events import Event
from edged.outputs.background import Background
from edged.outputs.outbox.file import Letter
from edged.outputs.outbox.outbox import PASS_DISK_AFTER, WEBHOOK, Outbox
from edged.outputs.payload import encode, is_late
from edged.outputs.webhook.endpoint import Endpoint, WebhookError

log = logging.getLogger(__name__)

FIRST_RETRY = 0.25
LONGEST_RETRY = 10.0
"""Seconds between attempts, which double from the first to this."""
RETRY_REFUSED_AFTER = 30.0


class WebhookCourier:
    def __init__(
        self, settings: Webhook, state_dir: Path, node: str, on_fault: Callable[[Event], None]
    ) -> None:
        self.delivered = 0
        self.problem = ""
        """Why nothing gets through; empty if that is not so."""
        self.refusal = ""
        """Why some events have been stepped over; empty if none is left."""
        self.outbox = Outbox(state_dir, round(settings.outbox_mb * 1e6), node, on_fault, WEBHOOK)
        self._name = f"the webhook at {settings.address}"
        self._endpoint = Endpoint(settings)
        self._on_safer: Callable[[], None] = lambda: None
        self._reading = False
        self._openings = 0
        self._position = 0
        """All that is still in the outbox up to here has been refused."""
        self._refused_position = 0
        self._retry_refused_at = 0.0
        self._retry_at = 0.0
        self._delay = FIRST_RETRY
        self._failures = 0
        self._stopping = False
        self._work = threading.Event()
        self._progress = threading.Event()
        self._thread = Background("webhook", self._run)

    def start(self, on_safer: Callable[[], None]) -> None:
        """`on_safer` is called, from any thread, when events may have been stored or delivered."""
        self._on_safer = on_safer
        self.outbox.start(self._disk_answered)
        self._thread.start()

    def check(self) -> None:
        self.outbox.check()
        self._thread.check()

    def caught_up(self) -> bool:
        return not self.problem and (bool(self.refusal) or not len(self.outbox))

    def deliver(self, events: Sequence[Event]) -> None:
        self.outbox.add(events)
        self._work.set()

    def flush(self, deadline: float) -> None:
        """Wait, until this monotonic time at most, for all that can be delivered."""
        hopeless = self._failures + 1
        self._retry_at = 0.0
        self._work.set()
        while time.monotonic() < deadline and self._failures < hopeless:
            self._progress.clear()
            if self.caught_up():
                return
            self._progress.wait(deadline - time.monotonic())

    def stop(self, deadline: float) -> None:
        self._stopping = True
        self._work.set()
        self.outbox.stop(max(deadline, time.monotonic() + 0.1))

    def _disk_answered(self) -> None:
        self._work.set()
        self._on_safer()

    def _run(self) -> None:
        while not self._stopping:
            self._work.clear()
            with self._thread.busy():
                letter = self._next_letter()
            if letter is not None:
                self._post(letter)  # however slow, no reason to restart the broker's publisher
            self._progress.set()
            if letter is None:
                if not self._reading:
                    self._endpoint.close()
                self._work.wait(self._rest())
        self._endpoint.close()

    def _rest(self) -> float | None:
        if self._reading:
            return PASS_DISK_AFTER  # or as soon as the disk has answered
        retry_at = max(self._retry_at, 0.0 if self.problem else self._retry_refused_at)
        return max(retry_at - time.monotonic(), FIRST_RETRY) if len(self.outbox) else None

    def _next_letter(self) -> Letter | None:
        """The oldest that has not been offered; failing that, the refused ones take turns."""
        now, self._reading = time.monotonic(), False
        if self._openings != self.outbox.openings:
            self._openings, self._position = self.outbox.openings, 0
        if now < self._retry_at:
            return None
        refused = (self._refused_position, 0) if now >= self._retry_refused_at else ()
        for position in (self._position, *refused):
            letters = self.outbox.after(position, 1)
            self._reading = letters is None
            if letters != []:
                return letters[0] if letters else None
        return None

    def _post(self, letter: Letter) -> None:
        event = msgspec.json.decode(letter.event)
        body = encode({**event, "late": True}) if is_late(event) else letter.event
        try:
            self._endpoint.post_event(letter.id, body)
        except WebhookError as error:
            if not error.of_content:
                self._failed(error)
                return
            self._refused(letter, error)
        else:
            self._taken(letter)
        self._position = max(self._position, letter.position)
        self._delay = FIRST_RETRY
        if self.problem:
            log.info("%s answers again", self._name)
            self.problem = ""

    def _taken(self, letter: Letter) -> None:
        self.outbox.remove([letter.id])
        if not len(self.outbox):
            self.refusal = ""
        self.delivered += 1
        self._on_safer()

    def _refused(self, letter: Letter, error: WebhookError) -> None:
        if letter.position <= self._position or not self.refusal:
            self._retry_refused_at = time.monotonic() + RETRY_REFUSED_AFTER
        if letter.position <= self._position:
            self._refused_position = letter.position
        if not self.refusal:
            self.refusal = f"{self._name} refuses events: {error}"
            log.error("%s. They wait in its outbox.", self.refusal)

    def _failed(self, error: WebhookError) -> None:
        problem = f"events do not reach {self._name}: {error}"
        if problem != self.problem:
            log.warning("%s. They wait in its outbox.", problem)
        self.problem = problem
        self._retry_at = time.monotonic() + max(self._delay, error.retry_after)
        self._delay = min(2 * self._delay, LONGEST_RETRY)
        self._failures += 1

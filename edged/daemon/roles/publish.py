"""The publisher's messages, and the supervisor's side, which keeps each event until it is safe."""

from __future__ import annotations

import contextlib
import signal
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from msgspec.structs import replace

from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.core.events import Event
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerHandle, WorkerServices, WorkerState
from edged.daemon.process.messages import Configure, WorkerMessage
from edged.daemon.unsent import UnsentEvents
from edged.outputs.destination import EventPicture, OnPeriod
from edged.outputs.pictures import PictureQueue

MAX_WAITING = 10_000
"""Events that no publisher has taken. Its outboxes bound those that it has."""
BATCH = 100


class PublishSetup(WorkerMessage):
    config: Config
    state_dir: str
    outages: dict[str, Event] = {}
    """By destination: the fault that began its latest outage, or the event that ended it."""
    periods: dict[str, OnPeriod] = {}


class PublishBatch(WorkerMessage):
    events: list[Event]
    status: dict[str, Any] | None
    picture: EventPicture | None
    periods: dict[str, OnPeriod] | None = None
    """By action, if any has changed."""


class BatchTaken(WorkerMessage):
    """The answer to a `PublishBatch`. Its events are on their way, and not yet safe."""


class Receipt(WorkerMessage):
    raised: list[Event]
    """By the publisher itself."""
    safe: list[str]
    """The ids of events that the publisher's death can no longer lose."""


class PublishHandle(WorkerHandle):
    role = "publish"
    to_worker = PublishSetup | PublishBatch
    from_worker = BatchTaken | Receipt

    def __init__(
        self,
        plan: Plan,
        state_dir: Path,
        unsent: UnsentEvents,
        services: WorkerServices,
        on_event: Callable[[Event], None],
    ) -> None:
        """`on_event` gets the events that the publisher raises itself."""
        super().__init__("publish", "publish", plan.policies["publish"], services)
        self.raised = 0
        self.dropped = 0
        self.pictures = PictureQueue()
        self._setup = PublishSetup(plan.config, str(state_dir))
        self._status: dict[str, Any] | None = None
        self._on_event = on_event
        self._unsent = unsent
        self._waiting = deque(unsent.events.values())
        self._handed_over: dict[str, Event] = {}
        self._in_flight = False
        self._new_periods: dict[str, OnPeriod] | None = None

    @property
    def unstored(self) -> int:
        return len(self._waiting) + len(self._handed_over)

    @property
    def caught_up(self) -> bool:
        return not self.unstored and not self.pictures and not self._in_flight

    @property
    def warnings(self) -> list[str]:
        lost = [f"{self.dropped} event(s) were lost while the publisher was down"]
        warnings = [*self.statistics.get("problems", ()), *(lost if self.dropped else ())]
        if error := self._unsent.error:
            warnings.append(f"events that are not yet stored would not survive a restart: {error}")
        return warnings

    def add(self, event: Event) -> None:
        self.raised += 1
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(event)
            self._unsent.add(event)
        else:
            self.dropped += 1

    def add_picture(self, event: Event, jpeg: bytes) -> None:
        """Of an event that has been added. It is handed over when no event is waiting."""
        self.pictures.add(EventPicture(event["camera"], event["id"], jpeg))

    def configure(self, config: Config) -> None:
        self._setup = replace(self._setup, config=config)
        self.send(Configure(config))

    def switch(self, periods: dict[str, OnPeriod]) -> None:
        if periods != self._setup.periods:
            self._setup.periods = self._new_periods = periods

    def report(self, status: dict[str, Any]) -> None:
        self._status = status

    def hand_over(self) -> None:
        if self.state is not WorkerState.RUNNING or self._in_flight:
            return
        if self._waiting or self._status or self.pictures or self._new_periods is not None:
            batch = [self._waiting.popleft() for _ in range(min(BATCH, len(self._waiting)))]
            self._handed_over.update((event["id"], event) for event in batch)
            picture = None if batch else self.pictures.take()
            self.send(PublishBatch(batch, self._status, picture, self._new_periods))
            self._in_flight, self._status, self._new_periods = True, None, None

    def kill_if_hung(self, now: float) -> None:
        super().kill_if_hung(now)
        # A thread inside a stalled disk outlives SIGKILL, and its process cannot be reaped until
        # the disk answers. It holds no slot, so the alarms need not wait for that.
        if (
            self.stalled(now) or self.state is WorkerState.KILLED
        ) and self._dead_but_for_a_thread():
            self.reaped(-signal.SIGKILL)

    def _dead_but_for_a_thread(self) -> bool:
        if self.pid is not None:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(self.pid)
                return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() > 1
        return False

    def _begin(self) -> None:
        self._send_begin(self._setup, secrets_of(self._setup.config))

    def _on_ready(self) -> None:
        self.hand_over()

    def _on_message(self, message: object) -> None:
        match message:
            case BatchTaken():
                self._in_flight = False
            case Receipt(raised, safe):
                for event in raised:
                    if event["reason"].endswith("_offline"):
                        self._setup.outages[event["output"]] = event
                    self._on_event(event)
                for event_id in safe:
                    self._handed_over.pop(event_id, None)
                self._unsent.remove(safe)

    def _on_reaped(self) -> None:
        self._waiting.extendleft(reversed(self._handed_over.values()))
        self._handed_over, self._in_flight = {}, False

"""Where events and finished frames go: to the publisher first, then to whoever else wants them."""

from __future__ import annotations

import logging
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edged.config.schema import Config
from edged.core.events import Event, make_event
from edged.daemon.actions import Actions
from edged.daemon.finished import FinishedFrame
from edged.daemon.incidents import IncidentLog
from edged.daemon.pipeline import Pipeline
from edged.daemon.plan import Plan
from edged.daemon.process.workers import Workers
from edged.daemon.roles import ROLES
from edged.daemon.roles.auxiliary import AuxiliaryHandle, Stills
from edged.daemon.roles.evidence import EvidenceHandle
from edged.daemon.roles.ingest import IngestHandle
from edged.daemon.roles.publish import PublishHandle
from edged.daemon.roles.record import ClipRecorders
from edged.daemon.roles.web import WebHandle
from edged.daemon.state_dir import RuntimeDir
from edged.daemon.unsent import UnsentEvents

LAST_PICTURES_S = LAST_EVENTS_S = 2.0
log = logging.getLogger(__name__)

RECENT_EVENTS = 50
AUXILIARY_STOP_S = 4.0
STORE_S = 3.0
PUBLISH_STOP_S = 4.0


class AuxiliaryWorkers:
    """The processes beside the graph, and what each of them is shown."""

    def __init__(self, plan: Plan, state_dir: Path, workers: Workers) -> None:
        handles = {
            name: role.load_handle()(plan, state_dir, workers.services)
            for name, role in ROLES.items()
            if role.auxiliary
        }
        self._all: list[AuxiliaryHandle] = list(handles.values())
        self._evidence: EvidenceHandle = handles["evidence"]
        self.web: WebHandle = handles["web"]
        self._launched: list[AuxiliaryHandle] = []
        self._recording = ClipRecorders(workers)
        self._workers = workers
        self._stills = Stills()

    @property
    def launched(self) -> list[AuxiliaryHandle]:
        return [*self._launched, *self._recording.launched]

    def hand_over(self) -> None:
        for handle in self._all:
            handle.hand_over()
            if handle not in self._launched and handle.wanted:
                self._launched.append(handle)
                self._workers.launch(handle)

    def wind_down(self, wait_until: Callable[[Callable[[], bool], float], object]) -> None:
        """No more frames will come. Give what is waiting a little time to be stored."""
        self._evidence.wind_down()
        wait_until(lambda: self._evidence.caught_up, LAST_PICTURES_S)
        self._evidence.drop_pictures()
        wait_until(lambda: self._evidence.caught_up, LAST_EVENTS_S)

    def on_event(self, event: Event) -> None:
        for handle in self._all:
            handle.on_event(event)

    def record(self, event: Event) -> None:
        self._evidence.on_event(event)

    def observe(self, encoded: bytes) -> None:
        self._evidence.observe(encoded)

    def on_frame(self, frame: FinishedFrame) -> None:
        self._stills.note(frame)
        self._recording.note_frame(frame.ref.camera)
        for handle in self._all:
            handle.on_frame(frame, self._stills)

    def follow(self, plan: Plan) -> None:
        self._stills.keep_only(plan.config.cameras)
        for handle in self._all:
            handle.follow(plan)

    def arrange_clips(self, config: Config, ingests: Mapping[str, IngestHandle]) -> None:
        self._recording.arrange(config, ingests)
        self._evidence.read_packets_from(self._recording.packets)


@dataclass(frozen=True)
class Observer:
    """The caller of the daemon. Frames wait while it is called."""

    on_frame: Callable[[FinishedFrame], None]
    on_event: Callable[[Event], None]


class EventRouter:
    def __init__(
        self,
        plan: Plan,
        state_dir: Path,
        runtime_dir: RuntimeDir,
        workers: Workers,
        observer: Observer,
        actions: Actions,
    ) -> None:
        unsent = self._unsent = UnsentEvents(runtime_dir)
        self.publisher = PublishHandle(plan, state_dir, unsent, workers.services, self.take_event)
        self.auxiliary = AuxiliaryWorkers(plan, state_dir, workers)
        self.recent: deque[Event] = deque(maxlen=RECENT_EVENTS)
        self.on_event: Callable[[Event], None] = lambda _: None
        self._config = plan.config
        self._incidents = IncidentLog(uuid.uuid4().hex)
        self._actions = actions
        self._observer = observer

    def raise_event(self, kind: str, camera: str | None, **fields: Any) -> None:
        self.take_event(make_event(kind, self._config.node, camera, time.time(), **fields))

    def note(self, kind: str, camera: str | None, **fields: Any) -> None:
        """An entry for the history alone, since receivers may take any event for an alarm."""
        self.auxiliary.record(make_event(kind, self._config.node, camera, time.time(), **fields))

    def take_event(self, event: Event) -> None:
        self._incidents.assign(event, self._config.incidents.quiet)
        self.publisher.add(event)
        self._actions.take(event, time.monotonic())
        self.publisher.switch(self._actions.periods)
        self.recent.append(event)
        self.auxiliary.on_event(event)
        self.on_event(event)
        self._observer.on_event(event)

    def take_frame(self, frame: FinishedFrame) -> None:
        self.publisher.hand_over()  # the alarm goes before its picture is copied
        self.auxiliary.on_frame(frame)
        self._observer.on_frame(frame)

    def hand_over(self) -> None:
        self.publisher.hand_over()
        self.auxiliary.hand_over()

    def review_actions(self, now: float) -> None:
        self._actions.review(now)
        self.publisher.switch(self._actions.periods)

    def follow(self, pipeline: Pipeline) -> None:
        """The pipeline has a new plan."""
        self._config = pipeline.plan.config
        self._actions.follow(self._config)
        self.publisher.configure(pipeline.plan.config)
        self.auxiliary.follow(pipeline.plan)
        self.auxiliary.arrange_clips(pipeline.plan.config, pipeline.ingests)

    def stop(self, pipeline: Pipeline) -> None:
        """Once the pipeline has stopped. The publisher is last, for the last pictures."""
        self.auxiliary.wind_down(pipeline.wait_until)
        pipeline.stop_all(self.auxiliary.launched, AUXILIARY_STOP_S)
        pipeline.wait_until(lambda: self.publisher.caught_up, STORE_S)
        pipeline.stop_all([self.publisher], PUBLISH_STOP_S)
        if unstored := self.publisher.unstored:
            kept = "They wait for the next start, unless the board restarts first"
            fate = "They are lost" if self._unsent.error else kept
            log.error("%d event(s) could be neither sent nor stored. %s", unstored, fate)

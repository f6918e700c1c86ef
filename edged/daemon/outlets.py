"""Where events and finished frames go: to the publisher first, then to whoever else wants them."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edged.daemon.crew import Crew
from edged.daemon.finished import Finished
from edged.daemon.handles.publish import PublishHandle
from edged.daemon.pipeline import Pipeline
from edged.daemon.plan import Plan
from edged.daemon.runtime_dir import RuntimeDir
from edged.daemon.sides import Sides
from edged.daemon.unsent import Unsent
from edged.graph.events import Event, make_event

log = logging.getLogger(__name__)

RECENT_EVENTS = 50
SIDES_STOP_S = 4.0
STORE_S = 3.0
PUBLISH_STOP_S = 4.0


@dataclass(frozen=True)
class Observer:
    """The caller of the daemon. Frames wait while it is called."""

    on_frame: Callable[[Finished], None]
    on_event: Callable[[Event], None]


class Outlets:
    def __init__(
        self, plan: Plan, state_dir: Path, runtime_dir: RuntimeDir, crew: Crew, observer: Observer
    ) -> None:
        unsent = self._unsent = Unsent(runtime_dir)
        self.publisher = PublishHandle(plan, state_dir, unsent, crew.services, self.take_event)
        self.sides = Sides(plan, state_dir, crew, self.publisher)
        self.recent: deque[Event] = deque(maxlen=RECENT_EVENTS)
        self._node = plan.config.node
        self._observer = observer

    def raise_event(self, kind: str, camera: str | None, **fields: Any) -> None:
        self.take_event(make_event(kind, self._node, camera, time.time(), **fields))

    def note(self, kind: str, camera: str | None, **fields: Any) -> None:
        """An entry for the history alone, since receivers may take any event for an alarm."""
        self.sides.record(make_event(kind, self._node, camera, time.time(), **fields))

    def take_event(self, event: Event) -> None:
        self.publisher.add(event)
        self.recent.append(event)
        self.sides.hear_event(event)
        self._observer.on_event(event)

    def take_frame(self, frame: Finished) -> None:
        self.publisher.hand_over()  # the alarm goes before its picture is copied
        self.sides.see(frame)
        self._observer.on_frame(frame)

    def hand_over(self) -> None:
        self.publisher.hand_over()
        self.sides.hand_over()

    def follow(self, pipeline: Pipeline) -> None:
        """The pipeline has a new plan."""
        self.publisher.configure(pipeline.plan.config)
        self.sides.follow(pipeline.plan)
        self.sides.arrange_clips(pipeline.plan.config, pipeline.ingests)

    def stop(self, pipeline: Pipeline) -> None:
        """Once the pipeline has stopped. The publisher is last, for the last pictures."""
        self.sides.wind_down(pipeline.wait_until)
        pipeline.stop_all(self.sides.launched, SIDES_STOP_S)
        pipeline.wait_until(lambda: self.publisher.caught_up, STORE_S)
        pipeline.stop_all([self.publisher], PUBLISH_STOP_S)
        if unstored := self.publisher.unstored:
            kept = "They wait for the next start, unless the board restarts first"
            fate = "They are lost" if self._unsent.error else kept
            log.error("%d event(s) could be neither sent nor stored. %s", unstored, fate)

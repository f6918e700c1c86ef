"""The processes beside the graph, and what each of them is shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from edged.config.schema import Config
from edged.daemon.crew import Crew
from edged.daemon.finished import Finished
from edged.daemon.handles.evidence import EvidenceHandle
from edged.daemon.handles.ingest import IngestHandle
from edged.daemon.handles.publish import PublishHandle
from edged.daemon.handles.side import SideHandle
from edged.daemon.handles.web import WebHandle
from edged.daemon.plan import Plan
from edged.daemon.recording import Recording
from edged.daemon.stills import Stills
from edged.graph.events import Event

LAST_PICTURES_S = LAST_EVENTS_S = 2.0


class Sides:
    def __init__(self, plan: Plan, state_dir: Path, crew: Crew, publisher: PublishHandle) -> None:
        self._evidence = EvidenceHandle(plan, state_dir, publisher.add_picture, crew.services)
        self.web = WebHandle(plan, state_dir, crew.services)
        self._all: list[SideHandle] = [self._evidence, self.web]
        self._launched: list[SideHandle] = []
        self._recording = Recording(crew)
        self._crew = crew
        self._stills = Stills()

    @property
    def launched(self) -> list[SideHandle]:
        return [*self._launched, *self._recording.launched]

    def hand_over(self) -> None:
        self._evidence.hand_over()
        for handle in self._all:
            if handle not in self._launched and handle.wanted:
                self._launched.append(handle)
                self._crew.launch(handle)

    def wind_down(self, wait_until: Callable[[Callable[[], bool], float], object]) -> None:
        """No more frames will come. Give what is waiting a little time to be stored."""
        self._evidence.wind_down()
        wait_until(lambda: self._evidence.caught_up, LAST_PICTURES_S)
        self._evidence.hurry()
        wait_until(lambda: self._evidence.caught_up, LAST_EVENTS_S)

    def hear_event(self, event: Event) -> None:
        for handle in self._all:
            handle.hear_event(event)

    def record(self, event: Event) -> None:
        self._evidence.hear_event(event)

    def see(self, frame: Finished) -> None:
        self._stills.note(frame)
        self._recording.note_frame(frame.stamp.camera)
        for handle in self._all:
            handle.see(frame, self._stills)

    def follow(self, plan: Plan) -> None:
        self._stills.keep_only(plan.config.cameras)
        for handle in self._all:
            handle.follow(plan)

    def arrange_clips(self, config: Config, ingests: Mapping[str, IngestHandle]) -> None:
        self._recording.arrange(config, ingests)
        self._evidence.read_packets_from(self._recording.packets)

"""Evidence: its messages, and the supervisor's side, which keeps each event until it is stored."""

from __future__ import annotations

import logging
import os
import time
import uuid
import weakref
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path

from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.core.events import Event, moment_of
from edged.daemon.finished import FinishedFrame
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerServices, WorkerState
from edged.daemon.process.messages import Configure, WorkerMessage
from edged.daemon.roles.auxiliary import AuxiliaryHandle, Stills, copy_pixels
from edged.daemon.roles.ingest import AttachPackets, PacketMemory
from edged.evidence import FOLDER
from edged.vision.tracks import Still

log = logging.getLogger(__name__)

MAX_EVENTS = 5000
MAX_COPIED_BYTES = 32 << 20
MAX_COPIES = 64
"""Frames that wait to be drawn. Whatever the others hold, a camera may have one."""
KEPT_SHARE = 0.5
"""Of that room, the most that pictures for alarms to come may take."""
FRAME_WAIT_S = 15.0
"""A sleeping decoder's alarm has no pixels, so it takes the next picture of the unchanged scene."""
MAX_DELAY_S = 30.0  # from a frame to its event; more means that the wall clock has jumped
TRIES_WITH_PICTURE, TRIES = 2, 4
MAX_OBSERVATION_BYTES = 8 << 20
OBSERVATIONS_AT_ONCE = 200
GATHER_S = 3.0
RETRY_DISK_S = 15.0


class EvidenceSetup(WorkerMessage):
    config: Config
    state_dir: str
    started: float
    """The Unix time at which the daemon did."""


class StoreEvent(WorkerMessage):
    """An event for evidence. With a `still` comes the descriptor of its pixels."""

    event: Event
    moment: float | None
    still: Still | None


class StoreObservations(WorkerMessage):
    id: str
    encoded: list[bytes]


class ObservationsStored(WorkerMessage):
    succeeded: bool


class PictureDrawn(WorkerMessage):
    jpeg: bytes


class DropCounts(WorkerMessage):
    """What was dropped since the last tally, by reason."""

    counts: dict[str, int]


class EventStored(WorkerMessage):
    pass


class _FrameCopy:
    """A frame's pixels, which go with the last event that needs them."""

    def __init__(self, frame: FinishedFrame, stills: Stills) -> None:
        self.still = stills.describe(frame)
        self.size = len(frame.pixels)
        self.descriptor = copy_pixels(frame)
        weakref.finalize(self, os.close, self.descriptor)


@dataclass(eq=False)
class _PendingEvent:
    event: Event
    moment: float | None
    """When the deciding frame arrived, on the monotonic clock, if a frame decided it."""
    copy: _FrameCopy | None = None
    tries: int = 0
    published: bool = False


class _ObservationQueue:
    """Gathers them, so that the flash is written seldom. A batch is sent until it is stored."""

    def __init__(self) -> None:
        self.batch: StoreObservations | None = None
        self.in_flight = False
        self.crashes = 0
        self.hurried = False
        self._waiting: deque[bytes] = deque()
        self._bytes = 0
        self._due_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting or self.batch)

    def add(self, encoded: bytes) -> bool:
        if self._bytes + len(encoded) > MAX_OBSERVATION_BYTES:
            return False
        if not self:
            self._due_at = time.monotonic() + GATHER_S
        self._waiting.append(encoded)
        self._bytes += len(encoded)
        return True

    def take_due(self) -> StoreObservations | None:
        if self.in_flight or not self or not (self.hurried or time.monotonic() >= self._due_at):
            return None
        if self.batch is None:
            encoded = [
                self._waiting.popleft()
                for _ in range(min(len(self._waiting), OBSERVATIONS_AT_ONCE))
            ]
            self._bytes -= sum(map(len, encoded))
            self.batch, self.crashes = StoreObservations(uuid.uuid4().hex, encoded), 0
        self.in_flight = True
        return self.batch

    def settle(self, *, stored: bool) -> None:
        self.in_flight = False
        if stored:
            self.batch = None
        else:
            self._due_at, self.hurried = time.monotonic() + RETRY_DISK_S, False


class EvidenceHandle(AuxiliaryHandle):
    role = "evidence"
    to_worker = EvidenceSetup | StoreEvent | StoreObservations | AttachPackets
    from_worker = PictureDrawn | EventStored | ObservationsStored | DropCounts

    def __init__(self, plan: Plan, state_dir: Path, services: WorkerServices) -> None:
        super().__init__("evidence", services)
        self._config = plan.config
        self._state_dir = state_dir
        self._packets: dict[str, PacketMemory] = {}
        self._awaiting_frame: dict[str, list[_PendingEvent]] = {}
        self._kept: dict[str, dict[float, _FrameCopy]] = {}
        self._ready: list[_PendingEvent] = []
        self._in_flight: _PendingEvent | None = None
        self._copies: weakref.WeakSet[_FrameCopy] = weakref.WeakSet()
        self._observations = _ObservationQueue()
        self._started = time.time()
        self._dropped: Counter[str] = Counter()
        self._has_history = os.path.exists(state_dir / FOLDER)  # noqa: PTH110  (it never raises)

    @property
    def wanted(self) -> bool:
        """A history that is already there has to be kept within its limits."""
        return bool(self._ready or self._observations) or (
            self._has_history and self._config.evidence.history
        )

    @property
    def caught_up(self) -> bool:
        observed = self._observations and self._observations.hurried
        return not (self._ready or self._in_flight or observed) or self.state is WorkerState.BROKEN

    def observe(self, encoded: bytes) -> None:
        if self._config.evidence.history and not self._observations.add(encoded):
            self._count("observation_queue_full")

    def on_event(self, event: Event) -> None:
        settings, moment = self._config.evidence, _moment(event)
        pictured = settings.pictures and moment is not None
        if len(self._ready) + sum(map(len, self._awaiting_frame.values())) >= MAX_EVENTS:
            self._count("event_queue_full")
        elif pictured:
            self._awaiting_frame.setdefault(event["camera"], []).append(
                _PendingEvent(event, moment)
            )
        elif settings.history:
            self._ready.append(_PendingEvent(event, moment))

    def on_frame(self, frame: FinishedFrame, stills: Stills) -> None:
        ref = frame.ref
        kept = self._kept.pop(ref.camera, {})
        self._give_pictures(frame, stills, kept)
        if frame.picture_times and self._config.evidence.pictures:
            wanted = {round(time, 3) for time in frame.picture_times}
            kept = self._kept[ref.camera] = {time: kept[time] for time in wanted & kept.keys()}
            new = ref.has_pixels and ref.time in frame.picture_times
            if new and not self._is_full(KEPT_SHARE) and (copy := self._copy(frame, stills)):
                kept[round(ref.time, 3)] = copy

    def _give_pictures(
        self, frame: FinishedFrame, stills: Stills, kept: dict[float, _FrameCopy]
    ) -> None:
        ref = frame.ref
        if not (ref.has_pixels and (waiting := self._awaiting_frame.pop(ref.camera, None))):
            return
        pending = [item for item in waiting if item.event["stream_time"] <= round(ref.time, 3)]
        if later := waiting[len(pending) :]:
            self._awaiting_frame[ref.camera] = later
        for item in pending:
            earlier = item.event.get("picture_time")
            item.copy = kept.get(earlier) if isinstance(earlier, float) else None
        if of_now := [item for item in pending if item.copy is None]:
            copy = self._copy(frame, stills)
            for item in of_now:
                item.copy = copy
            if copy is None:
                self._count("picture_queue_full", len(of_now))
        self._ready += pending

    def hand_over(self) -> None:
        if self._awaiting_frame:
            self._give_up_on_frames(time.monotonic() - FRAME_WAIT_S)
        if self._ready and self._in_flight is None and self.state is WorkerState.RUNNING:
            item = self._in_flight = self._ready.pop(0)
            copy = item.copy
            request = StoreEvent(item.event, item.moment, copy.still if copy else None)
            self.send(request, copy.descriptor if copy else None)
        elif self.state is WorkerState.RUNNING and (batch := self._observations.take_due()):
            self.send(batch)

    def wind_down(self) -> None:
        self._give_up_on_frames(float("inf"))
        self._observations.hurried = True

    def drop_pictures(self) -> None:
        """Time is running out, and the events matter more than their pictures."""
        if pictured := [item for item in self._ready if item.copy]:
            log.warning("%d event(s) get no picture: edged is stopping", len(pictured))
        for item in pictured:
            item.copy = None

    def stop(self) -> None:
        if self._ready and self._config.evidence.history:
            log.error("%d event(s) are missing from the history", len(self._ready))
        super().stop()

    def follow(self, plan: Plan) -> None:
        self._config = plan.config
        self._kept = {name: self._kept[name] for name in self._kept.keys() & plan.config.cameras}
        self.send(Configure(plan.config))

    def read_packets_from(self, packets: dict[str, PacketMemory]) -> None:
        for camera, memory in packets.items():
            if memory is not self._packets.get(camera):
                self._attach(memory)
        self._packets = packets

    def _attach(self, memory: PacketMemory) -> None:
        self.send(AttachPackets(memory.camera), memory.descriptor)
        if memory.fallback:
            self.send(AttachPackets(memory.camera, fallback=True), memory.fallback.descriptor)

    def _is_full(self, share: float = 1.0) -> bool:
        sizes = [copy.size for copy in self._copies]
        return len(sizes) >= share * MAX_COPIES or sum(sizes) >= share * MAX_COPIED_BYTES

    def _copy(self, frame: FinishedFrame, stills: Stills) -> _FrameCopy | None:
        camera = frame.ref.camera
        if self._is_full() and any(copy.still.camera == camera for copy in self._copies):
            return None
        try:
            self._copies.add(copy := _FrameCopy(frame, stills))
        except OSError:
            return None
        return copy

    def _give_up_on_frames(self, before: float) -> None:
        for camera, pending in list(self._awaiting_frame.items()):
            if (pending[0].moment or 0.0) < before:
                self._ready += self._awaiting_frame.pop(camera)
                self._count("picture_no_frame", len(pending))

    def _begin(self) -> None:
        self._send_begin(
            EvidenceSetup(self._config, str(self._state_dir), self._started),
            secrets_of(self._config),
        )
        for memory in self._packets.values():
            self._attach(memory)

    def _on_message(self, message: object) -> None:
        match message, self._in_flight:
            case PictureDrawn(jpeg), _PendingEvent(published=False) as item:
                self._services.callbacks.add_picture(item.event, jpeg)
                item.published = True
            case EventStored(), _:
                self._in_flight = None
            case ObservationsStored(succeeded), _:
                self._observations.settle(stored=succeeded)
            case DropCounts(counts), _:
                for reason, count in counts.items():
                    self._count(reason, count)

    def _on_reaped(self) -> None:
        """What it was working on may be what ended it, and must not hold up the rest for ever."""
        item, self._in_flight = self._in_flight, None
        if item:
            item.tries += 1
            if item.tries >= TRIES_WITH_PICTURE and item.copy:
                item.copy = None
                self._count("picture_crashed")
            if item.tries < TRIES:
                self._ready.insert(0, item)
            else:
                self._count("event_crashed")
        if (queue := self._observations).in_flight:
            queue.in_flight, queue.crashes = False, queue.crashes + 1
            if queue.batch and queue.crashes >= TRIES:
                self._count("observation_crashed", len(queue.batch.encoded))
                queue.batch = None
        self._show_counts()

    def _count(self, reason: str, count: int = 1) -> None:
        self._dropped += {reason: count}
        self._show_counts()

    def _show_counts(self) -> None:
        self.notices.facts["dropped"] = dict(self._dropped)
        if lost := sum(n for reason, n in self._dropped.items() if reason.startswith("event_")):
            self.notices.warnings["lost"] = f"{lost} event(s) are missing from the history"


def _moment(event: Event) -> float | None:
    if not (isinstance(event.get("stream_time"), float) and event.get("camera")):
        return None
    arrival = moment_of(event)
    delay = time.time() - arrival.timestamp() if arrival else 0.0
    return time.monotonic() - (delay if 0 <= delay <= MAX_DELAY_S else 0.0)

"""One camera's ingest: its messages, and the supervisor's side."""

from __future__ import annotations

import logging
import os
import time
import weakref
from collections import deque
from statistics import median_low

from edged.config.camera import Camera
from edged.config.secrets import secrets_of
from edged.core import linux
from edged.core.frame import Attention
from edged.daemon import logs
from edged.daemon.budget import Pool
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerHandle, WorkerServices, WorkerState
from edged.daemon.process.messages import WorkerMessage
from edged.runtime.camera_queue import CameraQueue
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.messages import FrameRef
from edged.runtime.ring import RingLayout

WINDOW_S = 2.0
WINDOW_FRAMES = 10
WINDOWS = 9
"""Their median counts, so the few seconds in which a worker is replaced do not."""
ENOUGH_WINDOWS = 5
log = logging.getLogger(__name__)


class Overload:
    """The share of a camera's frames that it keeps on dropping."""

    def __init__(self, done: int, dropped: int, now: float) -> None:
        self._shares: deque[float] = deque(maxlen=WINDOWS)
        self._window_began = done, dropped, now

    @property
    def share(self) -> float:
        return median_low(self._shares) if len(self._shares) >= ENOUGH_WINDOWS else 0.0

    def update(self, done: int, dropped: int, now: float) -> None:
        """The counts are totals."""
        done_before, dropped_before, began_at = self._window_began
        frames = done - done_before + dropped - dropped_before
        if frames >= WINDOW_FRAMES and now - began_at >= WINDOW_S:
            self._shares.append((dropped - dropped_before) / frames)
            self._window_began = done, dropped, now


class IngestSetup(WorkerMessage):
    """The ring's descriptor comes with the `Begin` that carries this."""

    name: str
    camera: Camera
    layout: RingLayout
    live: bool
    resume_at: float
    state_dir: str | None


class LendSlot(WorkerMessage):
    slot: int
    scene_active: bool


class Dropped(WorkerMessage):
    reason: str
    was_frame: bool


class LinkChanged(WorkerMessage):
    state: str
    detail: str


class SourceEnded(WorkerMessage):
    """The file is over; `error` says why, if that was early."""

    error: str = ""


class AttachPackets(WorkerMessage):
    """A camera's packet ring, with its descriptor. It replaces any earlier one."""

    camera: str
    fallback: bool = False
    """It goes with the ring just attached, and serves where that has no video."""


class DetachPackets(WorkerMessage):
    pass


class PacketMemory:
    """It is closed with the last reference to it."""

    def __init__(self, camera: str, size: int, fallback: PacketMemory | None = None) -> None:
        self.camera, self.size = camera, size
        self.fallback = fallback
        """For the camera's `source`, if this one is for its `clip_source`."""
        self.descriptor = linux.sealed_memory("edged-packets", size)
        weakref.finalize(self, os.close, self.descriptor)


class IngestHandle(WorkerHandle):
    role = "ingest"
    to_worker = IngestSetup | LendSlot | AttachPackets | DetachPackets
    from_worker = FrameRef | Dropped | LinkChanged | SourceEnded

    def __init__(
        self,
        queue: CameraQueue,
        plan: Plan,
        dispatcher: Dispatcher,
        pool: Pool,
        services: WorkerServices,
    ) -> None:
        super().__init__(f"ingest.{queue.name}", "ingest", plan.policies["ingest"], services)
        self.queue = queue
        self.camera = plan.config.cameras[queue.name]
        self.link = "connecting"
        self.detail = ""
        self.error = ""
        """Why a file ended early."""
        self.seen_at: float | None = None
        """When the camera last gave a frame, admitted or not."""
        record = queue.record
        self.overload = Overload(record.frames_done, record.dropped.total(), time.monotonic())
        self._dispatcher = dispatcher
        self._pool = pool
        self._packets: PacketMemory | None = None

    @property
    def ended(self) -> bool:
        return self.link == "ended"

    def lend_free_slots(self) -> None:
        while self.queue.free and self.state is WorkerState.RUNNING:
            self.send(LendSlot(self.queue.lend(), self.queue.attention > Attention.IDLE))

    def keep_packets_in(self, memory: PacketMemory | None) -> None:
        if memory and memory is not self._packets:
            self.send(AttachPackets(memory.camera), memory.descriptor)
        elif self._packets and not memory:
            self.send(DetachPackets())
        self._packets = memory

    def _begin(self) -> None:
        record = self.queue.record
        resume_at = 0.0
        if record.arrived_at is not None:
            resume_at = record.stream_time + time.monotonic() - record.arrived_at
        descriptor, layout = self._pool[self.queue.name]
        live, state_dir = self._dispatcher.live, self._services.callbacks.state_dir
        setup = IngestSetup(self.queue.name, self.camera, layout, live, resume_at, state_dir)
        self._send_begin(setup, secrets_of(self.camera), descriptor)
        if self._packets:
            self.send(AttachPackets(self._packets.camera), self._packets.descriptor)

    def _on_ready(self) -> None:
        self.lend_free_slots()

    def _on_message(self, message: object) -> None:
        if not self._dispatcher.serves(self.queue):
            return
        record, now = self.queue.record, time.monotonic()
        match message:
            case FrameRef():
                self.seen_at = now
                self._dispatcher.arrive(message, now)
            case Dropped(reason, was_frame=True):
                self.seen_at = now
                record.dropped[reason] += 1
            case Dropped(reason):
                record.discarded[reason] += 1
            case LinkChanged(state, detail):
                self._change_link(state, logs.scrub(detail))
            case SourceEnded(error):
                self._end(error)

    def _change_link(self, state: str, detail: str) -> None:
        # Each retry passes through "connecting"; to the user the camera is simply still offline.
        if (self.link, state) == ("offline", "connecting"):
            return
        if (state, detail) != (self.link, self.detail) and not self.camera.is_file:
            level = logging.WARNING if state == "offline" else logging.INFO
            log.log(level, "camera %s is %s%s", self.queue.name, state, detail and f": {detail}")
        self.link, self.detail = state, detail

    def reaped(self, exit_code: int | None) -> None:
        super().reaped(exit_code)
        if self.state is WorkerState.BROKEN and self.camera.is_file and self.fault:
            self._end(f"{self.camera.source}: reading it keeps failing: {self.fault.message}")

    def _end(self, error: str) -> None:
        self.link = "ended"
        self.detail = self.error = logs.scrub(error)
        self.stop()

    def _on_reaped(self) -> None:
        self.queue.recall()
        if not self.ended:
            self.link, self.detail = "connecting", ""

"""One replica of one stage: its messages, and the supervisor's side."""

from __future__ import annotations

import math
import sys
import time
from typing import Any

from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.daemon import logs
from edged.daemon.plan import Plan
from edged.daemon.pool import Pool
from edged.daemon.process.handle import WorkerFault, WorkerHandle, WorkerServices, WorkerState
from edged.daemon.process.messages import Configure, WorkerMessage
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.lane import Lane
from edged.runtime.seat import FAILURES_IN_A_ROW, Seat
from edged.runtime.tickets import Reply, Task
from edged.transport.ring import RingLayout


class StageSetup(WorkerMessage):
    node: str
    stage: str
    options: dict[str, Any]
    fed_back: bool
    config: Config
    import_path: list[str]


class AttachRing(WorkerMessage):
    """A camera's ring, with its descriptor. It replaces any earlier one of that name."""

    camera: str
    layout: RingLayout


class RestoreState(WorkerMessage):
    camera: str
    state: bytes
    remembered: bool = False
    """It is what the stage gave to `remember`, and not its checkpoint."""


# A replica that fails for one camera still serves the others, so it is replaced only this often.
ONE_CAMERA_RESTART_S = 60.0
# No camera waits for an optional stage. A file misses nothing by starting a little later.
FILES_WAIT_S = 10.0


class StageHandle(WorkerHandle):
    role = "stage"
    to_worker = StageSetup | AttachRing | RestoreState | Task
    from_worker = Reply

    def __init__(
        self, seat: Seat, plan: Plan, dispatcher: Dispatcher, pool: Pool, services: WorkerServices
    ) -> None:
        node = seat.node.name
        super().__init__(seat.name, plan.kind(node), plan.policies[node], services)
        self.seat = seat
        self.replica = seat.replica
        self._plan = plan
        self._config = plan.config
        self._dispatcher = dispatcher
        self._pool = pool
        self._broke_down_at = -math.inf

    @property
    def optional(self) -> bool:
        return (
            self._dispatcher.live and self.seat.node.stage.expendable and not self.policy.hard_stop
        )

    @property
    def holds_up_start(self) -> bool:
        if self.ever_ready or (self.fault and self.seat.node.stage.expendable):
            return False
        if not self.optional:
            return True
        files_only = all(camera.is_file for camera in self._config.cameras.values())
        return files_only and time.monotonic() - self.launched_at < FILES_WAIT_S

    def configure(self, config: Config) -> None:
        self._config = config
        self.send(Configure(config))

    def attach(self, camera: str) -> None:
        if self.state is WorkerState.RUNNING:
            descriptor, layout = self._pool[camera]
            self.send(AttachRing(camera, layout), descriptor)

    def _begin(self) -> None:
        node, plan = self.seat.node, self._plan
        setup = StageSetup(
            node=node.name,
            stage=plan.stage_names[node.name],
            options=dict(node.options),
            fed_back=node.name in plan.graph.fed_back,
            config=self._config,
            import_path=sys.path,
        )
        self._send_begin(setup, secrets_of(self._config))

    def _on_ready(self) -> None:
        for camera in self._dispatcher.lanes:
            self.attach(camera)
        for lane in self._dispatcher.cameras_of(self.seat):
            if (state := lane.record.memories.get(self.seat.node.name)) is not None:
                self.send(RestoreState(lane.name, state, remembered=True))
            if (state := lane.record.checkpoints.get(self.seat.node.name)) is not None:
                self.send(RestoreState(lane.name, state))
        self.seat.fill()

    def _on_message(self, message: object) -> None:
        assert isinstance(message, Reply)
        assert self.seat.work is not None
        lane, now = self.seat.work.job.lane, time.monotonic()
        if message.error:
            message.error = logs.scrub(message.error)
        self._dispatcher.complete(self.seat, message, now)
        # A replay that skips softly goes on with the same process, as the other executors do.
        acts = message.error and (self._dispatcher.live or self.policy.hard_stop)
        if acts and (breakdown := self.seat.breakdown(lane.name)):
            self._replace(breakdown, lane, now)

    def _replace(self, breakdown: str, lane: Lane, now: float) -> None:
        since_last = now - self._broke_down_at
        if self.seat.failures.count < FAILURES_IN_A_ROW and since_last < ONE_CAMERA_RESTART_S:
            return
        if since_last < 2 * ONE_CAMERA_RESTART_S:
            # A fresh process did not help, so the fault may lie in what it was handed.
            lane.record.checkpoints.pop(self.seat.node.name, None)
            lane.record.memories.pop(self.seat.node.name, None)
            lane.feedback = {}
        self._broke_down_at = now
        self.kill(WorkerFault("stage_failed", breakdown))

    def _working_until(self, now: float) -> float:
        idle = self.seat.work is None and not self.seat.failures.count
        return super()._working_until(now) if idle else self.seat.succeeded_at

    def _on_reaped(self) -> None:
        self._dispatcher.seat_down(self.seat, time.monotonic())

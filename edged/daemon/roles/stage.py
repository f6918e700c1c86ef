"""One replica of one stage: its messages, and the supervisor's side."""

from __future__ import annotations

import math
import sys
import time
from typing import Any

from edged.config.schema import Config
from edged.config.secrets import secrets_of
from edged.daemon import logs
from edged.daemon.budget import Pool
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerFault, WorkerHandle, WorkerServices, WorkerState
from edged.daemon.process.messages import Configure, WorkerMessage
from edged.runtime.camera_queue import CameraQueue
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.messages import Reply, Task
from edged.runtime.replica import FAILURES_IN_A_ROW, Replica
from edged.runtime.ring import RingLayout

# A replica that fails for one camera still serves the others, so it is replaced only this often.
ONE_CAMERA_RESTART_S = 60.0
# No camera waits for an optional stage. A file misses nothing by starting a little later.
FILES_WAIT_S = 10.0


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


class StageHandle(WorkerHandle):
    role = "stage"
    to_worker = StageSetup | AttachRing | RestoreState | Task
    from_worker = Reply

    def __init__(
        self,
        replica: Replica,
        plan: Plan,
        dispatcher: Dispatcher,
        pool: Pool,
        services: WorkerServices,
    ) -> None:
        node = replica.node.name
        super().__init__(replica.name, plan.kind(node), plan.policies[node], services)
        self.replica = replica
        self.replica_index = replica.index
        self._plan = plan
        self._config = plan.config
        self._dispatcher = dispatcher
        self._pool = pool
        self._broke_down_at = -math.inf

    @property
    def optional(self) -> bool:
        return (
            self._dispatcher.live
            and self.replica.node.stage.expendable
            and not self.policy.hard_stop
        )

    @property
    def holds_up_start(self) -> bool:
        if self.ever_ready or (self.fault and self.replica.node.stage.expendable):
            return False
        if not self.optional:
            return True
        files_only = {camera.is_file for camera in self._config.cameras.values()} == {True}
        return files_only and time.monotonic() - self.launched_at < FILES_WAIT_S

    def configure(self, config: Config) -> None:
        self._config = config
        self.send(Configure(config))

    def attach(self, camera: str) -> None:
        if self.state is WorkerState.RUNNING:
            descriptor, layout = self._pool[camera]
            self.send(AttachRing(camera, layout), descriptor)

    def _begin(self) -> None:
        node, plan = self.replica.node, self._plan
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
        for camera in self._dispatcher.cameras:
            self.attach(camera)
        for queue in self._dispatcher.cameras_of(self.replica):
            if (state := queue.record.memories.get(self.replica.node.name)) is not None:
                self.send(RestoreState(queue.name, state, remembered=True))
            if (state := queue.record.checkpoints.get(self.replica.node.name)) is not None:
                self.send(RestoreState(queue.name, state))
        self.replica.mark_up()

    def _on_message(self, message: object) -> None:
        assert isinstance(message, Reply)
        assert self.replica.work is not None
        queue, now = self.replica.work.job.camera, time.monotonic()
        if message.error:
            message.error = logs.scrub(message.error)
        self._dispatcher.complete(self.replica, message, now)
        # A replay that skips softly goes on with the same process, as the other executors do.
        acts = message.error and (self._dispatcher.live or self.policy.hard_stop)
        if acts and (breakdown := self.replica.breakdown(queue.name)):
            self._replace(breakdown, queue, now)

    def _replace(self, breakdown: str, queue: CameraQueue, now: float) -> None:
        since_last = now - self._broke_down_at
        if self.replica.failures.count < FAILURES_IN_A_ROW and since_last < ONE_CAMERA_RESTART_S:
            return
        if since_last < 2 * ONE_CAMERA_RESTART_S:
            # A fresh process did not help, so the fault may lie in what it was handed.
            queue.record.checkpoints.pop(self.replica.node.name, None)
            queue.record.memories.pop(self.replica.node.name, None)
            queue.feedback = {}
        self._broke_down_at = now
        self.kill(WorkerFault("stage_failed", breakdown))

    def _working_until(self, now: float) -> float:
        idle = self.replica.work is None and not self.replica.failures.count
        return super()._working_until(now) if idle else self.replica.succeeded_at

    def _on_reaped(self) -> None:
        self._dispatcher.replica_down(self.replica, time.monotonic())

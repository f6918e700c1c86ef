"""The `pipeline` executor: a process per camera and per replica, driven by the dispatcher."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from edged.config.values import fixed_settings
from edged.daemon.budget import Pool
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerHandle, WorkerState
from edged.daemon.process.workers import Workers, require_room
from edged.daemon.roles.ingest import IngestHandle
from edged.daemon.roles.stage import StageHandle
from edged.runtime.dispatcher import Dispatcher
from edged.stages.per_camera import view_of

INGEST_STOP_S = 0.5  # it may be inside a read, and has nothing to save
DRAIN_S = 2.0
STAGE_STOP_S = 2.0


class Pipeline:
    def __init__(
        self,
        plan: Plan,
        dispatcher: Dispatcher,
        pool: Pool,
        workers: Workers,
        after_turn: Callable[[], None] = lambda: None,
    ) -> None:
        self.plan = plan
        self.dispatcher = dispatcher
        self.stages = {
            replica: StageHandle(replica, plan, dispatcher, pool, workers.services)
            for replica in dispatcher.replicas
        }
        self.ingests: dict[str, IngestHandle] = {}
        self.started = False
        """Whether every stage has been ready. Cameras wait for that, so none is half analysed."""
        self._after_turn = after_turn
        self._pool = pool
        self._workers = workers
        self._stopping = False
        for name in dispatcher.cameras:
            self._open_camera(name)
        for handle in self.stages.values():
            workers.launch(handle)

    @property
    def finished(self) -> bool:
        ingests = self.ingests.values()
        return bool(ingests) and all(each.ended for each in ingests) and self.dispatcher.idle

    def turn(self, seconds: float) -> None:
        """Wait at most this long for news, then hand out whatever that has made possible."""
        dispatcher = self.dispatcher
        deadline = dispatcher.next_deadline()
        self._workers.wait(
            seconds if deadline is None else min(seconds, deadline - time.monotonic())
        )
        now = time.monotonic()
        if deadline is not None and now >= deadline:
            dispatcher.expire(now)
        for replica, task in dispatcher.assign(now):
            self.stages[replica].send(task)
        self._after_turn()
        if self.started:
            for ingest in self.ingests.values():
                if ingest.queue.free:
                    ingest.lend_free_slots()
        elif not self._stopping and not any(h.holds_up_start for h in self.stages.values()):
            self.started = True
            for ingest in self.ingests.values():
                self._workers.launch(ingest)

    def wait_until(self, done: Callable[[], bool], seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        while not done() and (left := give_up_at - time.monotonic()) > 0:
            self.turn(left)

    def follow(self, plan: Plan) -> list[str]:
        """Take a new plan with the same graph. Returns the cameras that had to be opened anew."""
        old, new = self.plan.config.cameras, plan.config.cameras
        opened = [
            name
            for name in new
            if name not in old
            or fixed_settings(old[name]) != fixed_settings(new[name])
            or self.ingests[name].error
        ]
        require_room(len(opened))
        self._pool.add({name: plan.layouts[name] for name in opened})
        self.plan = plan
        records = {}
        for name in [name for name in old if name not in new or name in opened]:
            retired = self.ingests.pop(name)
            retired.stop()
            retired.kill()
            records[name] = self.dispatcher.remove_camera(name)
            if name not in new:
                self._pool.remove(name)
            elif view_of(new[name]) != view_of(old[name]):
                records[name].forget_scene()
        for handle in self.stages.values():
            handle.configure(plan.config)
        for name in sorted(opened, key=lambda name: name not in records):
            self.dispatcher.add_camera(name, new[name].slots, record=records.get(name))
            self._open_camera(name)
        for name, queue in self.dispatcher.cameras.items():
            queue.priority = new[name].priority
        return opened

    def stop(self) -> None:
        """In order: no new frames, finish those in flight, then the stages."""
        self._stopping = True
        self.stop_all(self.ingests.values(), INGEST_STOP_S)
        self.wait_until(lambda: self.dispatcher.idle, DRAIN_S)
        self.stop_all(self.stages.values(), STAGE_STOP_S)

    def stop_all(self, handles: Iterable[WorkerHandle], seconds: float) -> None:
        leaving = list(handles)
        for handle in leaving:
            handle.stop()
        self.wait_until(lambda: all(h.state is WorkerState.STOPPED for h in leaving), seconds)
        for handle in leaving:
            handle.kill()

    def _open_camera(self, name: str) -> None:
        queue = self.dispatcher.cameras[name]
        ingest = IngestHandle(queue, self.plan, self.dispatcher, self._pool, self._workers.services)
        self.ingests[name] = ingest
        for handle in self.stages.values():
            handle.attach(name)
        if self.started:
            self._workers.launch(ingest)

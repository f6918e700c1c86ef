"""The `sequential` and `task` executors, which replay files within one process."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from edged.core.errors import HardStopError, SourceError
from edged.core.source import Capture, Discarded, Source
from edged.runtime.camera_queue import CameraQueue
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.messages import FrameRef, Reply, Task
from edged.runtime.replica import Replica
from edged.runtime.ring import Ring
from edged.runtime.step import Step


class InProcess:
    def __init__(
        self,
        dispatcher: Dispatcher,
        steps: Mapping[Replica, Step],
        sources: Mapping[str, Source],
        rings: Mapping[str, Ring],
    ) -> None:
        self._dispatcher = dispatcher
        self._steps = steps
        self._rings = rings
        self._source_errors: list[SourceError] = []
        self._unread = {name: self._captures(name, source) for name, source in sources.items()}
        for replica in steps:
            replica.mark_up()

    def run(self, *, threads: bool) -> None:
        """A file that breaks off is reported once every frame before the break is through."""
        if threads:
            self._run_on_threads()
        else:
            self._run_in_turn()
        if self._source_errors:
            raise self._source_errors[0]

    def _run_in_turn(self) -> None:
        while self._read_ahead():
            for replica, task in self._dispatcher.assign(time.monotonic()):
                self._complete(replica, self._run(replica, task))

    def _run_on_threads(self) -> None:
        """Whatever does not depend on each other runs at once, on threads."""
        running: dict[Future[Reply], Replica] = {}
        with ThreadPoolExecutor(len(self._steps), "stage") as threads:
            while self._read_ahead():
                for replica, task in self._dispatcher.assign(time.monotonic()):
                    running[threads.submit(self._run, replica, task)] = replica
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self._complete(running.pop(future), future.result())

    def _run(self, replica: Replica, task: Task) -> Reply:
        return self._steps[replica].run(task, self._rings[task.ref.camera])

    def _complete(self, replica: Replica, reply: Reply) -> None:
        assert replica.work is not None
        camera = replica.work.job.camera.name
        self._dispatcher.complete(replica, reply, time.monotonic())
        if replica.node.hard_stop and (breakdown := replica.breakdown(camera)):
            raise HardStopError(f"hard stop: {replica.name} {breakdown}")

    def _read_ahead(self) -> bool:
        """Fill the free slots. Returns whether there is work left."""
        for name in list(self._unread):
            camera = self._dispatcher.cameras[name]
            while camera.free and name in self._unread:
                if capture := next(self._unread[name], None):
                    self._admit(camera, capture)
                else:
                    del self._unread[name]
        return not self._dispatcher.idle

    def _admit(self, camera: CameraQueue, capture: Capture) -> None:
        slot = camera.lend()
        if capture.fill:
            capture.fill(self._rings[camera.name].blank_picture(slot, capture.size))
        self._dispatcher.arrive(FrameRef.of(capture, camera.name, slot), time.monotonic())

    def _captures(self, name: str, source: Source) -> Iterator[Capture]:
        try:
            for item in source.read():
                if isinstance(item, Capture):
                    yield item
                elif isinstance(item, Discarded):
                    self._dispatcher.cameras[name].record.discarded[item.reason] += 1
        except SourceError as error:
            self._source_errors.append(error)

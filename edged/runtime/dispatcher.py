"""The dispatcher: which replica does what next, and who may touch each slot.

It does no input or output and reads no clock. Every executor drives this one state machine.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from edged.core.events import Event
from edged.core.graph import GraphNode, StageGraph
from edged.core.stage import Need
from edged.runtime.camera_queue import (
    CameraQueue,
    CameraRecord,
    Feedback,
    Job,
    Rest,
    Result,
    Streak,
)
from edged.runtime.messages import FrameRef, Outcome, Reply, Task
from edged.runtime.replica import Replica, Work

# A frame that has queued this long shows overload, so expendable stages give way...
SHED_AFTER_QUEUED_S = 0.1
# ...except this often per camera, so that attributes come slowly rather than never.
TRICKLE_INTERVAL_S = 2.0
# A frame waits this long for an expendable stage, or this many of its usual calls if that is more.
DEADLINE_S = 0.25
DEADLINE_CALLS = 4

_FAILED = Reply(Outcome.FAILED)
_SKIPPED = Reply(Outcome.SKIPPED)


class Dispatcher:
    """Live, it sheds load and keeps deadlines. In a replay it does neither, and is repeatable."""

    def __init__(
        self,
        graph: StageGraph,
        *,
        live: bool,
        on_event: Callable[[Event], None] = lambda _: None,
        on_finished: Callable[[Job], None] = lambda _: None,
        recorded_at: float | None = None,
    ) -> None:
        """`recorded_at` is the Unix time at which the files of a replay begin, if it is known."""
        self._recorded_at = recorded_at
        self.cameras: dict[str, CameraQueue] = {}
        self._by_node = {
            name: [Replica(node, index) for index in range(node.replicas)]
            for name, node in graph.nodes.items()
        }
        self.replicas = [replica for replicas in self._by_node.values() for replica in replicas]
        self._joins = {name: Join(node, graph) for name, node in graph.nodes.items()}
        self._fed_back = graph.fed_back
        self.live = live
        self._on_event = on_event
        self._on_finished = on_finished
        self._expendable = [
            replica for replica in self.replicas if live and replica.node.stage.expendable
        ]

    @property
    def idle(self) -> bool:
        return not any(camera.jobs for camera in self.cameras.values())

    def add_camera(
        self, name: str, slots: int, priority: float = 1.0, record: CameraRecord | None = None
    ) -> CameraQueue:
        taken = {camera.record.number for camera in self.cameras.values()}
        record = record or CameraRecord(next(n for n in itertools.count() if n not in taken))
        self.cameras[name] = CameraQueue(name, slots, priority, record)
        return self.cameras[name]

    def remove_camera(self, name: str) -> CameraRecord:
        """Nothing waits for its frames to drain, so its ring must never be used again."""
        camera = self.cameras.pop(name)
        if camera.jobs:
            camera.record.dropped["reload"] += len(camera.jobs)
        camera.jobs.clear()
        for replica in self.replicas:
            replica.queue = [work for work in replica.queue if work.job.camera is not camera]
        return camera.record

    def serves(self, camera: CameraQueue) -> bool:
        """False once a reload has retired the queue."""
        return self.cameras.get(camera.name) is camera

    def cameras_of(self, replica: Replica) -> list[CameraQueue]:
        """The cameras whose state this replica keeps."""
        return [
            camera
            for camera in self.cameras.values()
            if self._replica_for(replica.node, camera) is replica
        ]

    def arrive(self, ref: FrameRef, now: float) -> None:
        if self._recorded_at is not None:
            ref = replace(ref, wall_time=self._recorded_at + ref.time)
        camera = self.cameras[ref.camera]
        camera.admit(ref, now)
        self._advance(camera, now)

    def assign(self, now: float) -> Iterator[tuple[Replica, Task]]:
        """A task for each idle replica that has something waiting."""
        # Shedding only ever readies later nodes, so one pass in graph order misses nothing.
        for replica in self.replicas:
            while replica.queue and replica.work is None:
                work = replica.take_fairest()
                job = work.job
                job.queued_seconds += now - work.queued_at
                if job.halted or self._sheds(replica, job, now):
                    replica.timing.counts["hard_stop" if job.halted else "shed"] += 1
                    self._settle(replica, work, _SKIPPED, now)
                    continue
                if self._joins[replica.node.name].lets_rest(job):
                    self._settle(replica, work, _SKIPPED, now)
                    continue
                replica.work = work
                job.readers += 1
                job.camera.served_at[replica.node.name] = now
                task = self._task(replica.node, work)
                if self.live and replica.looks_ahead and not work.done_ahead:
                    others = replica.next_of_others(work)
                    task.waiting = [self._task(replica.node, other) for other in others]
                yield replica, task

    def complete(self, replica: Replica, reply: Reply, now: float) -> None:
        work = replica.work
        assert work is not None, f"{replica.name} answered no task"
        replica.charge(work, reply, now)
        job = work.job
        job.attention = max(job.attention, reply.attention)
        if self.serves(job.camera):
            job.camera.record.readings.update(reply.readings)
            if reply.checkpoint is not None:
                job.camera.record.checkpoints[replica.node.name] = reply.checkpoint
            if reply.memory is not None:
                job.camera.record.remember(replica.node.name, *reply.memory)
        job.camera.rests[replica.node.name] = Rest(
            job.ref.time + reply.rest, reply.attention, reply.value, []
        )
        job.picture_times += reply.picture_times
        job.events += reply.events
        for event in reply.events:
            self._on_event(event)
        self._end_task(replica, work, reply, now)

    def replica_down(self, replica: Replica, now: float) -> None:
        """Fail what the replica owed. Call this only once its process has been reaped.

        The frame in its hands is not tried again, so a frame that kills it kills it once.
        """
        replica.up = False
        waiting, replica.queue = replica.queue, []
        if replica.work is not None:
            self._end_task(replica, replica.work, _FAILED, now)
        for work in waiting:
            self._settle(replica, work, _FAILED, now)

    def next_deadline(self) -> float | None:
        for replica in self._expendable:
            if replica.work or replica.queue:
                return min((deadline for _, _, deadline in self._deadlines()), default=None)
        return None

    def expire(self, now: float) -> None:
        """Let frames go on without overdue results. A deadline never frees a slot."""
        for replica, work, deadline in list(self._deadlines()):
            if deadline > now:
                continue
            replica.timing.counts["overdue"] += 1
            if work is replica.work:
                work.abandoned = True
                self._settle(replica, work, _FAILED, now)
            else:
                replica.queue.remove(work)
                self._settle(replica, work, _SKIPPED, now)

    def _deadlines(self) -> Iterator[tuple[Replica, Work, float]]:
        for replica in self._expendable:
            for work in (replica.work, *replica.queue):
                if work and work.deadline is not None and not work.abandoned:
                    yield replica, work, work.deadline

    def _sheds(self, replica: Replica, job: Job, now: float) -> bool:
        return (
            replica in self._expendable
            and job.queued_seconds > SHED_AFTER_QUEUED_S
            and now - job.camera.served_at.get(replica.node.name, -TRICKLE_INTERVAL_S)
            < TRICKLE_INTERVAL_S
        )

    def _task(self, node: GraphNode, work: Work) -> Task:
        job, join = work.job, self._joins[node.name]
        feedback = job.camera.feedback if job.feedback is None else job.feedback
        inputs = join.inputs(job, feedback)
        order, rest = job.camera.record.order, job.camera.rests.get(node.name)
        passed = rest.passed if rest else []
        return Task(job.ref, inputs, join.degraded(job), work.part, work.parts, order, passed)

    def _end_task(self, replica: Replica, work: Work, reply: Reply, now: float) -> None:
        replica.work = None
        work.job.readers -= 1
        work.job.camera.release_if_unread(work.job)
        if not work.abandoned:
            self._settle(replica, work, reply, now)

    def _settle(self, replica: Replica, work: Work, reply: Reply, now: float) -> None:
        job = work.job
        result = job.results[replica.node.name]
        result.owed -= 1
        if not result.owed:
            job.settled.add(replica.node.name)
        if reply.outcome is Outcome.FAILED:
            _fail(job, replica.node, now)
        elif reply.outcome is Outcome.DONE and result.outcome is not Outcome.FAILED:
            result.marked_degraded = reply.degraded or (
                result.marked_degraded and result.outcome is Outcome.DONE
            )
            degraded = job.camera.record.degraded_nodes
            (degraded.add if result.marked_degraded else degraded.discard)(replica.node.name)
            result.outcome = Outcome.DONE
            result.items += reply.items
            if reply.value is not None:
                result.parts[work.part] = reply.value
        self._advance(job.camera, now)

    def _advance(self, camera: CameraQueue, now: float) -> None:
        """Start every node that can start, and finish the frames that are through, in order."""
        earlier: Job | None = None
        for job in list(camera.jobs):
            if not self.live and job.feedback is None:
                if not camera.lagged_feedback:
                    return
                job.feedback = camera.lagged_feedback.popleft()
            for name, join in self._joins.items():
                if name in job.results or (earlier and name not in earlier.results):
                    continue
                if join.producers <= job.settled:
                    self._start(job, join, now)
            if earlier is None and len(job.settled) == len(self._joins):
                self._finish(job, now)
            else:
                earlier = job

    def _start(self, job: Job, join: Join, now: float) -> None:
        node = join.node
        # What a node said before lives on in the tracks, so a skip is no better than that.
        degraded = node.name in job.camera.record.degraded_nodes
        result = job.results[node.name] = Result(Outcome.SKIPPED, marked_degraded=degraded)
        items = join.items(job)
        chosen = self._least_loaded(node, job.camera)[:items] if items else []
        result.owed = len(chosen)
        if not chosen:
            job.settled.add(node.name)
            if items:
                _fail(job, node, now)
        for part, replica in enumerate(chosen):
            replica.queue.append(Work(job, part, len(chosen), now, self._deadline(replica, now)))

    def _least_loaded(self, node: GraphNode, camera: CameraQueue) -> list[Replica]:
        """The replicas that can take this camera's frame."""
        if not node.stage.spreads:
            replica = self._replica_for(node, camera)
            return [replica] if replica.able else []
        able = (replica for replica in self._by_node[node.name] if replica.able)
        return sorted(able, key=lambda replica: (replica.load, replica.timing.calls))

    def _deadline(self, replica: Replica, now: float) -> float | None:
        if replica not in self._expendable or replica.node.hard_stop:
            return None
        return now + max(DEADLINE_S, DEADLINE_CALLS * replica.timing.recent_seconds)

    def _replica_for(self, node: GraphNode, camera: CameraQueue) -> Replica:
        return self._by_node[node.name][camera.record.number % node.replicas]

    def _finish(self, job: Job, now: float) -> None:
        camera = job.camera
        camera.jobs.popleft()
        fresh = {name: values for name in self._fed_back if (values := job.results[name].values)}
        camera.feedback = camera.feedback | fresh
        if not self.live:
            camera.lagged_feedback.append(camera.feedback)
        camera.count_finished(job, now)
        self._on_finished(job)
        job.finished = True
        camera.release_if_unread(job)


def _fail(job: Job, node: GraphNode, now: float) -> None:
    job.camera.record.failure_streaks.setdefault(node.name, Streak()).add(now)
    job.results[node.name].outcome = Outcome.FAILED
    job.halted |= node.hard_stop


class Join:
    """The join: from the results that a frame has so far, whether a node runs, and on what."""

    def __init__(self, node: GraphNode, graph: StageGraph) -> None:
        self.node = node
        self.producers = node.producers()
        self._ancestors = _ancestors(node, graph)
        self._awaited = any(node.name in other.producers() for other in graph.nodes.values())
        self._ports = [
            (name, node.stage.inputs[name].need, producers)
            for name, producers in node.inputs.items()
            if producers
        ]

    def lets_rest(self, job: Job) -> bool:
        """Whether the node is spared this frame, as it asked. Not if another takes its result."""
        rest = job.camera.rests.get(self.node.name)
        if self._awaited or rest is None or job.ref.time >= rest.until or job.ref.last:
            return False
        if any(job.results[name].outcome is not Outcome.SKIPPED for name in self.producers):
            return False
        rest.passed.append(job.ref.time)
        job.rests[self.node.name], job.attention = rest, max(job.attention, rest.attention)
        return True

    def items(self, job: Job) -> int:
        """How many items the node has to work on; 0 means that it is skipped."""
        if job.halted:
            return 0
        most = 1
        for _, need, producers in self._ports:
            if need is Need.OPTIONAL or need is Need.FEEDBACK:
                continue
            found, failed = 0, False
            for producer in producers:
                result = job.results[producer]
                found += result.items * (result.outcome is Outcome.DONE)
                failed |= result.outcome is Outcome.FAILED
            if not found and not (need is Need.TRIGGER and failed):
                return 0
            if need is Need.REQUIRED:
                most = max(most, found)
        return most

    def inputs(self, job: Job, feedback: Feedback) -> dict[str, list[bytes]]:
        return {
            name: [
                value
                for producer in producers
                for value in (
                    feedback.get(producer, ())
                    if need is Need.FEEDBACK
                    else job.results[producer].values
                )
            ]
            for name, need, producers in self._ports
        }

    def degraded(self, job: Job) -> tuple[str, ...]:
        """Only ancestors count: whether another branch has failed yet depends on timing."""
        return tuple(n for n in self._ancestors if job.results[n].degraded)


def _ancestors(node: GraphNode, graph: StageGraph) -> list[str]:
    found = node.producers()
    for other in reversed(graph.nodes.values()):
        if other.name in found:
            found |= other.producers()
    return [name for name in graph.nodes if name in found]

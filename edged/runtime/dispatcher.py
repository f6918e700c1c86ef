"""The dispatcher: which replica does what next, and who may touch each slot.

It does no input or output and reads no clock. Every executor drives this one state machine.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from edged.graph.events import Event
from edged.graph.graph import Graph, Node
from edged.runtime.join import Join
from edged.runtime.lane import CameraRecord, Job, Lane, Result, Streak
from edged.runtime.seat import Seat, Work
from edged.runtime.tickets import Outcome, Reply, Stamp, Task

# A frame that has queued this long shows overload, so expendable stages give way...
SHED_AFTER_QUEUED_S = 0.1
# ...except this often per camera, so that attributes come slowly rather than never.
TRICKLE_INTERVAL_S = 2.0
# A frame waits this long for an expendable stage, or this many of its usual calls if that is more.
PATIENCE_S = 0.25
PATIENCE_CALLS = 4

_FAILED = Reply(Outcome.FAILED)
_SKIPPED = Reply(Outcome.SKIPPED)


class Dispatcher:
    """Live, it sheds load and keeps deadlines. In a replay it does neither, and is repeatable."""

    def __init__(
        self,
        graph: Graph,
        *,
        live: bool,
        on_event: Callable[[Event], None] = lambda _: None,
        on_finished: Callable[[Job], None] = lambda _: None,
        recorded_at: float | None = None,
    ) -> None:
        """`recorded_at` is the Unix time at which the files of a replay begin, if it is known."""
        self._recorded_at = recorded_at
        self.lanes: dict[str, Lane] = {}
        self._replicas = {
            name: [Seat(node, replica) for replica in range(node.replicas)]
            for name, node in graph.nodes.items()
        }
        self.seats = [seat for seats in self._replicas.values() for seat in seats]
        self._joins = {name: Join(node, graph) for name, node in graph.nodes.items()}
        self._fed_back = graph.fed_back
        self.live = live
        self._on_event = on_event
        self._on_finished = on_finished
        self._impatient = [seat for seat in self.seats if live and seat.node.stage.expendable]

    @property
    def idle(self) -> bool:
        return not any(lane.jobs for lane in self.lanes.values())

    def add_camera(
        self, name: str, slots: int, priority: float = 1.0, record: CameraRecord | None = None
    ) -> Lane:
        taken = {lane.record.number for lane in self.lanes.values()}
        record = record or CameraRecord(next(n for n in itertools.count() if n not in taken))
        self.lanes[name] = Lane(name, slots, priority, record)
        return self.lanes[name]

    def remove_camera(self, name: str) -> CameraRecord:
        """Nothing waits for its frames to drain, so its ring must never be used again."""
        lane = self.lanes.pop(name)
        if lane.jobs:
            lane.record.dropped["reload"] += len(lane.jobs)
        lane.jobs.clear()
        for seat in self.seats:
            seat.queue = [work for work in seat.queue if work.job.lane is not lane]
        return lane.record

    def serves(self, lane: Lane) -> bool:
        """False once a reload has retired the lane."""
        return self.lanes.get(lane.name) is lane

    def cameras_of(self, seat: Seat) -> list[Lane]:
        """The cameras whose state this replica keeps."""
        return [lane for lane in self.lanes.values() if self._home(seat.node, lane) is seat]

    def arrive(self, stamp: Stamp, now: float) -> None:
        if self._recorded_at is not None:
            stamp = replace(stamp, wall_time=self._recorded_at + stamp.time)
        lane = self.lanes[stamp.camera]
        lane.admit(stamp, now)
        self._advance(lane, now)

    def assign(self, now: float) -> Iterator[tuple[Seat, Task]]:
        """A task for each idle replica that has something waiting."""
        # Shedding only ever readies later nodes, so one pass in graph order misses nothing.
        for seat in self.seats:
            while seat.queue and seat.work is None:
                work = seat.take_fairest()
                job = work.job
                job.queued_seconds += now - work.queued_at
                if job.halted or self._gives_way(seat, job, now):
                    seat.timing.counts["hard_stop" if job.halted else "shed"] += 1
                    self._settle(seat, work, _SKIPPED, now)
                    continue
                seat.work = work
                job.readers += 1
                job.lane.served_at[seat.node.name] = now
                yield seat, self._task(seat.node, work)

    def complete(self, seat: Seat, reply: Reply, now: float) -> None:
        work = seat.work
        assert work is not None, f"{seat.name} answered no task"
        seat.charge(work, reply, now)
        job = work.job
        job.attention = max(job.attention, reply.attention)
        if self.serves(job.lane):
            job.lane.record.readings.update(reply.readings)
            if reply.checkpoint is not None:
                job.lane.record.checkpoints[seat.node.name] = reply.checkpoint
            if reply.memory is not None:
                job.lane.record.remember(seat.node.name, *reply.memory)
        job.picture_times += reply.picture_times
        job.events += reply.events
        for event in reply.events:
            self._on_event(event)
        self._vacate(seat, work, reply, now)

    def seat_down(self, seat: Seat, now: float) -> None:
        """Fail what the replica owed. Call this only once its process has been reaped.

        The frame in its hands is not tried again, so a frame that kills it kills it once.
        """
        seat.up = False
        waiting, seat.queue = seat.queue, []
        if seat.work is not None:
            self._vacate(seat, seat.work, _FAILED, now)
        for work in waiting:
            self._settle(seat, work, _FAILED, now)

    def next_deadline(self) -> float | None:
        return min((deadline for _, _, deadline in self._deadlines()), default=None)

    def expire(self, now: float) -> None:
        """Let frames go on without overdue results. A deadline never frees a slot."""
        for seat, work, deadline in list(self._deadlines()):
            if deadline > now:
                continue
            seat.timing.counts["overdue"] += 1
            if work is seat.work:
                work.abandoned = True
                self._settle(seat, work, _FAILED, now)
            else:
                seat.queue.remove(work)
                self._settle(seat, work, _SKIPPED, now)

    def _deadlines(self) -> Iterator[tuple[Seat, Work, float]]:
        for seat in self._impatient:
            for work in (seat.work, *seat.queue):
                if work and work.deadline is not None and not work.abandoned:
                    yield seat, work, work.deadline

    def _gives_way(self, seat: Seat, job: Job, now: float) -> bool:
        return (
            seat in self._impatient
            and job.queued_seconds > SHED_AFTER_QUEUED_S
            and now - job.lane.served_at.get(seat.node.name, -TRICKLE_INTERVAL_S)
            < TRICKLE_INTERVAL_S
        )

    def _task(self, node: Node, work: Work) -> Task:
        job, join = work.job, self._joins[node.name]
        feedback = job.lane.feedback if job.feedback is None else job.feedback
        inputs = join.inputs(job, feedback)
        order = job.lane.record.order
        return Task(job.stamp, inputs, join.degraded(job), work.part, work.parts, order)

    def _vacate(self, seat: Seat, work: Work, reply: Reply, now: float) -> None:
        seat.work = None
        work.job.readers -= 1
        work.job.lane.release_if_unread(work.job)
        if not work.abandoned:
            self._settle(seat, work, reply, now)

    def _settle(self, seat: Seat, work: Work, reply: Reply, now: float) -> None:
        job = work.job
        result = job.results[seat.node.name]
        result.owed -= 1
        if reply.outcome is Outcome.FAILED:
            _fail(job, seat.node, now)
        elif reply.outcome is Outcome.DONE and result.outcome is not Outcome.FAILED:
            result.lesser = reply.degraded or (result.lesser and result.outcome is Outcome.DONE)
            lesser = job.lane.record.lesser
            (lesser.add if result.lesser else lesser.discard)(seat.node.name)
            result.outcome = Outcome.DONE
            result.items += reply.items
            if reply.value is not None:
                result.parts[work.part] = reply.value
        self._advance(job.lane, now)

    def _advance(self, lane: Lane, now: float) -> None:
        """Start every node that can start, and finish the frames that are through, in order."""
        earlier: Job | None = None
        for job in list(lane.jobs):
            if not self.live and job.feedback is None:
                if not lane.lagged_feedback:
                    return
                job.feedback = lane.lagged_feedback.popleft()
            for name, join in self._joins.items():
                in_turn = earlier is None or name in earlier.results
                if name not in job.results and in_turn and join.ready(job):
                    self._start(job, join, now)
            if earlier is None and all(job.settled(name) for name in self._joins):
                self._finish(job, now)
            else:
                earlier = job

    def _start(self, job: Job, join: Join, now: float) -> None:
        node = join.node
        # What a node said before lives on in the tracks, so a skip is no better than that.
        lesser = node.name in job.lane.record.lesser
        result = job.results[node.name] = Result(Outcome.SKIPPED, lesser=lesser)
        if not (items := join.items(job)):
            return
        candidates = (
            self._replicas[node.name] if node.stage.spreads else [self._home(node, job.lane)]
        )
        able = [seat for seat in candidates if seat.up and not seat.overdue]
        chosen = sorted(able, key=lambda seat: (seat.load, seat.timing.calls))[:items]
        if not chosen:
            _fail(job, node, now)
        for part, seat in enumerate(chosen):
            result.owed += 1
            seat.queue.append(Work(job, part, len(chosen), now, self._deadline(seat, now)))

    def _deadline(self, seat: Seat, now: float) -> float | None:
        if seat not in self._impatient or seat.node.hard_stop:
            return None
        return now + max(PATIENCE_S, PATIENCE_CALLS * seat.timing.recent_seconds)

    def _home(self, node: Node, lane: Lane) -> Seat:
        return self._replicas[node.name][lane.record.number % node.replicas]

    def _finish(self, job: Job, now: float) -> None:
        lane = job.lane
        lane.jobs.popleft()
        fresh = {name: values for name in self._fed_back if (values := job.results[name].values)}
        lane.feedback = lane.feedback | fresh
        if not self.live:
            lane.lagged_feedback.append(lane.feedback)
        lane.count_finished(job, now)
        self._on_finished(job)
        job.finished = True
        lane.release_if_unread(job)


def _fail(job: Job, node: Node, now: float) -> None:
    job.lane.record.failure_streaks.setdefault(node.name, Streak()).add(now)
    job.results[node.name].outcome = Outcome.FAILED
    job.halted |= node.hard_stop

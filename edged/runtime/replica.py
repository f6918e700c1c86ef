"""One replica's side of the dispatcher: what it works on, what waits for it, how it has done."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from edged.core.graph import GraphNode
from edged.runtime.camera_queue import Call, Job, Streak, recent_mean
from edged.runtime.messages import Outcome, Reply

MAX_AHEAD = 8
FAILURES_IN_A_ROW = 10
"""This many mean that the stage is broken, not the frames."""


@dataclass(slots=True, eq=False)
class Work:
    """One replica's part of one frame."""

    job: Job
    part: int
    parts: int
    queued_at: float
    deadline: float | None
    done_ahead: bool = False
    """The replica has its result ready, so it goes first."""
    abandoned: bool = False
    """The frame went on without it. Its slot still waits for the replica."""


@dataclass
class Timing:
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    longest_seconds: float = 0.0
    recent_seconds: float = 0.0
    recent_wait: float = 0.0
    """In the queue, and on the way there and back."""
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def mean_seconds(self) -> float:
        return self.seconds / max(self.calls, 1)

    def add(self, reply: Reply, waited: float) -> None:
        self.calls += 1
        self.failures += reply.outcome is Outcome.FAILED
        self.seconds += reply.seconds
        self.longest_seconds = max(self.longest_seconds, reply.seconds)
        self.recent_seconds = recent_mean(self.recent_seconds, reply.seconds, self.calls)
        self.recent_wait = recent_mean(self.recent_wait, waited, self.calls)
        if reply.counts:
            self.counts.update(reply.counts)


class Replica:
    """A replica does one task at a time. Its queue holds at most one entry per slot."""

    def __init__(self, node: GraphNode, index: int) -> None:
        self.node = node
        self.index = index
        self.name = node.replica_names[index]
        self.up = False
        self.queue: list[Work] = []
        self.work: Work | None = None
        self.timing = Timing()
        self.failures = Streak()
        self.failures_by_camera: Counter[str] = Counter()
        self.succeeded_at = 0.0
        self.last_error = ""
        self.looks_ahead = False
        self._virtual_now = 0.0

    @property
    def load(self) -> int:
        return len(self.queue) + (self.work is not None)

    @property
    def able(self) -> bool:
        """It is running, and not stuck on a frame that has gone on without it."""
        return self.up and not (self.work and self.work.abandoned)

    def breakdown(self, camera: str) -> str | None:
        """Why the replica counts as broken, for every camera or for this one, if it does."""
        if self.failures.count >= FAILURES_IN_A_ROW:
            return self.failure_report
        if (count := self.failures_by_camera[camera]) >= FAILURES_IN_A_ROW:
            return f"failed on {count} frames of {camera} in a row ({self.last_error})"
        return None

    @property
    def failure_report(self) -> str:
        return f"failed on {self.failures.count} frames in a row ({self.last_error})"

    def mark_up(self) -> None:
        """A new process is ready for tasks."""
        self.up = True
        self.failures = Streak()
        self.failures_by_camera.clear()

    def take_fairest(self) -> Work:
        """Start-time fair queueing: serve the camera that has had least, for its weight.

        A camera earns no credit while idle, and ties go to the oldest, which keeps it in order.
        """
        work = self.queue[0]
        if len(self.queue) > 1:
            work = min(
                self.queue, key=lambda each: (not each.done_ahead, self._virtual_start(each))
            )
        self.queue.remove(work)
        if not work.done_ahead:
            self._virtual_now = self._virtual_start(work)
        return work

    def next_of_others(self, work: Work) -> list[Work]:
        """The first that waits of each other camera, those that are due soonest first."""
        firsts = {each.job.camera: each for each in reversed(self.queue)}
        firsts.pop(work.job.camera, None)
        return sorted(firsts.values(), key=self._virtual_start)[:MAX_AHEAD]

    def charge(self, work: Work, reply: Reply, now: float) -> None:
        camera, self.looks_ahead = work.job.camera, reply.done_ahead is not None
        for other in self.next_of_others(work) if reply.done_ahead else ():
            other.done_ahead |= other.job.camera.name in (reply.done_ahead or ())
        camera.served_until[self.name] = self._virtual_now + reply.seconds / camera.weight
        self.timing.add(reply, max(now - work.queued_at - reply.seconds, 0))
        work.job.calls.append(Call(self.name, now, reply.seconds, reply.outcome, reply.items))
        if reply.outcome is Outcome.FAILED:
            self.failures.add(now)
            self.failures_by_camera[camera.name] += 1
            self.last_error = reply.error
        else:
            self.failures.count, self.succeeded_at = 0, now
            self.failures_by_camera.pop(camera.name, None)
            camera.record.failure_streaks.pop(self.node.name, None)

    def _virtual_start(self, work: Work) -> float:
        return max(self._virtual_now, work.job.camera.served_until.get(self.name, 0.0))

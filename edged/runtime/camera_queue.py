"""One camera's side of the dispatcher: its slots, its frames in flight and its history."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edged.core.events import Event
from edged.core.frame import ArmCommand, Attention
from edged.runtime.messages import FrameRef, Outcome

# In a replay, frame N gets the feedback of frame N - 2 however the stages are scheduled.
REPLAY_FEEDBACK_LAG = 2
URGENT_WEIGHT = 2.0
RATE_FRAMES = 20
RECENT_WEIGHT = 0.05

Feedback = dict[str, list[bytes]]


def recent_mean(mean: float, value: float, count: int) -> float:
    return mean + max(RECENT_WEIGHT, 1 / count) * (value - mean)


@dataclass(slots=True)
class Result:
    """What a node gave for one frame."""

    outcome: Outcome
    owed: int = 0
    parts: dict[int, bytes] = field(default_factory=dict)
    items: int = 0
    marked_degraded: bool = False

    @property
    def degraded(self) -> bool:
        return self.marked_degraded or self.outcome is Outcome.FAILED

    @property
    def values(self) -> list[bytes]:
        if self.outcome is not Outcome.DONE:
            return []
        return [self.parts[part] for part in sorted(self.parts)]


class Call(NamedTuple):
    """One replica's work on a frame."""

    replica: str
    ended_at: float
    seconds: float
    outcome: Outcome
    items: int


class Rest(NamedTuple):
    """A node's last word on a camera, which stands until a stream time or a new input."""

    until: float
    attention: Attention
    value: bytes | None
    passed: list[float]
    """The times of the frames that it has been spared since."""


@dataclass(slots=True, eq=False)
class Job:
    """A frame on its way through the graph."""

    camera: CameraQueue
    ref: FrameRef
    arrived_at: float
    calls: list[Call] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)
    """The nodes in `results` for which no replica owes a part."""
    events: list[Event] = field(default_factory=list)
    picture_times: list[float] = field(default_factory=list)
    feedback: Feedback | None = None
    rests: dict[str, Rest] = field(default_factory=dict)
    """The nodes that were spared this frame."""
    attention: Attention = Attention.IDLE
    queued_seconds: float = 0.0
    halted: bool = False
    finished: bool = False
    readers: int = 0
    """Replicas that were given this frame and have neither answered nor been reaped."""

    @property
    def degraded(self) -> bool:
        return any(result.degraded for result in self.results.values())


@dataclass(slots=True)
class Streak:
    """Failures with no success between them."""

    count: int = 0
    last_at: float = 0.0

    def add(self, now: float) -> None:
        self.count += 1
        self.last_at = now


@dataclass
class CameraRecord:
    """What is known of a camera. It outlives its workers and, across a reload, its ring."""

    number: int
    """Fixes which replica of a stage serves the camera."""
    frames_done: int = 0
    frames_degraded: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """Frames that `fps` selected and that did not reach the end of the graph, by reason."""
    discarded: Counter[str] = field(default_factory=Counter)
    """What ingest threw away before it became a frame, by reason."""
    failure_streaks: dict[str, Streak] = field(default_factory=dict)
    """By node: the frames that went without it, whether it raised or was not there."""
    degraded_nodes: set[str] = field(default_factory=set)
    """The nodes whose last result was degraded."""
    order: ArmCommand | None = None
    readings: dict[str, Any] = field(default_factory=dict)
    checkpoints: dict[str, bytes] = field(default_factory=dict)
    memories: dict[str, bytes] = field(default_factory=dict)
    save_intervals: dict[str, float] = field(default_factory=dict)
    """By node: what outlives the daemon, and how long its news may wait after the last write."""
    recent_delay: float = 0.0
    """Seconds from a frame's arrival in its slot to the end of the graph."""
    stream_time: float = 0.0
    arrived_at: float | None = None
    finish_times: deque[float] = field(default_factory=lambda: deque(maxlen=RATE_FRAMES))

    @property
    def finished_at(self) -> float | None:
        return self.finish_times[-1] if self.finish_times else None

    def recent_fps(self, now: float) -> float:
        times = self.finish_times
        if not times or times[-1] == times[0]:
            return 0.0
        # The rate holds until the next frame is due, and then falls.
        return min((len(times) - 1) / (times[-1] - times[0]), len(times) / (now - times[0]))

    def remember(self, node: str, state: bytes, interval: float) -> None:
        self.memories[node] = state
        self.save_intervals[node] = min(self.save_intervals.get(node, interval), interval)

    def forget_scene(self) -> None:
        """The camera shows something else now, so its stages and its clock start afresh."""
        self.readings.clear()
        self.checkpoints.clear()
        self.memories.clear()
        self.arrived_at = None


class CameraQueue:
    """Each slot is free, lent to ingest, or holding a job; it is always exactly one of these."""

    def __init__(self, name: str, slots: int, priority: float, record: CameraRecord) -> None:
        self.name = name
        self.slots = slots
        self.priority = priority
        self.record = record
        self.free = list(range(slots))
        self.lent: set[int] = set()
        self.jobs: deque[Job] = deque()
        self.attention = Attention.ACTIVE
        self.feedback: Feedback = {}
        self.lagged_feedback: deque[Feedback] = deque([{}] * REPLAY_FEEDBACK_LAG)
        self.served_until: dict[str, float] = {}
        """Per node: the virtual time up to which this camera has had its share."""
        self.served_at: dict[str, float] = {}
        self.rests: dict[str, Rest] = {}

    @property
    def slots_free(self) -> int:
        return len(self.free) + len(self.lent)

    @property
    def weight(self) -> float:
        return self.priority * (URGENT_WEIGHT if self.attention is Attention.URGENT else 1)

    def lend(self) -> int:
        slot = self.free.pop()
        self.lent.add(slot)
        return slot

    def recall(self) -> None:
        """Take back what ingest had. Call this only once its process has been reaped."""
        self.free.extend(self.lent)
        self.lent.clear()

    def admit(self, ref: FrameRef, now: float) -> None:
        self.lent.remove(ref.slot)
        self.jobs.append(Job(self, ref, now))
        self.record.stream_time = ref.time
        self.record.arrived_at = now

    def count_finished(self, job: Job, now: float) -> None:
        self.attention = job.attention
        if job.halted:
            self.record.dropped["hard_stop"] += 1
            return
        self.record.frames_done += 1
        self.record.frames_degraded += job.degraded
        self.record.finish_times.append(now)
        self.record.recent_delay = recent_mean(
            self.record.recent_delay, now - job.arrived_at, self.record.frames_done
        )

    def release_if_unread(self, job: Job) -> None:
        if job.finished and not job.readers:
            self.free.append(job.ref.slot)

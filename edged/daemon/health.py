"""Health: whether frames are flowing, through every stage and for every camera."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from edged.config.camera import Camera
from edged.core.graph import StageGraph
from edged.daemon.failure_policy import describe_fault
from edged.daemon.process.handle import WorkerHandle, WorkerState
from edged.daemon.roles.ingest import IngestHandle
from edged.daemon.roles.stage import StageHandle
from edged.runtime.camera_queue import Streak

# One failed frame is an accident; this many in a row are a problem.
FAILING_STREAK = 3
# A stage that is seldom called has no success to end a streak with, so that fades.
STREAK_FADES_S = 15.0
# A worker that has just been replaced has yet to show that it works.
PROBATION_S = 2.0
# A camera is unhealthy after this share of its timeout, or this many frames, without one.
QUIET_TIMEOUTS = 0.6
QUIET_FRAMES = 2.5
# Shares of a camera's frames that keep being dropped.
DROPS_WARNING = 0.2
DROPS_PROBLEM = 0.5

# Long enough for one reconnection after a timeout, which is not worth an alarm.
OFFLINE_MARGIN_S = 3.0
OFFLINE_FRAMES = 3.0
# Packets flow, so the camera is there; some send a keyframe only once a minute.
KEYFRAME_WAIT_S = 130.0
ONLINE_AFTER_S = 2.0

_RESTING = {
    "moving": "is panning or zooming, so its lines and polygons rest until it stops",
    "turned": "is turned away, so its lines and polygons rest. Turn it back, or check them once "
    "the new view has been accepted, in ten minutes",
}


def worker_problem(handle: WorkerHandle, now: float) -> str | None:
    last_fault = describe_fault(handle, handle.fault) if handle.fault else handle.name
    if handle.refusals:
        return last_fault
    if handle.state is WorkerState.STARTING and not handle.ever_ready:
        waits_for = "loading its model" if handle.kind in ("detect", "classify") else "starting"
        return f"{handle.name} has been {waits_for} for {now - handle.launched_at:.0f} s"
    if handle.state is WorkerState.BROKEN:
        return f"{last_fault}, again and again; next try in {handle.relaunch_at - now:.0f} s"
    if handle.state in (WorkerState.STOPPING, WorkerState.STOPPED):
        return f"{handle.name} is {handle.state.value}"
    on_probation = handle.ready_at is None or now - handle.ready_at < PROBATION_S
    if (handle.restarts and on_probation) or handle.keeps_dying(now):
        return f"{last_fault}, and is being replaced"
    if handle.state is not WorkerState.RUNNING:
        return f"{last_fault}, and will be replaced"
    if handle.stalled(now):
        return f"{handle.name} is not responding"
    if isinstance(handle, StageHandle) and _is_failing(handle.replica.failures, now):
        return f"{handle.name} {handle.replica.failure_report}"
    return None


def deserves_watchdog(handle: WorkerHandle, now: float) -> bool:
    """A slow start has a deadline of its own, and an expendable stage is not worth a restart."""
    if isinstance(handle, StageHandle) and handle.replica.node.stage.expendable:
        return True
    alive = handle.state in (WorkerState.STARTING, WorkerState.RUNNING, WorkerState.WAITING)
    return alive and not handle.stalled(now) and not handle.keeps_dying(now)


def camera_problem(ingest: IngestHandle, graph: StageGraph, now: float) -> str | None:
    """A phrase that follows the camera's name."""
    camera, record = ingest.camera, ingest.queue.record
    if ingest.ended:
        return f"has ended: {ingest.error}" if ingest.error else None
    if ingest.link != "online":
        return f"is {ingest.link}{ingest.detail and ': '}{ingest.detail}"
    if record.finished_at is None:
        return "has had no frame analysed yet"
    quiet = now - max(record.finished_at, ingest.resumed_at)
    if quiet > max(QUIET_TIMEOUTS * camera.timeout, QUIET_FRAMES / camera.fps):
        return f"has had no frame analysed for {quiet:.0f} s"
    failing = [
        node
        for node, streak in record.failure_streaks.items()
        if _is_failing(streak, now) and not graph.nodes[node].stage.expendable
    ]
    return f"gets no result from {' or '.join(failing)}" if failing else None


def describe_drops(ingest: IngestHandle) -> str:
    return (
        f"camera {ingest.queue.name} drops {ingest.overload.share:.0%} of its frames, and may miss "
        "what moves fast. The board is overloaded: lower the cameras' `fps`, or use smaller streams"
    )


def _is_failing(streak: Streak, now: float) -> bool:
    return streak.count >= FAILING_STREAK and now - streak.last_at < STREAK_FADES_S


@dataclass
class OfflineDetector:
    """When a camera has been gone, or back, for long enough to tell someone."""

    seen_at: float
    """When the camera last gave a frame, or was first expected to."""
    offline: bool = False
    back_at: float | None = None

    def allow_for_pause(self, seconds: float) -> None:
        """Nobody was listening for this long."""
        if not self.offline:
            self.seen_at += seconds

    def update(self, camera: Camera, link: str, seen_at: float | None, now: float) -> str | None:
        """Returns the type of the event that is due, if any."""
        if seen_at is not None and seen_at > self.seen_at:
            self.seen_at = seen_at
            self.back_at = self.back_at or seen_at
        limit = max(camera.timeout + OFFLINE_MARGIN_S, OFFLINE_FRAMES / camera.fps)
        gone = now - self.seen_at > (max(limit, KEYFRAME_WAIT_S) if link == "waiting" else limit)
        if gone or link != "online":
            self.back_at = None
        back = self.back_at is not None and self.seen_at - self.back_at >= ONLINE_AFTER_S
        if back if self.offline else gone:
            self.offline = not self.offline
            return "camera_offline" if self.offline else "camera_online"
        return None


def camera_warnings(name: str, camera: Camera, readings: Mapping[str, Any]) -> Iterator[str]:
    """What an installer should know about a camera that is healthy, and yet cannot do its job."""
    drawn = any(rule.shape for rule in camera.rules)
    if drawn and (view := readings.get("view")) in _RESTING:
        yield f"camera {name} {_RESTING[view]}"
    if readings.get("unrecognised"):
        yield (
            f"camera {name} does not recognise most of what moves, and rules with `labels` miss "
            "it. Add `object` to their labels, check `aspect` and `rotate`, or aim the camera to "
            "see things more from the side"
        )

"""What the auxiliary roles share. No alarm depends on one, so its end is never the daemon's."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Iterable

import msgspec

from edged.core import linux
from edged.core.events import Event
from edged.daemon.finished import FinishedFrame
from edged.daemon.plan import Plan, Policy
from edged.daemon.process.handle import WorkerHandle, WorkerServices
from edged.vision.results import Activity, Detections
from edged.vision.tracks import Still, Tracks

TRAIL_FRAMES = 50
TRAIL_S = 5.0
_TRACKS = msgspec.msgpack.Decoder(Tracks)
# It may wait for a slow disk or a busy board, since nothing waits for it.
POLICY = Policy("soft_skip", restart=True, frame_timeout=30.0, start_timeout=120.0)


class Stills:
    """It keeps each camera's last tracks still encoded, so an unwanted frame costs an append."""

    def __init__(self) -> None:
        self._recent: dict[str, deque[bytes]] = {}

    def note(self, frame: FinishedFrame) -> None:
        if (tracks := frame.encoded(Tracks)) is not None:
            camera = frame.ref.camera
            if camera not in self._recent:
                self._recent[camera] = deque(maxlen=TRAIL_FRAMES)
            self._recent[camera].append(tracks)

    def keep_only(self, cameras: Iterable[str]) -> None:
        self._recent = {name: self._recent[name] for name in cameras if name in self._recent}

    def describe(self, frame: FinishedFrame) -> Still:
        ref = frame.ref
        tracks, activity = frame.tracks, frame.result(Activity)
        detections = frame.result(Detections)
        return Still(
            camera=ref.camera,
            number=ref.number,
            time=ref.time,
            wall_time=ref.wall_time,
            size=ref.size,
            tracks=tracks.items,
            trails=self._trails(ref.camera, tracks) if tracks else {},
            motion=[] if activity is None else activity.blobs.tolist(),
            tiles=[] if detections is None else detections.searched.tolist(),
        )

    def _trails(self, camera: str, now: Tracks) -> dict[int, list[tuple[float, float]]]:
        trails: dict[int, list[tuple[float, float]]] = {track.key: [] for track in now.items}
        for encoded in reversed(self._recent.get(camera, ())):
            then = _TRACKS.decode(encoded)
            if then.size != now.size or not 0 <= now.time - then.time <= TRAIL_S:
                break
            for track in then.items:
                if track.key in trails and not track.lost:
                    left, _, right, bottom = track.box
                    trails[track.key].insert(0, ((left + right) / 2, bottom))
        return trails


def copy_pixels(frame: FinishedFrame) -> int:
    """A descriptor of fresh memory with the frame's picture. The caller closes it."""
    pixels = frame.pixels
    with contextlib.ExitStack() as on_error:
        descriptor = linux.sealed_memory("edged-still", len(pixels))
        on_error.callback(os.close, descriptor)
        os.pwrite(descriptor, pixels.data, 0)
        on_error.pop_all()
    return descriptor


class AuxiliaryHandle(WorkerHandle):
    """One whose row says `auxiliary` is made from the plan, the state directory and services."""

    def __init__(self, name: str, services: WorkerServices) -> None:
        super().__init__(name, self.role, POLICY, services)

    @property
    def wanted(self) -> bool:
        """It is launched as soon as this holds, and not before."""
        return True

    def on_event(self, event: Event) -> None:
        """Any event, as it is raised. If a frame decided it, that frame follows in `on_frame`."""

    def on_frame(self, frame: FinishedFrame, stills: Stills) -> None:
        """Each finished frame, after its events have gone to the publisher. Be quick."""

    def follow(self, plan: Plan) -> None:
        """The config has been reloaded."""

    def hand_over(self) -> None:
        """Called on every turn of the supervisor's loop, to send what is waiting."""

    def _on_ready(self) -> None:
        pass

    def _on_reaped(self) -> None:
        pass

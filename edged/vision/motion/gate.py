"""Decides for one camera, from a small grey picture, whether the detector needs to look."""

from __future__ import annotations

import math
from collections.abc import Callable

from edged.config.camera import Camera
from edged.core.picture import Pixels
from edged.vision.boxes import Boxes, as_boxes, intersections
from edged.vision.motion.model import MotionModel
from edged.vision.motion.schedule import FrameSkipper, SweepSchedule
from edged.vision.results import Activity, ViewState
from edged.vision.tamper import TamperWatch
from edged.vision.tracking.course import length_of
from edged.vision.tracks import Track

FILLED = 0.25  # of the picture, by one object on the move


class CameraGate:
    """One camera's background, frame skipping and periodic check."""

    def __init__(self) -> None:
        self.busy = False
        """Whether something moved, or a track needed following, in the last picture."""
        self._skipper = FrameSkipper()
        self._settings: object = None
        self._view: ViewState = "steady"

    def may_skip(self, time: float, height: int, present: list[Track]) -> bool:
        """Whether this frame comes so soon after a look that it would add nothing."""
        return self._skipper.may_skip(time, present, height) and self.busy

    def adjust(self, time: float, size: tuple[int, int], small: Pixels, camera: Camera) -> None:
        """Start afresh at first, and when a reload or a new resolution spoils what was learned."""
        gate = camera.gate
        self._ask_when_still, self._area = gate.alone, math.prod(size)
        settings = camera.masks, gate.sensitivity, gate.check_interval, size
        if settings != self._settings:
            self._model = MotionModel(time, small, size, camera.masks, gate.sensitivity)
            self._sweeps = SweepSchedule(size, gate.check_interval)
            self._settings = settings

    def look(
        self,
        time: float,
        small: Pixels,
        present: list[Track],
        keep_stopped: bool,
        ask: Callable[[], bool | None] | None,
        tamper: TamperWatch,
    ) -> Activity | None:
        """`ask` gives the learned gate's verdict, if there is such a gate."""
        motion = self._model.update(time, small, _confirmed(present), self._is_filled(present))
        moving, following = motion.boxes[motion.moving], any_awake(present)
        self.busy = following or len(moving) > 0
        verdict = None
        named = [track for track in present if not track.unnamed]
        if ask and not any_awake(named) and self._is_in_doubt(moving, named):
            verdict = ask()
        pan = self._model.pan
        # After a pan, the rules do not wait for the tamper detector to be sure.
        turned = tamper.reason == "turned" and not tamper.partly_in_place
        turned |= self._view != "steady" and tamper.sees_another_view
        self.busy |= pan.moving
        if motion.new_scene or pan.moving or (verdict and not self.busy):
            self._sweeps.request_sweep()
        sweep, sector = self._sweeps.take_sweep(time), self._sweeps.take_sector(time)
        view: ViewState = "moving" if pan.moving else "turned" if turned else "steady"
        if not (sweep or sector) and view == self._view and (not self.busy or verdict is False):
            return None
        self._view = view
        shown = motion.moving | keep_stopped
        blobs, stopped = motion.boxes[shown], list(map(tuple, motion.boxes[~shown].tolist()))
        self._skipper.looked(time, blobs, present)
        shadows = motion.shadows[shown].nonzero()[0].tolist()
        return Activity(blobs, sweep, sector, stopped, shadows, pan.take(view), motion.upheaval)

    def _is_filled(self, present: list[Track]) -> bool:
        """A lorry close by moves as much of the picture as a pan does."""
        moving = (t.box for t in present if t.moved and not t.resting)
        return any(length_of(box) ** 2 > FILLED * self._area for box in moving)

    def _is_in_doubt(self, moving: Boxes, resting: list[Track]) -> bool:
        """Motion on a parked object always gets a look: a learned gate is taught to ignore it."""
        if len(moving) == 0:
            return self._ask_when_still
        return not intersections(moving, _confirmed(resting)).any()


def _confirmed(tracks: list[Track]) -> Boxes:
    return as_boxes([track.box for track in tracks if track.id and not track.lost])


def any_awake(tracks: list[Track]) -> bool:
    return any(not track.resting for track in tracks)

"""The gate: decides, from a small grey picture, whether the detector needs to look."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from edged.config.camera import Camera
from edged.config.perception import MOTION_DETECTOR, MOTION_LABEL
from edged.config.schema import Config
from edged.graph.frame import Attention, Frame
from edged.graph.picture import Picture, Pixels
from edged.graph.stage import Need, Port, Stage
from edged.models.classifying.sentry import waking_classes
from edged.stages.learned_gate import LearnedGate
from edged.stages.per_camera import PerCamera
from edged.vision.activity import Activity, ViewState
from edged.vision.boxes import Boxes, as_boxes, intersections
from edged.vision.motion import MotionModel, shrink
from edged.vision.pace import Pace, followed
from edged.vision.patrol import Patrol
from edged.vision.tamper import TamperWatch
from edged.vision.tracking.course import length_of
from edged.vision.tracks import Track, Tracks

CHECKPOINT_SECONDS = 30.0  # how old a view a restarted gate may compare with
SAVE_SECONDS = 1800.0  # the same for a restarted daemon; each write wears the flash
STALE_SECONDS = 7200.0  # after which the light alone would make a sound view look tampered with
MEMORY_VERSION = 1
FILLED = 0.25  # of the picture, by one object on the move


class _Memory(msgspec.Struct):
    version: int
    wall_time: float
    watch: bytes


class Gate(Stage):
    """Opens for motion, for tracks that are not at rest, and for the periodic check."""

    inputs = {"tracks": Port(Tracks, Need.FEEDBACK)}
    output = Activity
    raises_events = True

    def __init__(self) -> None:
        self._lookouts: PerCamera[_Lookout] = PerCamera(lambda _: _Lookout())
        self._guards: PerCamera[_Guard] = PerCamera(lambda _: _Guard())
        self._learned: dict[str, LearnedGate] = {}
        self._loader = ThreadPoolExecutor(max_workers=1)  # its thread starts on first use
        self._running = False

    def configure(self, config: Config) -> None:
        self._cameras = config.cameras
        self._blobs_are_objects = config.detector.model == MOTION_DETECTOR
        self._lookouts.follow(config.cameras)
        self._guards.follow(config.cameras)
        if self._running:
            self._follow_learned_gates()
            return
        for camera in config.cameras.values():
            if camera.gate.model:
                waking_classes(camera.gate.model, camera.gate.wake_on)  # or refuse the config

    def setup(self) -> None:
        self._follow_learned_gates()
        for learned in self._learned.values():
            learned.load_now()
        self._running = True

    def self_test(self) -> None:
        for learned in self._learned.values():
            learned.self_test()

    def teardown(self) -> None:
        for learned in self._learned.values():
            learned.close()
        self._loader.shutdown(wait=False, cancel_futures=True)

    def recall(self, camera: str, state: bytes) -> None:
        memory = msgspec.msgpack.decode(state, type=_Memory)
        if camera in self._cameras and memory.version <= MEMORY_VERSION:
            guard = self._guards[camera]
            guard.watch, guard.seen_at = TamperWatch.from_snapshot(memory.watch), memory.wall_time

    def restore(self, camera: str, state: bytes) -> None:
        if camera in self._cameras:
            self._guards[camera].watch = TamperWatch.from_snapshot(state)

    def process(self, frame: Frame, tracks: Tracks | None = None) -> Activity | None:
        present = followed(tracks, frame.size)
        camera, lookout = self._cameras[frame.camera], self._lookouts[frame.camera]
        # After the detector's fall to `motion`, only the tracks' label tells.
        of_blobs = self._blobs_are_objects or any(map(_is_blob, present))
        if learned := self._learned.get(frame.camera):
            learned.tend(frame)
        activity = None
        if frame.picture is None:
            lookout.busy = _any_awake(present)
        elif of_blobs or not lookout.may_skip(frame, present):
            small = shrink(frame.picture.y)
            lookout.adjust(frame, small, camera)
            ask = partial(learned.wakes, frame, frame.picture) if learned else None
            guard = self._guards[frame.camera]
            guard.check(frame, frame.picture, small, camera.tamper)
            activity = lookout.look(frame.time, small, present, of_blobs, ask, guard.watch)
        if lookout.busy:
            frame.attend(Attention.ACTIVE)
        return activity

    def _follow_learned_gates(self) -> None:
        wanted = {name: each.gate for name, each in self._cameras.items() if each.gate.model}
        for name, learned in list(self._learned.items()):
            if wanted.get(name) != learned.config:
                self._learned.pop(name).close()
        for name in wanted.keys() - self._learned.keys():
            self._learned[name] = LearnedGate(name, wanted[name], self.liaison, self._loader)


class _Lookout:
    """One camera's background, pace and periodic check."""

    def __init__(self) -> None:
        self.busy = False
        """Whether something moved, or a track needed following, in the last picture."""
        self._pace = Pace()
        self._settings: object = None
        self._view: ViewState = "steady"

    def may_skip(self, frame: Frame, present: list[Track]) -> bool:
        """Whether this frame comes so soon after a look that it would add nothing."""
        return self._pace.may_skip(frame.time, present, frame.size[1]) and self.busy

    def adjust(self, frame: Frame, small: Pixels, camera: Camera) -> None:
        """Start afresh at first, and when a reload or a new resolution spoils what was learned."""
        gate = camera.gate
        self._ask_when_still, self._area = gate.alone, math.prod(frame.size)
        settings = camera.masks, gate.sensitivity, gate.check_interval, frame.size
        if settings != self._settings:
            self._model = MotionModel(frame.time, small, frame.size, camera.masks, gate.sensitivity)
            self._patrol = Patrol(frame.size, gate.check_interval)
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
        confirmed = as_boxes([track.box for track in present if track.id and not track.lost])
        motion = self._model.update(time, small, confirmed, self._is_filled(present))
        moving, following = motion.boxes[motion.moving], _any_awake(present)
        self.busy = following or len(moving) > 0
        verdict = None
        if ask and not following and self._is_in_doubt(moving, confirmed):
            verdict = ask()
        pan = self._model.pan
        # After a pan, the rules do not wait for the tamper watch to be sure.
        turned = tamper.reason == "turned" and not tamper.partly_in_place
        turned |= self._view != "steady" and tamper.sees_another_view
        self.busy |= pan.moving
        if motion.new_scene or pan.moving or (verdict and not self.busy):
            self._patrol.request_sweep()
        sweep, sector = self._patrol.take_sweep(time), self._patrol.take_sector(time)
        view: ViewState = "moving" if pan.moving else "turned" if turned else "steady"
        if not (sweep or sector) and view == self._view and (not self.busy or verdict is False):
            return None
        self._view = view
        shown = motion.moving | keep_stopped
        blobs, stopped = motion.boxes[shown], list(map(tuple, motion.boxes[~shown].tolist()))
        self._pace.looked(time, blobs, present)
        shadows = motion.shadows[shown].nonzero()[0].tolist()
        return Activity(blobs, sweep, sector, stopped, shadows, pan.take(view), motion.upheaval)

    def _is_filled(self, present: list[Track]) -> bool:
        """A lorry close by moves as much of the picture as a pan does."""
        moving = (t.box for t in present if t.moved and not t.resting)
        return any(length_of(box) ** 2 > FILLED * self._area for box in moving)

    def _is_in_doubt(self, moving: Boxes, resting: Boxes) -> bool:
        """Motion on a parked object always gets a look: a learned gate is taught to ignore it."""
        if len(moving) == 0:
            return self._ask_when_still
        return not intersections(moving, resting).any()


class _Guard:
    """Turns one camera's tamper state into events, a reading and checkpoints."""

    def __init__(self) -> None:
        self.watch = TamperWatch()
        self.seen_at: float | None = None
        """The Unix time of a view that was recalled, until the first picture."""
        self._saved_at = -math.inf

    def check(self, frame: Frame, picture: Picture, small: Pixels, enabled: bool) -> None:
        before, seen_at, self.seen_at = self.watch.reason, self.seen_at, None
        if seen_at is not None and not before and frame.wall_time - seen_at > STALE_SECONDS:
            self.watch = TamperWatch()
        if enabled:
            self.watch.update(frame.time, picture, small)
        elif before or self._saved_at > -math.inf:  # a reload has just turned the watch off
            self.watch, self._saved_at = TamperWatch(), -math.inf
        reason = self.watch.reason
        if reason != before:
            state = "tampered" if reason else "restored"
            frame.emit("tamper", state=state, reason=reason or before)
        if reason != before or (enabled and frame.time - self._saved_at >= CHECKPOINT_SECONDS):
            frame.report("tamper", reason)
            snapshot = self.watch.snapshot()
            frame.checkpoint(snapshot)
            memory = msgspec.msgpack.encode(_Memory(MEMORY_VERSION, frame.wall_time, snapshot))
            frame.remember(memory, 0 if reason != before else min(frame.time / 2, SAVE_SECONDS))
            self._saved_at = frame.time


def _is_blob(track: Track) -> bool:
    return track.label == MOTION_LABEL and not track.by_motion


def _any_awake(tracks: list[Track]) -> bool:
    return any(not track.resting for track in tracks)

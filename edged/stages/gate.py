"""The gate: decides, from a small grey picture, whether the detector needs to look."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from edged.config.perception import MOTION_DETECTOR, MOTION_LABEL
from edged.config.schema import Config
from edged.graph.frame import Attention, Frame
from edged.graph.stage import Need, Port, Stage
from edged.models.classifying.sentry import waking_classes
from edged.stages.learned_gate import LearnedGate
from edged.stages.per_camera import PerCamera
from edged.vision.activity import Activity
from edged.vision.gate import CameraGate, any_awake
from edged.vision.motion import shrink
from edged.vision.pace import followed
from edged.vision.tamper import TamperReporter, TamperWatch
from edged.vision.tracks import Track, Tracks


class Gate(Stage):
    """Opens for motion, for tracks that are not at rest, and for the periodic check."""

    inputs = {"tracks": Port(Tracks, Need.FEEDBACK)}
    output = Activity
    raises_events = True

    def __init__(self) -> None:
        self._gates: PerCamera[CameraGate] = PerCamera(lambda _: CameraGate())
        self._tamper: PerCamera[TamperReporter] = PerCamera(lambda _: TamperReporter())
        self._learned: dict[str, LearnedGate] = {}
        self._loader = ThreadPoolExecutor(max_workers=1)  # its thread starts on first use
        self._running = False

    def configure(self, config: Config) -> None:
        self._cameras = config.cameras
        self._blobs_are_objects = config.detector.model == MOTION_DETECTOR
        self._gates.follow(config.cameras)
        self._tamper.follow(config.cameras)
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
        if camera in self._cameras:
            self._tamper[camera].recall(state)

    def restore(self, camera: str, state: bytes) -> None:
        if camera in self._cameras:
            self._tamper[camera].detector = TamperWatch.from_snapshot(state)

    def process(self, frame: Frame, tracks: Tracks | None = None) -> Activity | None:
        present = followed(tracks, frame.size)
        camera, gate = self._cameras[frame.camera], self._gates[frame.camera]
        # After the detector's fall to `motion`, only the tracks' label tells.
        of_blobs = self._blobs_are_objects or any(map(_is_blob, present))
        if learned := self._learned.get(frame.camera):
            learned.tend(frame)
        activity = None
        if frame.picture is None:
            gate.busy = any_awake(present)
        elif of_blobs or not gate.may_skip(frame.time, frame.size[1], present):
            small = shrink(frame.picture.y)
            gate.adjust(frame.time, frame.size, small, camera)
            ask = partial(learned.wakes, frame, frame.picture) if learned else None
            tamper = self._tamper[frame.camera]
            tamper.check(frame, frame.picture, small, camera.tamper)
            activity = gate.look(frame.time, small, present, of_blobs, ask, tamper.detector)
        if gate.busy:
            frame.attend(Attention.ACTIVE)
        return activity

    def _follow_learned_gates(self) -> None:
        wanted = {name: each.gate for name, each in self._cameras.items() if each.gate.model}
        for name, learned in list(self._learned.items()):
            if wanted.get(name) != learned.config:
                self._learned.pop(name).close()
        for name in wanted.keys() - self._learned.keys():
            self._learned[name] = LearnedGate(name, wanted[name], self.liaison, self._loader)


def _is_blob(track: Track) -> bool:
    return track.label == MOTION_LABEL and not track.by_motion

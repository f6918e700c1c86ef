"""The gate: decides, from a small grey picture, whether the detector needs to look."""

from __future__ import annotations

import math
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from edged.config.camera import GateConfig
from edged.config.models import AUTO, MOTION_DETECTOR, MOTION_LABEL, OPENCL, TENSORRT
from edged.config.schema import Config
from edged.core.errors import describe_error
from edged.core.frame import Attention, Frame
from edged.core.picture import Picture
from edged.core.stage import Need, Port, Stage, StageContext
from edged.models.backends.session import BackendError, Placement
from edged.models.classifying.classifiers import GateClassifier, waking_classes
from edged.models.store import writable_cache
from edged.stages.per_camera import PerCamera
from edged.vision.motion.gate import CameraGate, any_awake
from edged.vision.motion.model import shrink
from edged.vision.motion.schedule import followed
from edged.vision.results import Activity
from edged.vision.tamper import TamperReporter, TamperWatch
from edged.vision.tracks import Track, Tracks

OPEN_SECONDS = 1.0  # after a yes: long enough for a track to begin, which then holds the gate open
SHUT_SECONDS = 0.25  # after a no
RETRY_SECONDS = 60.0
FIRST_NPU_CORE = 2  # the detector starts at core 0, and classifiers at core 1


class LearnedGate:
    """One camera's learned gate. Whenever its model cannot answer, the pixel gate decides alone."""

    def __init__(
        self, camera: str, config: GateConfig, context: StageContext, loader: Executor
    ) -> None:
        self.config = config
        self._camera = camera
        self._context = context
        self._loader = loader
        self._classifier: GateClassifier | None = None
        self._loading: Future[GateClassifier] | None = None
        self._failed = False
        self._retry_at = -math.inf
        self._verdict, self._verdict_until = True, -math.inf

    def load_now(self) -> None:
        """At the start a bad file is refused. A device that is down is only reported."""
        if self._context.last_fault == "stage_hung":
            self._fail(BackendError("the gate stalled, perhaps in this model"))
            return
        try:
            self._classifier = self._load()
        except BackendError as error:
            self._fail(error)

    def tend(self, frame: Frame) -> None:
        """Call this on every frame. It loads a missing model, without holding any frame up."""
        if self._loading and self._loading.done():
            loading, self._loading = self._loading, None
            try:
                self._take_up(loading.result())
            except Exception as error:
                self._fail(error)
        elif not (self._classifier or self._loading) and time.monotonic() >= self._retry_at:
            self._loading = self._loader.submit(self._load)
        if self._failed:
            frame.degrade()

    def wakes(self, frame: Frame, picture: Picture) -> bool | None:
        """None if it cannot tell."""
        if self._classifier is None:
            return None
        if frame.time >= self._verdict_until:
            try:
                self._verdict = self._classifier.score(picture) >= self.config.threshold
            except Exception as error:
                self._fail(error)
                frame.degrade()
                return None
            self._verdict_until = frame.time + (OPEN_SECONDS if self._verdict else SHUT_SECONDS)
            frame.count("learned_yes" if self._verdict else "learned_no")
        return self._verdict

    def self_test(self) -> None:
        try:
            if self._classifier:
                self._classifier.self_test()
        except Exception as error:
            self._fail(error)

    def close(self) -> None:
        if self._loading and not self._loading.cancel():
            self._loading.add_done_callback(_close_unwanted)
        self._drop_model()
        self._context.warn(f"gate of {self._camera}", None)

    def _load(self) -> GateClassifier:
        config = self.config
        cache = writable_cache() if config.backend in (AUTO, TENSORRT, OPENCL) else None
        placement = Placement(config.backend, 1, FIRST_NPU_CORE + self._context.replica, {}, cache)
        return GateClassifier(str(config.model), config.wake_on, placement)

    def _take_up(self, classifier: GateClassifier) -> None:
        self._classifier = classifier
        if self._failed:
            self._failed = False
            self._context.warn(f"gate of {self._camera}", None)
            message = f"The learned gate of {self._camera} runs again."
            self._context.announce("recovered", message, self._camera, reason="gate_failed")

    def _fail(self, error: Exception) -> None:
        self._drop_model()
        self._retry_at = time.monotonic() + RETRY_SECONDS
        cause = describe_error(error, brief=True)
        message = f"The learned gate of {self._camera} is open, as its model failed: {cause}"
        self._context.warn(f"gate of {self._camera}", message)
        if not self._failed:
            self._failed = True
            self._context.announce("fault", message, self._camera, reason="gate_failed")

    def _drop_model(self) -> None:
        classifier, self._classifier = self._classifier, None
        with suppress(Exception):  # a device that has failed may fail at this too
            if classifier:
                classifier.close()


def _close_unwanted(loaded: Future[GateClassifier]) -> None:
    if loaded.exception() is None:
        loaded.result().close()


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
            tamper.check(frame, frame.picture, small, camera)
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
            self._learned[name] = LearnedGate(name, wanted[name], self.context, self._loader)


def _is_blob(track: Track) -> bool:
    return track.label == MOTION_LABEL and not track.by_motion

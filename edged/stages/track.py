"""The track stage: follows each camera's objects and applies its rules."""

import math
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from edged.config.models import MOTION_DETECTOR
from edged.config.rules import Rule
from edged.config.schema import Config
from edged.core.frame import Attention, Frame
from edged.core.stage import Need, Port, Stage
from edged.models.classifying.assignments import assign_all
from edged.stages.per_camera import PerCamera
from edged.vision.masks import Polygons
from edged.vision.motion.schedule import LOOK_SECONDS
from edged.vision.observations import Count, Sighting
from edged.vision.observer import CameraObserver
from edged.vision.results import Detections, Opinions
from edged.vision.rules.engine import RuleEngine
from edged.vision.rules.schedule import is_plausible
from edged.vision.tracking.tracker import Tracker
from edged.vision.tracking.votes import Recognition
from edged.vision.tracks import Tracks

CHECKPOINT_INTERVAL = 1.0  # seconds; a restarted tracker can still find who has walked on so far
IDLE_SECONDS = 0.95  # for which frames without a look can change nothing in a scene at rest
SILENT_AFTER = 5.0  # seconds without a frame, after which what was in view is stored
COUNTS_INTERVAL = 10.0  # seconds between writes of the counts; the most that a power cut takes


class _Checkpoint(msgspec.Struct, array_like=True):
    tracker: bytes
    rules: bytes
    clock_reported: bool


class _CameraState:
    def __init__(self, camera: str) -> None:
        self.tracker = Tracker()
        self.recognition = Recognition()
        self.rules = RuleEngine([])
        self.observer = CameraObserver(camera, self.rules)
        self.followed_at = time.monotonic()
        self.readings: dict[str, Any] = {}
        self.saved_at = -math.inf
        self.saved_ids = 0
        self.unsaved = False

    def mask(self, masks: Polygons) -> None:
        self.rules.overlook(self.tracker.mask(masks))


class TrackStage(Stage):
    inputs = {
        "detections": Port(Detections, Need.OPTIONAL),
        "opinions": Port(Opinions, Need.OPTIONAL),
    }
    output = Tracks
    raises_events = True

    def __init__(self) -> None:
        self._cameras = PerCamera(self._start_camera)
        self._clock_reported = False

    def configure(self, config: Config) -> None:
        self._config = config
        self._refinements = {job.attribute: job.subjects for job in assign_all(config)}
        before, kept = self._cameras.states, self._cameras.follow(config.cameras)
        for name, state in before.items():
            if name in kept:
                self._apply_config(name, state)
            else:
                self._store(state.observer.close())

    def self_test(self) -> None:
        for state in self._cameras.states.values():
            if time.monotonic() - state.followed_at > SILENT_AFTER:
                self._store(state.observer.unsaved())

    def teardown(self) -> None:
        for state in self._cameras.states.values():
            self._store(state.observer.close())

    def recall(self, camera: str, state: bytes) -> None:
        if camera in self._config.cameras:
            self._cameras[camera].rules.load_counts(state)

    def restore(self, camera: str, state: bytes) -> None:
        if camera not in self._config.cameras:
            return
        saved = msgspec.msgpack.decode(state, type=_Checkpoint)
        restored = self._cameras[camera]
        restored.tracker = Tracker.from_snapshot(saved.tracker)
        restored.rules.restore(saved.rules)
        restored.mask(self._config.cameras[camera].masks)
        self._clock_reported |= saved.clock_reported

    def process(
        self, frame: Frame, detections: Detections | None = None, opinions: Opinions | None = None
    ) -> Tracks:
        state = self._cameras[frame.camera]
        turned_away = state.tracker.turned_away
        for moment in frame.passed:
            state.tracker.coast(moment)
        tracks = state.tracker.update(
            frame.time, frame.size, detections, frame.picture, opinions.items if opinions else ()
        )
        frame.count("too_many_tracks", state.tracker.turned_away - turned_away)
        if state.rules.has_schedule:
            self._check_clock(frame)
        alarms = state.rules.update(tracks, frame.wall_time, frame.last, frame.order)
        raised = [(frame.emit(alarm.kind, **alarm.fields), alarm) for alarm in alarms]
        if self._config.evidence.history:
            state.followed_at = time.monotonic()
            self._store(state.observer.follow(frame, tracks, raised))
        frame.keep_pictures(state.rules.picture_times)
        state.recognition.follow(tracks)
        _report(frame, state, tracks)
        _attend(frame, state, tracks)
        self._save(frame, state, tracks)
        if not frame.effects.picture_times:
            idle = frame.effects.attention is Attention.IDLE and not state.rules.has_timers
            frame.rest(IDLE_SECONDS if idle else LOOK_SECONDS)
        return tracks

    def _start_camera(self, name: str) -> _CameraState:
        self._apply_config(name, state := _CameraState(name))
        return state

    def _apply_config(self, name: str, state: _CameraState) -> None:
        config, camera = self._config, self._config.cameras[name]
        state.rules.notes = (state.rules.notes or {}) if config.evidence.history else None
        state.observer.configure(config)
        state.rules.configure(
            _rules(config, name), config.timezone, camera.fps, self._refinements, config.location
        )
        state.mask(camera.masks)

    def _store(self, observations: Iterable[Sighting | Count]) -> None:
        for observation in observations:
            self.context.observe(msgspec.msgpack.encode(observation, enc_hook=_plain_number))

    def _check_clock(self, frame: Frame) -> None:
        wrong = not is_plausible(frame.wall_time)
        if wrong and not self._clock_reported:
            frame.emit(
                "fault",
                reason="clock",
                message="The system clock is plainly wrong. Until it is set, "
                "rules with a schedule are armed all the time.",
            )
        self._clock_reported = wrong

    def _save(self, frame: Frame, state: _CameraState, tracks: Tracks) -> None:
        """Save at once what must not happen twice, and the rest now and then."""
        effects, ids = frame.effects, state.tracker.ids_given
        if "counts" in effects.readings:
            frame.remember(state.rules.saved_counts(), COUNTS_INTERVAL)
        urgent = effects.events or "counts" in effects.readings or ids != state.saved_ids
        followed = any(track.id or not track.unnamed for track in tracks.items)
        state.unsaved = state.unsaved or followed
        if urgent or (state.unsaved and frame.time - state.saved_at >= CHECKPOINT_INTERVAL):
            saved = _Checkpoint(
                state.tracker.snapshot(), state.rules.snapshot(), self._clock_reported
            )
            frame.checkpoint(msgspec.msgpack.encode(saved))
            state.saved_at, state.saved_ids, state.unsaved = frame.time, ids, followed


def _plain_number(value: Any) -> Any:
    return value.item()


def _rules(config: Config, camera: str) -> list[Rule]:
    """Whoever chooses the motion detector wants its blobs, whatever labels the rules name."""
    rules = config.cameras[camera].rules
    if config.detector.model != MOTION_DETECTOR:
        return rules
    return [msgspec.structs.replace(rule, on_motion=True) for rule in rules]


def _report(frame: Frame, state: _CameraState, tracks: Tracks) -> None:
    readings = {
        "counts": state.rules.counts,
        "occupancy": state.rules.occupancy,
        "view": tracks.view,
        "unrecognised": state.recognition.poor,
    }
    for name, value in readings.items():
        if state.readings.get(name) != value:
            state.readings[name] = value
            frame.report(name, value)


def _attend(frame: Frame, state: _CameraState, tracks: Tracks) -> None:
    if state.rules.approached:
        frame.attend(Attention.URGENT)
    elif not all(track.resting or (track.unnamed and not track.moved) for track in tracks.items):
        frame.attend(Attention.ACTIVE)

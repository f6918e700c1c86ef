"""Runs the gate, the detector and the tracker over a recording, to label it and compare gates."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from time import process_time

import numpy as np
from msgspec.structs import replace

from edged.config.camera import GateConfig
from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.picture import Picture, Pixels, picture_bytes
from edged.core.source import Capture
from edged.daemon.plan import build_stage
from edged.stages.detect import Detect
from edged.stages.gate import Gate
from edged.stages.track import TrackStage
from edged.video.ingest import Ingest
from edged.vision.boxes import as_boxes, iou
from edged.vision.crops import SAME_OBJECT_IOU
from edged.vision.mosaic.framing import side_of
from edged.vision.tracks import Box, Tracks

SIDE = 224
SWEEP_SECONDS = 0.5
MAX_SAMPLES = 500  # each takes 0.15 MB, and as much again as features
LEAST_TRAVEL = 0.5  # of its own length; what never goes so far is parked, and should wake nothing

LEAST_STAY = 1.0  # seconds; a shorter one is cut off by an end of the stretch, or is no object


# The gate, the detector and the tracker in one thread, with the CPU time that each gate costs.


@dataclass(frozen=True)
class CapturedFrame:
    camera: str
    capture: Capture
    picture: Picture

    def frame(self) -> Frame:
        capture = self.capture
        return Frame(
            self.camera, capture.number, capture.time, capture.wall_time, capture.size, self.picture
        )


def moments(config: Config, start: float, stop: float) -> Iterator[CapturedFrame]:
    """The frames of the config's one recording between these times, as ingest would give them."""
    ((name, camera),) = config.cameras.items()
    for item in Ingest(camera, live=False).read():
        if isinstance(item, Capture) and item.fill and item.time >= start:
            if item.time >= stop:
                return
            picture = Picture.over(np.empty(picture_bytes(*item.size), np.uint8), *item.size)
            item.fill(picture)
            yield CapturedFrame(name, item, picture)


@dataclass
class SimulationResult:
    """What a simulation cost, and saw."""

    frames: int = 0
    looks: int = 0
    """Calls of the detector."""
    gate_seconds: float = 0.0
    detector_seconds: float = 0.0
    boxes: dict[float, dict[int, Box]] = field(default_factory=dict)
    """By time, and then by the track's key. Tracks that are not confirmed yet are included."""
    confirmed: dict[float, set[int]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.gate_seconds + self.detector_seconds


class Simulation:
    def __init__(self, config: Config, gate: GateConfig) -> None:
        cameras = {name: replace(camera, gate=gate) for name, camera in config.cameras.items()}
        config = replace(config, cameras=cameras)
        self.record = SimulationResult()
        self._tracks: Tracks | None = None
        self._stages = [build_stage(stage, {}, config) for stage in (Gate, Detect, TrackStage)]
        for stage in self._stages:
            stage.setup()

    def play(self, moment: CapturedFrame) -> None:
        gate, detect, track = self._stages
        record, frame = self.record, moment.frame()
        started = process_time()
        activity = gate.process(frame, tracks=self._tracks)
        gated = process_time()
        found = activity and detect.process(frame, activity=activity, tracks=self._tracks)
        record.gate_seconds += gated - started
        record.detector_seconds += process_time() - gated
        record.frames += 1
        record.looks += found is not None and len(found.searched) > 0
        self._tracks = tracks = track.process(frame, detections=found)
        present = [each for each in tracks.items if not each.lost]
        record.boxes[frame.time] = {each.key: each.box for each in present}
        record.confirmed[frame.time] = {
            each.key for each in present if each.id and not each.unnamed
        }

    def close(self) -> None:
        for stage in self._stages:
            stage.teardown()


# What the detector finds in a recording when it is spared nothing.


@dataclass(frozen=True)
class LabelledFrame:
    time: float
    size: tuple[int, int]
    """The picture's own, to which its boxes refer."""
    pixels: Pixels


@dataclass(frozen=True)
class ReferenceLabels:
    record: SimulationResult
    movers: set[int]
    """The keys of the tracks that should wake the detector."""
    samples: list[LabelledFrame]
    """Spread evenly over the recording."""

    def moving(self, time: float) -> dict[int, Box]:
        return {key: box for key, box in self.record.boxes[time].items() if key in self.movers}


def ask_teacher(config: Config, moments: Iterable[CapturedFrame]) -> ReferenceLabels:
    (camera,) = config.cameras.values()
    thorough = replace(camera.gate.unlearned(), check_interval=SWEEP_SECONDS)
    samples: list[LabelledFrame] = []
    step = 1
    with contextlib.closing(Simulation(config, thorough)) as simulation:
        for count, moment in enumerate(moments):
            simulation.play(moment)
            if count % step == 0:
                pixels = moment.picture.bgr(size=(SIDE, SIDE))
                samples.append(LabelledFrame(moment.capture.time, moment.capture.size, pixels))
            if len(samples) > MAX_SAMPLES:
                samples, step = samples[::2], step * 2
    return ReferenceLabels(simulation.record, _movers(simulation.record), samples)


def _movers(record: SimulationResult) -> set[int]:
    first: dict[int, Box] = {}
    movers = set()
    for time, boxes in record.boxes.items():
        for key in record.confirmed[time]:
            box, start = boxes[key], first.setdefault(key, boxes[key])
            travel = min(math.dist(box[:2], start[:2]), math.dist(box[2:], start[2:]))
            if travel >= LEAST_TRAVEL * side_of(start):
                movers.add(key)
    return movers


@dataclass(frozen=True)
class GateResult:
    """How one kind of gate did on the stretch that was held out."""

    record: SimulationResult
    objects: int
    missed: int
    """Objects that were never tracked."""
    longest_delay: float
    """Seconds from when the teacher knew of an object until this did."""


def try_gates(
    config: Config,
    gates: Mapping[str, GateConfig],
    moments: Iterable[CapturedFrame],
    truth: ReferenceLabels,
) -> dict[str, GateResult]:
    """They take turns at each frame, so that a machine's changing load falls on all alike."""
    with contextlib.ExitStack() as stack:
        rehearsals = {
            name: stack.enter_context(contextlib.closing(Simulation(config, gate)))
            for name, gate in gates.items()
        }
        turns = deque(rehearsals.values())
        for moment in moments:
            for simulation in turns:
                simulation.play(moment)
            turns.rotate()  # whoever goes first pays for fetching the picture from memory
    return {name: judge(simulation.record, truth) for name, simulation in rehearsals.items()}


def judge(record: SimulationResult, truth: ReferenceLabels) -> GateResult:
    known: dict[int, float] = {}
    last: dict[int, float] = {}
    found: dict[int, float] = {}
    for time, boxes in record.boxes.items():
        tracked = as_boxes([boxes[key] for key in record.confirmed[time]])
        for key, box in truth.moving(time).items():
            if key not in truth.record.confirmed[time]:
                continue
            known.setdefault(key, time)
            last[key] = time
            if (iou(as_boxes(box), tracked) >= SAME_OBJECT_IOU).any():
                found.setdefault(key, time)
    objects = [key for key in known if last[key] - known[key] >= LEAST_STAY]
    delays = [found[key] - known[key] for key in objects if key in found]
    return GateResult(record, len(objects), len(objects) - len(delays), max(delays, default=0.0))

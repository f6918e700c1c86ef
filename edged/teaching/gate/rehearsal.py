"""The gate, the detector and the tracker in one thread, with the CPU time that each gate costs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import process_time

import numpy as np
from msgspec.structs import replace

from edged.config.gate import GateConfig
from edged.config.schema import Config
from edged.daemon.plan import build_stage
from edged.graph.frame import Frame
from edged.graph.picture import Picture, picture_bytes
from edged.graph.source import Capture
from edged.stages.detect import Detect
from edged.stages.gate import Gate
from edged.stages.ingest import Ingest
from edged.stages.track import TrackStage
from edged.vision.tracks import Box, Tracks


@dataclass(frozen=True)
class Moment:
    camera: str
    capture: Capture
    picture: Picture

    def frame(self) -> Frame:
        capture = self.capture
        return Frame(
            self.camera, capture.number, capture.time, capture.wall_time, capture.size, self.picture
        )


def moments(config: Config, start: float, stop: float) -> Iterator[Moment]:
    """The frames of the config's one recording between these times, as ingest would give them."""
    ((name, camera),) = config.cameras.items()
    for item in Ingest(camera, live=False).read():
        if isinstance(item, Capture) and item.fill and item.time >= start:
            if item.time >= stop:
                return
            picture = Picture.over(np.empty(picture_bytes(*item.size), np.uint8), *item.size)
            item.fill(picture)
            yield Moment(name, item, picture)


@dataclass
class Record:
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


class Rehearsal:
    def __init__(self, config: Config, gate: GateConfig) -> None:
        cameras = {name: replace(camera, gate=gate) for name, camera in config.cameras.items()}
        config = replace(config, cameras=cameras)
        self.record = Record()
        self._tracks: Tracks | None = None
        self._stages = [build_stage(stage, {}, config) for stage in (Gate, Detect, TrackStage)]
        for stage in self._stages:
            stage.setup()

    def play(self, moment: Moment) -> None:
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
        record.confirmed[frame.time] = {each.key for each in present if each.id}

    def close(self) -> None:
        for stage in self._stages:
            stage.teardown()

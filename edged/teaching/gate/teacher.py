"""What the detector finds in a recording when it is spared nothing."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from edged.config.schema import Config
from edged.graph.picture import Pixels
from edged.teaching.gate.rehearsal import Moment, Record, Rehearsal
from edged.vision.framing import side_of
from edged.vision.tracks import Box

SIDE = 224
SWEEP_SECONDS = 0.5
MAX_SAMPLES = 500  # each takes 0.15 MB, and 0.4 MB more as features
LEAST_TRAVEL = 0.5  # of its own length; what never goes so far is parked, and should wake nothing


@dataclass(frozen=True)
class Sample:
    time: float
    size: tuple[int, int]
    """The picture's own, to which its boxes refer."""
    pixels: Pixels


@dataclass(frozen=True)
class Truth:
    record: Record
    movers: set[int]
    """The keys of the tracks that should wake the detector."""
    samples: list[Sample]
    """Spread evenly over the recording."""

    def moving(self, time: float) -> dict[int, Box]:
        return {key: box for key, box in self.record.boxes[time].items() if key in self.movers}


def ask_teacher(config: Config, moments: Iterable[Moment]) -> Truth:
    (camera,) = config.cameras.values()
    thorough = replace(camera.gate.unlearned(), check_interval=SWEEP_SECONDS)
    samples: list[Sample] = []
    step = 1
    with contextlib.closing(Rehearsal(config, thorough)) as simulation:
        for count, moment in enumerate(moments):
            simulation.play(moment)
            if count % step == 0:
                pixels = moment.picture.bgr(size=(SIDE, SIDE))
                samples.append(Sample(moment.capture.time, moment.capture.size, pixels))
            if len(samples) > MAX_SAMPLES:
                samples, step = samples[::2], step * 2
    return Truth(simulation.record, _movers(simulation.record), samples)


def _movers(record: Record) -> set[int]:
    first: dict[int, Box] = {}
    movers = set()
    for time, boxes in record.boxes.items():
        for key in record.confirmed[time]:
            box, start = boxes[key], first.setdefault(key, boxes[key])
            travel = min(math.dist(box[:2], start[:2]), math.dist(box[2:], start[2:]))
            if travel >= LEAST_TRAVEL * side_of(start):
                movers.add(key)
    return movers

"""Runs each kind of gate over the stretch that was held out, and holds it against the teacher."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edged.config.gate import GateConfig
from edged.config.schema import Config
from edged.teaching.gate.rehearsal import Moment, Record, Rehearsal
from edged.teaching.gate.teacher import Truth
from edged.vision.boxes import as_boxes, iou
from edged.vision.crops import SAME_OBJECT_IOU

LEAST_STAY = 1.0  # seconds; a shorter one is cut off by an end of the stretch, or is no object


@dataclass(frozen=True)
class Outcome:
    record: Record
    objects: int
    missed: int
    """Objects that were never tracked."""
    longest_delay: float
    """Seconds from when the teacher knew of an object until this did."""


def try_gates(
    config: Config, gates: Mapping[str, GateConfig], moments: Iterable[Moment], truth: Truth
) -> dict[str, Outcome]:
    """They take turns at each frame, so that a machine's changing load falls on all alike."""
    with contextlib.ExitStack() as stack:
        rehearsals = {
            name: stack.enter_context(contextlib.closing(Rehearsal(config, gate)))
            for name, gate in gates.items()
        }
        turns = deque(rehearsals.values())
        for moment in moments:
            for simulation in turns:
                simulation.play(moment)
            turns.rotate()  # whoever goes first pays for fetching the picture from memory
    return {name: judge(simulation.record, truth) for name, simulation in rehearsals.items()}


def judge(record: Record, truth: Truth) -> Outcome:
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
    return Outcome(record, len(objects), len(objects) - len(delays), max(delays, default=0.0))

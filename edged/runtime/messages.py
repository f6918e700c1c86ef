"""What passes between the dispatcher and a stage for each frame. The pixels stay in the slot."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import msgspec

from edged.core.events import Event
from edged.core.frame import ArmCommand, Attention
from edged.core.source import Capture


class Outcome(IntEnum):
    DONE = 0  # looked, and found this: perhaps nothing
    SKIPPED = 1  # did not look
    FAILED = 2


class FrameRef(msgspec.Struct, array_like=True, tag=True, frozen=True):
    """A frame that is in a slot."""

    camera: str
    slot: int
    number: int
    time: float
    wall_time: float
    size: tuple[int, int]
    source_size: tuple[int, int]
    has_pixels: bool
    last: bool = False

    @classmethod
    def of(cls, capture: Capture, camera: str, slot: int) -> FrameRef:
        return cls(
            camera,
            slot,
            capture.number,
            capture.time,
            capture.wall_time,
            capture.size,
            capture.source_size,
            capture.fill is not None,
            capture.last,
        )


class Task(msgspec.Struct, array_like=True, tag=True):
    ref: FrameRef
    inputs: dict[str, list[bytes]]
    """The encoded values at each port."""
    degraded: tuple[str, ...] = ()
    part: int = 0
    parts: int = 1
    order: ArmCommand | None = None
    passed: list[float] = []
    waiting: list[Task] = []
    """Other cameras' next tasks, for a stage that has asked to look ahead."""


class Reply(msgspec.Struct, array_like=True, tag=True):
    """A stage's result and side effects in one message, so a crash loses both or neither."""

    outcome: Outcome
    seconds: float = 0.0
    value: bytes | None = None
    items: int = 0
    error: str = ""
    events: list[Event] = []
    readings: dict[str, Any] = {}
    counts: dict[str, int] = {}
    attention: Attention = Attention.IDLE
    checkpoint: bytes | None = None
    degraded: bool = False
    picture_times: list[float] = []
    memory: tuple[bytes, float] | None = None
    done_ahead: list[str] | None = None
    """The cameras whose waiting tasks it has done the work of. None if it wants to see none."""
    rest: float = 0.0

"""The frame that a stage works on, and what the stage can say about it besides its result."""

from __future__ import annotations

import math
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from edged.core.picture import Picture, Pixels


class ArmCommand(msgspec.Struct, frozen=True):
    """An order to arm or disarm a camera, which travels with each of its frames."""

    armed: bool
    since: float
    """Unix time. A rule with a schedule obeys until that schedule next changes."""


class Attention(IntEnum):
    """How much a camera needs the board just now. The highest that any stage asks for holds."""

    IDLE = 0
    ACTIVE = 1  # something moves, so a sleeping decoder must stay awake
    URGENT = 2  # something is near a rule, so the camera gets a larger share under overload


@dataclass(slots=True)
class FrameEffects:
    """A stage's side effects on one frame. They take effect together, and only if it succeeds."""

    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    event_ids: list[str] = field(default_factory=list)
    readings: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    attention: Attention = Attention.IDLE
    checkpoint: bytes | None = None
    memory: tuple[bytes, float] | None = None
    degraded: bool = False
    picture_times: list[float] = field(default_factory=list)
    done_ahead: list[str] | None = None
    rest: float = 0.0


@dataclass(slots=True)
class Frame:
    """One moment of one camera. It is valid only until `process` returns."""

    camera: str
    number: int
    """The source's frame, counted from 1."""
    time: float
    """Seconds into the stream. It never runs backwards; use it for every duration."""
    wall_time: float
    """Unix time of arrival, for labels and schedules."""
    size: tuple[int, int]
    """The picture's width and height. It can change in mid-stream."""
    picture: Picture | None
    """None while a sleeping decoder reports only that time passes and nothing changes."""
    last: bool = False
    """No frame follows: the file ends here, so nothing is worth waiting for."""
    degraded: tuple[str, ...] = ()
    """The earlier stages that failed on this frame, or worked in a degraded way."""
    order: ArmCommand | None = None
    """The last command to arm or disarm this camera, if any."""
    passed: Sequence[float] = ()
    """The times of the frames that the stage was spared since its last, through `rest`."""
    share: slice = field(default_factory=lambda: slice(None))
    """The items that this replica owes, for a stage that `spreads`."""
    spare_memory: Pixels = field(default_factory=lambda: np.empty(0, np.uint8))
    effects: FrameEffects = field(default_factory=FrameEffects)
    waiting: Iterable[tuple[Frame, dict[str, Any]]] = ()
    """Other cameras' frames that are next for this stage, with their inputs, once the stage has
    set `effects.done_ahead`. Each still comes to `process` in its turn."""

    def emit(self, kind: str, **fields: Any) -> str:
        """Raise an event, and return its id. Node, camera, times and `degraded` are filled in."""
        self.effects.events.append((kind, fields))
        self.effects.event_ids.append(event_id := uuid.uuid4().hex)
        return event_id

    def report(self, name: str, value: Any) -> None:
        """Set a reading of this camera, shown in status and on MQTT until it is set again."""
        self.effects.readings[name] = value

    def count(self, reason: str, amount: int = 1) -> None:
        """Add to one of this stage's counters in status, for instance for something dropped."""
        if amount:
            self.effects.counts[reason] += amount

    def degrade(self) -> None:
        """The result is degraded. Events name this stage until it gives a full one again."""
        self.effects.degraded = True

    def attend(self, level: Attention) -> None:
        self.effects.attention = max(self.effects.attention, Attention(level))

    def rest(self, seconds: float) -> None:
        """For this long, spare the stage the camera's frames on which its inputs were skipped."""
        self.effects.rest = float(seconds)

    def checkpoint(self, state: bytes) -> None:
        """Keep this camera's state outside the process, for `Stage.restore` after a crash."""
        self.effects.checkpoint = bytes(state)

    def remember(self, state: bytes, interval: float) -> None:
        """Keep this on disk for `Stage.recall`, waiting `interval` seconds after the last write."""
        self.effects.memory = bytes(state), float(interval)

    def keep_pictures(self, times: list[float]) -> None:
        """Keep the pictures of these stream times for one more frame. This one's may be new.

        An event can then name one as its `picture_time`.
        """
        self.effects.picture_times += times

    def allocate(self, *shape: int) -> Pixels:
        """Take bytes from the stage's `shared_bytes`. Later stages read them without a copy."""
        needed = math.prod(shape)
        if needed > len(self.spare_memory):
            raise MemoryError(
                f"{needed} bytes wanted, {len(self.spare_memory)} of shared_bytes left"
            )
        taken, self.spare_memory = self.spare_memory[:needed], self.spare_memory[needed:]
        return taken.reshape(shape)

"""What is remembered beside the alarms: sightings with their paths, counts, and coverage."""

import zlib
from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edged.config.values import Polygon
from edged.core.frame import ArmCommand

COUNT_PERIOD = 900
"""Seconds. Every time zone's hours begin on one of these."""
SPAN_SAVE_INTERVAL = 600.0
"""Seconds between writes of a state that goes on. It spares the flash."""
UNITS = 2048  # across the picture, and down it, in a stored path
_TICKS = 100  # in a second


class Mark(IntFlag):
    """What was so of a track at one point of its path."""

    SEEN = 1
    HIDDEN = 2
    LOST = 4
    RESTING = 8
    MOVED = 16
    UNNAMED = 32
    RIDER = 64
    CONFIRMED = 128
    STANDS = 256
    VIEW_MOVED = 512


class PathPoint(NamedTuple):
    time: float
    """Seconds after the sighting's start."""
    left: float
    top: float
    right: float
    bottom: float
    """Fractions of the picture."""
    score: float
    still: float
    marks: int
    identity: int
    """An index into the sighting's `identities`."""


class Paths(NamedTuple):
    """The points of several paths, end to end."""

    starts: NDArray[np.intp]
    """Where each path begins."""
    owners: NDArray[np.intp]
    times: NDArray[np.float64]
    boxes: NDArray[np.float32]
    """Four rows: left, top, right and bottom."""
    scores: NDArray[np.float32]
    stills: NDArray[np.float32]
    marks: NDArray[np.int16]
    identities: NDArray[np.int16]


class RaisedAlarm(msgspec.Struct, array_like=True, gc=False):
    id: str
    rule: str
    direction: str | None


class Reason(msgspec.Struct, array_like=True, gc=False):
    rule: str | None
    reason: str
    text: str


class Sighting(msgspec.Struct, array_like=True, tag=True, gc=False):
    """One track from its first frame to its last. A later one with the same id replaces it."""

    id: str
    camera: str
    label: str
    start: float
    end: float
    """Unix times."""
    track_id: int | None
    score: float
    """The highest."""
    size: tuple[int, int]
    identities: list[tuple[str, dict[str, tuple[str, float]]]]
    """Each label and set of attributes that it has had."""
    orders: list[tuple[float, ArmCommand | None]]
    """The orders to arm or disarm, with the seconds after `start` from which each held."""
    alarms: list[RaisedAlarm]
    reasons: list[Reason]
    """For the rules that it came near, and that raised no alarm for it."""
    path: bytes
    ongoing: bool = False
    thumbnail: bytes | None = None


class Count(msgspec.Struct, array_like=True, tag=True):
    """The crossings add to those of its period, and the peak may raise that period's."""

    camera: str
    rule: str
    label: str
    time: float
    inwards: int = 0
    outwards: int = 0
    peak: int | None = None


class CameraSetup(msgspec.Struct):
    """What decided which things a camera could see and count."""

    counted: dict[str, str] = {}
    """By rule: `counts` or `occupancy`."""
    labels: list[str] = []
    hidden: list[Polygon] = []
    """Its masks and privacy zones."""


class Span(msgspec.Struct, array_like=True, tag=True):
    """A time in which a camera's state stayed the same. A later one with its id replaces it."""

    id: str
    camera: str
    state: str
    start: float
    end: float
    ongoing: bool = False
    setup: CameraSetup = msgspec.field(default_factory=CameraSetup)


Observation = Sighting | Count | Span


def encode_path(points: Sequence[PathPoint]) -> bytes:
    """Rows of ten 16-bit numbers, each row less the one before, deflated."""
    table = np.array(points, np.float64)
    ticks = np.rint(table[:, 0] * _TICKS).astype(np.int64)
    scaled = np.rint(table[:, 1:] * (*[UNITS] * 4, 100, 10, 1, 1)).clip(-32768, 32767)
    rows = np.column_stack([ticks >> 15, ticks & 0x7FFF, scaled]).astype("<i2")
    return zlib.compress(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])).tobytes())


def decode_paths(encoded: Sequence[bytes]) -> Paths:
    parts = [zlib.decompress(path) for path in encoded]
    lengths = np.array([len(part) // 20 for part in parts], np.intp)
    starts = np.cumsum(lengths) - lengths
    steps = np.frombuffer(b"".join(parts), "<i2").reshape(-1, 10).T.copy()
    # Each path is brought back to zero before the next, so that one sum serves all.
    steps[:, starts[1:]] -= np.add.reduceat(steps, starts, axis=1, dtype=np.int16)[:, :-1]
    rows = np.cumsum(steps, axis=1, dtype=np.int16)
    return Paths(
        starts,
        np.repeat(np.arange(len(parts)), lengths),
        (rows[0] * 32768.0 + rows[1]) / _TICKS,
        np.divide(rows[2:6], UNITS, dtype=np.float32),
        rows[6] / np.float32(100),
        rows[7] / np.float32(10),
        rows[8],
        rows[9],
    )


def outline_of(path: bytes, most: int = 40) -> list[tuple[float, float]]:
    """Where its feet went, in few points."""
    left, _, right, bottom = decode_paths([path]).boxes.astype(float)
    chosen = np.unique(np.linspace(0, len(left) - 1, most).round().astype(int))
    feet = np.column_stack([(left + right) / 2, bottom])[chosen].clip(0, 1).round(3)
    return [(x, y) for x, y in feet.tolist()]

"""Chooses close-ups for what only motion shows, and learns which of them work where."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from edged.core.picture import Picture, Pixels
from edged.vision.boxes import Boxes, Floats, as_boxes, coverage, iou, place_of
from edged.vision.mosaic.candidates import MOVING_POWER, Candidates
from edged.vision.mosaic.framing import predict, side_of
from edged.vision.mosaic.packing import PADDING, Size, brightened
from edged.vision.motion.schedule import followed
from edged.vision.tracking.kinds import kind_of
from edged.vision.tracks import Box, Track, Tracks

CELL = 128  # canvas pixels each way
OBJECT_SIDE = 72.0  # of them along the object's longer side
COLUMNS = 2
SAME_OBJECT = 0.3  # intersection over union with the box that was to be looked at


# Shows the model an object turned or widened, as it would look to an upright camera.
LIKELY = 9  # of them; the others are tried only every second round
WAIT_SECONDS = 0.5  # ...this long for each further pair
MIN_SIDE = 28.0  # picture pixels; anything smaller passes for a person when it is turned
FOUND = 0.5  # of a track's box lies in something that the plain look has found
RETRIES = 2  # failures after which a warp that worked is no longer tried first
LEAST_SCORE = 0.42  # with so many tries, a lower one comes up by chance
UPSIDE_DOWN_SCORE = 0.55
PROMISING = 0.25  # a warp that scores this is tried again at once
ONLY_UPRIGHT = ("animal", "two-wheeler")  # what someone who is turned the wrong way passes for
CHECKS = 3  # close-ups of a doubted person...
CHECK_SECONDS = 0.2  # ...this far apart...
CHECK_SIDE = 100.0  # ...and this many canvas pixels long
PLACES = (6, 4)
MEMORY = 0.9  # what is left of a place's successes after each further one
STATE_VERSION = 1


class Warp(NamedTuple):
    turn: int = 0
    """Degrees clockwise."""
    widening: float = 1.0

    @property
    def matrix(self) -> Floats:
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        return np.array([[self.widening * cos, -self.widening * sin], [sin, cos]])


class CloseUp(NamedTuple):
    """One track, seen one way."""

    key: int
    box: Box
    warp: Warp
    side: float = OBJECT_SIDE

    @property
    def scale(self) -> float:
        left, top, right, bottom = self.box
        return self.side / side_of((0, top, (right - left) * self.warp.widening, bottom))

    @property
    def centre(self) -> Floats:
        return np.add(self.box[:2], self.box[2:]) / 2


def capacity(canvas: Size | None) -> int:
    """How many close-ups a model takes at once."""
    columns, rows = (min(side // CELL, COLUMNS) for side in canvas or (COLUMNS * CELL,) * 2)
    return columns * rows if columns == COLUMNS else 0


def render(close_ups: Sequence[CloseUp], picture: Picture, padding: int = PADDING) -> Pixels:
    rows, columns = math.ceil(len(close_ups) / COLUMNS), min(len(close_ups), COLUMNS)
    canvas = np.full((rows * CELL, columns * CELL, 3), padding, np.uint8)
    for index, close_up in enumerate(close_ups):
        top, left = (CELL * step for step in divmod(index, COLUMNS))
        canvas[top : top + CELL, left : left + CELL] = _cell(close_up, picture, padding)
    return canvas


def place(raw: Candidates, close_ups: Sequence[CloseUp], size: Size) -> dict[int, Candidates]:
    """By close-up: its best candidate for the object that it shows, in picture pixels."""
    cells, centres = np.divmod((raw.boxes[:, :2] + raw.boxes[:, 2:]) / 2, CELL)
    best = {}
    for index, close_up in enumerate(close_ups):
        here = (cells == divmod(index, COLUMNS)[::-1]).all(axis=1)
        if not here.any():
            continue
        found = raw.pick(here)
        boxes = _unwarped(close_up, centres[here], found.boxes[:, 2:] - found.boxes[:, :2])
        found = found._replace(boxes=np.clip(boxes, 0, np.array(size * 2, np.float32)))
        found = found.pick(iou(found.boxes, as_boxes(close_up.box))[:, 0] > SAME_OBJECT)
        if len(found.scores):
            best[index] = found.pick(np.argsort(-found.scores)[:1])
    return best


def _cell(close_up: CloseUp, picture: Picture, padding: int) -> Pixels:
    centre, scale, warp = close_up.centre, close_up.scale, close_up.warp
    reach = CELL / scale / min(warp.widening, 1) / math.sqrt(2)
    start = np.clip(centre - reach, 0, np.subtract(picture.size, 2)).astype(int) & ~1
    end = np.clip(centre + reach, start + 2, picture.size).astype(int)
    sides = np.maximum((end - start) * scale, 2).round().astype(int)
    region = picture.bgr((*start.tolist(), *end.tolist()), tuple(sides.tolist()))
    matrix = warp.matrix * (scale * (end - start) / sides)
    shift = CELL / 2 - matrix @ ((centre - start) * sides / (end - start))
    move = np.column_stack([matrix, shift])
    cell = cv2.warpAffine(brightened(region), move, (CELL, CELL), borderValue=(padding,) * 3)
    return np.asarray(cell, np.uint8)


def _unwarped(close_up: CloseUp, centres: Floats, sides: Floats) -> Boxes:
    """An object fills its box as an ellipse does, so turning it back adds no empty corners."""
    back = np.linalg.inv(close_up.warp.matrix) / close_up.scale
    middle = close_up.centre + (centres - CELL / 2) @ back.T
    half = np.sqrt(np.square(sides / 2) @ np.square(back).T)
    return as_boxes(np.hstack([middle - half, middle + half]))


WARPS = (
    Warp(),
    Warp(widening=1.6),
    *(Warp(side * turn) for turn in (30, 60) for side in (1, -1)),
    Warp(widening=2.3),
    Warp(90),
    Warp(-90),
    Warp(180),
    *(Warp(side * turn) for turn in (120, 150) for side in (1, -1)),
    Warp(widening=0.65),
)
"""The likeliest first. The model bears a lean of about 20 degrees."""

EAGER_LOOKS = 3 * len(WARPS)  # that a track may have without success, before it has to wait...


class _Learned(msgspec.Struct):
    version: int = STATE_VERSION
    successes: dict[int, dict[Warp, float]] = {}
    """By place, counted along the rows."""


@dataclass
class _Attempts:
    """Those at one track."""

    last_at: float = -math.inf
    fruitless: int = 0
    untried: list[Warp] = field(default_factory=list)
    rounds: int = 0
    working: Warp | None = None
    failures: int = 0
    taught: set[tuple[int, Warp]] = field(default_factory=set)


class CloseUpPlanner:
    """One camera's."""

    def __init__(self) -> None:
        self.unsaved = False
        self._learned = _Learned()
        self._size = 1, 1
        self._attempts: dict[int, _Attempts] = {}
        self._checked: dict[int, list[float]] = {}  # by key: when each check allows the next

    def snapshot(self) -> bytes:
        self.unsaved = False
        return msgspec.msgpack.encode(self._learned)

    def restore(self, snapshot: bytes) -> None:
        learned = msgspec.msgpack.decode(snapshot, type=_Learned)
        if learned.version > STATE_VERSION:
            raise ValueError("the learned views are from a newer edged")
        self._learned = learned

    def plan(
        self, time: float, size: Size, tracks: Tracks | None, room: int, found: Boxes
    ) -> list[CloseUp]:
        """At most `room` close-ups, of tracks that are not among what the plain look `found`."""
        present = [track for track in followed(tracks, size) if track.moved and not track.lost]
        self._attempts = {t.key: self._attempts.get(t.key) or _Attempts() for t in present}
        ahead, self._size = time - tracks.time if tracks else 0.0, size
        due = {track.key: predict(track, ahead) for track in present if self._is_due(track, time)}
        for key, box in list(due.items()):
            if (coverage(as_boxes(box), found) > FOUND).any():
                self._attempts[key].working = None
                del due[key]
        keys = (
            sorted(due, key=lambda key: self._urgency(key, due[key], time))[-room:] if room else []
        )
        close_ups = []
        for key in keys:
            attempts = self._attempts[key]
            count = min(room // len(keys), room if attempts.fruitless < EAGER_LOOKS else 2)
            warps = self._next_warps(attempts, place_of(due[key], size, PLACES), count)
            attempts.last_at = time
            attempts.fruitless += len(warps)
            attempts.failures += 1
            close_ups += [CloseUp(key, due[key], warp) for warp in warps]
        return close_ups + self._checks(time, followed(tracks, size))[: room - len(close_ups)]

    def _checks(self, time: float, tracks: list[Track]) -> list[CloseUp]:
        """Seen larger, a hydrant or a bird no longer passes for a person."""
        self._checked = {t.key: self._checked.get(t.key, []) for t in tracks if t.doubted}
        close_ups = []
        for track in tracks:
            times = self._checked.get(track.key)
            if times is not None and len(times) < CHECKS and time >= max(times, default=time):
                times.append(time + CHECK_SECONDS)
                close_ups.append(CloseUp(track.key, track.box, Warp(), CHECK_SIDE))
        return close_ups

    def judge(
        self, close_ups: Sequence[CloseUp], shown: Mapping[int, Candidates], labels: Sequence[str]
    ) -> list[Candidates]:
        """Take what each close-up has `shown`, by its index. Returns the best for each track."""
        best: dict[int, Candidates] = {}
        for index in sorted(shown, key=lambda index: -shown[index].scores[0]):
            (key, box, warp, side), found = close_ups[index], shown[index]
            kind = kind_of(labels[found.classes[0]])
            if kind == "vehicle" and not warp.turn:
                found = found._replace(scores=found.scores**MOVING_POWER)
            if key in best or side == CHECK_SIDE or (warp.turn and kind in ONLY_UPRIGHT):
                continue
            if found.scores[0] < (LEAST_SCORE if abs(warp.turn) <= 90 else UPSIDE_DOWN_SCORE):
                if found.scores[0] >= PROMISING and warp not in self._attempts[key].untried[:1]:
                    self._attempts[key].untried.insert(0, warp)
                continue
            best[key], attempts, place = (
                found,
                self._attempts[key],
                place_of(box, self._size, PLACES),
            )
            # Once may be chance, and one object that lingers must not outweigh all others.
            if warp == attempts.working and (place, warp) not in attempts.taught:
                attempts.taught.add((place, warp))
                self._note_success(place, warp)
            attempts.working, attempts.failures, attempts.fruitless = warp, 0, 0
        return list(best.values())

    def _urgency(self, key: int, box: Box, time: float) -> float:
        """What is large is the likelier to be named, and the sooner gone."""
        return min(time - self._attempts[key].last_at, WAIT_SECONDS) * side_of(box)

    def _is_due(self, track: Track, time: float) -> bool:
        attempts = self._attempts[track.key]
        if attempts.failures > RETRIES:
            attempts.working = None
        if track.resting or side_of(track.box) < MIN_SIDE:
            return False
        if attempts.working is not None:
            return True
        # What the model has named as it is, and then misses, is more likely hidden than turned.
        in_question = track.unnamed or attempts.rounds or kind_of(track.label) in ONLY_UPRIGHT
        if not (track.by_motion and in_question):
            return False
        return attempts.fruitless < EAGER_LOOKS or time - attempts.last_at >= WAIT_SECONDS

    def _next_warps(self, attempts: _Attempts, place: int, count: int) -> list[Warp]:
        warps = [] if attempts.working is None else [attempts.working]
        if warps and not attempts.failures:
            return warps
        while len(warps) < count:
            if not attempts.untried:
                attempts.rounds += 1
                attempts.untried = self._ranked(place)[: LIKELY if attempts.rounds % 2 else None]
            if (warp := attempts.untried.pop(0)) not in warps:
                warps.append(warp)
        return warps

    def _ranked(self, place: int) -> list[Warp]:
        """What has worked at this place comes first, then what has worked nearest to it."""
        merit = dict.fromkeys(WARPS, 0.0)
        for other, successes in self._learned.successes.items():
            distance = math.dist(divmod(place, PLACES[0]), divmod(other, PLACES[0]))
            for warp in successes.keys() & merit.keys():
                merit[warp] += successes[warp] / 4**distance
        return sorted(WARPS, key=lambda warp: -merit[warp])

    def _note_success(self, place: int, warp: Warp) -> None:
        known = self._learned.successes.get(place, {})
        successes = {other: MEMORY * amount for other, amount in known.items()}
        self._learned.successes[place] = successes | {warp: successes.get(warp, 0.0) + 1}
        self.unsaved = True

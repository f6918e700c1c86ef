"""Which detections go to a classifier, and what part of the picture is cut out for each."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edged.core.picture import Picture, Pixels
from edged.vision.boxes import Boxes, as_boxes, iou
from edged.vision.results import LOOKALIKE, Detections
from edged.vision.tracking.kinds import PERSON, kind_of
from edged.vision.tracks import Box, Track, Tracks

MAX_CROPS = 2  # a frame: the alarm waits for them, and two replicas take one each
MIN_SCORE = 0.4  # weaker boxes are often half an object
SAME_OBJECT_IOU = 0.3
LOOK_INTERVAL = 0.25  # seconds: looks closer together see the same thing and err the same way
NEW_VIEW_IOU = 0.5  # an object that has moved this far is seen anew, and may soon be gone
UNTRACKED_LOOKS = 2  # the tracks are that many frames old; what has none by then may never get one
MEMORY_SECONDS = 5.0  # after which a turn is forgotten, and an untracked object is tried again
EDGE = 0.005  # of the picture's side: a box this near its edge is probably cut by it
SLOW = 0.25  # spans a second: an object cut by the edge that is this slow will not come into view
MARGIN = 1.1  # of the box; with more, the classifier describes the neighbours
MAX_STRETCH = 4 / 3  # what training's random crops have taught a classifier to bear


@dataclass(frozen=True)
class Wanted:
    """What a classifier can use."""

    attribute: str
    labels: Collection[str]
    min_span: float

    def takes(self, label: str, box: Sequence[float]) -> bool:
        return label in self.labels and span_of(box) >= self.min_span


DOUBTED_PEOPLE = Wanted(LOOKALIKE, [PERSON], min_span=0)


@dataclass
class _Turn:
    """When an object was last cropped. One that has no track yet is known by its place."""

    key: int | None
    box: Box
    time: float = -math.inf
    looks: int = 0

    def is_due(self, time: float, box: Box) -> bool:
        if self.key is None:
            return self.looks < UNTRACKED_LOOKS
        if time - self.time >= LOOK_INTERVAL:
            return True
        return bool(iou(as_boxes(self.box), as_boxes(box))[0, 0] < NEW_VIEW_IOU)


class CropChooser:
    """Lets one camera's objects take turns until the tracker has settled their attribute."""

    def __init__(self) -> None:
        self._turns: list[_Turn] = []

    def choose(
        self,
        wanted: Sequence[Wanted],
        detections: Detections,
        tracks: Tracks | None,
        time: float,
        size: tuple[int, int],
    ) -> dict[int, list[str]]:
        """The detections to crop now, each with its open attributes.

        They are those that have waited longest, and then the largest.
        """
        if not (tracks and any(track.doubted for track in tracks.items)):
            wanted = [each for each in wanted if each is not DOUBTED_PEOPLE]
        indices = _candidates(wanted, detections)
        if not indices:
            return {}
        self._turns = [turn for turn in self._turns if time - turn.time < MEMORY_SECONDS]
        labels = [detections.labels[index] for index in indices]
        owners = owners_of(detections.boxes[indices], labels, tracks, time, size)

        waiting = []
        for index, label, track in zip(indices, labels, owners, strict=True):
            box: Box = tuple(detections.boxes[index].tolist())
            settled = track.settled if track else []
            if not (track and track.doubted):
                settled = [*settled, LOOKALIKE]
            asked = [
                each.attribute
                for each in wanted
                if each.takes(label, box) and each.attribute not in settled
            ]
            if not asked or passing_the_edge(track, box, size):
                continue
            if (turn := self._turn_of(track, box)).is_due(time, box):
                waiting.append((index, turn, box, asked))
        chosen = sorted(waiting, key=lambda item: item[1].time)[:MAX_CROPS]
        for _, turn, box, _ in chosen:
            if not turn.looks:
                self._turns.append(turn)
            turn.box, turn.time, turn.looks = box, time, turn.looks + 1
        return {index: asked for index, _, _, asked in chosen}

    def _turn_of(self, track: Track | None, box: Box) -> _Turn:
        key = track.key if track else None
        turns = [turn for turn in self._turns if turn.key == key]
        if track is None and turns:
            overlaps = iou(as_boxes(box), as_boxes([turn.box for turn in turns]))[0]
            turns = [turns[overlaps.argmax()]] if overlaps.max() >= SAME_OBJECT_IOU else []
        return turns[0] if turns else _Turn(key, box)


def crop_region(box: Sequence[float], size: tuple[int, int]) -> tuple[int, int, int, int]:
    """A box with a margin, widened until a square distorts it little, and kept in the picture."""
    width, height = (box[2] - box[0]) * MARGIN, (box[3] - box[1]) * MARGIN
    least = max(width, height) / MAX_STRETCH
    left, right = _placed((box[0] + box[2]) / 2, max(width, least), size[0])
    top, bottom = _placed((box[1] + box[3]) / 2, max(height, least), size[1])
    return left, top, right, bottom


def cut_out(picture: Picture, box: Sequence[float], side: int) -> Pixels:
    """An object as a classifier is shown it."""
    return picture.bgr(crop_region(box, picture.size), (side, side))


def _candidates(wanted: Sequence[Wanted], detections: Detections) -> list[int]:
    """The confident and big enough detections of the wanted labels, largest first."""
    boxes = detections.boxes.tolist()
    fit = (
        index
        for index, label in enumerate(detections.labels)
        if detections.scores[index] >= MIN_SCORE
        and any(each.takes(label, boxes[index]) for each in wanted)
    )
    return sorted(fit, key=lambda index: -span_of(boxes[index]))


def span_of(box: Sequence[float]) -> float:
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def _placed(centre: float, length: float, limit: int) -> tuple[int, int]:
    whole = min(max(round(length), 2), limit)
    start = min(max(round(centre - whole / 2), 0), limit - whole)
    return start, start + whole


def passing_the_edge(track: Track | None, box: Box, size: tuple[int, int]) -> bool:
    """Half a car looks like a van, so wait for all of it, unless it stays where it is."""
    (left, top, right, bottom), (width, height) = box, size
    if min(left / width, top / height, 1 - right / width, 1 - bottom / height) >= EDGE:
        return False
    if track is None or track.id is None:
        return True
    return math.hypot(*track.velocity) >= SLOW * span_of(box)


def owners_of(
    boxes: Boxes, labels: list[str], tracks: Tracks | None, time: float, size: tuple[int, int]
) -> list[Track | None]:
    """For each box, the track of its kind that is predicted to overlap it most, if any does."""
    if not tracks or tracks.size != size:
        return [None] * len(boxes)
    velocities = np.array([(*track.velocity, *track.velocity) for track in tracks.items])
    predicted = as_boxes([track.box for track in tracks.items]) + velocities * (time - tracks.time)
    kinds = np.array([PERSON if t.rider else kind_of(t.label) for t in tracks.items])
    kin = np.array([kind_of(label) for label in labels])[:, np.newaxis] == kinds
    return [
        tracks.items[overlaps.argmax()] if overlaps.max() >= SAME_OBJECT_IOU else None
        for overlaps in iou(boxes, predicted) * kin
    ]

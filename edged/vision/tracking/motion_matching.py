"""What the gate's blobs say about each track, and which of them belong to no track."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edged.vision.boxes import Floats, areas, as_boxes, coverage, intersections, iou, paired_iou
from edged.vision.motion.blobs import join_parts
from edged.vision.results import Activity
from edged.vision.tracking.kalman import BoxFilters
from edged.vision.tracking.lifecycle import TrackState
from edged.vision.tracking.movement import LocalMotion
from edged.vision.tracks import Box

MOST_BLOBS = 32  # the largest
MARGIN = 0.15  # spans around a box in which motion is still that object's
EXPLAINED = 0.5  # of a blob lies in tracks' boxes, or of a track's box in the blob
TALLEST = 2.0  # times an object's height; a taller blob is something else that passes
OWN_BLOB = 0.3  # intersection over union
LEAST_STIR = 0.04  # of a box; less motion in it is noise

REACH = 1.5  # standard deviations by which a box is moved to meet a blob
FARTHEST = 1.2  # spans; the most of that
WHOLE = 0.35  # intersection over union from which a blob is all of its object
AT_SIDE = 0.03  # box heights from the picture's side
STOPPED = 0.45  # the same for a blob that has stopped changing
PART = 0.6  # of a blob lies in the box of the object that it is a part of
LEAST_PART = 0.03  # of that box
PULL = 0.7  # of the way across by which parts draw a moving box to their middle
STANDING = 0.15  # spans a second
LEAST_SHOWN = 0.25  # of the box of something that stands
FRESH = 0.7  # seconds missed after which a blob is more likely something else
LEAST_SIDE = 0.012  # of the picture's longer side, for a blob that starts a track


class Carry(NamedTuple):
    """Where motion puts a track that the model did not see."""

    row: int
    box: Box
    whole: bool = False
    """The box is that of a blob on the move, and so a step of its trajectory."""
    excused: bool = False
    """It is a shadow, is masked, or has a label that is not tracked."""


class MotionEvidence:
    """One frame's."""

    def __init__(self, activity: Activity, ignored: list[Box], size: tuple[int, int]) -> None:
        self._blobs = activity.blobs[:MOST_BLOBS]
        self._stopped = as_boxes(activity.stopped)
        self._excuses = as_boxes([*ignored, *activity.blobs[activity.shadows].tolist()])
        self._size, self._upheaval = size, activity.upheaval
        self._free = self._blobs
        self._explained = self._on_the_move = as_boxes([])

    def local_motions(self, boxes: Floats) -> list[LocalMotion]:
        """The motion in each of these boxes."""
        if self._upheaval:
            return [LocalMotion(covered=True)] * len(boxes)
        blobs = self._blobs
        fresh = (iou(boxes, self._stopped) > STOPPED).any(axis=1)
        shared, own_areas = intersections(boxes, blobs), areas(boxes)[:, None]
        modest = blobs[:, 3] - blobs[:, 1] < TALLEST * (boxes[:, 3] - boxes[:, 1])[:, None]
        own = (shared > OWN_BLOB * (own_areas + areas(blobs) - shared)).any(axis=1)
        covered = (shared * modest / own_areas).sum(axis=1) > EXPLAINED
        within = (shared * (shared > PART * areas(blobs)) / own_areas).sum(axis=1) > LEAST_STIR
        return [
            LocalMotion(*row) for row in np.column_stack([own, covered, within, fresh]).tolist()
        ]

    def explain(self, tracks: list[TrackState], boxes: Floats) -> None:
        """Set aside the blobs of these tracks, which need none."""
        moved = np.array([track.moved for track in tracks], bool)
        self._explained, self._on_the_move = as_boxes(boxes), as_boxes(boxes[moved])
        if not (tracks and len(self._free)):
            return
        blobs = self._free
        inside = (coverage(blobs, _with_margin(boxes)) * moved).sum(axis=1)
        shared = intersections(blobs, boxes)
        # What passes in front of a parked car is not that car.
        alike = shared > EXPLAINED * np.where(moved, areas(boxes), areas(blobs)[:, None])
        alike &= shared > EXPLAINED * areas(boxes)
        self._free = blobs[(inside < EXPLAINED) & ~alike.any(axis=1)]

    def carry(self, tracks: Mapping[int, TrackState], filters: BoxFilters) -> list[Carry]:
        """Give the remaining blobs to these tracks, by row."""
        if not tracks:
            return []
        boxes, errors, speeds = filters.boxes(), filters.place_errors(), filters.speeds()
        self._free = join_parts(self._free) if len(self._free) > 1 else self._free
        carries = []
        for row in sorted(tracks, key=lambda row: tracks[row].claim):
            track, slow = tracks[row], tracks[row].id is not None and speeds[row] < STANDING
            if carried := self._find(row, track, boxes[row], errors[row], slow):
                carries.append(carried)
                self._explained = np.vstack([self._explained, as_boxes(carried.box)])
        return carries

    def newcomers(self, taken: Floats) -> list[Box]:
        """The blobs that are left, largest first, and lie in none of these boxes."""
        blobs = self._free
        if len(blobs):
            large = np.sqrt(areas(blobs)) >= LEAST_SIDE * max(self._size)
            blobs = blobs[large & (coverage(blobs, _with_margin(taken)).sum(axis=1) < EXPLAINED)]
        return list(map(tuple, blobs.tolist()))

    def _find(
        self, row: int, track: TrackState, box: Floats, error: float, slow: bool
    ) -> Carry | None:
        on_foot = not track.unnamed and track.agility == 1
        if on_foot and min(box[0], self._size[0] - box[2]) < AT_SIDE * (box[3] - box[1]):
            return None  # it is leaving, and the blob may be whoever comes in
        if on_foot and not slow and intersections(_with_margin(box[None]), self._on_the_move).any():
            return None  # among others, its own prediction is the better guess
        fresh = track.unnamed or not track.lost or track.missed < FRESH
        whole = self._whole(row, box, error) if fresh else None
        if whole := whole or (self._standing(row, box) if fresh and track.id else None):
            return whole
        # Parts say little of where it is, so one missed look is bridged without them.
        in_need = (track.by_motion or track.missed) and not track.lost
        if not (track.id and track.moved and (slow or in_need)):
            return None
        return self._parts(row, np.array(track.box) if slow else box, slow)

    def _whole(self, row: int, box: Floats, error: float) -> Carry | None:
        if not len(blobs := self._free):
            return None
        reach = min(REACH * error, FARTHEST) * max(box[2:] - box[:2])
        apart = (blobs[:, :2] + blobs[:, 2:] - box[:2] - box[2:]) / 2
        distance = np.hypot(*apart.T)[:, None]
        moved = box + np.tile(apart * np.minimum(reach / np.maximum(distance, 1), 1), 2)
        fits = paired_iou(np.minimum(np.maximum(moved, 0), self._size * 2), blobs)
        if fits.max() < WHOLE:
            return None
        best = int((fits + iou(box[None], blobs)[0] - (fits < WHOLE) * 2).argmax())
        own = coverage(blobs, moved[[best]])[:, 0] > PART
        own[best] = True
        self._free, blob = blobs[~own], _union(blobs[own])
        return Carry(row, tuple(blob.tolist()), True, self._is_excused(blob))

    def _standing(self, row: int, box: Floats) -> Carry | None:
        """What stops short leaves its prediction behind."""
        fits = iou(box[None], self._stopped)[0]
        if not len(fits) or fits.max() < STOPPED:
            return None
        return Carry(row, tuple(self._stopped[fits.argmax()].tolist()))

    def _parts(self, row: int, box: Floats, slow: bool) -> Carry | None:
        """In the dark, or while someone sits, only a face or an arm shows."""
        inside = coverage(self._free, _with_margin(box[None]))[:, 0] > PART
        parts = self._free[inside]
        if areas(parts).sum() < LEAST_PART * areas(box[None])[0]:
            standing = slow and self._shows_something(box)
            return Carry(row, tuple(box.tolist())) if standing else None
        self._free = self._free[~inside]
        beyond = _union(parts) - box
        shift = np.minimum(beyond[:2], 0) + np.maximum(beyond[2:], 0)
        if not slow:  # or nothing would tell that it has slowed down
            shift[0] += PULL * ((beyond[0] + beyond[2]) / 2 - shift[0])
        return Carry(row, tuple((box + np.tile(shift, 2)).tolist()))

    def _shows_something(self, box: Floats) -> bool:
        """Whether this place still differs from the background, by more than its neighbours do."""
        blobs = np.vstack([self._blobs, self._stopped])
        shown = coverage(box[None], blobs).sum() - coverage(box[None], self._explained).sum()
        return bool(shown > LEAST_SHOWN)

    def _is_excused(self, blob: Floats) -> bool:
        return bool(len(self._excuses) and iou(blob[None], self._excuses).max() > OWN_BLOB)


def _union(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _with_margin(boxes: Floats) -> Floats:
    margin = MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True, initial=0)
    grown: Floats = boxes + margin * (-1, -1, 1, 1)
    return grown

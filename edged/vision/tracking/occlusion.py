"""What it means that a track was not detected, and what hides it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edged.vision.boxes import Boxes, as_boxes, coverage, iou
from edged.vision.tracking.kalman import BORDER, Floats
from edged.vision.tracking.kinds import kind_of
from edged.vision.tracking.lifecycle import SEEN_STILL
from edged.vision.tracking.matching import Pair
from edged.vision.tracking.measurements import Measurements
from edged.vision.tracking.table import TrackTable

SEARCHED_SHARE = 0.8
"""How much of a box must lie in one searched region for the detector to have looked at it."""
COVERED = 0.8
"""The share of a box that other objects must cover for no detection to be expected."""
LEAST_VIEW = 0.1
"""A hidden object's absence still counts this much, or its track could hide for ever."""
LEFT_PICTURE = 0.8
"""An undetected object has left when less than this share of its box is in the picture."""
SLIVER = 0.25
"""Width by height, under which a box at the picture's side shows only the last of its object."""
LEAVING_SPEED = 0.05
"""Box heights a second, outwards."""
SAME_DEPTH = 0.2
"""Box heights by which an object's foot may be above another's, and still hide it."""

TOUCHED = 0.05  # of its place is covered, so its box may be cut short
HIDDEN = 0.5  # of its place is covered, so it need not be detected at all
INSIDE = 0.75  # of a detection lies in that place, so it is what can still be seen
WHOLE = 0.85  # intersection over union with the place; such a detection is taken as it is


# How much it means that a track was not detected.


def judge_absence(
    boxes: Floats, others: Floats, searched: Boxes, size: tuple[int, int]
) -> tuple[Floats, NDArray[np.bool_]]:
    """For undetected boxes: how well each was in view, from 0 to 1, and whether it has left."""
    shares = coverage(boxes, np.concatenate([[(0, 0, *size)], others, searched]))
    inside, covered, seen = (
        shares[:, 0],
        shares[:, 1 : 1 + len(others)],
        shares[:, 1 + len(others) :],
    )
    looked = seen.max(1, initial=0) > SEARCHED_SHARE * inside
    depth = boxes[:, 3] - SAME_DEPTH * (boxes[:, 3] - boxes[:, 1])
    hidden = (covered * (others[:, 3] > depth[:, None])).sum(1)
    view: Floats = looked * np.maximum(1 - hidden / COVERED, LEAST_VIEW)
    return view, inside < LEFT_PICTURE


def is_leaving(state: list[float], picture_width: int) -> bool:
    """Whether a filter's box is a sliver on its way out at the left or right.

    Its track must end at the first miss, or it lingers and takes over whoever comes in there.
    """
    x, _, width, height, x_rate, *_ = state
    clearance = (picture_width - x if x_rate > 0 else x) - width / 2
    moving = abs(x_rate) > LEAVING_SPEED * height
    return moving and width < SLIVER * height and clearance < BORDER * height


def set_aside(
    table: TrackTable, seen: Measurements, pairs: list[Pair]
) -> tuple[list[Pair], set[int], set[int]]:
    """Keeps a parked vehicle whole while something passes in front of it.

    The pairs that may move their tracks, the rows that stay, and the detections used.
    """
    tracks, taken = table.tracks, {column for _, column in pairs}
    parked = [
        row
        for row, track in enumerate(tracks)
        if track.anchor and not (track.moved or track.lost) and track.stay >= SEEN_STILL
    ]
    passing = [row for row, track in enumerate(tracks) if track.id and not track.lost]
    if not parked:
        return pairs, set(), taken
    places, others = as_boxes([tracks[row].place for row in parked]), table.filters.boxes()[passing]
    arrivals = np.array([track.arrived_at for track in tracks])
    depth = places[:, 3] - SAME_DEPTH * (places[:, 3] - places[:, 1])
    in_front = (others[:, 3] > depth[:, None]) & (
        arrivals[passing] > arrivals[parked, None] + SEEN_STILL
    )
    covers = (coverage(places, others) * in_front).sum(axis=1).tolist()
    staying: set[int] = set()
    for row, place, cover in zip(parked, places[:, None], covers, strict=True):
        if cover < TOUCHED:
            continue
        kind = kind_of(tracks[row].label.winner)
        inside = np.flatnonzero(coverage(seen.boxes, place)[:, 0] > INSIDE).tolist()
        parts = {column for column in inside if kind_of(seen.labels[column]) == kind}
        own = dict(pairs).get(row)
        if own in parts and iou(seen.boxes[[own]], place)[0, 0] > WHOLE:
            taken |= parts
        elif parts or cover > HIDDEN:
            pairs = [pair for pair in pairs if pair[0] != row]
            taken |= parts
            staying.add(row)
    return pairs, staying, taken

"""Keeps a parked vehicle whole while something passes in front of it."""

from __future__ import annotations

import numpy as np

from edged.vision.boxes import as_boxes, coverage, iou
from edged.vision.tracking.absence import SAME_DEPTH
from edged.vision.tracking.kinds import kind_of
from edged.vision.tracking.lifecycle import SEEN_STILL
from edged.vision.tracking.matching import Pair
from edged.vision.tracking.sightings import Sightings
from edged.vision.tracking.table import TrackTable

TOUCHED = 0.05  # of its place is covered, so its box may be cut short
HIDDEN = 0.5  # of its place is covered, so it need not be detected at all
INSIDE = 0.75  # of a detection lies in that place, so it is what can still be seen
WHOLE = 0.85  # intersection over union with the place; such a detection is taken as it is


def set_aside(
    table: TrackTable, seen: Sightings, pairs: list[Pair]
) -> tuple[list[Pair], set[int], set[int]]:
    """The pairs that may move their tracks, the rows that stay, and the detections used."""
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

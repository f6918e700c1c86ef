"""Moves on the tracks that the model did not see, and starts those that it never has."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

import numpy as np

from edged.vision.masks import Polygons, stands_in_mask, touches_mask
from edged.vision.tracking import appearance, riders
from edged.vision.tracking.kalman import blob_variance, centred, cut_by_border
from edged.vision.tracking.lifecycle import Life
from edged.vision.tracking.motion_matching import Carry, MotionEvidence
from edged.vision.tracking.sightings import Sightings
from edged.vision.tracking.table import MOST_TRACKS, TrackTable

MOST_UNNAMED = 8
"""Blobs that are followed at once to see whether they get anywhere."""
IN_VIEW = 0.3
"""How well a missed object must be in view for motion at its place to be its own."""


def by_motion(
    table: TrackTable, motion: MotionEvidence, views: dict[int, float], masks: Polygons, time: float
) -> set[int]:
    """`views` holds the rows that were missed, and how well each was in view of the model.

    The gate has had all unnamed ones in view, which is noted there. Returns those that were found.
    """
    tracks, boxes = table.tracks, table.filters.boxes()
    views |= {row: max(view, 0.5) for row, view in views.items() if tracks[row].unnamed}
    needy = {
        row: tracks[row]
        for row, view in views.items()
        if view > IN_VIEW and tracks[row].may_be_carried(time)
    }
    if masks:  # a mask cuts a blob short, which would hold back a track that knows better
        needy = _outside(needy, table, masks)
    others = [
        row for row, track in enumerate(tracks) if track.id and not (track.lost or row in needy)
    ]
    motion.explain([tracks[row] for row in others], boxes[others])
    return _carry(table, motion.carry(needy, table.filters), time)


def by_mount(
    table: TrackTable, seen: Sightings, found: set[int], taken: set[int], time: float
) -> set[int]:
    """Give riders the detections of their two-wheelers. Returns those found by that alone."""
    carries = []
    for row, column, box in riders.mounts_seen(table, seen, taken, time):
        track = table.tracks[row]
        track.mount, track.mounted_at = seen.labels[column], time
        taken.add(column)
        if row not in found:
            carries.append(Carry(row, box))
            track.detected_at = time
    return _carry(table, carries, time)


def begin_unnamed(table: TrackTable, motion: MotionEvidence, time: float) -> None:
    waiting = sum(track.unnamed and track.id is None for track in table.tracks)
    room = min(MOST_UNNAMED - waiting, MOST_TRACKS - len(table.tracks))
    present = [row for row, track in enumerate(table.tracks) if track.moved and not track.lost]
    newcomers = motion.newcomers(table.filters.boxes()[present])
    fresh = (blob for blob in newcomers if not table.clutter.explains(time, blob, table.size))
    if blobs := list(islice(fresh, max(room, 0))):
        tracks = [Life.begin_unnamed(table.next_key(), time, blob) for blob in blobs]
        measured = centred(np.array(blobs))
        table.add(tracks, measured, blob_variance(measured), appearance.blank(len(tracks)))


def _outside(tracks: Mapping[int, Life], table: TrackTable, masks: Polygons) -> dict[int, Life]:
    boxes = table.filters.boxes()
    within, beside = (test(boxes, masks, table.size) for test in (stands_in_mask, touches_mask))
    return {r: track for r, track in tracks.items() if not (within if track.unnamed else beside)[r]}


def _carry(table: TrackTable, carries: list[Carry], time: float) -> set[int]:
    if not carries:
        return set()
    tracks, filters = table.tracks, table.filters
    rows = [carry.row for carry in carries]
    measured = centred(np.array([carry.box for carry in carries]))
    at_border = [any(cut) for cut in cut_by_border(measured, table.size).tolist()]
    for index, row in enumerate(rows):
        # Someone's blob takes in their shadow, and loses what is as bright as the ground.
        if tracks[row].agility == 1 and not at_border[index]:
            measured[index, 2:] = filters.mean[row, 2:4]
    table.correct(rows, measured, blob_variance(measured))
    for carry, box, cut in zip(carries, filters.boxes()[rows].tolist(), at_border, strict=True):
        track = tracks[carry.row]
        if track.trajectory and carry.whole:
            unsure = track.missed > 0 or table.clutter.explains(time, carry.box, table.size)
            track.trajectory.extend(time, carry.box, cut, carry.excused, unsure)
            track.movement.moved |= track.trajectory.is_under_way(table.size)
        track.carry(time, tuple(box))
    return set(rows)

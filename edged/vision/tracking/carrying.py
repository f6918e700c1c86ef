"""Moves on the tracks that the model did not see, and starts those that it never has."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from edged.vision.masks import Polygons, stands_in_mask, touches_mask
from edged.vision.tracking import appearance
from edged.vision.tracking.kalman import X_RATE, Y_RATE, blob_variance, centred, cut_by_border
from edged.vision.tracking.kinds import PERSON, TWO_WHEELER, kind_of
from edged.vision.tracking.lifecycle import TrackState
from edged.vision.tracking.measurements import Measurements
from edged.vision.tracking.motion_matching import Carry, MotionEvidence
from edged.vision.tracking.movement import span
from edged.vision.tracking.table import MOST_TRACKS, TrackTable
from edged.vision.tracks import Box

MOST_UNNAMED = 8
"""Blobs that are followed at once to see whether they get anywhere."""
IN_VIEW = 0.3
"""How well a missed object must be in view for motion at its place to be its own."""

SHARED_WIDTH = 0.6  # of the narrower of the two
SHARED_HEIGHT = 0.3  # of the shorter
LEAST_HEIGHT = 0.35  # of the person's; a smaller two-wheeler is further away
SEAT = 0.4  # of a two-wheeler's height; its rider's feet are no further above the ground
LEAST_SPEED = 0.25  # spans a second, of the two-wheeler; someone may stand by a parked one
SAME_VELOCITY = 0.7  # of that speed, by which the person's velocity may differ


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
    table: TrackTable, seen: Measurements, found: set[int], taken: set[int], time: float
) -> set[int]:
    """Give riders the detections of their two-wheelers. Returns those found by that alone."""
    carries = []
    for row, column, box in mounts_seen(table, seen, taken, time):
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
        tracks = [TrackState.begin_unnamed(table.next_key(), time, blob) for blob in blobs]
        measured = centred(np.array(blobs))
        table.add(tracks, measured, blob_variance(measured), appearance.blank(len(tracks)))


def _outside(
    tracks: Mapping[int, TrackState], table: TrackTable, masks: Polygons
) -> dict[int, TrackState]:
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


# A person on a bicycle or a motorcycle is one object, followed by the person's track.


def sits_on(person: Sequence[float], mount: Sequence[float]) -> bool:
    width = min(person[2], mount[2]) - max(person[0], mount[0])
    height = min(person[3], mount[3]) - max(person[1], mount[1])
    tall, high = person[3] - person[1], mount[3] - mount[1]
    return (
        width > SHARED_WIDTH * min(person[2] - person[0], mount[2] - mount[0])
        and height > SHARED_HEIGHT * min(tall, high)
        and LEAST_HEIGHT * tall < high < tall / LEAST_HEIGHT
        and person[1] + person[3] < mount[1] + mount[3] + SHARED_HEIGHT * high
    )


def mounts_seen(
    table: TrackTable, seen: Measurements, taken: set[int], time: float
) -> Iterator[tuple[int, int, Box]]:
    """Each rider's row, a detection of a two-wheeler under it, and the rider's box on that."""
    for row, track in enumerate(table.tracks):
        if not track.is_riding(time):
            continue
        left, top, right, bottom = box = table.filters.boxes()[row].tolist()
        for column, label in enumerate(seen.labels):
            mount = seen.boxes[column].tolist()
            if column not in taken and kind_of(label) == TWO_WHEELER and sits_on(box, mount):
                across = (mount[0] + mount[2] - left - right) / 2
                down = min(max(mount[3] - SEAT * (mount[3] - mount[1]), bottom), mount[3]) - bottom
                yield row, column, (left + across, top + down, right + across, bottom + down)
                break


def join_riders(table: TrackTable, time: float) -> None:
    """End the tracks of two-wheelers that have turned out to be ridden."""
    pairs = _pairs(table)
    for mount, row in pairs.items():
        table.tracks[row].ride(table.tracks[mount], time)
    table.remove(pairs)


def _pairs(table: TrackTable) -> dict[int, int]:
    """By the row of each two-wheeler that moves along under a person: the person's row."""
    tracks = table.tracks
    mounts = [row for row, track in enumerate(tracks) if kind_of(track.label.winner) == TWO_WHEELER]
    if not mounts:
        return {}
    boxes = table.filters.boxes().tolist()
    velocities = table.filters.mean[:, X_RATE : Y_RATE + 1].tolist()
    people = [row for row, track in enumerate(tracks) if track.label.winner == PERSON]
    found: dict[int, int] = {}
    for mount in mounts:
        speed = math.hypot(*velocities[mount])
        if tracks[mount].lost or speed < LEAST_SPEED * span(boxes[mount]):
            continue
        for row in people:
            unmeasured = tracks[row].born_at == tracks[row].seen_at
            along = math.dist(velocities[row], velocities[mount]) < SAME_VELOCITY * speed
            free = not tracks[row].lost and row not in found.values()
            if free and (along or unmeasured) and sits_on(boxes[row], boxes[mount]):
                found[mount] = row
                break
    return found

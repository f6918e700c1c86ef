"""A person on a bicycle or a motorcycle is one object, followed by the person's track."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from edged.vision.tracking.kalman import X_RATE, Y_RATE
from edged.vision.tracking.kinds import PERSON, TWO_WHEELER, kind_of
from edged.vision.tracking.movement import span
from edged.vision.tracking.sightings import Sightings
from edged.vision.tracking.table import TrackTable
from edged.vision.tracks import Box

SHARED_WIDTH = 0.6  # of the narrower of the two
SHARED_HEIGHT = 0.3  # of the shorter
LEAST_HEIGHT = 0.35  # of the person's; a smaller two-wheeler is further away
SEAT = 0.4  # of a two-wheeler's height; its rider's feet are no further above the ground
LEAST_SPEED = 0.25  # spans a second, of the two-wheeler; someone may stand by a parked one
SAME_VELOCITY = 0.7  # of that speed, by which the person's velocity may differ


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
    table: TrackTable, seen: Sightings, taken: set[int], time: float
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


def join(table: TrackTable, time: float) -> None:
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

"""Finds the track that a new one is the continuation of, so that one object keeps one id."""

from __future__ import annotations

import math

import numpy as np

from edged.vision.boxes import as_boxes, coverage, iou
from edged.vision.tracking.course import centre
from edged.vision.tracking.kinds import kind_of, traits_of
from edged.vision.tracking.lifecycle import TrackState
from edged.vision.tracking.movement import span
from edged.vision.tracking.table import TrackTable
from edged.vision.tracks import Box

SAME_PLACE = 0.3  # intersection over union
NEAR = 0.5  # spans between where one vanished and the other appeared...
NEAR_PER_SECOND = 0.8  # ...and this many more for each second between...
FARTHEST = 2.5  # ...up to this many
SAME_SIZE = 1.7
LIKENESS = 0.15  # that their looks must have for each second between: others use the same door
UNBROKEN = 0.45  # seconds
UNCOVERED = 0.8  # of the old box lies in the new one
INSIDE = 0.1  # spans from the picture's border; nearer to it, objects really come and go
WELL_INSIDE = 0.4


def confirm(table: TrackTable, time: float, size: tuple[int, int]) -> list[TrackState]:
    """Let each track that has proved itself replace those before it. Returns who has no id yet."""
    confirmed, replaced = [], set[int]()
    for row, track in enumerate(table.tracks):
        if track.id is not None or track.seen_at < time or row in replaced:
            continue
        before = _predecessors(table, row, size, replaced)
        if before is not None:
            for old in before:
                track.inherit(table.tracks[old])
            replaced.update(before)
            confirmed.append(track)
    table.remove(replaced)
    return [track for track in confirmed if track.id is None]


def _predecessors(
    table: TrackTable, row: int, size: tuple[int, int], replaced: set[int]
) -> list[int] | None:
    """The one that it continues is last. None if it has not proved itself."""
    track, before = table.tracks[row], []
    if track.trajectory:
        if not track.trajectory.is_an_object(size) or _named_at(table, row):
            return None
    else:
        if (mover := _carried_at(table, row)) is not None and mover not in replaced:
            before.append(mover)
            track.back_up(table.tracks[mover])
            if track.born_at == track.seen_at:
                table.filters.copy_rates(mover, row)
        if not track.deserves_id():
            return None
    if not any(table.tracks[old].id for old in before):
        before += [old for old in _vanished_near(table, row, size) if old not in replaced][:1]
    return before


def _carried_at(table: TrackTable, row: int) -> int | None:
    """The track that motion alone has brought to where this one is."""
    rows = [
        other
        for other, track in enumerate(table.tracks)
        if track.by_motion
        and not track.lost
        and (track.moved or (track.trajectory and track.trajectory.steps))
    ]
    if not rows:
        return None
    boxes = table.filters.boxes()
    # Where a parked vehicle is, a blob is more likely the hole that a passing one has left.
    parked = [
        track.parked and track.anchor is not None and not track.lost for track in table.tracks
    ]
    if table.tracks[row].anchor and (iou(boxes[[row]], boxes[parked]) > 2 * SAME_PLACE).any():
        return None
    overlaps = iou(boxes[[row]], boxes[rows])[0]
    return rows[int(overlaps.argmax())] if overlaps.max() > SAME_PLACE else None


def _named_at(table: TrackTable, row: int) -> bool:
    """Whether the model has just seen something where this unnamed track is."""
    now, boxes = table.tracks[row].seen_at, table.filters.boxes()
    named = [track.moved and not track.by_motion and track.seen_at == now for track in table.tracks]
    return bool((iou(boxes[[row]], boxes[named]) > SAME_PLACE).any())


def _vanished_near(table: TrackTable, row: int, size: tuple[int, int]) -> list[int]:
    """Those who went out of sight about where this one appeared, the nearest first."""
    heir = table.tracks[row]
    if traits_of(heir.label.winner).rigid or _at_border(heir.origin, size):
        return []
    distances = {
        other: distance
        for other, track in enumerate(table.tracks)
        if track.id and (distance := _distance(track, heir, size)) < 1
    }
    nearest = sorted(distances, key=distances.__getitem__)
    return [other for other in nearest if _may_be_same(table, other, row)]


def _may_be_same(table: TrackTable, row: int, heir_row: int) -> bool:
    old, heir, gallery = table.tracks[row], table.tracks[heir_row], table.gallery
    seconds = max(heir.born_at - old.seen_at, 0)
    # Someone who gets up or bends down looks quite different, but motion has kept up.
    unbroken = old.by_motion and not old.lost and seconds < UNBROKEN
    if unbroken and coverage(as_boxes(old.box), as_boxes(heir.origin))[0, 0] > 2 * SAME_PLACE:
        return True
    if old.unnamed or heir.unnamed:
        return True
    return bool(gallery.likeness(np.array([row]), gallery.looks[[heir_row]]) > LIKENESS * seconds)


def may_return(track: TrackState, size: tuple[int, int]) -> bool:
    rigid = traits_of(track.label.winner).rigid
    return track.id is not None and not (rigid or _at_border(track.box, size, WELL_INSIDE))


def _distance(old: TrackState, heir: TrackState, size: tuple[int, int]) -> float:
    """As a share of how far it may have gone unseen; infinite if it cannot be the same."""
    akin = old.unnamed or kind_of(old.label.winner) == kind_of(heir.label.winner)
    # What motion alone keeps in one place may be a neighbour's.
    kept = old.by_motion and old.stay and not (old.unnamed or heir.unnamed)
    seen_at = old.detected_at if kept else old.seen_at
    if not (akin and (old.lost or old.missed or kept) and seen_at <= heir.born_at):
        return math.inf
    if _at_border(old.box, size):
        return math.inf
    # Only its upper part may have shown, over a wall or in the dark.
    uncovered = coverage(as_boxes(old.box), as_boxes(heir.origin))[0, 0] > UNCOVERED
    if not 1 / SAME_SIZE < span(heir.origin) / span(old.box) < SAME_SIZE * (1 + uncovered / 2):
        return math.inf
    reach = min(NEAR + NEAR_PER_SECOND * (heir.born_at - seen_at), FARTHEST) * span(old.box)
    return math.dist(centre(old.box), centre(heir.origin)) / reach


def _at_border(box: Box, size: tuple[int, int], spans: float = INSIDE) -> bool:
    return min(box[0], box[1], size[0] - box[2], size[1] - box[3]) < spans * span(box)

"""Which detection belongs to which track.

Every plausible pair gets a *gain*: roughly the log of the odds that the two are the same object.
Place, size, score and appearance each add their evidence, and the assignment with the highest
sum wins.
"""

from __future__ import annotations

import math

import lap
import numpy as np
from numpy.typing import NDArray

from edged.vision.tracking.appearance import Gallery
from edged.vision.tracking.kalman import (
    DETECTOR_ERROR,
    X_RATE,
    Y_RATE,
    BoxFilters,
    Floats,
    X,
    Y,
    centred,
    spans,
)
from edged.vision.tracking.kinds import kind_of
from edged.vision.tracking.lifecycle import TrackState
from edged.vision.tracking.measurements import Measurements
from edged.vision.tracking.table import TrackTable

Indices = NDArray[np.intp]
Pair = tuple[int, int]
"""A track's row and a detection's index."""

BEST_GAIN = 10.8
"""For a detection exactly where a well-known track was expected."""
VAGUENESS_COST = 0.82
"""Less than the 1 of a pure likelihood: where a track was lost, a newcomer is unlikely."""
TAIL = 4.0
"""Degrees of freedom of the Student's t for a detector's errors, which are far from normal."""
REACH = 6.0
"""Standard deviations beyond which a pair is not considered at all."""
HIDDEN_EDGE = 14.0
"""The most that one hidden edge adds to the squared Mahalanobis distance."""
SCORE_GAIN = 4.5
"""For each unit of score, so that of two boxes on one object the surer one is taken."""
UNCONFIRMED_COST = 3.0
LOST_COST = 1.0
"""Of two tracks that fit a detection, the established one takes it."""
TURNED_BACK_COST = 3.0
WALKING = 0.2
"""Who comes out of a door is seldom who just went in, at so many spans a second or more."""
WEAK_PATIENCE = 0.7
"""Seconds missed after which only a strong detection can find a moving track again."""
CROWD_COST = 1.5
"""For a detection wholly inside another, which is often a part of that object."""
LOOK_GAIN = 7.0
"""For each unit of likeness, but within BEST_LOOK and WORST_LOOK."""
BEST_LOOK = 4.5
WORST_LOOK = -5.0
"""Appearance alone cannot break a steady track, for the light may change at any moment."""
CLEAR_LEAD = 4.0
"""The gain by which a pair must beat its rivals to be taken without a look at the picture."""

_LEAST_VARIANCE = np.square(DETECTOR_ERROR).prod()


def match(table: TrackTable, seen: Measurements, leaving: list[int]) -> list[Pair]:
    """Pair tracks with detections: strong ones first, then weak ones.

    The rows that are `leaving` the picture get no weak ones.
    """
    tracks = table.tracks
    if not tracks or not len(seen):
        return []
    gains = _gains(tracks, table.filters, table.gallery, seen)
    pairs = _assign(gains[:, : seen.strong])
    if seen.strong == len(seen):
        return pairs
    second_chance = np.array([track.parked or track.missed < WEAK_PATIENCE for track in tracks])
    second_chance[[row for row, _ in pairs] + leaving] = False
    weak_gains = np.where(second_chance[:, None], gains[:, seen.strong :], 0)
    return pairs + [(row, seen.strong + column) for row, column in _assign(weak_gains)]


def _gains(
    tracks: list[TrackState], filters: BoxFilters, gallery: Gallery, seen: Measurements
) -> Floats:
    """For each track (rows) and detection (columns); minus infinity for an impossible pair."""
    rows, columns = _plausible_pairs(tracks, filters, seen)
    by_sighting = SCORE_GAIN * (seen.scores - 1) - CROWD_COST * seen.crowding
    by_track = np.array([_standing_cost(track) for track in tracks])
    gain = _gain_by_place(filters, seen, rows, columns) + by_sighting[columns] - by_track[rows]
    if any(track.lost for track in tracks):
        gain -= TURNED_BACK_COST * _turned_back(tracks, filters, seen, rows, columns)
    if _in_doubt(gain, rows, columns):
        by_look = LOOK_GAIN * gallery.likeness(rows, seen.looks[columns])
        gain += np.minimum(np.maximum(by_look, WORST_LOOK), BEST_LOOK)
    gains = np.full((len(tracks), len(seen)), -np.inf)
    gains[rows, columns] = gain
    return gains


def _turned_back(
    tracks: list[TrackState],
    filters: BoxFilters,
    seen: Measurements,
    rows: Indices,
    columns: Indices,
) -> NDArray[np.bool_]:
    """Whether each detection lies behind the place where its track walked out of sight."""
    gone = np.array([track.lost for track in tracks]) & (filters.speeds() > WALKING)
    last = centred(np.array([track.box for track in tracks]))[rows, :2]
    ahead = ((seen.centred[columns, :2] - last) * filters.mean[rows, X_RATE : Y_RATE + 1]).sum(1)
    behind: NDArray[np.bool_] = gone[rows] & (ahead < 0)
    return behind


def _in_doubt(gain: Floats, rows: Indices, columns: Indices) -> bool:
    """Whether appearance is worth its cost: some pair is not a clear winner or a clear loser."""
    ranked = sorted(zip(gain.tolist(), rows.tolist(), columns.tolist(), strict=True), reverse=True)
    best_of_row: dict[int, float] = {}
    best_of_column: dict[int, float] = {}
    for value, row, column in ranked:
        if value < -BEST_LOOK:
            break
        rival = max(best_of_row.get(row, 0.0), best_of_column.get(column, 0.0))
        if abs(value - rival) < CLEAR_LEAD:
            return True
        if value > rival:
            best_of_row[row] = best_of_column[column] = value
    return False


def _plausible_pairs(
    tracks: list[TrackState], filters: BoxFilters, seen: Measurements
) -> tuple[Indices, Indices]:
    codes: dict[str, int] = {}
    ours = np.array([codes.setdefault(kind_of(track.label.winner), len(codes)) for track in tracks])
    plausible = ours[:, None] == np.array([codes.get(kind_of(label), -1) for label in seen.labels])
    variance = filters.variance()
    for axis in (X, Y):
        apart = np.square(filters.mean[:, axis, None] - seen.centred[:, axis])
        plausible &= apart < REACH**2 * (variance[:, axis, None] + seen.variance[:, axis])
    rows, columns = plausible.nonzero()
    return rows, columns


def _gain_by_place(
    filters: BoxFilters, seen: Measurements, rows: Indices, columns: Indices
) -> Floats:
    """A vague track reaches further than a sure one, but gains less by what it finds."""
    boxes = filters.mean[rows, :4]
    variance = filters.variance()[rows] + seen.variance[columns]
    mahalanobis = _mahalanobis(seen.centred[columns] - boxes, variance)
    misfit = (TAIL + 4) / 2 * np.log1p(mahalanobis / TAIL)
    vagueness = np.log(variance.prod(1) / (spans(boxes) ** 8 * _LEAST_VARIANCE)) / 2
    gain: Floats = BEST_GAIN - misfit - VAGUENESS_COST * vagueness
    return gain


def _mahalanobis(surprise: Floats, variance: Floats) -> Floats:
    """Squared. A box that is too small along one axis may just be partly hidden."""
    squares = np.square(surprise) / variance
    whole = squares[:, :2] + squares[:, 2:]
    shift, shrink = surprise[:, :2].copy(), -surprise[:, 2:]
    shift[:, 0] = -np.abs(shift[:, 0])  # either side may be hidden, but feet rather than head
    free_edge = np.square(shift + shrink / 2) / (variance[:, :2] + variance[:, 2:] / 4)
    partial = np.where(shrink > 0, free_edge + HIDDEN_EDGE, np.inf)
    distance: Floats = np.minimum(whole, partial).sum(1)
    return distance


def _standing_cost(track: TrackState) -> float:
    """What is brisk is bound to be vague, and is not to lose its match by that."""
    brisk = 2 * math.log(track.agility)
    return UNCONFIRMED_COST * (track.id is None) + (LOST_COST if track.lost else -brisk)


def _assign(gains: Floats) -> list[Pair]:
    """The one-to-one pairs with the highest total gain; none with a gain of zero or less."""
    rows, columns = np.nonzero(gains > 0)
    pairs = list(zip(rows.tolist(), columns.tolist(), strict=True))
    if len(pairs) == len(dict(pairs)) == len(set(columns.tolist())):
        return pairs
    _, chosen, _ = lap.lapjv(-np.maximum(gains, 0), extend_cost=True)
    return [(row, column) for row, column in pairs if chosen[row] == column]

"""When the detector looks: how often at what moves, and at a scene in which nothing has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from edged.vision.boxes import Boxes, as_boxes, intersections
from edged.vision.mosaic.framing import side_of
from edged.vision.mosaic.packing import Region
from edged.vision.tracks import Track, Tracks

LOOK_SECONDS = 0.15  # at least, between looks at a scene in which nothing calls for haste
FAST = 1.6  # longer sides per second; a walker does about 0.9
NEWCOMER_SIDE = 24.0  # picture pixels each way; a smaller blob is seldom an object
NEAR = 0.2  # of the picture's height; a taller object may hide another wholly, and quickly
STANDING = 0.2  # longer sides per second

SWEEP_SIDE = 416  # canvas pixels along the picture's longer side in a sweep
SECTOR_SIDE = 1280  # the same when sectors are searched; a person 36 px tall in 1080p shows
SECTOR_CANVAS = (416, 256)  # so that a sector costs no more than a sweep
SECTOR_OVERLAP = 64  # canvas pixels; anything larger than this shows in a sweep
SECTOR_SECONDS = 0.3  # between sectors, which spreads their cost
MIN_SWEEP_SECONDS = 0.5  # however often the light changes


def followed(tracks: Tracks | None, size: tuple[int, int]) -> list[Track]:
    """The tracks to look for. One that was lost standing still makes no motion to be found by.

    Motion without a name counts only once it has got somewhere.
    """
    if tracks is None or tracks.size != size:
        return []
    return [
        track
        for track in tracks.items
        if (not track.lost or (track.id is not None and _speed(track) < STANDING))
        and (track.moved or not track.unnamed)
    ]


class FrameSkipper:
    """How soon after one look the detector needs the next.

    Walkers are tracked as well from five or six looks a second as from ten, and a frame without
    a look costs the later stages almost nothing.
    """

    def __init__(self) -> None:
        self._looked = -math.inf
        self._newcomer = False
        self._keys: set[int] = set()

    def may_skip(self, time: float, tracks: Sequence[Track], height: int) -> bool:
        """A track that is new, or found again, gets one look at once, to tell its speed."""
        known, self._keys = self._keys, {track.key for track in tracks}
        return (
            time - self._looked < LOOK_SECONDS
            and not self._newcomer
            and self._keys <= known
            and all(_speed(track) < FAST for track in tracks)
            and not _crowd_is_near(tracks, height)
        )

    def looked(self, time: float, blobs: Boxes, tracks: Sequence[Track]) -> None:
        """Note a look. What moves and has no track yet may be fast."""
        self._looked = time
        large = blobs[(blobs[:, 2:] - blobs[:, :2]).min(axis=1) >= NEWCOMER_SIDE]
        tracked = intersections(large, as_boxes([track.box for track in tracks])).any(axis=1)
        self._newcomer = not tracked.all()


def _crowd_is_near(tracks: Sequence[Track], height: int) -> bool:
    """Whether something near overlaps something else, as in a crowd at eye level."""
    boxes = [track.box for track in tracks if not (track.resting or track.lost)]
    near = [box for box in boxes if box[3] - box[1] > NEAR * height]
    if not near:
        return False
    overlaps = int(np.count_nonzero(intersections(as_boxes(near), as_boxes(boxes))))
    return overlaps > len(near)  # each overlaps itself


def _speed(track: Track) -> float:
    return math.hypot(*track.velocity) / side_of(track.box)


def sector_scale(size: tuple[int, int]) -> float:
    """Canvas pixels per picture pixel in a sector."""
    return min(SECTOR_SIDE / max(size), 1.0)


def sectors(size: tuple[int, int]) -> list[Region]:
    """Overlapping parts that cover the picture; none if a sweep shows nearly as much."""
    scale = sector_scale(size)
    if scale * max(size) < 2 * SWEEP_SIDE:
        return []
    columns, rows = (
        _spans(length, round(canvas / scale), SECTOR_OVERLAP / scale)
        for length, canvas in zip(size, SECTOR_CANVAS, strict=True)
    )
    return [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]


def _spans(length: int, span: int, overlap: float) -> list[tuple[int, int]]:
    if length <= span:
        return [(0, length)]
    steps = math.ceil((length - span) / (span - overlap))
    starts = (round(step * (length - span) / steps) for step in range(steps + 1))
    return [(start, start + span) for start in starts]


class SweepSchedule:
    """When the detector looks at a scene in which nothing has moved.

    Sweeps the whole picture now and then, and searches one sector after each sweep.

    After the first sweep it searches every sector in turn, for what was there from the start.
    """

    def __init__(self, size: tuple[int, int], interval: float) -> None:
        self._interval = interval
        self._sectors = sectors(size)
        self._sectors_owed = len(self._sectors)
        self._next_sector = 0
        self._sweep_wanted = False
        self._swept = self._looked = -math.inf

    def request_sweep(self) -> None:
        self._sweep_wanted = True

    def take_sweep(self, time: float) -> bool:
        """Whether a sweep is due; if so, it counts as done."""
        wait = min(self._interval, MIN_SWEEP_SECONDS) if self._sweep_wanted else self._interval
        if time - self._swept < wait:
            return False
        if time - self._swept >= self._interval:
            self._sectors_owed = max(self._sectors_owed, 1)
        self._sweep_wanted = False
        self._swept = self._looked = time
        return True

    def take_sector(self, time: float) -> Region | None:
        """The sector that is due, if any; it counts as done."""
        if not (self._sectors and self._sectors_owed) or time - self._looked < SECTOR_SECONDS:
            return None
        self._looked = time
        self._sectors_owed -= 1
        sector = self._sectors[self._next_sector]
        self._next_sector = (self._next_sector + 1) % len(self._sectors)
        return sector

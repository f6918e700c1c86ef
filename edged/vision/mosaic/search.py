"""Decides which parts of a picture the detector sees in each frame."""

from __future__ import annotations

import math
from functools import reduce
from statistics import median

import numpy as np

from edged.vision.boxes import (
    Boxes,
    Floats,
    areas,
    as_boxes,
    coverage,
    intersections,
    iou,
    place_of,
)
from edged.vision.mosaic import framing
from edged.vision.mosaic.packing import Size, Tile, merge
from edged.vision.motion.schedule import LOOK_SECONDS, SWEEP_SIDE, followed, sector_scale
from edged.vision.results import Activity
from edged.vision.tracks import Box, Track, Tracks

EASY_TRAVEL = 0.2  # of its longer side: the most that a clear, lone object goes between looks
RECHECK_SECONDS = 0.45  # between looks at a lost object, or a resting one that motion touches
ASTIR = 0.4  # intersection over union with blobs, from which a parked vehicle may be setting off
OWN_BLOB_AREA = 3.5  # times a track's; a larger blob is more than that object and its shadow
OWN_BLOB_IOU = 0.15
STRAYED = 0.92  # of its own blob; with less in the tiles, an object is not where it should be

EXPLAINED = 0.85  # of a blob; with this much in tracks' tiles it needs no tile of its own
LEAD_EXPLAINED = 0.97  # the same for an object that a tile cut
BLOB_PIXELS = 30_000  # canvas pixels per frame for motion that nothing known explains
PLACES = (24, 16)  # the grid on which fruitless looks are remembered
FIRST_WAIT_SECONDS = 0.08  # after a second fruitless look at a place; it doubles each time
MAX_WAIT_SECONDS = 0.8
FORGIVE_SECONDS = 2.0  # a place that has been calm this long starts afresh

MAX_PIXELS = 416 * 288  # per frame, besides a sweep or a sector
MAX_TILES = 64
GOOD_ENOUGH = 0.7  # of the scale that tiles would get; one tile for all is then the better choice


class TilePlanner:
    """One camera's choice of tiles, frame after frame."""

    def __init__(self) -> None:
        self._size = 1, 1
        self._looked: dict[int, float] = {}  # by track key
        self._waits: dict[int, tuple[float, float]] = {}  # by place: until, next wait
        self._found = self._leads = as_boxes([])

    def plan(
        self, time: float, size: Size, activity: Activity, tracks: Tracks | None
    ) -> list[Tile]:
        """The tiles for this frame; none if nothing needs a look just now."""
        if size != self._size:
            self._size = size
            self._found = self._leads = as_boxes([])
        present, ahead = followed(tracks, size), 0.0 if tracks is None else time - tracks.time
        boxes = as_boxes([framing.predict(track, ahead) for track in present])
        tiles, around = self._track_tiles(time, activity, present, boxes, ahead)
        tiles += self._blob_tiles(time, activity.blobs, boxes, around)
        tiles = _within_cap([tile for tile in tiles if tile.width >= 1 and tile.height >= 1])
        if activity.sweep:
            tiles = _add_wide(tiles, Tile(0, 0, *size, SWEEP_SIDE / max(size)))
        if activity.sector:
            tiles = _add_wide(tiles, Tile(*activity.sector, sector_scale(size)))
        return tiles

    def learn(self, found: Boxes, leads: Boxes) -> None:
        """Take the objects that the look found, and those that its tiles showed only in part."""
        self._found, self._leads = found, leads

    def _track_tiles(
        self, time: float, activity: Activity, present: list[Track], boxes: Boxes, ahead: float
    ) -> tuple[list[Tile], Boxes]:
        """The tiles of the tracks that are due, and the regions of all tracks' tiles."""
        self._looked = {track.key: self._looked.get(track.key, -math.inf) for track in present}
        if not present:
            return [], boxes
        crowded = ((intersections(boxes, boxes) > 0).sum(axis=1) > 1).tolist()
        tiles = [
            framing.track_tile(track, box, ahead, in_crowd, self._size)
            for track, box, in_crowd in zip(present, boxes.tolist(), crowded, strict=True)
        ]
        around = as_boxes([tile[:4] for tile in tiles])
        in_clear = _in_clear(boxes, around, self._size)
        overlaps = iou(boxes, activity.blobs)
        touched = overlaps.sum(axis=1).tolist()
        strays = _strays(boxes, around, activity.blobs, overlaps)
        due = []
        for index, track in enumerate(present):
            if index in strays:
                tiles[index] = framing.taking_in(tiles[index], strays[index], self._size)
                around[index] = tiles[index][:4]
            waited = time - self._looked[track.key]
            if (
                activity.sweep
                or index in strays
                or _is_due(track, waited, touched[index], in_clear[index])
            ):
                self._looked[track.key] = time
                due.append(tiles[index])
        return due, around

    def _blob_tiles(self, time: float, blobs: Boxes, tracked: Boxes, around: Boxes) -> list[Tile]:
        """Tiles for motion that no track explains."""
        blobs = blobs[coverage(blobs, around).sum(axis=1) < EXPLAINED]
        if len(self._leads):
            whole = coverage(self._leads, around).max(axis=1, initial=0) > LEAD_EXPLAINED
            leads = as_boxes([framing.grown(lead) for lead in self._leads[~whole].tolist()])
            blobs = np.vstack([leads, blobs])
            self._leads = as_boxes([])
        if not len(blobs):
            return []
        members = coverage(tracked, blobs) > 0.5
        promising = (iou(blobs, self._found).max(axis=1, initial=0) > OWN_BLOB_IOU).tolist()
        queue = sorted(enumerate(blobs.tolist()), key=lambda item: -self._urgency(time, item[1]))
        tiles, room = [], float(BLOB_PIXELS)
        for index, blob in queue:
            if promising[index] or (room > 0 and self._take_turn(time, blob)):
                tile = framing.blob_tile(blob, tracked[members[:, index]].tolist(), self._size)
                tiles.append(tile)
                room -= 0 if promising[index] else tile.pixels
        return tiles

    def _urgency(self, time: float, blob: Box) -> float:
        """Bulky blobs go first, but the turn of the thinnest comes as it waits."""
        until, _ = self._waits.get(place_of(blob, self._size, PLACES), (-math.inf, 0.0))
        overdue = min(time - until, FORGIVE_SECONDS) + FIRST_WAIT_SECONDS
        return overdue * min(blob[2] - blob[0], blob[3] - blob[1])

    def _take_turn(self, time: float, blob: Box) -> bool:
        """Whether a blob's place may have a look. Each one makes it wait longer for the next."""
        place = place_of(blob, self._size, PLACES)
        until, wait = self._waits.get(place, (-math.inf, 0.0))
        if time < until:
            return False
        if time > until + FORGIVE_SECONDS:
            wait = 0.0
        self._waits[place] = time + wait, min(max(2 * wait, FIRST_WAIT_SECONDS), MAX_WAIT_SECONDS)
        return True


def _is_due(track: Track, waited: float, touched: float, in_clear: bool) -> bool:
    if track.resting:
        setting_off = touched > ASTIR and not track.moved
        return touched > 0 and waited >= (LOOK_SECONDS if setting_off else RECHECK_SECONDS)
    if track.lost:
        return touched > 0 or waited >= RECHECK_SECONDS
    if track.id is None or track.by_motion or track.unseen > RECHECK_SECONDS:
        return True
    travel = math.hypot(*track.velocity) * waited / framing.side_of(track.box)
    easy = in_clear and track.score >= framing.CLEAR_SCORE and travel < EASY_TRAVEL
    return waited >= LOOK_SECONDS or not easy


def _in_clear(boxes: Boxes, around: Boxes, size: Size) -> list[bool]:
    """Whether each object is away from all others and from the picture's edge, which hide it."""
    alone = (intersections(around, boxes) > 0).sum(axis=1) <= 1
    inset = np.minimum(around[:, :2], size - around[:, 2:]).min(axis=1)
    clear: list[bool] = (alone & (inset > 0)).tolist()
    return clear


def _strays(boxes: Boxes, around: Boxes, blobs: Boxes, overlaps: Floats) -> dict[int, Box]:
    """By track: its own blob, if that has left the tiles because the object turned or sped up."""
    if not len(blobs):
        return {}
    own = overlaps.argmax(axis=1)
    strayed = (
        (overlaps.max(axis=1) > OWN_BLOB_IOU)
        & (areas(blobs)[own] < OWN_BLOB_AREA * areas(boxes))
        & (coverage(blobs, around).sum(axis=1)[own] < STRAYED)
    )
    return {index: blobs[own[index]].tolist() for index in np.flatnonzero(strayed).tolist()}


def _within_cap(tiles: list[Tile]) -> list[Tile]:
    """Merge the tiles. If they are too much, shrink them, or show all their ground as one."""
    merged = merge(tiles) if len(tiles) <= MAX_TILES else tiles
    pixels = sum(tile.pixels for tile in merged)
    if pixels <= MAX_PIXELS and len(tiles) <= MAX_TILES:
        return merged
    ground = reduce(Tile.join, tiles)._replace(scale=1)
    scale = min(math.sqrt(MAX_PIXELS / ground.pixels), framing.MAX_SCALE)
    shrink = math.sqrt(MAX_PIXELS / pixels)
    if len(tiles) > MAX_TILES or scale >= GOOD_ENOUGH * shrink * median(t.scale for t in tiles):
        return [ground._replace(scale=scale)]
    return [tile._replace(scale=tile.scale * shrink) for tile in merged]


def _add_wide(tiles: list[Tile], wide: Tile) -> list[Tile]:
    """Add a sweep or a sector, in place of the tiles that it shows as well as they would."""
    return [wide, *(tile for tile in tiles if not wide.shows(tile))]

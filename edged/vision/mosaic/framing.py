"""How much room and how many pixels the model needs to find one object."""

from __future__ import annotations

import math

from edged.vision.mosaic.packing import Size, Tile
from edged.vision.tracks import Box, Track

TYPICAL_SIDE = 72.0  # picture pixels along an object's longer side...
CANVAS_SIDE = 68.0  # ...and what it gets on the canvas; more raises scores, but boxes gain little
SIDE_GROWTH = 0.42  # exponent; larger objects get a few more pixels, smaller ones a few less
MAX_SCALE = 2.2  # enlarging further shows the model only blur
HARD_ZOOM = 1.25  # for objects that overlap or score low
BLOB_ZOOM = 1.1  # a blob takes in the shadow, so its object is smaller than it
CLEAR_SCORE = 0.6  # a track that scores less is hard

# Margins go all round, in units of the object's longer side.
MARGIN = 0.18  # context, and room for a wrong prediction
NEW_MARGIN = 0.3  # for a blob, or a track whose speed is not yet known
CONTEXT_MARGIN = 0.45  # the model knows people by their shape, but vehicles also by the road
BLOB_MARGIN = 0.1  # around a blob that a track's tile takes in
CUT_MARGIN = 0.2  # for the part of an object that a tile cut off
TRAVEL_MARGIN = 0.3  # in units of the distance that an object is predicted to have gone

RISING = 0.25  # longer sides per second

MIN_BLOB_SIDE = 24.0  # picture pixels; the model finds nothing smaller, so look for this size
MAX_BLOB_SIDE = 224.0  # canvas pixels
UPRIGHT = 0.7  # width over height under which a blob is shaped like a person
SLIMMEST = 0.4  # width over height of a person


def side_of(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1], 1.0)


def predict(track: Track, seconds: float) -> Box:
    left, top, right, bottom = track.box
    across, down = track.velocity[0] * seconds, track.velocity[1] * seconds
    return left + across, top + down, right + across, bottom + down


def grown(cut: Box) -> Box:
    """A guess at the whole of an object of which a tile showed only this much."""
    more = CUT_MARGIN * side_of(cut)
    return cut[0] - more, cut[1] - more, cut[2] + more, cut[3] + more


def track_tile(track: Track, box: Box, ahead: float, in_crowd: bool, size: Size) -> Tile:
    """The tile for a track that is predicted to be at `box`, `ahead` seconds on."""
    side = side_of(box)
    if track.label != "person" or _rising_into_view(track, box, size):
        margin = CONTEXT_MARGIN * side
    else:
        margin = (NEW_MARGIN if track.id is None else MARGIN) * side
    doubt = TRAVEL_MARGIN * (ahead + track.unseen)
    across, down = margin + doubt * abs(track.velocity[0]), margin + doubt * abs(track.velocity[1])
    zoom = HARD_ZOOM if in_crowd or track.score < CLEAR_SCORE else 1.0
    return _tile(box, across, down, _scale(side, zoom), size)


def taking_in(tile: Tile, blob: Box, size: Size) -> Tile:
    """A track's tile, widened to where its object really went."""
    margin = BLOB_MARGIN * side_of(blob)
    return tile.join(_tile(blob, margin, margin, tile.scale, size))


def blob_tile(blob: Box, members: list[Box], size: Size) -> Tile:
    """The tile for a blob. It may be a group, in which case its tracked `members` give the size."""
    width, height = blob[2] - blob[0], blob[3] - blob[1]
    side = max(width, height, MIN_BLOB_SIDE)
    object_side = min([side, *map(side_of, members)])
    margin = (NEW_MARGIN if members or width < UPRIGHT * side else CONTEXT_MARGIN) * object_side
    across = margin + max(SLIMMEST * object_side - width, 0) / 2
    down = margin + max(object_side - height, 0) / 2
    scale = min(_scale(object_side, BLOB_ZOOM), MAX_BLOB_SIDE / side)
    return _tile(blob, across, down, scale, size)


def _rising_into_view(track: Track, box: Box, size: Size) -> bool:
    """Someone who comes in under the camera grows far faster than their centre moves."""
    return track.velocity[1] < -RISING * side_of(box) and box[3] > size[1] - MARGIN * side_of(box)


def _scale(side: float, zoom: float) -> float:
    return min(zoom * CANVAS_SIDE * math.pow(side / TYPICAL_SIDE, SIDE_GROWTH) / side, MAX_SCALE)


def _tile(box: Box, across: float, down: float, scale: float, size: Size) -> Tile:
    left, top = max(box[0] - across, 0), max(box[1] - down, 0)
    return Tile(left, top, min(box[2] + across, size[0]), min(box[3] + down, size[1]), scale)

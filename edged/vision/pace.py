"""How soon after one look the detector needs the next.

Walkers are tracked as well from five or six looks a second as from ten, and a frame without a
look costs the later stages almost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from edged.vision.boxes import Boxes, as_boxes, intersections
from edged.vision.framing import side_of
from edged.vision.tracks import Track, Tracks

LOOK_SECONDS = 0.15  # at least, between looks at a scene in which nothing calls for haste
FAST = 1.6  # longer sides per second; a walker does about 0.9
NEWCOMER_SIDE = 24.0  # picture pixels each way; a smaller blob is seldom an object
NEAR = 0.2  # of the picture's height; a taller object may hide another wholly, and quickly
STANDING = 0.2  # longer sides per second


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


class Pace:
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

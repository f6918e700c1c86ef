"""Tells a "person" who is far too small for the place, such as an enlarged pigeon.

The yardstick is the people in view, and what the camera has learned from earlier ones.
"""

from __future__ import annotations

import msgspec
import numpy as np

from edged.vision.boxes import Boxes, as_boxes
from edged.vision.tracking.kinds import PERSON
from edged.vision.tracking.movement import span
from edged.vision.tracks import Box, Tracks

BANDS = 16
ENOUGH_SAMPLES = 10
REMEMBERED_SAMPLES = 200
TOO_SMALL = 0.35
"""The share of the usual size under which a person is more likely a bird. A toddler is half."""
TOO_SMALL_DOUBT = 0.35
"""The score that a new track of that size loses."""
TOO_SHORT = 0.25
"""The same share of the height of a person in view who is further away."""
TOO_SHORT_SCORE = 0.5
"""Times the score of such a detection, which then keeps a track alive but starts none."""


def shorter_than_those_behind(boxes: Boxes, tracks: Tracks) -> list[int]:
    known = as_boxes([t.box for t in tracks.items if t.label == PERSON and t.id and not t.lost])
    if not len(known):
        return []
    nearer = boxes[:, 3, None] > known[:, 3]
    tiny = (boxes[:, 3] - boxes[:, 1])[:, None] < TOO_SHORT * (known[:, 3] - known[:, 1])
    return np.flatnonzero((nearer & tiny).any(axis=1)).tolist()


class Perspective(msgspec.Struct, array_like=True):
    """The mean span of people, in picture heights, by the band of rows that their feet are in."""

    spans: list[float] = msgspec.field(default_factory=lambda: [0.0] * BANDS)
    samples: list[int] = msgspec.field(default_factory=lambda: [0] * BANDS)

    def learn(self, box: Box, picture_height: int) -> None:
        band = _band(box, picture_height)
        count = self.samples[band] = min(self.samples[band] + 1, REMEMBERED_SAMPLES)
        self.spans[band] += (span(box) / picture_height - self.spans[band]) / count

    def is_too_small(self, box: Box, picture_height: int) -> bool:
        """Whether the box is far smaller than the people seen at its place, or else behind it."""
        for band in range(_band(box, picture_height), -1, -1):
            if self.samples[band] >= ENOUGH_SAMPLES:
                return span(box) < TOO_SMALL * self.spans[band] * picture_height
        return False


def _band(box: Box, picture_height: int) -> int:
    return min(max(int(box[3] / picture_height * BANDS), 0), BANDS - 1)

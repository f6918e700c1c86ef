"""How large people usually are in each part of a camera's picture."""

from __future__ import annotations

import msgspec

from edged.vision.tracking.movement import span
from edged.vision.tracks import Box

BANDS = 16
ENOUGH_SIGHTINGS = 10
REMEMBERED_SIGHTINGS = 200
DWARFED = 0.35
"""The share of the usual size under which a person is more likely a bird. A toddler is half."""


class Perspective(msgspec.Struct, array_like=True):
    """The mean span of people, in picture heights, by the band of rows that their feet are in."""

    spans: list[float] = msgspec.field(default_factory=lambda: [0.0] * BANDS)
    sightings: list[int] = msgspec.field(default_factory=lambda: [0] * BANDS)

    def learn(self, box: Box, picture_height: int) -> None:
        band = _band(box, picture_height)
        count = self.sightings[band] = min(self.sightings[band] + 1, REMEMBERED_SIGHTINGS)
        self.spans[band] += (span(box) / picture_height - self.spans[band]) / count

    def dwarfs(self, box: Box, picture_height: int) -> bool:
        """Whether the box is far smaller than the people seen at its place, or else behind it."""
        for band in range(_band(box, picture_height), -1, -1):
            if self.sightings[band] >= ENOUGH_SIGHTINGS:
                return span(box) < DWARFED * self.spans[band] * picture_height
        return False


def _band(box: Box, picture_height: int) -> int:
    return min(max(int(box[3] / picture_height * BANDS), 0), BANDS - 1)

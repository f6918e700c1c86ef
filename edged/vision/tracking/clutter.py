"""The places where blobs keep coming up and getting nowhere, as in a tree or on water."""

from __future__ import annotations

import math

import msgspec

from edged.vision.boxes import place_of
from edged.vision.tracking.course import length_of
from edged.vision.tracks import Box

PLACES = (12, 9)
FADE_SECONDS = 15.0  # time constant
CLUTTERED = 1.5  # recent failures at a place
STANDS_OUT = 2.0  # times as long as the blobs that failed there


class _Failures(msgspec.Struct, array_like=True):
    time: float
    count: float
    length: float

    def left_at(self, time: float) -> float:
        return self.count * math.exp(min(self.time - time, 0) / FADE_SECONDS)


class Clutter(msgspec.Struct, array_like=True):
    failures: dict[int, _Failures] = {}

    def note(self, time: float, box: Box, size: tuple[int, int]) -> None:
        place, length = place_of(box, size, PLACES), length_of(box)
        known = self.failures.get(place) or _Failures(time, 0.0, length)
        count = known.left_at(time) + 1
        self.failures[place] = _Failures(
            time, count, known.length + (length - known.length) / count
        )

    def explains(self, time: float, box: Box, size: tuple[int, int]) -> bool:
        known = self.failures.get(place_of(box, size, PLACES))
        if known is None or known.left_at(time) < CLUTTERED:
            return False
        return length_of(box) < STANDS_OUT * known.length

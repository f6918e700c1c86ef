"""Whether something travels as a person or a vehicle does, and not as leaves, water or birds do."""

from __future__ import annotations

import math

import msgspec

from edged.vision.boxes import place_of
from edged.vision.tracks import Box

# Lengths are the side of a square as large as the object's largest box.
TRAVELLED = 1.0  # lengths that make it an object, with a name or without
UNDER_WAY = 0.33  # of that and of the seconds that it takes; from there it is worth naming
ATTACHED = 2.0  # times that for what has never come clear of one border, as a branch would not
CLEAR = 0.03  # lengths
LONGEST = 0.3  # of the picture's shorter side; what is larger could never go a length
LEAST_STEPS = 2
SECONDS = (0.35, 2.0)  # of steady travel: the least and the most that are asked for
SECONDS_BY_SIZE = 0.16  # over its length in picture heights; what is small and brief has wings
SAME_SIZE = 1.5  # times as long or short as at the last step
FASTEST = 7.0  # lengths a second: a sprinter, or a car at 70 km/h
STUMBLE = 0.5  # what is left of its progress after a step that does not fit
LEAST_AREA = 0.002  # of the picture, for an object without a name
EXCUSED = 0.3  # of its steps; with so many explained as something else, it is not reported

PLACES = (12, 9)
FADE_SECONDS = 15.0  # time constant
CLUTTERED = 1.5  # recent failures at a place
STANDS_OUT = 2.0  # times as long as the blobs that failed there


class BlobPath(msgspec.Struct, array_like=True):
    """The path of a blob."""

    seen_at: float
    box: Box
    length: float
    origin: tuple[float, float]
    heading: tuple[float, float] = (0.0, 0.0)
    """Its recent velocity, in pixels a second."""
    progress: float = 0.0
    """Pixels gone in steps that kept to its size and its heading."""
    steps: float = 0.0
    seconds: float = 0.0
    samples: int = 1
    excuses: int = 0
    clearance: Box = (0.0, 0.0, math.inf, math.inf)
    """Where each of its edges has been farthest from the border on its side."""

    @classmethod
    def begin(cls, time: float, box: Box) -> BlobPath:
        return cls(time, box, length_of(box), centre(box), clearance=box)

    def extend(self, time: float, box: Box, at_border: bool, excused: bool, unsure: bool) -> None:
        """A blob `at_border` may change its size, as it comes into view or leaves.

        `unsure` says that it may be another blob than before.
        """
        seconds, length, before = (
            max(time - self.seen_at, 1e-3),
            length_of(box),
            length_of(self.box),
        )
        (x, y), (from_x, from_y) = centre(box), centre(self.box)
        velocity = (x - from_x) / seconds, (y - from_y) / seconds
        speed, usual = math.hypot(*velocity), math.hypot(*self.heading)
        self.length = max(self.length, length)
        same_size = at_border or 1 / SAME_SIZE < length / before < SAME_SIZE
        if unsure or speed > FASTEST * self.length or not same_size:
            self.seconds *= STUMBLE
            self.progress *= STUMBLE
            self.steps *= STUMBLE
        else:
            along = velocity[0] * self.heading[0] + velocity[1] * self.heading[1]
            self.progress = max(self.progress + seconds * (along / usual if usual else speed), 0)
            self.steps += 1
            self.seconds += seconds
        self.heading = (self.heading[0] + velocity[0]) / 2, (self.heading[1] + velocity[1]) / 2
        self.seen_at, self.box = time, box
        left, top, right, bottom = self.clearance
        self.clearance = (
            max(left, box[0]),
            max(top, box[1]),
            min(right, box[2]),
            min(bottom, box[3]),
        )
        self.samples += 1
        self.excuses += excused

    def _proof(self, size: tuple[int, int]) -> float:
        """From 0 to 1 and beyond: how much of the way and of the time it has behind it."""
        pixels = min(self.progress, math.dist(self.origin, centre(self.box)))
        lengths = pixels / min(self.length, LONGEST * min(size))
        seconds = min(max(SECONDS_BY_SIZE * min(size) / self.length, SECONDS[0]), SECONDS[1])
        return min(lengths / TRAVELLED, self.seconds / seconds)

    def is_under_way(self, size: tuple[int, int]) -> bool:
        return self.steps >= LEAST_STEPS and self._proof(size) >= UNDER_WAY

    def is_an_object(self, size: tuple[int, int]) -> bool:
        left, top, right, bottom = self.clearance
        attached = min(left, top, size[0] - right, size[1] - bottom) < CLEAR * self.length
        return (
            self.steps >= LEAST_STEPS
            and self._proof(size) >= (ATTACHED if attached else 1)
            and self.length**2 >= LEAST_AREA * size[0] * size[1]
            and self.excuses < EXCUSED * self.samples
        )

    def transform(self, scale: tuple[float, float], shift: tuple[float, float]) -> None:
        self.box = transformed(self.box, scale, shift)
        self.origin = transformed((*self.origin, *self.origin), scale, shift)[:2]
        self.length *= scale[1]


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def transformed(box: Box, scale: tuple[float, float], shift: tuple[float, float]) -> Box:
    (across, down), (x, y) = scale, shift
    return box[0] * across + x, box[1] * down + y, box[2] * across + x, box[3] * down + y


def length_of(box: Box) -> float:
    return max(math.sqrt((box[2] - box[0]) * (box[3] - box[1])), 1.0)


class _Failures(msgspec.Struct, array_like=True):
    time: float
    count: float
    length: float

    def left_at(self, time: float) -> float:
        return self.count * math.exp(min(self.time - time, 0) / FADE_SECONDS)


class Clutter(msgspec.Struct, array_like=True):
    """The places where blobs keep coming up and getting nowhere, as in a tree or on water."""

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

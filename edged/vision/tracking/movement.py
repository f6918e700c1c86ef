"""Whether something that the model has named has ever moved, and so is no statue or parked car."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from edged.vision.tracking.kinds import PERSON, traits_of
from edged.vision.tracking.votes import PersonCheck
from edged.vision.tracks import Box

ROAM = 0.25
"""Spans from its first place at which an object has plainly moved."""
CLEAR_SCORE = 0.72
"""From which motion in a person's box, at two detections, is enough to say that it is alive."""
SMALL = 60.0
CLEAR_SMALL_SCORE = 0.79
"""The same for a box under so many pixels long, an enlarged blur, which must also show motion."""
MOTION_COUNT = 4.0
MOTION_MEMORY = 0.8
"""With a lower score it takes this much, of which this share is left after each calm detection."""
NUDGE = 0.1
FAR = 1.0
"""Spans that count as a move: for a box that is a blob, and for one with no motion in it."""
SELDOM = (0.4, 3.0)
"""Seconds between two looks, in which a vehicle may have made all of its way here."""


class LocalMotion(NamedTuple):
    """The motion at one detection."""

    own: bool = False
    """A blob has about its box."""
    covered: bool = False
    """Most of the box is in motion, perhaps as one of a group."""
    within: bool = False
    """Something inside it moves."""
    fresh: bool = False
    """It stands still where the background has nothing like it."""


class LastDetection(NamedTuple):
    """A track, as of its last detection."""

    time: float
    label: str
    score: float
    box: Box


class Movement(msgspec.Struct, array_like=True):
    origin: Box
    """Where it was first seen, or last parked."""
    moved: bool = False
    travel: float = 0.0
    """Spans from its origin, as far as motion bears them out."""
    motion_count: float = 0.0
    check: PersonCheck = msgspec.field(default_factory=PersonCheck)

    def weigh(self, look: LastDetection, age: float, motion: LocalMotion | None) -> None:
        """A box alone proves little: it also jumps when something passes in front."""
        spans, rigid = shift(self.origin, look.box), traits_of(look.label).rigid
        if motion is None:
            self.moved = spans >= ROAM or not rigid
            return
        own, covered, within, fresh = motion
        near = NUDGE if rigid else ROAM
        if spans >= (near if own else 2 * near if covered else FAR):
            self.travel = max(self.travel, spans)
        arriving = own or fresh or ((within or covered) and spans >= NUDGE / 3)
        self.motion_count = (
            self.motion_count + 1 if arriving or within else MOTION_MEMORY * self.motion_count
        )
        if rigid:
            unobserved = fresh and self.motion_count == 2 and SELDOM[0] < age < SELDOM[1]
            self.moved = self.travel > 0 or unobserved
        elif self._is_clear(look) and (self.travel or (arriving and self.motion_count >= 2)):
            self.moved = True
        else:
            self.moved = (self.travel > 0 or self.motion_count >= MOTION_COUNT) and self._passes(
                look
            )

    def take_over(self, look: LastDetection, proven: bool) -> None:
        """From a blob that came here, and that may have `proven` to be an object."""
        self.travel = max(self.travel, 1.0 if proven else ROAM)
        self.moved = self.moved or self.is_believed(look)

    def is_believed(self, look: LastDetection) -> bool:
        return self._is_clear(look) or self._passes(look)

    def _is_clear(self, look: LastDetection) -> bool:
        if self.check.lookalikes:
            return False
        if span(look.box) >= SMALL:
            return look.score >= CLEAR_SCORE
        return look.score >= CLEAR_SMALL_SCORE and (self.motion_count >= 1 or self.travel > 0)

    def _passes(self, look: LastDetection) -> bool:
        """Birds on a ledge and posts pass for people, but they do not walk."""
        small = span(look.box) < SMALL
        walks = self.travel >= (1 if small else ROAM)
        return look.label != PERSON or walks or self.check.passed(look.time, strictly=small)


def span(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def shift(before: Box, after: Box) -> float:
    """Spans by which a box has moved or grown.

    It takes two edges, since one alone also moves when something passes in front.
    """
    left, top = after[0] - before[0], after[1] - before[1]
    right, bottom = after[2] - before[2], after[3] - before[3]
    grown = _agreed(right - left, bottom - top)
    return max(_agreed(left, right), _agreed(top, bottom), grown) / span(after)


def _agreed(first: float, second: float) -> float:
    if first * second <= 0:
        return 0.0
    return abs(first if abs(first) < abs(second) else second)

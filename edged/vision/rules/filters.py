"""Which objects a rule cares about: label, score, size, motion and attributes."""

import math
from enum import Enum

from edged.config.perception import MOTION_LABEL
from edged.config.rules import Rule
from edged.vision.rules.scene import Scene
from edged.vision.tracking.kinds import PERSON
from edged.vision.tracks import Track

MOVE_WAIT = 3.0  # seconds in which a slow object that has crossed may yet show that it moves
STANDS_STILL = 2.0  # seconds in one place; slow traffic takes less to leave it


class Verdict(Enum):
    PASS = "pass"
    WAIT = "wait"  # for an id, a name, a move or an attribute
    FAIL = "fail"


class Filter:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        blobs = [MOTION_LABEL] if rule.on_motion else []
        self._labels = {*blobs, *rule.wanted_labels} if rule.wanted_labels else None
        self._attributes = {
            name: {value.casefold() for value in values} for name, values in rule.attributes.items()
        }

    def wants(self, track: Track) -> bool:
        return self._labels is None or self.label_of(track) in self._labels

    def label_of(self, track: Track) -> str:
        """A rider is a person to a rule that asks for people, and not for what they ride."""
        as_person = track.rider and self._labels is not None and track.label not in self._labels
        return PERSON if as_person else track.label

    def moves_as_wanted(self, track: Track) -> bool:
        moving = self._rule.moving
        return moving == "any" or (track.moved if moving else track.still >= STANDS_STILL)

    def judge(self, track: Track, scene: Scene, waited: float) -> Verdict:
        """`waited` is how many seconds the alarm has been held back so far."""
        if track.id is None:
            return Verdict.WAIT
        if not self.wants(track):
            return Verdict.WAIT if track.unnamed else Verdict.FAIL
        if track.score < self._rule.min_score:
            return Verdict.FAIL
        if not self.moves_as_wanted(track):
            return Verdict.WAIT if waited < MOVE_WAIT else Verdict.FAIL
        if not self._fits(*scene.fractions(track)):
            return Verdict.FAIL
        if not self._attributes:
            return Verdict.PASS
        if track.label == MOTION_LABEL:  # no classifier sees a blob
            if self._rule.on_motion:
                return Verdict.PASS
            return Verdict.WAIT if track.unnamed else Verdict.FAIL
        return self._judge_attributes(track, waited)

    def passes(self, track: Track, scene: Scene, waited: float) -> bool:
        return self.judge(track, scene, waited) is Verdict.PASS

    def passes_at_last(self, track: Track, scene: Scene) -> bool:
        """Whether one that has left, perhaps while the rule waited for an attribute, is due."""
        return bool(self._attributes) and self.passes(track, scene, math.inf)

    def _fits(self, left: float, top: float, right: float, bottom: float) -> bool:
        rule = self._rule
        return (
            rule.min_width <= right - left <= rule.max_width
            and rule.min_height <= bottom - top <= rule.max_height
        )

    def _judge_attributes(self, track: Track, waited: float) -> Verdict:
        missing = False
        for name, values in self._attributes.items():
            attribute = track.attributes.get(name)
            if attribute is None:
                missing = True
            elif attribute.label.casefold() not in values:
                return Verdict.FAIL
        if not missing:
            return Verdict.PASS
        if waited < self._rule.attribute_wait:
            return Verdict.WAIT
        return Verdict.PASS if self._rule.if_no_attribute == "alarm" else Verdict.FAIL

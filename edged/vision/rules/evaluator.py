"""What the logic of every rule type builds on: its filters, and the class that applies it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVar

from edged.config.models import MOTION_LABEL
from edged.config.rules import Rule
from edged.vision.rules.scene import Scene, SceneFrame, Subject
from edged.vision.tracking.kinds import PERSON
from edged.vision.tracks import Track

RuleT = TypeVar("RuleT", bound=Rule)
StateT = TypeVar("StateT")
Refinements = Mapping[str, Collection[str]]
"""For each attribute, the labels that may be given it."""

NEAR = 1.0  # box heights from a rule: about a second's walk
MOVE_WAIT = 3.0  # seconds in which a slow object that has crossed may yet show that it moves
STANDS_STILL = 2.0  # seconds in one place; slow traffic takes less to leave it


class FilterResult(Enum):
    PASS = "pass"
    WAIT = "wait"  # for an id, a name, a move or an attribute
    FAIL = "fail"


class TrackFilter:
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

    def judge(self, track: Track, scene: Scene, waited: float) -> FilterResult:
        """`waited` is how many seconds the alarm has been held back so far."""
        if track.id is None:
            return FilterResult.WAIT
        if not self.wants(track):
            return FilterResult.WAIT if track.unnamed else FilterResult.FAIL
        if track.score < self._rule.min_score:
            return FilterResult.FAIL
        if not self.moves_as_wanted(track):
            return FilterResult.WAIT if waited < MOVE_WAIT else FilterResult.FAIL
        if not self._fits(*scene.fractions(track)):
            return FilterResult.FAIL
        if not self._attributes:
            return FilterResult.PASS
        if track.label == MOTION_LABEL:  # no classifier sees a blob
            if self._rule.on_motion:
                return FilterResult.PASS
            return FilterResult.WAIT if track.unnamed else FilterResult.FAIL
        return self._judge_attributes(track, waited)

    def passes(self, track: Track, scene: Scene, waited: float) -> bool:
        return self.judge(track, scene, waited) is FilterResult.PASS

    def passes_at_last(self, track: Track, scene: Scene) -> bool:
        """Whether one that has left, perhaps while the rule waited for an attribute, is due."""
        return bool(self._attributes) and self.passes(track, scene, math.inf)

    def _fits(self, left: float, top: float, right: float, bottom: float) -> bool:
        rule = self._rule
        return (
            rule.min_width <= right - left <= rule.max_width
            and rule.min_height <= bottom - top <= rule.max_height
        )

    def _judge_attributes(self, track: Track, waited: float) -> FilterResult:
        missing = False
        for name, values in self._attributes.items():
            attribute = track.attributes.get(name)
            if attribute is None:
                missing = True
            elif attribute.label.casefold() not in values:
                return FilterResult.FAIL
        if not missing:
            return FilterResult.PASS
        if waited < self._rule.attribute_wait:
            return FilterResult.WAIT
        return FilterResult.PASS if self._rule.if_no_attribute == "alarm" else FilterResult.FAIL


class Trigger(NamedTuple):
    """An alarm that is due, unless the rule is cooling down."""

    track: Track
    details: dict[str, Any]


class RuleContext(NamedTuple):
    plane: tuple[int, int]
    """The size in pixels that the scene's points refer to."""
    refinements: Refinements


class RuleEvaluator(ABC, Generic[RuleT, StateT]):
    """Applies one rule. All that it remembers is in `state`, which outlives reloads and crashes."""

    state_type: type[StateT]
    """A `msgspec.Struct` with a default for each field."""

    def __init__(self, rule: RuleT, state: StateT, context: RuleContext) -> None:
        self.rule, self.state, self.context = rule, state, context
        self.filter = TrackFilter(rule)

    @property
    def has_timers(self) -> bool:
        """Whether it needs updates even while nothing is tracked."""
        return False

    @property
    def picture_times(self) -> list[float]:
        """The stream times of the frames that alarms to come may want as their pictures."""
        return []

    @abstractmethod
    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        """Follow one frame, armed or not, and give its alarms if armed."""

    def note_distance(self, subject: Subject, distance: float) -> None:
        if distance < NEAR * subject.height and not subject.near_rule:
            track = subject.track
            subject.near_rule = track.moved if track.unnamed else self.filter.wants(track)

"""What the logic of every rule type builds on: its filters, and the class that applies it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from edged.config.models import MOTION_LABEL
from edged.config.rules import Rule
from edged.vision.rules.reasons import (
    NEVER_CONFIRMED,
    NEVER_MOVED,
    NEVER_STOPPED,
    Approach,
    Cause,
    RuleNotes,
)
from edged.vision.rules.scene import Scene, SceneFrame, Subject
from edged.vision.tracking.kinds import PERSON, TWO_WHEELER, kind_of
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
    def __init__(self, rule: Rule, notes: RuleNotes | None = None) -> None:
        self._rule, self._notes = rule, notes
        blobs = [MOTION_LABEL] if rule.on_motion else []
        self._labels = {*blobs, *rule.wanted_labels} if rule.wanted_labels else None
        self._attributes = {
            name: {value.casefold() for value in values} for name, values in rule.attributes.items()
        }

    def wants(self, track: Track) -> bool:
        return self._labels is None or self.label_of(track) in self._labels

    def may_want(self, label: str) -> bool:
        """Whether any track with this label could be wanted, a rider included."""
        labels = self._labels
        return (
            labels is None
            or label in labels
            or (PERSON in labels and kind_of(label) == TWO_WHEELER)
        )

    def label_of(self, track: Track) -> str:
        """A rider is a person to a rule that asks for people, and not for what they ride."""
        as_person = track.rider and self._labels is not None and track.label not in self._labels
        return PERSON if as_person else track.label

    def moves_as_wanted(self, track: Track) -> bool:
        moving = self._rule.moving
        return moving == "any" or (track.moved if moving else track.still >= STANDS_STILL)

    def judge(self, track: Track, scene: Scene, waited: float) -> FilterResult:
        """`waited` is how many seconds the alarm has been held back so far."""
        result = self._judge(track, scene, waited)
        if self._notes and (approach := self._notes.approaches.get(track.key)):
            approach.refusal = None if result is FilterResult.PASS else self._refusal(track, scene)
        return result

    def wrong_label(self, track: Track) -> Cause | None:
        if self.wants(track):
            return None
        return Cause(
            "label", f"its label is {track.label}, not {' or '.join(self._rule.wanted_labels)}"
        )

    def _refusal(self, track: Track, scene: Scene) -> Cause:
        least = self._rule.min_score
        if track.id is None or not self.wants(track):
            return self.wrong_label(track) or NEVER_CONFIRMED
        if track.score < least:
            return Cause("score", f"its score was {track.score:.2f}, below {least:g}")
        if not self.moves_as_wanted(track):
            return NEVER_MOVED if self._rule.moving else NEVER_STOPPED
        left, top, right, bottom = scene.fractions(track)
        if not self._fits(left, top, right, bottom):
            return Cause("size", f"its size was {right - left:.2f} wide by {bottom - top:.2f} high")
        found = ", ".join(attribute.label for attribute in track.attributes.values())
        return Cause("attribute", f"its attribute was {found or 'not known'}")

    def _judge(self, track: Track, scene: Scene, waited: float) -> FilterResult:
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
    notes: RuleNotes | None = None


class RuleEvaluator(ABC, Generic[RuleT, StateT]):
    """Applies one rule. All that it remembers is in `state`, which outlives reloads and crashes."""

    state_type: type[StateT]
    """A `msgspec.Struct` with a default for each field."""
    first_shortfall: ClassVar[Cause | None] = None
    """What a track that has only come near still lacks."""

    def __init__(self, rule: RuleT, state: StateT, context: RuleContext) -> None:
        self.rule, self.state, self.context = rule, state, context
        self.filter = TrackFilter(rule, context.notes)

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

    def note_visits(self) -> None:
        """Bring the notes up to date, before they are read."""

    def note_distance(self, subject: Subject, distance: float) -> None:
        if distance < NEAR * subject.height:
            track = subject.track
            if not subject.near_rule:
                subject.near_rule = track.moved if track.unnamed else self.filter.wants(track)
            self.note_approach(track.key)

    def note_approach(self, key: int) -> None:
        if notes := self.context.notes:
            approach = notes.approaches.get(key)
            if approach is None:
                approach = notes.approaches[key] = Approach(self.first_shortfall)
            if notes.off:
                approach.off = notes.off
            else:
                approach.armed = True

    def note_shortfall(self, key: int, shortfall: Cause | None) -> None:
        """Once a track has done what the rule looks for, that stands."""
        notes = self.context.notes
        if notes and (approach := notes.approaches.get(key)) and approach.shortfall:
            approach.shortfall = shortfall

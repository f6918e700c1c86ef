"""What every kind of rule has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from edged.config.rules import Rule
from edged.vision.rules.filters import Filter
from edged.vision.rules.scene import Moment, Subject
from edged.vision.tracks import Track

NEAR = 1.0  # box heights from a rule: about a second's walk


class Trigger(NamedTuple):
    """An alarm that is due, unless the rule is cooling down."""

    track: Track
    details: dict[str, Any]


class Watcher(ABC):
    """Applies one rule. All that it remembers is in a state that it is given and changes."""

    def __init__(self, rule: Rule) -> None:
        self.filter = Filter(rule)

    @property
    def has_timers(self) -> bool:
        """Whether it needs updates even while nothing is tracked."""
        return False

    @property
    def picture_times(self) -> list[float]:
        """The stream times of the frames that alarms to come may want as their pictures."""
        return []

    @abstractmethod
    def update(self, moment: Moment, armed: bool) -> Iterator[Trigger]:
        """Follow one frame, armed or not, and give its alarms if armed."""

    def note_distance(self, subject: Subject, distance: float) -> None:
        if distance < NEAR * subject.height and not subject.near_rule:
            track = subject.track
            subject.near_rule = track.moved if track.unnamed else self.filter.wants(track)

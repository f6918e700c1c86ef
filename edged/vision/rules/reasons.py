"""Why a track that came near a rule raised no alarm. The evaluators take notes as they go."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Cause(NamedTuple):
    reason: str
    """For programs."""
    text: str


COUNTS_ONLY = Cause("counts_only", "the rule only counts")
DISARMED = Cause("disarmed", "disarmed")
OFF_SCHEDULE = Cause("schedule", "outside the rule's schedule")
COOLDOWN = Cause("cooldown", "within the cooldown of an earlier alarm")
NEVER_CONFIRMED = Cause("never_confirmed", "never confirmed: seen too briefly or too faintly")
NEVER_MOVED = Cause("never_moved", "never moved")
NEVER_STOPPED = Cause("never_stopped", "never stood still")
NOT_CROSSED = Cause("not_crossed", "did not cross the line")
NOT_ENTERED = Cause("not_entered", "did not enter the zone")
MASKED = Cause("mask", "went into a mask")
NO_RULE_NEAR = Cause("no_rule_near", "came near no rule")
VIEW_MOVED = Cause("camera_moved", "the camera had moved, so lines and zones were suspended")
CONTINUED = Cause("continued", "taken for an object that had been reported, or lost too soon")


@dataclass(slots=True)
class Approach:
    """One track's dealings with one rule."""

    shortfall: Cause | None
    """What its path lacked. None if it did what the rule looks for."""
    armed: bool = False
    """Whether the rule was, at any time while the track was near."""
    off: Cause | None = None
    refusal: Cause | None = None
    """The filter's, the last time that it was asked."""
    cooled: bool = False


@dataclass(slots=True)
class RuleNotes:
    """Whoever reads them removes them."""

    approaches: dict[int, Approach] = field(default_factory=dict)
    """By the track's key."""
    crossings: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By label and direction."""
    off: Cause | None = None
    """Why the rule is not armed just now."""


def cause_of(approach: Approach, wrong_label: Cause | None, *, confirmed: bool) -> Cause:
    """Of several, the one that would have to change first."""
    in_order = (
        None if approach.armed else approach.off,
        wrong_label,
        None if confirmed else NEVER_CONFIRMED,
        COOLDOWN if approach.cooled else None,
        approach.shortfall,
        approach.refusal,
        approach.off,
    )
    return next(filter(None, in_order), CONTINUED)

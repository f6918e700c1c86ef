"""The config of rules."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, field

from edged.config.values import Fraction, Polygon, Polyline, Seconds, Section

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Moving = bool | Literal["any"]
Hours = Annotated[str, Meta(extra={"unit": "hours"})]
"""`22:00-06:00` once loaded. A span that ends at or before its start runs into the next day."""


class WeeklyHours(Section, frozen=True, kw_only=True):
    days: list[Day] = []
    """The days on which the span starts; every day if empty."""
    hours: Hours = "00:00-24:00"


class DatedHours(Section, frozen=True, kw_only=True):
    date: date
    hours: list[Hours] = []
    """The spans that start on that date, in place of the weekly ones; none if empty."""


class Schedule(Section, frozen=True, kw_only=True):
    weekly: list[WeeklyHours] = field(default_factory=lambda: [WeeklyHours()])
    """Around the clock if left out; never if empty."""
    exceptions: list[DatedHours] = []
    timezone: str | None = None
    """An IANA name; by default the top-level `timezone`, else the system's."""


class Rule(Section, frozen=True, kw_only=True, tag_field="type"):
    """The filters that every rule has."""

    name: str
    labels: list[str] = []
    anchor: Literal["feet", "centre"] = "feet"
    min_score: Fraction = 0.0
    min_height: Fraction = 0.0
    max_height: Fraction = 1.0
    min_width: Fraction = 0.0
    max_width: Fraction = 1.0
    attributes: dict[str, list[str]] = {}
    attribute_wait: Seconds = 2.0
    if_no_attribute: Literal["ignore", "alarm"] = "ignore"
    on_motion: bool = False
    """Whether what moves and has no name may raise its alarm, whatever its `labels`."""
    moving: Moving = True
    """`true` leaves out what is parked or has never moved, and `false` takes only what stands."""
    cooldown: Seconds = 0.0
    schedule: Schedule | None = None

    @property
    def kind(self) -> str:
        """The rule's `type`, which is also its events'."""
        return str(self.__struct_config__.tag)

    @property
    def wanted_labels(self) -> list[str]:
        """The labels that can raise its alarm; all if empty."""
        return self.labels


class LineRule(Rule, frozen=True, kw_only=True, tag="line"):
    points: Polyline
    direction: Literal["in", "out", "both"] = "both"
    dead_band: Fraction = 0.15
    """In box heights."""


class LoiterRule(Rule, frozen=True, kw_only=True, tag="loiter"):
    points: Polygon
    seconds: Seconds | dict[str, Seconds]
    """One limit, or one per label."""
    moving: Moving = "any"
    grace: Seconds = 2.0

    @property
    def wanted_labels(self) -> list[str]:
        return self.labels or (list(self.seconds) if isinstance(self.seconds, dict) else [])


class ZoneRule(Rule, frozen=True, kw_only=True, tag="zone"):
    points: Polygon
    direction: Literal["in", "out", "both"] = "both"
    grace: Seconds = 2.0


class OccupancyRule(Rule, frozen=True, kw_only=True, tag="occupancy"):
    points: Polygon
    limit: Annotated[int, Meta(ge=0)] = 0
    seconds: Seconds = 1.0
    """How long the count must stay above the limit."""
    moving: Moving = "any"
    grace: Seconds = 2.0


class ObjectRule(Rule, frozen=True, kw_only=True, tag="object"):
    """An object appeared anywhere. A camera without rules behaves as if it had this one."""

    attribute_wait: Seconds = 5.0
    """Longer than the other rules': an object is first seen far off, too small to classify."""


AreaRule = LoiterRule | ZoneRule | OccupancyRule
AnyRule = LineRule | LoiterRule | ZoneRule | OccupancyRule | ObjectRule

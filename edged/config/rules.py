"""The table of rule types, and the settings that all rules have."""

import pkgutil
from collections.abc import Mapping
from datetime import date
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, field

from edged.config.values import Fraction, Point, Polygon, Seconds, Section

RULE_TYPES = (
    "edged.vision.rules.line:LineRule",
    "edged.vision.rules.zone:ZoneRule",
    "edged.vision.rules.loiter:LoiterRule",
    "edged.vision.rules.occupancy:OccupancyRule",
    "edged.vision.rules.object:ObjectRule",
)
"""In the order of the editor's tools. The rows are names, since a type's settings lie with its
logic, above this package. Whatever reads a config imports them, so they must not import OpenCV."""

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Moving = bool | Literal["any"]
Hours = Annotated[str, Meta(extra={"unit": "hours"})]
"""`22:00-06:00`, `sunset-sunrise` or `sunset-30m to 23:00` once loaded."""


class Location(Section, frozen=True, kw_only=True):
    latitude: Annotated[float, Meta(ge=-90, le=90)]
    longitude: Annotated[float, Meta(ge=-180, le=180)]
    """Degrees; south and west are negative."""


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

    @property
    def follows_sun(self) -> bool:
        dated = (hours for exception in self.exceptions for hours in exception.hours)
        return any("sun" in hours for hours in (*dated, *(each.hours for each in self.weekly)))


class FormField(Struct, frozen=True):
    """One of a rule type's own keys, as the editor asks for it."""

    key: str
    title: str
    choices: dict[str, str] = {}
    """A title for each value, the default first. Without any, the value is typed."""
    start: float | None = None
    """What a newly drawn rule gets, for a key without a default."""


class RuleDisplay(Struct, frozen=True):
    """How the page shows a rule type."""

    title: str
    about: str
    colour: str
    icon: str
    """A stroked SVG path on a grid of 24."""
    fields: list[FormField] = []


class Rule(Section, frozen=True, kw_only=True, tag_field="type"):
    """The filters that every rule has, and what the rest of edged asks of a rule type."""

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
    alarm: bool = True
    """With `false` it only counts."""
    cooldown: Seconds = 0.0
    schedule: Schedule | None = None

    display: ClassVar[RuleDisplay]
    shape: ClassVar[Literal["line", "polygon"] | None] = None
    """What its `points` draw, if it has any."""
    directions: ClassVar[tuple[str, ...]] = ()
    """The values of `direction` in its events, if they have one."""
    reading: ClassVar[Literal["counts", "occupancy"] | None] = None
    """Where the camera's status shows its state's `counts`, or `count`."""
    per_label: ClassVar[str] = ""
    """The key, if any, that takes either one value or one for each label."""

    coarsest_step: ClassVar[float] = 0.0
    """Seconds that what-if may skip while an object is far from the rule's edges."""

    @staticmethod
    def evaluator() -> type[Any]:
        """The `RuleEvaluator` that applies it."""
        raise NotImplementedError

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        """Its event in words. A user's stage may raise the same type with other fields."""
        raise NotImplementedError

    def check(self) -> None:
        """Raises a `ConfigProblem` for settings that this type cannot work with."""

    @property
    def kind(self) -> str:
        """The rule's `type`, which is also its events'."""
        return str(self.__struct_config__.tag)

    @property
    def wanted_labels(self) -> list[str]:
        """The labels that can raise its alarm; all if empty."""
        return self.labels or list(self.by_label or ())

    @property
    def by_label(self) -> dict[str, Any] | None:
        """The values of the key `per_label`, if it is written with one for each label."""
        values = getattr(self, self.per_label, None)
        return values if isinstance(values, dict) else None

    @property
    def shortest_stay(self) -> float:
        """Seconds in its polygon below which no visit can raise its alarm."""
        return 0.0

    @property
    def outline(self) -> list[Point]:
        """Its `points`, or none."""
        return getattr(self, "points", [])


class AreaRule(Rule, frozen=True, kw_only=True):
    """A rule that follows visits to a polygon."""

    points: Polygon
    grace: Seconds = 2.0

    shape = "polygon"
    reading = "occupancy"


@cache
def rule_types() -> dict[str, type[Rule]]:
    """The table's classes, by their `type`."""
    return {cls.__struct_config__.tag: cls for cls in map(pkgutil.resolve_name, RULE_TYPES)}

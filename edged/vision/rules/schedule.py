"""When a rule is armed."""

import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from typing import get_args
from zoneinfo import ZoneInfo

from edged.config.rules import Day, Location, Schedule
from edged.config.schema import Config
from edged.core.frame import ArmCommand

# A board that has lost its time starts in 1970, or in the year its firmware was built.
EARLIEST_PLAUSIBLE = datetime(2025, 1, 1, tzinfo=timezone.utc).timestamp()
LATEST_PLAUSIBLE = datetime(2100, 1, 1, tzinfo=timezone.utc).timestamp()
CLOCK_SLACK_S = 60.0  # a time server corrects a sound clock by less
LAST_DAY = date(2100, 1, 1)
DAYS = get_args(Day)
ONE_DAY = timedelta(days=1)
LONGEST_POLAR_DAYS = 200


def is_plausible(wall_time: float) -> bool:
    return EARLIEST_PLAUSIBLE <= wall_time < LATEST_PLAUSIBLE


class Timetable:
    """A schedule in its time zone. While the clock is plainly wrong, it is always armed."""

    def __init__(
        self, schedule: Schedule, default_zone: str | None, location: Location | None = None
    ) -> None:
        self._location = location if schedule.follows_sun else None
        zone = schedule.timezone or default_zone
        self._zone = ZoneInfo(zone) if zone else None
        self._weekly = schedule.weekly
        self._exceptions: dict[date, list[str]] = {}
        for exception in schedule.exceptions:
            self._exceptions.setdefault(exception.date, []).extend(exception.hours)
        self._minute: float | None = None
        self._armed = True
        self._change_after = (math.nan, math.inf)

    def is_armed(self, wall_time: float) -> bool:
        if not is_plausible(wall_time):
            return True
        if (minute := wall_time // 60) != self._minute:
            self._minute, self._armed = minute, self._covers(wall_time)
        return self._armed

    def next_change(self, after: float) -> float:
        """When it next arms or disarms: perhaps never."""
        if not self._change_after[0] <= after < self._change_after[1]:
            self._change_after = after, self._find_change(after)
        return self._change_after[1]

    def _find_change(self, after: float) -> float:
        if not is_plausible(after):
            return EARLIEST_PLAUSIBLE
        today = datetime.fromtimestamp(after, self._zone).date()
        # Every kind of week occurs within eight days of now or of an exception.
        anchors = [today, *(day for day in self._exceptions if today <= day < LAST_DAY)]
        days = {anchor + offset * ONE_DAY for anchor in anchors for offset in range(-2, 9)}
        change = self._first_change(after, days)
        if self._location and change > after + 7 * ONE_DAY.total_seconds():
            days |= {today + offset * ONE_DAY for offset in range(LONGEST_POLAR_DAYS)}
            return self._first_change(after, days)
        return change

    def _first_change(self, after: float, days: set[date]) -> float:
        edges = sorted(
            edge.replace(fold=fold).timestamp()
            for day in days
            for span in self._spans(day)
            for edge in span
            for fold in (0, 1)
        )
        armed = self._covers(after)
        return next((at for at in edges if at > after and self._covers(at) != armed), math.inf)

    def _covers(self, wall_time: float) -> bool:
        local = datetime.fromtimestamp(wall_time, self._zone)
        offsets = range(-2, 2) if self._location else (-1, 0)  # the zone may be far from the place
        spans = [span for days in offsets for span in self._spans(local.date() + days * ONE_DAY)]
        # The first test reads the clock on the wall, which is right when an hour is skipped.
        # The second leaves no hole when an hour comes twice.
        return any(
            start <= local < end or start.timestamp() <= wall_time < end.replace(fold=1).timestamp()
            for start, end in spans
        )

    def _spans(self, day: date) -> Iterator[tuple[datetime, datetime]]:
        midnight = datetime.combine(day, time(), self._zone)
        for hours in self._hours(day):
            if self._location and "sun" in hours:
                from edged.vision.rules.sun import span_on  # which loads astral

                first, last = span_on(day, hours, self._location, self._zone)
                start, end = (datetime.fromtimestamp(edge, self._zone) for edge in (first, last))
                if first < last:
                    yield start, end
            else:
                start, end = (midnight + _since_midnight(clock) for clock in hours.split("-"))
                yield start, end if end > start else end + ONE_DAY

    def _hours(self, day: date) -> list[str]:
        if day in self._exceptions:
            return self._exceptions[day]
        weekday = DAYS[day.weekday()]
        return [entry.hours for entry in self._weekly if not entry.days or weekday in entry.days]


def timetable_of(schedule: Schedule | None, config: Config) -> Timetable | None:
    return Timetable(schedule, config.timezone, config.location) if schedule else None


def rule_is_armed(order: ArmCommand | None, timetable: Timetable | None, wall_time: float) -> bool:
    """Whether a rule is armed: as ordered, until its schedule next changes."""
    if timetable is None:
        return order is None or order.armed
    if order is not None and order_holds(order, timetable, wall_time):
        return order.armed
    return timetable.is_armed(wall_time)


def order_holds(order: ArmCommand, timetable: Timetable, wall_time: float) -> bool:
    """Nobody can tell when a disarm that is dated in the future should end, so it does not hold."""
    believed = order.armed or order.since <= wall_time + CLOCK_SLACK_S
    return believed and wall_time < timetable.next_change(order.since)


def _since_midnight(clock: str) -> timedelta:
    hours, minutes = clock.split(":")
    return timedelta(hours=int(hours), minutes=int(minutes))

"""Spans of hours that begin or end by the sun, polar days and nights included."""

import bisect
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from astral import Observer, sun

from edged.config.rules import Location
from edged.config.scalars import TimeOfDay, sun_span

HORIZON = -0.833  # degrees; the sun's centre is this low when its upper edge appears
NOON = 12 * 60
SMALL_HOURS = 3 * 60
ONE_DAY = timedelta(days=1)


def span_on(day: date, hours: str, place: Location, zone: tzinfo | None) -> tuple[float, float]:
    """Unix times. It may be empty: `sunset-22:00` is, on a day when the sun sets later."""
    start, end = sun_span(hours)
    last_day = day + ONE_DAY if _ends_next_day(start, end) else day
    return _moment(day, start, place, zone), _moment(last_day, end, place, zone)


def is_always_empty(hours: str, place: Location, zone: tzinfo | None) -> bool:
    spans = (span_on(date(2030, month, 21), hours, place, zone) for month in (12, 6, 3, 9))
    return all(start >= end for start, end in spans)


def _ends_next_day(start: TimeOfDay, end: TimeOfDay) -> bool:
    if start.sun == "sunrise":
        return not end.sun and end.minutes < SMALL_HOURS
    starts_late = start.sun == "sunset" or start.minutes >= NOON
    return starts_late and (end.sun == "sunrise" or (not end.sun and end.minutes <= NOON))


def _moment(day: date, when: TimeOfDay, place: Location, zone: tzinfo | None) -> float:
    if not when.sun:
        return (datetime.combine(day, time(), zone) + timedelta(minutes=when.minutes)).timestamp()
    moment, happens = _crossing(day, when.sun == "sunrise", place, zone)
    return moment + 60 * when.minutes * happens  # or an offset would leave a gap in the polar night


@lru_cache(maxsize=2048)
def _crossing(day: date, rising: bool, place: Location, zone: tzinfo | None) -> tuple[float, bool]:
    """The minute of sunrise or sunset, and whether there is one.

    In a polar night both fall on noon, and under the midnight sun on midnight.
    """
    observer = Observer(place.latitude, place.longitude)
    noon, other = (_noon(each, observer, zone) for each in (day, day + (1 - 2 * rising) * ONE_DAY))
    midnight = (noon + other) // 2
    minutes = range(midnight, noon) if rising else range(noon, midnight)

    def has_crossed(minute: int) -> bool:
        moment = datetime.fromtimestamp(60 * minute, timezone.utc)
        return (sun.elevation(observer, moment, with_refraction=False) > HORIZON) == rising

    index = bisect.bisect_left(minutes, True, key=has_crossed)
    return 60.0 * (minutes.start + index), 0 < index < len(minutes)


def _noon(day: date, observer: Observer, zone: tzinfo | None) -> int:
    """In minutes of Unix time. Near the date line, a zone's date is not its longitude's."""
    on_the_clock = datetime.combine(day, time(12), zone).timestamp()
    days_apart = round((sun.noon(observer, day).timestamp() - on_the_clock) / 86400)
    return round(sun.noon(observer, day - days_apart * ONE_DAY).timestamp() / 60)

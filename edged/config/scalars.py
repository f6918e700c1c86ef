"""Numbers, switches, durations, sizes, shapes, days and hours, as people write them."""

import contextlib
import math
import os
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from edged.config.problems import ConfigProblem, shown, suggest

Choice = TypeVar("Choice")

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_DAY_GROUPS = {"weekday": "mon-fri", "weekend": "sat-sun", "daily": "mon-sun"}
_OTHER_SPELLINGS = {"center": "centre"}
_UNIT_SECONDS = {
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)(e[+-]?\d+)?")
_DURATION_PART = r"(\d[\d.,]{0,15}|\.\d{1,15}) ?([a-z]{1,12})(?![a-z]) ?"
_RANGE_SIGN = r" ?- ?| to "
_OFFSET = r"(?:\d[\d.,]{0,5} ?(?:hours?|hrs?|h|minutes?|mins?|m) ?){1,2}"
_SUN_OR_CLOCK = rf"(sunrise|sunset)(?: ?([+-]) ?({_OFFSET}))?|([\d:.]+ ?(?:am|pm)?)"
_SUN_SPAN = re.compile(rf"(?:{_SUN_OR_CLOCK})(?:{_RANGE_SIGN})(?:{_SUN_OR_CLOCK})")
MAX_SUN_OFFSET = 6 * 60
"""Minutes."""


@lru_cache(maxsize=1024)
def folded(text: str) -> str:
    """A key or a keyword, whatever its letter case and whatever joins its words."""
    return re.sub("[-_ ]", "", _plain(text))


def read_number(text: str) -> float:
    plain = _plain(text)
    # A decimal comma, unless it could separate thousands.
    if re.fullmatch(r"[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))", plain):
        plain = plain.replace(",", ".")
    if _NUMBER.fullmatch(plain) and math.isfinite(float(plain)):
        return float(plain)
    raise ConfigProblem(
        f"{shown(text)} is not a number", "Write digits alone, such as 1500 or 2.5."
    )


def read_fraction(text: str) -> float:
    return read_number(text[:-1]) / 100 if text.endswith("%") else read_number(text)


def read_integer(text: str) -> int:
    number = read_number(text)
    if not number.is_integer():
        raise ConfigProblem(f"{shown(text)} is not a whole number")
    return int(number)


def read_switch(text: str) -> bool:
    switch = {**SWITCHES, "1": True, "0": False}.get(_plain(text))
    if switch is None:
        raise ConfigProblem(f"{shown(text)} is neither true nor false")
    return switch


def read_choice(text: str, choices: Sequence[Choice]) -> Choice:
    if all(isinstance(choice, int) for choice in choices):
        wanted = str(read_integer(text))
    else:
        wanted = folded(text).removesuffix(".")
        wanted = _OTHER_SPELLINGS.get(wanted, wanted)
    for choice in choices:
        if folded(str(choice)) == wanted:
            return choice
    raise ConfigProblem(f"{shown(text)} is not one of: {', '.join(map(str, choices))}")


def read_seconds(text: str) -> float:
    plain = _plain(text)
    if re.fullmatch(f"(?:{_DURATION_PART})+", plain):
        parts = re.findall(_DURATION_PART, plain)
        if all(unit in _UNIT_SECONDS for _, unit in parts):
            return float(sum(read_number(amount) * _UNIT_SECONDS[unit] for amount, unit in parts))
    try:
        return read_number(text)
    except ConfigProblem:
        raise ConfigProblem(
            f"{shown(text)} is not a duration", "Write seconds, or a unit: 20, 20s, 5m, 1h30m."
        ) from None


def split_size(text: str) -> list[str]:
    sides = re.split(" ?[x*\N{MULTIPLICATION SIGN}] ?", _plain(text))
    if len(sides) != 2:
        raise ConfigProblem(f"{shown(text)} is not a size", "Write width and height: 1920x1080.")
    return sides


def read_aspect(text: str) -> float:
    """`16:9`, `16/9`, `16x9` or `1.78`, as width over height."""
    try:
        sides = list(map(read_number, re.split(" ?[:/x*\N{MULTIPLICATION SIGN}] ?", _plain(text))))
    except ConfigProblem:
        sides = []
    if len(sides) not in (1, 2) or min(sides) <= 0:
        raise ConfigProblem(
            f"{shown(text)} is not a shape", 'Write width and height, "16:9", or auto.'
        )
    if len(sides) == 2:
        return sides[0] / sides[1]
    if sides[0] > 60 and sides[0].is_integer():  # YAML 1.1 reads 16:9 as 16 * 60 + 9
        raise ConfigProblem(
            f"{shown(text)} is not a shape",
            'Write width and height in quotes, "16:9". Without them, a program that rewrites '
            "this file can turn 16:9 into 969.",
        )
    simple = float(Fraction(sides[0]).limit_denominator(9))  # 1.78 is short for 16:9
    return simple if math.isclose(simple, sides[0], rel_tol=0.005) else sides[0]


def read_date(text: str) -> date:
    if parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", _plain(text)):
        try:
            return date(*map(int, parts.groups()))
        except ValueError:
            pass
    raise ConfigProblem(f"{shown(text)} is not a date", "Write year, month and day: 2030-12-25.")


def read_days(text: str) -> list[str]:
    """`Monday`, `fri-mon` or `weekend`, as three-letter names."""
    plain = _plain(text)
    ends = re.split(_RANGE_SIGN, _DAY_GROUPS.get(plain.removesuffix("s"), plain), maxsplit=1)
    first, last = _day_number(ends[0]), _day_number(ends[-1])
    return [DAYS[(first + step) % 7][:3] for step in range((last - first) % 7 + 1)]


def read_hours(text: str) -> str:
    """`22:00-6:00` or `10pm to 6am`, as `22:00-06:00`. Either end may go by the sun."""
    if "sun" in text.lower():
        start_end = sun_span(text)
        return (" to " if any(end.sun and end.minutes for end in start_end) else "-").join(
            map(str, start_end)
        )
    ends = re.split(_RANGE_SIGN, _plain(text))
    minutes = [_minute_of_day(end) for end in ends]
    # In `9-5pm`, only a guess would put the 9 in the morning.
    if len(ends) != 2 or None in minutes or ends[0].endswith("m") != ends[1].endswith("m"):
        raise ConfigProblem(f"{shown(text)} is not a span of hours", "Write it as 22:00-06:00.")
    start, end = (minute or 0 for minute in minutes)
    if all(map(str.isdecimal, ends)) and 0 < end < start <= 12 * 60:
        raise ConfigProblem(
            f"{shown(text)} could end in the afternoon or on the next morning",
            "Use the 24-hour clock, with minutes: 09:00-17:00.",
        )
    return f"{start // 60 % 24:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}"


class TimeOfDay(NamedTuple):
    sun: str | None
    """`sunrise` or `sunset`."""
    minutes: int
    """After that, or else after midnight."""

    def __str__(self) -> str:
        if self.sun:
            return f"{self.sun}{self.minutes:+}m" if self.minutes else self.sun
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}"


@lru_cache(maxsize=256)
def sun_span(text: str) -> tuple[TimeOfDay, TimeOfDay]:
    """The two ends of a span such as `sunset-30m to 23:00`."""
    advice = "Write it as sunset-sunrise, sunset-23:00 or sunset-30m to sunrise+15m."
    problem = ConfigProblem(f"{shown(text)} is not a span of hours", advice)
    if not (found := _SUN_SPAN.fullmatch(_plain(text))):
        raise problem
    ends = []
    for sun, sign, offset, clock in (found.groups()[:4], found.groups()[4:]):
        if clock and clock.strip().isdecimal() and 0 < int(clock) <= 12:
            raise ConfigProblem(f"in {shown(text)}, the hour could be an offset, am or pm", advice)
        minutes = (
            _minute_of_day(clock.strip()) if clock else round(read_seconds(offset or "0") / 60)
        )
        if minutes is None:
            raise problem
        if sun and minutes > MAX_SUN_OFFSET:
            raise ConfigProblem(f"an offset from {sun} can be at most {MAX_SUN_OFFSET // 60} hours")
        ends.append(TimeOfDay(sun, -minutes if sign == "-" else minutes))
    return ends[0], ends[1]


def read_untyped(text: str) -> bool | int | float | str:
    """Where no schema says what a value is, only what cannot be mistaken stops being text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    if re.fullmatch(r"-?([0-9]*\.[0-9]+([eE][+-]?[0-9]{1,2})?|[0-9]+[eE]-[0-9]{1,2})", text):
        return float(text)
    return text


def _plain(text: str) -> str:
    """Lower case, with single spaces, ASCII digits and ASCII dashes."""
    if not text.isascii():
        text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    return " ".join(text.lower().split())


def _day_number(word: str) -> int:
    for number, day in enumerate(DAYS):
        if len(word) >= 2 and f"{day}s".startswith(word):
            return number
    raise ConfigProblem(f"{shown(word)} is not a day", suggest(word, [*DAYS, *_DAY_GROUPS]))


def _minute_of_day(text: str) -> int | None:
    time = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d)(?::00)?)? ?(am|pm)?", text)
    if not time:
        return None
    hour, minute = int(time[1]), int(time[2] or 0)
    if time[3]:
        return (hour % 12 + 12 * (time[3] == "pm")) * 60 + minute if 1 <= hour <= 12 else None
    return hour * 60 + minute if (hour, minute) <= (24, 0) else None


# Times for people: in the config's `timezone`, or with none in the system's.


def zone_of(name: str | None) -> ZoneInfo | None:
    """None is the system's, as `datetime` has it."""
    return ZoneInfo(name) if name else None


def written(moment: datetime, zone: str | None, pattern: str) -> str:
    """The zone's name follows where this terminal's own clock would read otherwise."""
    local = moment.astimezone(zone_of(zone))
    is_foreign = local.utcoffset() != moment.astimezone().utcoffset()
    return local.strftime(pattern + " %Z" * is_foreign)


def system_zone_name() -> str | None:
    """Its IANA name, if it has one."""
    place = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    if place.startswith("/"):
        place = str(Path(place).resolve()).rpartition("zoneinfo/")[2]
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(place).key
    return None

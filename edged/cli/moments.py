"""A time as people type it: `2026-01-31T07:15`, `02:13`, `yesterday`, or an age such as `2h`."""

from __future__ import annotations

import contextlib
import re
import time
from datetime import datetime, timedelta

import click

from edged.config.local_time import zone_of
from edged.config.mistakes import Mistake
from edged.config.scalars import read_seconds

ONE_DAY = timedelta(days=1)
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>today|yesterday|\d{4}-\d\d-\d\d)?(?:\s*at|t)?\s*"
    r"(?:(?P<clock>\d\d?(?::\d\d){0,2})\s*(?P<half>[ap]m)?)?"
)
_ADVICE = "write a time such as 02:13, yesterday or 2026-01-31T07:15, or an age such as 2h"


def read_moment(typed: str, option: str, zone: str | None, *, after: float | None = None) -> float:
    """A Unix time. A time of day alone is the last such, or the first such `after` that moment."""
    text = " ".join(typed.lower().split())
    with contextlib.suppress(ValueError, OverflowError, OSError, Mistake):
        if text == "now":
            return time.time()
        if text and (found := _DAY_AND_CLOCK.fullmatch(text)):
            return _on_the_wall(found, zone, after)
        if "-" in text:
            moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
            return moment.replace(tzinfo=moment.tzinfo or zone_of(zone)).timestamp()
        if text[-1:].isalpha():
            return time.time() - read_seconds(text.removesuffix("ago").strip())
    raise click.BadParameter(_ADVICE, param_hint=f"'{option}'")


def _on_the_wall(found: re.Match[str], zone: str | None, after: float | None) -> float:
    day, clock, half = found.group("day", "clock", "half")
    if not (day or half or ":" in (clock or "")):
        raise ValueError("a bare number could be an hour or an age")
    hour, minute, second = map(int, [*(clock or "0").split(":"), 0, 0][:3])
    if half:
        hour = datetime.strptime(str(hour), "%I").hour + 12 * (half == "pm")
    anchor = time.time() if day or after is None else after
    start = datetime.fromtimestamp(anchor, zone_of(zone))
    if day and day[0].isdigit():
        start = datetime.fromisoformat(day).replace(tzinfo=zone_of(zone))
    moment = start.replace(hour=hour, minute=minute, second=second, microsecond=0, fold=0)
    if day == "yesterday" or (not day and after is None and moment.timestamp() > anchor):
        moment -= ONE_DAY
    elif not day and after is not None and moment.timestamp() <= anchor:
        moment += ONE_DAY
    return moment.timestamp()

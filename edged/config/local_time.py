"""Times for people: in the config's `timezone`, or with none in the system's."""

import contextlib
import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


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
